import torch
import torch.distributed as dist
from tiny import Net, assert_identical, train, weights
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP


def save(model, path):
    torch.save(model.state_dict(), path)


dist.init_process_group("gloo")
model = FSDP(Net(), device_id=torch.device("cpu"))
train(model)
trained = weights(model)
if dist.get_rank() == 0:
    save(model, "model.pt")

if dist.get_rank() == 0:
    restored = Net()
    restored.load_state_dict(torch.load("model.pt"))
    assert_identical(weights(restored), trained)
dist.destroy_process_group()
