"""Each program in mistakes/ shows one training bug on two ranks, and passes with the fix that its source alone gets.

Where only advice is given, the row has the change that follows it. All the programs share one launch.
"""

import json
import shutil

from harness import TESTS, Project

# The program, what its failure says, its rule, and the fix's title.
FIXES = [
    ("frozen_adapter", "does not require grad", "adapter-loaded-frozen", "Pass is_trainable=True"),
    ("same_order", "same order", "sampler-epoch-not-set", "Call set_epoch at the start of each epoch"),
    ("newest_by_name", "step 900", "newest-checkpoint-chosen-by-name", "Compare the numbers"),
    ("scheduler_left_out", "rates differ", "state-not-restored", "Save and restore it with the optimizer"),
    ("scaler_left_out", "scales differ", "state-not-restored", "Save and restore it with the optimizer"),
    ("epoch_repeated", "[0, 1, 1, 2]", "resumed-at-wrong-epoch", "Start with the next epoch"),
    ("skipped_each_epoch", "[2, 2]", "batches-skipped-in-every-epoch", "Skip in the first epoch only"),
    ("state_over_model", "not callable", "model-rebound", "Change the object in place"),
    ("written_by_all", "2 writers", "file-written-by-every-rank", "Write on rank 0 only"),
    ("read_too_early", "FileNotFoundError", "file-read-while-written", "Wait for the writer"),
    ("forward_on_rank_0", "gloo", "forward-on-one-rank", "Call the module inside DDP"),
    ("no_group", "not been initialized", "process-group-not-initialised", "Skip it when there is no process group"),
    ("local_as_global", "never seen", "local-rank-used-as-global", "Pass the global rank"),
    ("plain_scaler", "scales differ", "fsdp-plain-grad-scaler", "Use ShardedGradScaler"),
    ("plain_clipping", "norms differ", "fsdp-plain-gradient-clipping", "Use FSDP's own clip_grad_norm_"),
    ("namespace_refused", "Weights only", "weights-only-load", "Allow argparse.Namespace with safe_globals"),
    ("onto_one_gpu", "CUDA device", "loaded-onto-one-gpu", 'Load with map_location="cpu"'),
]
# Likewise, with the text to replace and its replacement.
ADVICE = [
    ("reduce_on_rank_0", "gloo", "collective-under-rank-guard", ("if rank == 0:\n    dist", "if True:\n    dist")),
    ("break_on_rank_0", "gloo", "loop-left-by-one-rank", ("if rank == 0 and epoch", "if epoch")),
    ("key_never_saved", "KeyError", "loaded-but-never-saved", ('saved["steps"]', 'saved["step"]')),
    ("state_mixed_up", "critic differs", "state-mixed-up", ('"critic": actor.', '"critic": critic.')),
    ("steps_for_batches", "[2, 3, 4, 5]", "steps-taken-for-batches", ('"step_", ""))', '"step_", "")) * accumulation')),
    ("mesh_name", "[0, 0]", "mesh-dimension-unknown", ('"dp"', '"data"')),
]


def cured(project, rule, cure):
    assert [incident["rule"] for incident in project.incidents()] == [rule]
    if isinstance(cure, str):
        project.apply(cure)
    else:
        program = project.root / "train.py"
        program.write_text(program.read_text().replace(*cure))
    assert project.incidents() == []


def test_each_fails_as_it_is_and_passes_once_cured(tmp_path):
    for name, _, rule, cure in FIXES + ADVICE:
        faulty = Project(tmp_path / name)
        (faulty.root / ".git").mkdir(parents=True)
        shutil.copy(TESTS / f"pytorch/mistakes/{name}.py", faulty.root / "train.py")
        if rule == "local-rank-used-as-global":
            (faulty.root / "job.sbatch").write_text("#!/bin/bash\n#SBATCH --nodes=2\nsrun python train.py\n")
        cured(faulty.copy(), rule, cure)
    launch = Project(tmp_path)
    launch.add("pytorch/run_on_two_ranks.py", "pytorch/harness.py")
    launch.passes("python run_on_two_ranks.py */train.py")
    endings = json.loads((tmp_path / "endings.json").read_text())
    for name, symptom, *_ in FIXES + ADVICE:
        assert symptom in endings[f"{name}/train.py"], name
        assert endings[f"{name}-copy/train.py"] == "", name
