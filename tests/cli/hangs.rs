//! `stacks`, `run --hang-after` and `run --stop-on`, on real Python processes.

use std::fs;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::*;
use crate::support::{BINARY, Output, wait_until};

/// While the file `hold` exists, rank 1 polls on line 6, or with `busy` computes, and the other ranks poll on line 9.
const JOB: &str = "\
import ctypes, os, sys, time; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1), 0, 0, 0)
def fetch():
    open(f'ready-{os.environ[\"RANK\"]}', 'w').close()
    if os.environ['RANK'] == '1':
        while os.path.exists('hold'):
            sum(range(99999)) if 'busy' in sys.argv else time.sleep(0.5)
def meet():
    while os.path.exists('hold'):
        time.sleep(0.5)
print('step 1 loss 2.0', flush=True)
fetch()
meet()
print('step 2 loss 1.9', flush=True)
";
const LAUNCH: &str = "for rank in 0 1 2; do RANK=$rank WORLD_SIZE=3 python3 train.py $0 & done; wait";
const SENTENCE: &str = "rank 1 is in train.py:6; ranks 0 and 2 are in train.py:9";

/// A job that ends when its test does. Its first line lets any process trace it, where Yama would allow only an ancestor.
struct Running {
    project: Project,
    process: Child,
}

impl Running {
    fn start(command: &[&str]) -> Self {
        let project = Project::new();
        project.write("train.py", JOB).write("hold", "");
        let errors = fs::File::create(project.path("../errors")).unwrap();
        let process =
            project.program(command[0]).args(&command[1..]).stdout(Stdio::null()).stderr(errors).spawn().unwrap();
        wait_until(|| (0..3).all(|rank| project.path(format!("ready-{rank}")).exists()));
        Self { project, process }
    }

    fn let_go(&mut self) -> Option<i32> {
        fs::remove_file(self.project.path("hold")).ok();
        self.process.wait().unwrap().code()
    }

    fn hears(&self, words: &str) {
        wait_until(|| self.project.read("../errors").contains(words));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.let_go();
    }
}

fn verdict(report: &Value) -> Value {
    let incident = &report["incidents"][0];
    json!([incident["rule"], incident["severity"], incident["root"]["ranks"], marked_line(report)])
}

#[test]
fn stacks_folds_like_ranks_and_check_reads_its_text() {
    let mut job = Running::start(&["sh", "-c", LAUNCH]);
    let output = job.project.run(&["stacks", &job.process.id().to_string()]);
    assert_says(&output.stdout, SENTENCE);
    assert_eq!((output.code, output.stdout.matches("Stack of ").count()), (0, 2));
    job.project.write("seen.txt", output.stdout.replace('\n', "\r\n"));
    assert_eq!(verdict(&job.project.check()), json!(["job-hung", "warning", [1], "train.py:6"]));
    assert_eq!(job.let_go(), Some(0));
}

#[test]
fn stacks_says_why_there_are_none() {
    let project = Project::new();
    let mut sleeper = project.program("sleep").arg("600").spawn().unwrap();
    let outputs = [&["stacks"][..], &["stacks", "4000000000"], &["stacks", &sleeper.id().to_string()]]
        .map(|args| Output::of(project.command(args).env_remove("SLURM_JOB_ID"), b""));
    sleeper.kill().and_then(|()| sleeper.wait()).unwrap();
    for (output, why) in outputs.iter().zip(["records no job here", "no process has the id", "no Python process"]) {
        assert_says(&output.stderr, why);
        assert_eq!((output.code, output.stdout.as_str()), (2, ""));
    }
}

#[test]
fn a_process_that_may_not_be_traced_gets_advice() {
    // PR_SET_DUMPABLE keeps out all who lack the capability, and root gives that up.
    let job = "import ctypes, time; ctypes.CDLL(None).prctl(4, 0); open('ready', 'w').close(); time.sleep(600)";
    let project = Project::new();
    let mut python = project.program("python3").args(["-c", job]).spawn().unwrap();
    wait_until(|| project.path("ready").exists());
    let lead = if rustix::process::geteuid().is_root() { "setpriv --bounding-set=-sys_ptrace" } else { "" };
    let output =
        Output::of(project.program("sh").args(["-c", &format!("{lead} {BINARY} stacks {}", python.id())]), b"");
    python.kill().and_then(|()| python.wait()).unwrap();
    assert_says(&output.stderr, &format!("tracing process {} is not permitted", python.id()));
    assert_eq!(output.code, 2);
}

#[test]
fn stacks_asks_the_run_of_this_project_and_they_explain_its_end() {
    let mut job = Running::start(&[BINARY, "run", "sh", "-c", LAUNCH]);
    job.project.write("configs/a.yaml", "");
    let from_below = Output::of(job.project.command(&["stacks"]).current_dir(job.project.path("configs")), b"");
    assert_says(&from_below.stdout, SENTENCE);
    kill_process(Pid::from_child(&job.process), Signal::TERM).unwrap();
    job.hears("error[job-hung]");
    assert_eq!(job.let_go(), Some(143));
    assert_eq!(verdict(&job.project.check()), json!(["job-hung", "error", [1], "train.py:6"]));
}

#[test]
fn a_silent_job_is_diagnosed_and_left_running_and_is_well_once_it_goes_on() {
    let mut job = Running::start(&[BINARY, "run", "--hang-after", "1", "sh", "-c", LAUNCH]);
    wait_until(|| job.project.read(".firstfault/runs/1.log").contains(SENTENCE));
    job.hears("It is left running");
    assert_eq!(verdict(&job.project.check()), json!(["job-hung", "warning", [1], "train.py:6"]));
    assert_eq!(job.let_go(), Some(0));
    assert_eq!(job.project.check()["incidents"], json!([]));
}

#[test]
fn a_job_that_is_silent_and_at_work_is_not_stopped() {
    let mut job = Running::start(&[BINARY, "run", "--hang-after=1", "--stop-on=job-hung", "sh", "-c", LAUNCH, "busy"]);
    wait_until(|| job.project.read(".firstfault/runs/1.log").matches("; silent for ").count() > 1);
    let incident = &job.project.check()["incidents"][0];
    assert_eq!((&incident["rule"], &incident["severity"]), (&json!("job-busy"), &json!("info")));
    assert_eq!(job.let_go(), Some(0));
}

#[test]
fn a_look_at_a_job_does_not_stop_it() {
    let mut job = Running::start(&[BINARY, "run", "--stop-on=job-hung", "sh", "-c", LAUNCH]);
    // The second gives `run` the time to act on the first.
    for _ in 0..2 {
        assert_says(&job.project.run(&["stacks"]).stdout, SENTENCE);
    }
    assert_eq!(job.let_go(), Some(0));
}

#[test]
fn stop_on_ends_the_whole_tree_and_keeps_its_verdict() {
    // One process leaves the job's tree and session, and the job exits 0 when it is told to end.
    let launch = format!("(setsid sleep 600 & echo $! > orphan); trap 'exit 0' TERM; {LAUNCH}");
    let stop_on = ["--stop-on", "gpu-out-of-memory", "--stop-on", "job-hung"];
    let mut job =
        Running::start(&[&[BINARY, "run", "--hang-after", "1"], &stop_on[..], &["sh", "-c", &launch]].concat());
    assert_eq!(job.process.wait().unwrap().code(), Some(143));
    assert_says(&job.project.read("../errors"), "error[job-hung]");
    let orphan = fs::read_to_string(format!("/proc/{}/cmdline", job.project.read("orphan").trim()));
    assert_eq!(orphan.unwrap_or_default(), "");
    assert_eq!(verdict(&job.project.check()), json!(["job-hung", "error", [1], "train.py:6"]));
}

#[test]
fn stop_on_spares_an_error_that_was_handled_and_ends_a_job_that_lingers_after_one() {
    let project = Project::new();
    project.write("../error", failure_saying("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"));
    let run = |job: &str| project.run(&["run", "--stop-on", "gpu-out-of-memory", "sh", "-c", job]);
    assert_eq!(run("cat ../error; sleep 0.5; for n in 2 3 4; do echo step $n loss 2.0; done; sleep 4; exit 0").code, 0);
    let lingering = run("cat ../error; sleep 600");
    assert_says(&lingering.stderr, "error[gpu-out-of-memory]");
    assert_eq!(lingering.code, 143);
}

#[test]
fn an_unknown_rule_is_refused_before_the_job_starts() {
    let output = Project::new().run(&["run", "--stop-on", "job-hang", "echo", "started"]);
    assert_says(&output.stderr, "did you mean `job-hung`?");
    assert_eq!((output.code, output.stdout.as_str()), (2, ""));
}

#[test]
fn stop_on_ends_a_job_whose_loss_has_turned_nan() {
    let job = "for n in $(seq 30); do echo step $n loss 2.$((99 - n)); done; \
               for n in $(seq 31 6000); do echo step $n loss nan; sleep 0.02; done; touch finished";
    let project = Project::new();
    let output = project.run(&["run", "--stop-on", "loss-not-finite", "sh", "-c", job]);
    assert_says(&output.stderr, "error[loss-not-finite]");
    assert_eq!((output.code, project.path("finished").exists()), (143, false));
    assert_eq!(incidents(&project.check()).len(), 1);
}

#[test]
fn a_dump_of_the_launcher_alone_gets_a_notice() {
    let project = Project::new();
    let head = "Process 7: torchrun train.py\nPython v3.12.1 (/e/bin/python3.12)\n\nThread 7 (idle): \"MainThread\"";
    project.write("spy.txt", format!("{head}\n    launch_agent (torch/distributed/launcher/api.py:9)\n"));
    assert_says(notice_about(&project.check(), "spy.txt"), "--subprocesses");
}
