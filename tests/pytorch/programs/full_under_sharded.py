import torch
import torch.distributed as dist
from tiny import Net, assert_identical, train, weights
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import StateDictType

dist.init_process_group("gloo")
torch.manual_seed(0)
base = Net()
train(base)
if dist.get_rank() == 0:
    torch.save(base.state_dict(), "base.pt")
dist.barrier()

model = FSDP(Net(), device_id=torch.device("cpu"))
with FSDP.state_dict_type(model, StateDictType.SHARDED_STATE_DICT):
    model.load_state_dict(torch.load("base.pt"))
assert_identical(weights(model), weights(base))
dist.destroy_process_group()
