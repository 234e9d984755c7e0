import copy

import torch
from accelerate import Accelerator
from tiny import Net, assert_identical, train, weights

accelerator = Accelerator(cpu=True)
net = Net()
net.spare_head = torch.nn.Linear(8, 2)
model = accelerator.prepare(net)
alone = copy.deepcopy(net)
train(model)
train(alone)
assert_identical(weights(model), weights(alone))
accelerator.end_training()
