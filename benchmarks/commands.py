"""The rows for `check`, `run` and `inspect`. Each function here is a part that `--only` can name."""

import json
import shutil
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

import projects
import workloads
from measuring import MEGABYTE, Command, Measured, Settings, duration, measure, measure_in_turn, require, row

LITERALS = Path(__file__).resolve().parent / "literals.txt"
INSTALLED = Path(sysconfig.get_path("purelib"))
# How many times ripgrep's time each shape of log may take.
LOG_TARGETS = {"steady": 1.5, "progress": 2.5, "noisy": 6}
LOG_MEGABYTES_IN_MEMORY = 64


def check_command(settings: Settings, path: str | Path = ".") -> Command:
    return [settings.binary, "check", "--format", "json", path]


def check(settings: Settings, folder: Path, path: str | Path = ".") -> Measured:
    return measure(folder, check_command(settings, path), settings.runs)


def faults(measured: Measured) -> list[Any]:
    require(measured.code in (0, 1), f"`check` exited with {measured.code}")
    return [each for each in json.loads(measured.output)["incidents"] if each["severity"] != "info"]


def beside_ripgrep(settings: Settings, log: Path, runs: int | None = None) -> tuple[Measured, Measured]:
    search: Command = ["rg", "-c", "-F", "-f", LITERALS, log]
    ours, ripgrep = measure_in_turn(settings.folder, [check_command(settings, log), search], runs or settings.runs)
    verdict = [(each["category"], each["root"]["ranks"]) for each in faults(ours)]
    require(verdict == [("gpu-memory", [workloads.CULPRIT])], f"{log.name} got the verdict {verdict[:3]}")
    return ours, ripgrep


def beside_ruff(settings: Settings, folder: Path) -> tuple[Measured, Measured]:
    lint = ["ruff", "check", "--no-cache", "--isolated", "--no-respect-gitignore", "."]
    ours, ruff = measure_in_turn(folder, [check_command(settings), lint], settings.runs)
    faults(ours)
    return ours, ruff


def logs(settings: Settings) -> None:
    own, taken = settings.folder / "train.log", {}
    for shape in workloads.SHAPES:
        name = shape.__name__
        log = settings.logs / f"{name}.log" if settings.logs else own
        if log == own:
            workloads.write_log(log, shape, settings.megabytes * MEGABYTE)
        ours, ripgrep = beside_ripgrep(settings, log)
        size, most = log.stat().st_size, LOG_TARGETS[name]
        taken[name] = size, ours
        is_met = ours.seconds <= most * ripgrep.seconds and ours.megabytes <= LOG_MEGABYTES_IN_MEMORY
        target = f"{most}×, {LOG_MEGABYTES_IN_MEMORY} MB"
        row(f"{size / MEGABYTE:.0f} MB, `{name}`", ours, ours.beside("ripgrep", ripgrep), target, is_met)

    size, noisy = taken["noisy"]
    workloads.write_repeated_error(own, size)
    ours = check(settings, settings.folder, own)
    require(len(faults(ours)) == 1, "one error line, repeated, is not one fault")
    work = f"{size / MEGABYTE:.0f} MB of one error line, repeated"
    row(work, ours, ours.beside("`noisy`", noisy), "1×", ours.seconds <= noisy.seconds)

    workloads.write_log(own, workloads.steady, 10_000)
    ours, ripgrep = beside_ripgrep(settings, own, 10 * settings.runs)
    row("10 KB, start to verdict", ours, ours.beside("ripgrep", ripgrep), "10×", ours.seconds <= 10 * ripgrep.seconds)


def ranks(settings: Settings, count: int = 16_384) -> None:
    together, apart = settings.folder / "all.log", settings.folder / "job"
    workloads.write_log(together, workloads.steady, count * 1000, range(count))
    apart.mkdir()
    for rank in range(count):
        workloads.write_log(apart / f"rank{rank}.log", workloads.steady, 1000, [rank])
    for layout, path in [("one file", together), ("a file each", apart)]:
        ours, ripgrep = beside_ripgrep(settings, path)
        row(f"{count:,} ranks in {layout}", ours, ours.beside("ripgrep", ripgrep), "256 MB", ours.megabytes <= 256)


def source(settings: Settings) -> None:
    projects.write_without_pytorch(settings.folder, 2000)
    package = INSTALLED / "transformers"
    for work, folder in [
        ("2,000 scripts that never touch PyTorch", settings.folder),
        (f"Source of transformers, {len(list(package.rglob('*.py'))):,} files", package),
    ]:
        ours, ruff = beside_ruff(settings, folder)
        row(work, ours, ours.beside("ruff", ruff), "1×", ours.seconds <= ruff.seconds)


def repositories(settings: Settings) -> None:
    if settings.repositories:
        kind, folders = "repositories", [path for path in settings.repositories.iterdir() if path.is_dir()]
    else:
        kind, folders = "installed packages", [INSTALLED / name for name in ("accelerate", "lightning", "peft")]
    require(bool(folders), f"{settings.repositories} has no folder in it")

    def share_of_target(result: tuple[Path, Measured, Measured]) -> float:
        return result[1].seconds / max(3 * result[2].seconds, 1)

    worst = max(((folder, *beside_ruff(settings, folder)) for folder in folders), key=share_of_target)
    folder, ours, ruff = worst
    work = f"The slowest of {len(folders)} {kind}, {folder.name}"
    row(work, ours, ours.beside("ruff", ruff), "3×, or 1 s", share_of_target(worst) <= 1)


def run(settings: Settings) -> None:
    project = settings.folder
    shutil.copytree(INSTALLED / "transformers", project / "models", ignore=shutil.ignore_patterns("__pycache__"))
    projects.write_failed_script(project)
    among = f"among {len(list(project.rglob('*.py'))):,} Python files"
    for work, script, code, most in [
        (f"`run` around a job that succeeds, {among}", "echo step 1 loss 2.3", 0, 0.1),
        (f"`run` around a job that fails, to the verdict and exit, {among}", "cat output; exit 1", 1, 2),
    ]:
        job = ["sh", "-c", script]
        ours = measure(project, [settings.binary, "run", "--", *job], settings.runs)
        require(ours.code == code, f"`run` exited with {ours.code}")
        added = ours.seconds - measure(project, job, settings.runs).seconds
        row(work, ours, f"{duration(added)} more than the job", f"{duration(most)} more", added <= most)


def growth(settings: Settings) -> None:
    kinds: list[tuple[str, Callable[[Path, int], int], int]] = [
        ("jobs, half of them failed", projects.write_jobs, 2000),
        ("snapshots of code with a bug", projects.write_snapshots, 300),
        ("findings in one file", projects.write_findings, 40),
    ]
    for kind, write, count in kinds:
        folders = {size: settings.folder / f"{write.__name__}-{size}" for size in (count, 10 * count)}
        expected = [write(folder, size) for size, folder in folders.items()]
        commands: list[Command] = [["env", "--chdir", folder, *check_command(settings)] for folder in folders.values()]
        few, many = measure_in_turn(settings.folder, commands, settings.runs)
        found = [len(faults(each)) for each in (few, many)]
        require(found == expected, f"{kind} gave {found} faults, and not {expected}")
        row(f"{10 * count:,} {kind}", many, many.beside(f"{count:,}", few), "12×", many.seconds <= 12 * few.seconds)


def checkpoints(settings: Settings) -> None:
    folder = settings.folder

    def inspect(work: str, name: str) -> None:
        ours = measure(folder, [settings.binary, "inspect", "--format", "json", name], settings.runs)
        require(ours.code == 0, f"{name} was not read as complete")
        row(f"`inspect`, {work}", ours)

    workloads.write_safetensors(folder / "model.safetensors", gigabytes=10)
    inspect("10 GB of safetensors", "model.safetensors")
    workloads.write_dcp(folder / "dcp", ranks=256, tensors=1000)
    size = (folder / "dcp/.metadata").stat().st_size / MEGABYTE
    inspect(f"DCP of 256 ranks × 1,000 tensors ({size:.0f} MB of metadata)", "dcp")

    workloads.write_endless_pickle(folder / "endless.pt")
    capped = ["sh", "-c", 'ulimit -v 1000000; exec "$@"', "sh"]
    ours = measure(folder, [*capped, settings.binary, "inspect", "endless.pt"], settings.runs)
    require(ours.code in (1, 2), f"the endless pickle made `inspect` exit with {ours.code}")
    row("`inspect` refuses a pickle that expands without end, under a 1 GB cap", ours, "", "2 s", ours.seconds <= 2)
