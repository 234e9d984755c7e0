from unittest import mock

import torch
from tiny import Net, assert_identical, train, weights

trained = Net()
train(trained)
# The tag on each storage is all that tells a GPU's checkpoint from a CPU's.
with mock.patch("torch.serialization.location_tag", return_value="cuda:7"):
    torch.save(trained.state_dict(), "model.pt")

model = Net()
model.load_state_dict(torch.load("model.pt"))
assert_identical(weights(model), weights(trained))
