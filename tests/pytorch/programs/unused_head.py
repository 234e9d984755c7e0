import copy

import torch
import torch.distributed as dist
from tiny import Net, assert_identical, train, weights
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
net = Net()
net.spare_head = torch.nn.Linear(8, 2)
model = DDP(net)
alone = copy.deepcopy(net)
train(model)
train(alone)
assert_identical(weights(model), weights(alone))
dist.destroy_process_group()
