"""Runs each program on two ranks, and writes their tracebacks to endings.json. PyTorch is imported once, and then forked."""

import json
import os
import runpy
import signal
import sys
import traceback
from pathlib import Path

import accelerate  # noqa: F401
import peft  # noqa: F401
import torch._dynamo
import torch.distributed.fsdp  # noqa: F401
from harness import free_port

# A program whose ranks are out of step gives up long before this.
TIME_LIMIT = 120


def run_rank(program, rank, port):
    has_two_nodes = (program.parent / "job.sbatch").exists()
    os.environ.update(
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
        WORLD_SIZE="2",
        RANK=str(rank),
        LOCAL_RANK="0" if has_two_nodes else str(rank),
    )
    os.chdir(program.parent)
    sys.argv = [program.name]
    signal.alarm(TIME_LIMIT)
    ending = ""
    try:
        runpy.run_path(program.name, run_name="__main__")
    except Exception:  # noqa: BLE001
        ending = traceback.format_exc()
    Path(f"rank{rank}.ending").write_text(ending)
    os._exit(0)


def run(program):
    port = free_port()
    ranks = [os.fork() or run_rank(program, rank, port) for rank in range(2)]
    for process in ranks:
        os.waitpid(process, 0)
    endings = [program.parent / f"rank{rank}.ending" for rank in range(2)]
    return "".join(ending.read_text() if ending.exists() else "killed" for ending in endings)


Path("endings.json").write_text(json.dumps({name: run(Path(name).resolve()) for name in sys.argv[1:]}))
