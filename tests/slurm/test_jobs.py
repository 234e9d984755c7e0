"""What a real Slurm writes, and where, as firstfault reads it."""

import json
import re
import time
from pathlib import Path

import pytest
from cluster import running, wait_for

MANUAL = Path(__file__).parents[2] / "docs/command-line.md"


def plan(project, **troubles):
    project.write("plan.json", json.dumps({name.replace("_", " "): value for name, value in troubles.items()}))


def line_of(project, comment):
    return next(number for number, line in enumerate(project.read("train.py").split("\n"), 1) if line.endswith(comment))


def marked(incident):
    return incident["locations"][0]["path"], incident["locations"][0]["line"]


def test_watch_finds_the_log_that_the_script_names_and_tells_of_the_failure(project):
    plan(project, task_0="bug")
    logs = project.root.parent / "logs"
    logs.mkdir()
    job = project.submit(
        "#SBATCH --hold", "#SBATCH --job-name=tune", f"#SBATCH -o {logs}/%x-%j.out", "srun python train.py"
    )
    with running("sh", "-c", "exec firstfault watch > ../said 2>&1", cwd=project.root, env=project.environment):
        project.call("scontrol", "release", job)
        project.wait_for_output("../said", "ZeroDivisionError")
        project.wait_for_output("../said", f"train.py:{line_of(project, '# divides')}:")
    assert f"tune-{job}.out" in project.read("../said")


def test_the_tasks_of_an_array_are_jobs_of_their_own(project):
    plan(project, task_1="bug", task_2="ecc")
    job = project.submit("#SBATCH --array=0-2", "srun python train.py")
    project.wait_for_end(job)
    found = {incident["root"]["path"]: incident for incident in project.incidents()}
    assert sorted(found) == [f"slurm-{job}_1.out", f"slurm-{job}_2.out"]
    assert marked(found[f"slurm-{job}_1.out"]) == ("train.py", line_of(project, "# divides"))
    assert found[f"slurm-{job}_2.out"]["category"] == "hardware"


def test_a_labelled_task_that_raises_is_the_cause_of_its_steps_cancellation(project):
    plan(project, task_1="bug")
    job = project.submit("#SBATCH --ntasks=3", "srun -l --kill-on-bad-exit python train.py")
    project.wait_for_end(job)
    assert "CANCELLED" in project.read(f"slurm-{job}.out")
    [incident] = project.incidents()
    assert (incident["root"]["ranks"], marked(incident)) == ([1], ("train.py", line_of(project, "# divides")))


def test_a_healthy_job_that_is_cancelled_did_not_hang_though_its_stacks_were_taken(project):
    plan(project, steps=10_000)
    job = project.submit("#SBATCH --ntasks=2", "srun python train.py")
    project.wait_for_output(f"slurm-{job}.out", "step 3 ")
    project.write("stacks.log", project.call("srun", "--overlap", f"--jobid={job}", "firstfault", "stacks"))
    assert "train.py" in project.read("stacks.log")
    project.call("scancel", job)
    project.wait_for_end(job)
    [incident] = project.incidents()
    assert (incident["rule"], incident["verify"].split()[:3]) == ("slurm-cancelled", ["sacct", "-j", job])


def test_the_stacks_of_a_hung_step_name_the_odd_task_and_explain_the_cancellation(project):
    plan(project, task_1="hang")
    job = project.submit("#SBATCH --ntasks=3", "srun -l python train.py")
    wait_for("a task that hangs", (project.root / "hangs").exists)
    wait_for("two tasks that wait", lambda: len(list(project.root.glob("met/*-4/*"))) == 2)
    stacks = project.call("srun", "--overlap", "-l", f"--jobid={job}", "firstfault", "stacks")
    stuck, waits = line_of(project, "# stuck"), line_of(project, "# waits")
    assert stacks.count(f"rank 1 is in train.py:{stuck}; ranks 0 and 2 are in train.py:{waits}") == 1, stacks
    project.write("stacks.log", stacks)

    def verdict():
        [incident] = project.incidents()
        return incident["rule"], incident["severity"], incident["root"]["ranks"], marked(incident)

    assert verdict() == ("job-hung", "warning", [1], ("train.py", stuck))
    assert project.field(job, "JobState") == "RUNNING"
    project.call("scancel", job)
    project.wait_for_end(job)
    assert verdict() == ("job-hung", "error", [1], ("train.py", stuck))


def test_run_reaches_the_tasks_of_srun_and_ends_them_when_asked(project):
    plan(project, task_2="hang")
    job = project.submit("#SBATCH --ntasks=3", "firstfault run --hang-after 2 --stop-on job-hung srun python train.py")
    project.wait_for_end(job)
    assert project.field(job, "JobState") == "FAILED"
    assert f"the job hangs on rank 2, stuck at train.py:{line_of(project, '# stuck')}" in project.read(
        f"slurm-{job}.out"
    )


@pytest.mark.parametrize(
    ("troubles", "restarts", "state"),
    [
        (["ecc"], 1, "COMPLETED"),
        (["ecc", "bug"], 1, "FAILED"),
        (["ecc"] * 9, 3, "FAILED"),
    ],
)
def test_the_manuals_script_requeues_a_hardware_fault_three_times_at_most_and_no_bug(
    project, troubles, restarts, state
):
    plan(project, **{f"attempt_{attempt}": trouble for attempt, trouble in enumerate(troubles)})
    project.write(
        "job.sbatch", re.search(r"```bash\n(#!/bin/bash\n#SBATCH --requeue.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    )
    # The script starts its program with torchrun, and this one needs no PyTorch.
    project.write("../bin/torchrun", '#!/bin/sh\nexec python "$@"\n')
    (project.root / "../bin/torchrun").chmod(0o755)
    project.environment["PATH"] = f"{project.root.parent}/bin:{project.environment['PATH']}"
    job = project.submit()

    def has_ended():
        # Slurm keeps a requeued job back for two minutes, and refuses one that starts in the second of its end.
        if (project.field(job, "JobState"), project.field(job, "Reason")) == ("PENDING", "BeginTime"):
            time.sleep(1.1)
            project.call("scontrol", "update", f"JobId={job}", "StartTime=now", codes=(0, 1))
        return not project.call("squeue", "--noheader", "--jobs", job)

    wait_for("the last attempt", has_ended)
    outcome = int(project.field(job, "Restarts")), project.field(job, "JobState")
    assert outcome == (restarts, state), project.read(f"slurm-{job}.out")
    assert bool(project.incidents()) == (state == "FAILED")


@pytest.mark.slow
def test_a_time_limit_ends_a_slow_job_and_a_hung_one(project):
    plan(project, steps=100_000, task_1="hang")
    slow = project.submit("#SBATCH --time=1", "srun python train.py")
    hung = project.submit(
        "#SBATCH --time=1", "#SBATCH --ntasks=3", "firstfault run --hang-after 5 srun python train.py"
    )
    for job, rule in [(slow, "slurm-time-limit"), (hung, "job-hung")]:
        project.wait_for_end(job)
        assert project.field(job, "JobState") == "TIMEOUT"
        assert [incident["rule"] for incident in project.incidents(f"slurm-{job}.out")] == [rule]
