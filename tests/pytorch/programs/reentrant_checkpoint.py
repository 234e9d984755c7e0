import copy

import torch.distributed as dist
from tiny import Net, assert_identical, train, weights
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint


class Looped(Net):
    def forward(self, x):
        x = x.detach().requires_grad_()
        for _ in range(2):
            x = checkpoint(self.body, x, use_reentrant=True)
        return self.head(x)


dist.init_process_group("gloo")
model = DistributedDataParallel(Looped(), find_unused_parameters=True)
alone = copy.deepcopy(model.module)
train(model)
train(alone)
assert_identical(weights(model), weights(alone))
dist.destroy_process_group()
