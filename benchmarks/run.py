"""Measures firstfault, and prints the table of docs/performance.md. Needs Linux, and 1 GB of disk."""

import argparse
import sys
import tempfile
from pathlib import Path

import commands
import language_server
from measuring import HEADER, Settings, WrongResult

PARTS = {
    part.__name__: part
    for part in (
        commands.logs,
        commands.ranks,
        commands.source,
        commands.repositories,
        commands.run,
        commands.growth,
        commands.checkpoints,
        language_server.editor,
        language_server.old_logs,
    )
}


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"there is no {text}")
    return Path(text).resolve()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--bin", type=existing, required=True, help="the binary to measure")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS), help="the parts to measure")
    parser.add_argument("--runs", type=int, default=15, help="timed runs of each command")
    parser.add_argument("--megabytes", type=int, default=500, help="the size of the long logs")
    parser.add_argument("--logs", type=existing, help="a folder with steady.log, progress.log and noisy.log to use")
    parser.add_argument("--repositories", type=existing, help="a folder with one working tree in each subfolder")
    args = parser.parse_args()

    print(HEADER)
    code = 0
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            paths = args.bin, Path(folder).resolve()
            try:
                PARTS[name](Settings(*paths, args.runs, args.megabytes, args.logs, args.repositories))
            except WrongResult as wrong:
                print(f"error: the part `{name}` stopped, as {wrong}", file=sys.stderr)
                code = 1
    return code


sys.exit(main())
