import argparse

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from model import Regressor
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import StateDictType

parser = argparse.ArgumentParser()
parser.add_argument("--output", default="checkpoints/final")
args = parser.parse_args()

dist.init_process_group("gloo")
torch.manual_seed(0)
model = FSDP(Regressor(), device_id=torch.device("cpu"))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

for step in range(1, 4):
    x = torch.randn(16, 8)
    loss = torch.nn.functional.mse_loss(model(x), x[:, :2])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if dist.get_rank() == 0:
        print(f"step {step} loss {loss.item():.4f}")

with FSDP.state_dict_type(model, StateDictType.SHARDED_STATE_DICT):
    dcp.save({"model": model.state_dict()}, checkpoint_id=args.output)
dist.destroy_process_group()
