"""A Slurm cluster of one node, and a project that submits to it. `scripts/test-slurm` gives it a network of its own."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

# Only a hang takes this long.
TIME_LIMIT = 180
CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={state}/munge.socket
PluginDir={plugins}
StateSaveLocation={state}/controller
SlurmdSpoolDir={state}/node
SlurmctldPidFile={state}/slurmctld.pid
SlurmdPidFile={state}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
NodeName={host} NodeAddr=127.0.0.1 CPUs=16
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def wait_for(what, condition):
    deadline = time.monotonic() + TIME_LIMIT
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def cluster(state):
    """Starts the daemons, and gives the environment in which Slurm's commands reach them."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these tests through scripts/test-slurm"
    prefix = Path(os.environ["SLURM_PREFIX"])
    plugins = next(prefix.glob("usr/lib/*/slurm-wlm"))
    programs = [prefix / folder for folder in ("usr/bin", "usr/sbin", "bin", "sbin")]
    programs += [Path(os.environ["FIRSTFAULT"]).parent, Path(sys.executable).parent, "/usr/bin", "/bin"]
    environment = {
        "PATH": ":".join(map(str, programs)),
        "LD_LIBRARY_PATH": ":".join(map(str, [plugins, plugins.parent, *prefix.glob("lib/*-linux-*")])),
        "SLURM_CONF": str(state / "slurm.conf"),
        "PYTHONUNBUFFERED": "1",
        "USER": "root",
    }
    host = socket.gethostname().split(".")[0]
    (state / "slurm.conf").write_text(CONFIGURATION.format(host=host, state=state, plugins=plugins))
    (state / "munge.key").touch(0o600)
    (state / "munge.key").write_bytes(os.urandom(128))
    (state / "controller").mkdir()
    (state / "node").mkdir()

    def call(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    def daemon(name):
        return next(prefix.glob(f"usr/sbin/{name}*"))

    with ExitStack() as stack, (state / "daemons.log").open("w") as log:
        daemons = []

        def start(*command):
            daemons.append(stack.enter_context(running(*command, env=environment, stdout=log, stderr=log)))

        def is_up(condition):
            assert all(daemon.poll() is None for daemon in daemons), (state / "daemons.log").read_text()
            return condition()

        files = [f"--{kind}-file={state}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start(daemon("munged"), "--foreground", "--force", f"--socket={state}/munge.socket", *files)
        wait_for("munged", lambda: is_up((state / "munge.socket").exists))
        start(daemon("slurmctld"), "-D")
        wait_for("slurmctld", lambda: is_up(lambda: "Running as primary" in (state / "daemons.log").read_text()))
        start(daemon("slurmd"), "-D", "-d", daemon("slurmstepd"))
        wait_for("the node", lambda: is_up(lambda: call("sinfo", "--noheader", "--format=%t") == "idle\n"))
        yield environment


class Project:
    def __init__(self, root, environment):
        self.root = root
        self.environment = dict(environment)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def read(self, name):
        return (self.root / name).read_text() if (self.root / name).exists() else ""

    def call(self, *command, codes=(0,)):
        options = {"cwd": self.root, "env": self.environment, "stdin": subprocess.DEVNULL, "timeout": TIME_LIMIT}
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode in codes, done
        return done.stdout

    def submit(self, *lines):
        """Submits a job script with these lines, or with none the one that is there. Gives the job's id."""
        if lines:
            self.write("job.sbatch", "\n".join(["#!/bin/bash", *lines, ""]))
        return self.call("sbatch", "--parsable", "job.sbatch").strip()

    def field(self, job, name):
        return dict(word.split("=", 1) for word in self.call("scontrol", "show", "job", job).split() if "=" in word)[
            name
        ]

    def wait_for_end(self, job):
        wait_for(f"the end of job {job}", lambda: not self.call("squeue", "--noheader", "--jobs", job))

    def wait_for_output(self, log, words):
        wait_for(f"{words!r} in {log}", lambda: words in self.read(log))

    def incidents(self, *paths):
        """The errors and warnings."""
        report = json.loads(self.call("firstfault", "check", "--format", "json", *paths, codes=(0, 1)))
        return [incident for incident in report["incidents"] if incident["severity"] != "info"]
