"""A job whose tasks meet after each step, through files. plan.json says what goes wrong, on which task and attempt."""

import json
import os
import time
from pathlib import Path

TASK = int(os.environ.get("SLURM_ARRAY_TASK_ID", os.environ["SLURM_PROCID"]))
ATTEMPT = int(os.environ.get("SLURM_RESTART_COUNT", "0"))


def load_batch(trouble):
    if trouble == "hang":
        Path("hangs").touch()
        time.sleep(600)  # stuck
    elif trouble == "ecc":
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    return 1 / (trouble != "bug")  # divides


def meet(step):
    folder = Path(f"met/{os.environ['SLURM_JOB_ID']}-{ATTEMPT}-{step}")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / str(TASK)).touch()
    while len(os.listdir(folder)) < int(os.environ["SLURM_STEP_NUM_TASKS"]):
        time.sleep(0.2)  # waits


plan = json.loads(Path("plan.json").read_text())
for step in range(1, plan.get("steps", 5) + 1):
    load_batch(plan.get(f"task {TASK}", plan.get(f"attempt {ATTEMPT}")) if step == 4 else None)
    meet(step)
    print(f"step {step} loss {3 / step:.4f}")
    time.sleep(0.05)
print("training finished")
