"""t5-small, from FSDP shards in the DCP tutorial's layout to a plain model with the same weights."""

import pytest
from harness import TORCHRUN

pytestmark = pytest.mark.preloaded

COMPARE = """
import runpy, sys, torch
from transformers import AutoTokenizer, T5ForConditionalGeneration
sys.argv = ["translate.py", "runs/step-1"]
model = runpy.run_path("translate.py")["model"]
loaded = model.state_dict()
torch.testing.assert_close(dict(loaded), dict(torch.load("trained.pt")), rtol=0, atol=0)
assert not T5ForConditionalGeneration.from_pretrained("google-t5/t5-small").shared.weight.equal(loaded["shared.weight"])

exported, loading = T5ForConditionalGeneration.from_pretrained("exported", output_loading_info=True)
assert not any(loading.values()), loading
torch.testing.assert_close(dict(exported.state_dict()), dict(loaded), rtol=0, atol=0)
assert exported.lm_head.weight is exported.shared.weight
tokenizer = AutoTokenizer.from_pretrained("exported")
sentence = tokenizer("translate English to German: The house is wonderful.", return_tensors="pt")
translations = [tokenizer.decode(each.generate(**sentence)[0], skip_special_tokens=True) for each in (model, exported)]
assert translations == ["Das Haus ist wunderbar."] * 2, translations
"""


def test_the_first_fix_and_an_export_restore_the_trained_weights(project):
    project.add("pytorch/t5")
    project.passes(f"{TORCHRUN} train.py")
    project.fails("python translate.py runs/step-1")
    files = sorted((project.root / "runs").rglob("*"))

    assert not project.apply(project.incidents()[0]["fixes"][0]["title"])["needs_new_save"]
    project.passes('"$FIRSTFAULT" export runs/step-1 --output exported --like "$T5_SMALL" --max-shard-size 100MB')

    project.passes(f"python -c '{COMPARE}'")
    assert sorted((project.root / "runs").rglob("*")) == files
