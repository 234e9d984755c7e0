"""Ordinary crashes: each program fails, takes the edit that is offered, and then runs to its end."""

import pytest

pytestmark = pytest.mark.preloaded

READ = 'import torch\nimport yaml\n\nwith open("conf.yaml") as file:\n    cfg = yaml.safe_load(file)\n'
MODEL = "model = torch.nn.Linear(1, 1)\n"
TOKENIZER = """
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer, PreTrainedTokenizerFast

words = Tokenizer(models.WordLevel({"a": 0, "<end>": 1}, unk_token="a"))
PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>").save_pretrained("words")
tokenizer = AutoTokenizer.from_pretrained("words")
assert tokenizer(["a", "a<end>"], padding=True)["input_ids"] == [[0, 1], [0, 1]]
"""
OPTION = """
import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--lr", default=0.5)
args = parser.parse_args(["--lr", "0.25"])
assert args.lr / 2 == 0.125
"""
FREEZE = """
model = torch.nn.ModuleDict({"encoder": torch.nn.Linear(1, 1), "head": torch.nn.Linear(1, 1)})
for name, parameter in model.named_parameters():
    if any(part in name for part in cfg["freeze"]):
        parameter.requires_grad_(False)
model["head"](model["encoder"](torch.ones(1))).backward()
assert model["encoder"].weight.grad is None
"""
ADAM = 'assert torch.optim.AdamW(model.parameters(), lr=cfg["lr"]).defaults["lr"] == 0.0002\n'
TORCH = "import torch\nfrom torch import nn\n\n"
PAIR = "rnn = nn.LSTM(2, 3)\nstates = rnn(torch.ones(4, 1, 2))\nassert states[:, 0].shape == (4, 3)\n"
BINARY = "criterion = nn.BCEWithLogitsLoss()\ncriterion(torch.ones(2), torch.tensor([0, 1]))\n"
OUTPUT = """
from transformers import GPT2Config, GPT2LMHeadModel

model = GPT2LMHeadModel(GPT2Config(vocab_size=5, n_embd=2, n_layer=1, n_head=1))
scores = model(torch.tensor([[1]]))
assert torch.sigmoid(scores).shape == (1, 1, 5)
"""
NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(2, 1)

    def forward(self, x):
        return self.head(x)

assert Net()(torch.ones(2)).shape == (1,)
"""
LAST_BATCH = """
for batch in torch.utils.data.DataLoader(torch.rand(5, 2), batch_size=2, shuffle=True):
    nn.BatchNorm1d(2)(batch)
"""
CHOICE = 'from transformers import IntervalStrategy\n\nassert IntervalStrategy(cfg["when"]) == "epoch"\n'

PACK = "nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2, 1), torch.tensor([2, 3]))\n"
CTC = """
head, ctc = nn.Linear(1, 3), nn.CTCLoss()
optimizer = torch.optim.SGD(head.parameters(), lr=0.1)
for step in range(1, 20):
    frames = 1 if step == 9 else 4
    loss = ctc(head(torch.ones(frames, 1, 1)).log_softmax(-1), torch.tensor([[1, 2]]), [frames], [2])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} ctc_loss {loss.item():.4f}")
raise SystemExit(not loss.isfinite())
"""

# The program, its conf.yaml, and the fix.
FIXES = [
    (READ + MODEL + ADAM, "lr: 2e-4\n", "Spell it as a number"),
    (READ + 'assert cfg["batch_size"] == 2\n', "bacth_size: 2\n", "Rename the key in the configuration"),
    (READ + FREEZE, "freeze: encoder\n", "Make it a list"),
    ("import torch\n\nassert torch.eye(2, 3).t().view(-1).sum() == 2\n", "", "Use `reshape`"),
    (OPTION, "", "Give the option a type"),
    (TOKENIZER, "", "Pad with the end-of-text token"),
    ("import sys\n\nassert math.isfinite(len(sys.argv))\n", "", "Import the module"),
    (
        "def scale(x, factor=1):\n    return x * factor\n\nassert scale(2, facotr=3) == 6\n",
        "",
        "Rename the keyword",
    ),
    (TORCH + "assert torch.ones(8).view(8 / 2, 2).shape == (4, 2)\n", "", "Make it a whole number"),
    (TORCH + PAIR, "", "Take the first of the two"),
    ("rate = 0.5,\nassert 1 - rate == 0.5\n", "", "Remove the comma"),
    (TORCH + "assert 1 + torch.ones(1).item == 2\n", "", "Call the method"),
    (TORCH + OUTPUT, "", "Take the tensor from the output"),
    (TORCH + "nn.functional.nll_loss(torch.ones(2, 3), torch.ones(2))\n", "", "Cast the target with `.long()`"),
    (TORCH + BINARY, "", "Cast the target with `.float()`"),
    (TORCH + NET.replace("        super().__init__()\n", ""), "", "Call `super().__init__()` first"),
    (TORCH + NET.replace("forward", "foward"), "", "Rename the method"),
    (TORCH + LAST_BATCH, "", "Drop the last, short batch"),
    (TORCH + PACK, "", "Let PyTorch sort the batch"),
    (TORCH + CTC, "", "Pass zero_infinity=True"),
    (READ + CHOICE, "when: epochs\n", "Use the nearest choice"),
    ('import torch\n\ntorch.save({}, "runs/a/last.pt")\n', "", "Create the folder before saving"),
    ('with open("runs/scores.txt", "w") as file:\n    file.write("1")\n', "", "Create the folder before saving"),
]


@pytest.mark.parametrize(("program", "settings", "title"), FIXES, ids=[title for *_, title in FIXES])
def test_passes_once_fixed(project, program, settings, title):
    (project.root / "train.py").write_text(program)
    (project.root / "conf.yaml").write_text(settings)
    project.fails("python train.py")
    project.apply(title)
    project.passes("python train.py")
