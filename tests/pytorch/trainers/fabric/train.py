import lightning
import torch
from lightning.fabric.strategies import ModelParallelStrategy
from tiny import Net, train
from torch.distributed.fsdp import fully_shard


def shard(model, mesh):
    return fully_shard(model, mesh=mesh["data_parallel"])


strategy = ModelParallelStrategy(shard, data_parallel_size=2, tensor_parallel_size=1)
fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy=strategy)
fabric.launch()
model = fabric.setup(Net())
train(model)
fabric.save("last.ckpt", {"model": model})

trained = [weight.full_tensor() for weight in model.parameters()]
if fabric.is_global_zero:
    torch.save(trained, "trained.pt")
