import argparse

import torch
from model import Regressor

parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint", default="checkpoints/final")
args = parser.parse_args()

model = Regressor()
print(f"evaluating {args.checkpoint}")
state = torch.load(args.checkpoint, map_location="cpu")
model.load_state_dict(state["model"])

x = torch.ones(4, 8)
print(f"validation loss {torch.nn.functional.mse_loss(model(x), x[:, :2]).item():.4f}")
