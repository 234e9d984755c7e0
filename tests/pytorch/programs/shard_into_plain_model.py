import torch
import torch.distributed as dist
from tiny import Net, assert_identical, train, weights
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import StateDictType

dist.init_process_group("gloo")
rank = dist.get_rank()
model = FSDP(Net(), device_id=torch.device("cpu"))
train(model)
with FSDP.state_dict_type(model, StateDictType.SHARDED_STATE_DICT):
    torch.save(model.state_dict(), f"weights-rank{rank}.pt")
dist.barrier()

plain = Net()
plain.load_state_dict(torch.load(f"weights-rank{rank}.pt", weights_only=False))
assert_identical(weights(plain), weights(model))
dist.destroy_process_group()
