#!/usr/bin/env python3
"""Measure the language server's latency and idle cost, and print them as a Markdown table. Needs Linux."""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lsp_client import Message, Server

REPOSITORY = Path(__file__).resolve().parent.parent
STEP = "[rank0]:2026-03-01 10:00:00 - train - INFO - step: {step}  loss: 2.4173  grad_norm: 0.3121  tps: 5412\n"
PROGRAM = "def step(batch):\n    return batch.loss / batch.count\n"
TRACEBACK = """\
[rank0]: Traceback (most recent call last):
[rank0]:   File "/scratch/run/pretrain.py", line 2, in step
[rank0]:     return batch.loss / batch.count
[rank0]: ValueError: batch {number} is empty
"""
# A fast typist's pause between keys.
PAUSE_SECONDS = 0.08


def steps(count: int) -> str:
    return "".join(STEP.format(step=step) for step in range(count))


def row(work: str, result: str) -> None:
    print(f"| {work} | {result} |", flush=True)


def latency(seconds: list[float]) -> str:
    return f"p95 {statistics.quantiles(seconds, n=20)[-1] * 1000:.0f} ms, median {statistics.median(seconds) * 1000:.0f} ms"


@contextmanager
def workspace() -> Iterator[Path]:
    """The example's failed run, beside a program of our own."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(REPOSITORY / "tests/example", Path(scratch).resolve() / "project"))
        (folder / "pretrain.py").write_text(PROGRAM)
        yield folder


def time_appends(server: Server, log: Path, rounds: int) -> str:
    """From the write of a traceback to its diagnostic on the source."""
    seconds = []
    read_before, size_before = server.bytes_read(), log.stat().st_size
    with log.open("ab", buffering=0) as file:
        for number in range(rounds):
            file.write(steps(100).encode())
            time.sleep(PAUSE_SECONDS)

            def is_this_one(params: Message, text: str = f"batch {number} is empty") -> bool:
                return any(text in diagnostic["message"] for diagnostic in params["diagnostics"])

            began = time.perf_counter()
            file.write(TRACEBACK.format(number=number).encode())
            server.wait_for_diagnostics(log.with_name("pretrain.py"), is_this_one)
            seconds.append(time.perf_counter() - began)
    read, written = server.bytes_read() - read_before, log.stat().st_size - size_before
    return f"{latency(seconds)}; {read / rounds / 1000:.0f} KB read for each {written / rounds / 1000:.0f} KB written"


def time_keystrokes(server: Server, source: Path, rounds: int) -> str:
    """From a new line at the top of a marked file to its moved diagnostics."""
    uri, top = source.as_uri(), {"line": 0, "character": 0}
    document = {"uri": uri, "languageId": "python", "version": 0, "text": source.read_text()}
    server.notify("textDocument/didOpen", {"textDocument": document})
    seconds = []
    for version in range(1, rounds + 1):
        time.sleep(PAUSE_SECONDS)

        def is_current(params: Message, version: int = version) -> bool:
            return params.get("version") == version and bool(params["diagnostics"])

        began = time.perf_counter()
        change = {"range": {"start": top, "end": top}, "text": "\n"}
        server.notify(
            "textDocument/didChange", {"textDocument": {"uri": uri, "version": version}, "contentChanges": [change]}
        )
        server.wait_for_diagnostics(source, is_current)
        seconds.append(time.perf_counter() - began)
    return latency(seconds)


def measure_latency(server: Server, folder: Path, setting: str, rounds: int) -> None:
    locations = (location for incident in server.report["incidents"] for location in incident["locations"])
    load = next(location["location"]["uri"] for location in locations if location["role"] == "load")
    source = next(path for path in folder.rglob("*.py") if path.as_uri() == load)
    row(f"Keystroke to diagnostics, {setting}", time_keystrokes(server, source, rounds))
    row(f"Traceback appended to diagnostic, {setting}", time_appends(server, folder / "pretrain.log", rounds))


def after_log(args: argparse.Namespace, megabytes: int) -> None:
    with workspace() as folder:
        block = steps(10_000)
        with (folder / "pretrain.log").open("w") as log:
            log.writelines(block for _ in range(megabytes * 1_000_000 // len(block)))
        with Server(args.binary, folder) as server:
            measure_latency(server, folder, f"after {megabytes:,} MB of log" if megabytes else "short log", args.rounds)
            if megabytes:
                row(f"Peak memory, after {megabytes:,} MB of log", f"{server.peak_megabytes():.0f} MB")


def beside_sources(args: argparse.Namespace) -> None:
    with workspace() as folder:
        shutil.copytree(args.sources, folder / args.sources.name)
        (folder / "pretrain.log").touch()
        count = len(list(folder.rglob("*.py")))
        with Server(args.binary, folder) as server:
            measure_latency(server, folder, f"among {count:,} Python files", args.rounds)


def crowded(args: argparse.Namespace) -> None:
    with workspace() as folder:
        (folder / "data").mkdir()
        for number in range(args.data_files):
            (folder / f"data/{number}.jpg").touch()
        (folder / "logs").mkdir()
        for job in range(args.logs):
            (folder / f"logs/slurm-{job}.out").write_text(steps(100))
        (folder / "pretrain.log").touch()
        setting = f"{args.logs:,} logs and {args.data_files:,} data files"
        began = time.perf_counter()
        with Server(args.binary, folder) as server:
            row(f"Start to first report, {setting}", f"{time.perf_counter() - began:.2f} s")
            # The logs were written a moment ago, which is when they are polled most often.
            before = server.cpu_seconds()
            time.sleep(args.idle_seconds)
            share = (server.cpu_seconds() - before) / args.idle_seconds
            held = f"{server.watches()} watches, {server.threads()} threads, {server.peak_megabytes():.0f} MB"
            row(f"Idle for the next {args.idle_seconds} s", f"{share:.2%} of a core; {held}")
            measure_latency(server, folder, setting, args.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=REPOSITORY / "target/release/firstfault")
    parser.add_argument("--rounds", type=int, default=100, help="samples for each latency")
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of the long log")
    parser.add_argument("--logs", type=int, default=1000)
    parser.add_argument("--data-files", type=int, default=500_000)
    parser.add_argument("--idle-seconds", type=int, default=60)
    parser.add_argument("--sources", type=Path, help="also measure with this folder of Python in the workspace")
    args = parser.parse_args()

    print("| Work | Measured |\n|---|---|")
    after_log(args, 0)
    after_log(args, args.megabytes)
    crowded(args)
    if args.sources:
        beside_sources(args)


if __name__ == "__main__":
    main()
