import torch
from tiny import Net, assert_identical, weights

model = Net()
model.load_state_dict(torch.load("last.ckpt")["model"])
assert_identical(weights(model), torch.load("trained.pt"))
