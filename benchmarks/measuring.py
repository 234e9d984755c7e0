"""Times a command, and prints the rows of the table."""

import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

MEGABYTE = 1_000_000
# A command is repeated until it has had its runs, or has taken this long.
SECONDS_FOR_EACH = 5
HEADER = "| Work | Measured | Beside | Target |\n|---|---|---|---|"

Command = Sequence[str | Path]


@dataclass
class Settings:
    binary: Path
    # An empty folder, for this part alone.
    folder: Path
    runs: int
    megabytes: int
    logs: Path | None
    repositories: Path | None


@dataclass
class Measured:
    seconds: float
    megabytes: float
    code: int
    output: bytes

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.megabytes:.0f} MB"

    def beside(self, name: str, other: "Measured") -> str:
        return f"{self.seconds / other.seconds:.1f}× {name} ({duration(other.seconds)})"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def measure(folder: Path, command: Command, runs: int) -> Measured:
    return measure_in_turn(folder, [command], runs)[0]


def measure_in_turn(folder: Path, commands: Sequence[Command], runs: int) -> list[Measured]:
    """The median wall time of each. They take turns, as a shared machine's speed drifts from second to second."""
    results = [first_run(folder, command) for command in commands]
    rounds: list[list[float]] = []
    spent = sum(each.seconds for each in results)
    while len(rounds) < runs and spent < SECONDS_FOR_EACH * len(commands):
        rounds.append([wall_seconds(folder, command) for command in commands])
        spent += sum(rounds[-1])
    for result, seconds in zip(results, zip(*rounds, strict=True), strict=False):
        result.seconds = statistics.median(seconds)
    return results


def first_run(folder: Path, command: Command) -> Measured:
    """Warms the page cache, and gives the output and the peak memory."""
    # A child's peak starts from its parent's, so GNU time, which is small, stands between.
    timed = ["time", "--format", "\n%M", *command]
    began = time.perf_counter()
    done = subprocess.run(timed, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    peak = int(done.stderr.split()[-1]) * 1024 / MEGABYTE
    return Measured(time.perf_counter() - began, peak, done.returncode, done.stdout)


def wall_seconds(folder: Path, command: Command) -> float:
    nowhere, began = subprocess.DEVNULL, time.perf_counter()
    subprocess.run(command, cwd=folder, stdin=nowhere, stdout=nowhere, stderr=nowhere, check=False)
    return time.perf_counter() - began


def row(work: str, measured: object, beside: str = "", target: str = "", is_met: bool = True) -> None:
    print(f"| {work} | {measured} | {beside} | {target}{'' if is_met else ': **missed**'} |", flush=True)


class WrongResult(Exception):
    """A fast wrong answer is worth nothing, so it gets no row."""


def require(is_right: bool, what: str) -> None:
    if not is_right:
        raise WrongResult(what)
