import cpu_fsdp
import torch
from accelerate import Accelerator, FullyShardedDataParallelPlugin
from tiny import Net, train

cpu_fsdp.allow_in_accelerate()
accelerator = Accelerator(cpu=True, fsdp_plugin=FullyShardedDataParallelPlugin(fsdp_version=2))
model = Net()
model, _ = accelerator.prepare(model, torch.optim.SGD(model.parameters()))
train(model)
trained = [weight.full_tensor() for weight in model.parameters()]
if accelerator.is_main_process:
    torch.save(trained, "trained.pt")
    accelerator.save_state("out")
