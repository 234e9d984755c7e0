#!/usr/bin/env python3
"""Time `check` and `inspect` beside ripgrep and ruff, and print a Markdown table. Needs Linux, and 6 GB of disk."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import workloads

HERE = Path(__file__).resolve().parent
MEGABYTE = 1_000_000


@dataclass
class Measured:
    seconds: float
    megabytes: float
    output: bytes

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.megabytes:.0f} MB"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def measure(folder: Path, command: list[str | Path], runs: int) -> Measured:
    """The median wall time after a run that warms the page cache, and that first run's peak resident memory."""
    # A child's peak starts from its parent's, so GNU time, which is small, stands between.
    first = subprocess.run(["time", "--format", "%M", *command], cwd=folder, capture_output=True, check=False)
    seconds = []
    for _ in range(runs):
        began = time.perf_counter()
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
        seconds.append(time.perf_counter() - began)
    return Measured(statistics.median(seconds), int(first.stderr.split()[-1]) * 1024 / MEGABYTE, first.stdout)


def row(work: str, ours: Measured, baseline: Measured | None = None) -> None:
    beside = f"{duration(baseline.seconds)} | {ours.seconds / baseline.seconds:.1f}×" if baseline else " | "
    print(f"| {work} | {ours} | {beside} |", flush=True)


class Benchmark:
    def __init__(self, binary: Path, folder: Path, runs: int) -> None:
        self.binary, self.folder, self.runs = binary, folder, runs

    def check(self, work: str, name: str, runs: int) -> None:
        """Fails unless the verdict is right, since a fast wrong answer is worth nothing."""
        ours = measure(self.folder, [self.binary, "check", "--format", "json", name], runs)
        errors = [each for each in json.loads(ours.output)["incidents"] if each["severity"] != "info"]
        verdict = [(each["category"], each["root"]["ranks"]) for each in errors]
        if verdict != [("gpu-memory", [workloads.CULPRIT])]:
            raise SystemExit(f"{work}: wrong verdict {verdict[:3]}")
        row(work, ours, measure(self.folder, ["rg", "-c", "-F", "-f", HERE / "literals.txt", name], runs))

    def logs(self) -> None:
        log = self.folder / "train.log"
        for shape in workloads.SHAPES:
            workloads.write_log(log, shape, 500 * MEGABYTE)
            self.check(f"500 MB, `{shape.__name__}`", log.name, self.runs)
        workloads.write_log(log, workloads.steady, 5000 * MEGABYTE)
        self.check("5 GB, `steady`", log.name, 1)
        workloads.write_log(log, workloads.steady, 10_000)
        self.check("10 KB, start to verdict", log.name, 20 * self.runs)

    def ranks(self) -> None:
        for count in (4096, 16_384):
            workloads.write_log(self.folder / "all.log", workloads.steady, count * 1000, range(count))
            self.check(f"{count:,} ranks in one file", "all.log", self.runs)
            files = self.folder / "job"
            files.mkdir()
            for rank in range(count):
                workloads.write_log(files / f"rank{rank}.log", workloads.steady, 1000, [rank])
            self.check(f"{count:,} ranks in a file each", files.name, self.runs)
            shutil.rmtree(files)

    def source(self) -> None:
        package = Path(sysconfig.get_path("purelib")) / "transformers"
        ours = measure(package, [self.binary, "check", "."], self.runs)
        ruff = measure(package, ["ruff", "check", "--no-cache", "--isolated", "--no-respect-gitignore", "."], self.runs)
        row(f"Source of transformers, {len(list(package.rglob('*.py'))):,} files", ours, ruff)

    def checkpoints(self) -> None:
        workloads.write_safetensors(self.folder / "model.safetensors", gigabytes=10)
        self.inspect("`inspect`, 10 GB of safetensors", "model.safetensors")
        for ranks in (256, 1024):
            workloads.write_dcp(self.folder / f"dcp-{ranks}", ranks, tensors=1000)
            size = os.path.getsize(self.folder / f"dcp-{ranks}/.metadata") / MEGABYTE
            self.inspect(
                f"`inspect`, DCP of {ranks:,} ranks × 1,000 tensors ({size:.0f} MB of metadata)", f"dcp-{ranks}"
            )

    def inspect(self, work: str, name: str) -> None:
        ours = measure(self.folder, [self.binary, "inspect", "--format", "json", name], self.runs)
        if json.loads(ours.output)["status"] != "complete":
            raise SystemExit(f"{work}: not read as complete")
        row(work, ours)


def main() -> None:
    parts = {part.__name__: part for part in (Benchmark.logs, Benchmark.ranks, Benchmark.source, Benchmark.checkpoints)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=HERE.parent / "target/release/firstfault")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()

    print("| Work | firstfault, peak memory | Baseline | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for part in [parts[args.only]] if args.only else parts.values():
            part(Benchmark(args.binary.resolve(), Path(folder), args.runs))


if __name__ == "__main__":
    main()
