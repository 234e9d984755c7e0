"""The load reads more than the weights, so DCP cannot be given a template."""

import torch
import torch.distributed.checkpoint as dcp
from tiny import Net, assert_identical, train, weights

model = Net()
train(model)
dcp.save({"model": model.state_dict(), "scale": torch.tensor(3.0)}, checkpoint_id="out/last")

restored = Net()
state = torch.load("out/last")
restored.load_state_dict(state["model"])
assert state["scale"] == 3
assert_identical(weights(restored), weights(model))
