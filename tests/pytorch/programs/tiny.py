"""What the programs share: a model, a few steps of training, and a comparison of weights."""

from contextlib import nullcontext

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(8, 8)
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.body(x).relu())


def batches():
    """Every rank gets the same, so the trained weights do not depend on the number of ranks."""
    return torch.randn(3, 4, 8, generator=torch.Generator().manual_seed(0))


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches():
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def weights(model):
    gather = getattr(model, "summon_full_params", None)
    with gather(model) if gather else nullcontext():
        return [weight.detach().clone() for weight in model.parameters()]


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
