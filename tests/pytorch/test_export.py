"""`export` and `--values` beside PyTorch's own loaders, on every layout that one job of four ranks writes."""

import json
import os
import subprocess

import pytest
from harness import TORCHRUN
from safetensors import deserialize

pytestmark = pytest.mark.preloaded

LAYOUTS = 31
REFUSALS = {
    "partial": "sum.weight: its placement, Partial,",
    "buffers": "norm.running_mean: its replicas differ",
    "replicas": "drifted.weight: its replicas differ",
    "slices": "cut.weight: its replicas differ",
    "steps/step_2_rank_0.pt": "out of 4 ranks, and only 3 of them have a file",
    "flat": "_flat_param: it is FSDP's flat vector",
    "conjugate.pt": "conjugate.weight: it is a conjugated",
    "meta.pt": "meta.weight: it was on the meta device",
    "two.pt": 'weights under "critic" and "generator": choose with --under',
}


def firstfault(project, *arguments):
    command = [os.environ["FIRSTFAULT"], *arguments, "--format", "json"]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=False)


def difference(project, checkpoint, expected, *flags):
    """The tensors whose type, shape or bytes are not the expected ones, or else why there is no export."""
    export = firstfault(project, "export", checkpoint, "--output", "out.safetensors", "--force", *flags)
    if export.returncode != 0:
        return export.stderr
    ours, theirs = (dict(deserialize((project.root / name).read_bytes())) for name in ("out.safetensors", expected))
    return sorted(key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key))


def test_every_layout_is_exported_bit_for_bit_or_refused_by_name(project):
    project.add("pytorch/export")
    project.passes(f"{TORCHRUN.replace('nproc_per_node=2', 'nproc_per_node=4')} layouts.py")

    layouts = sorted(path.name for path in (project.root / "saved").iterdir())
    assert len(layouts) == LAYOUTS
    differences = {name: difference(project, f"saved/{name}", f"expected/{name}.safetensors") for name in layouts}
    for dtype in ("float32", "bfloat16", "float16"):
        differences[dtype] = difference(project, "floats.pt", f"{dtype}.safetensors", "--dtype", dtype)
    assert {name: wrong for name, wrong in differences.items() if wrong} == {}

    for name, reason in REFUSALS.items():
        export = firstfault(project, "export", f"refused/{name}", "--output", "nothing/out.safetensors")
        assert (export.returncode, reason in export.stderr) == (2, True), f"{name}: {export.stderr}"
    assert list(project.root.glob("nothing/*")) == []

    counted = json.loads(firstfault(project, "inspect", "--values", "patterns.pt").stdout)["values"]
    assert counted["not_finite"] == json.loads((project.root / "patterns.json").read_text())
    widened = json.loads(firstfault(project, "diff", "--values", "patterns.pt", "patterns-wide.pt").stdout)["values"]
    assert widened == {"equal": 9, "different": [], "unread": []}
