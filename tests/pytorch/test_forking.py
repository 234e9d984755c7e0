"""A program that is forked from a server behaves as one that a new Python runs."""

import pytest
from harness import OLD_PYTHON

pytestmark = pytest.mark.preloaded

# The second Python ignores PYTHONPATH, and so never meets a server.
WAYS = ["{} train.py", "{} -E train.py"]
FAILING = """\
import atexit, os, sys
import torch

kept_open = open("notes.txt", "w")
kept_open.write("written")
atexit.register(print, "at exit")
print(sys.argv, sys.path[0], __file__, os.environ["SHOWN"], input())
torch.ones(2).view(3)
"""


@pytest.mark.parametrize("python", ["python", OLD_PYTHON])
def test_a_failure_reads_the_same(project, python):
    (project.root / "train.py").write_text(FAILING)
    forked, new = (project.run(f"echo in | SHOWN=1 {way.format(python)} -x || cat notes.txt") for way in WAYS)
    assert forked == new
    assert "Traceback" in new[1] and new[1].endswith("at exit\nwritten")


def test_each_fork_has_its_own_seed_and_no_more_modules_than_it_asks_for(project):
    shown = "print(torch.initial_seed(), 'sympy' in sys.modules, 'torch.distributed.tensor' in sys.modules)"
    first, second = (project.passes(f'python -c "import torch, sys; {shown}"').split() for _ in range(2))
    assert first[0] != second[0]
    assert first[1:] == ["True", "False"]


def test_exit_codes_and_signals_pass_through(project):
    assert project.run("python -c 'import torch; raise SystemExit(7)'")[0] == 7
    assert project.run("python -c 'import torch, os; os.kill(os.getpid(), 9)' || exit $?")[0] == 128 + 9
    handler = "signal.signal(signal.SIGTERM, lambda *_: os._exit(9))"
    waiting = f'python -c \'import torch, os, signal, time; {handler}; open("ready", "w"); time.sleep(500)\''
    assert project.run(f"{waiting} & until [ -e ready ]; do sleep 0.1; done; sleep 0.5; kill $!; wait $!")[0] == 9
