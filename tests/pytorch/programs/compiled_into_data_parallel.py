import torch
from tiny import Net, assert_identical, weights

model = torch.compile(Net())
torch.save(model.state_dict(), "model.pt")

restored = torch.nn.DataParallel(Net())
restored.load_state_dict(torch.load("model.pt"))
assert_identical(weights(restored), weights(model))
