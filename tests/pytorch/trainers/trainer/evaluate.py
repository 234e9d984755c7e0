import torch
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("out/checkpoint-2")
torch.testing.assert_close(dict(model.state_dict()), torch.load("trained.pt"), rtol=0, atol=0)
