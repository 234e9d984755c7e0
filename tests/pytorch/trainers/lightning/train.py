import cpu_fsdp
import lightning
import torch
from lightning.pytorch.strategies import FSDPStrategy
from module import Task
from tiny import batches, weights

cpu_fsdp.allow_in_lightning()
trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy=FSDPStrategy(state_dict_type="sharded"), max_epochs=1, barebones=True
)
trainer.fit(Task(), torch.utils.data.DataLoader(batches(), batch_size=None))
trainer.save_checkpoint("last.ckpt")

trained = weights(trainer.strategy.model)
if trainer.is_global_zero:
    torch.save(trained, "trained.pt")
