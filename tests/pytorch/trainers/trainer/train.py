import cpu_fsdp
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

cpu_fsdp.allow_in_accelerate()
config = LlamaConfig(vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1)
tokens = torch.arange(8)
trainer = Trainer(
    LlamaForCausalLM(config),
    TrainingArguments("out", max_steps=2, save_steps=2, per_device_train_batch_size=1, use_cpu=True),
    train_dataset=[{"input_ids": tokens, "labels": tokens}] * 4,
)
trainer.train()

trained = {name: weight.full_tensor() for name, weight in trainer.model.state_dict().items()}
if trainer.is_world_process_zero():
    config.save_pretrained("base")
    torch.save(trained, "trained.pt")
