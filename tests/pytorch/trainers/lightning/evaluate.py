import torch
from module import Task
from tiny import assert_identical, weights

assert_identical(weights(Task.load_from_checkpoint("last.ckpt")), torch.load("trained.pt"))
