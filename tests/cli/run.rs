//! `run` without a terminal: the job behaves as if it ran alone, and is recorded and diagnosed.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::*;
use crate::support::{BINARY, Output};

const FAILING_JOB: &str = "echo started; cat failure.txt >&2; exit 3";

fn project() -> Project {
    let project = Project::new();
    project.write("train.py", SCRIPT).write("failure.txt", FAILURE);
    project.write("firstfault.toml", "exclude = ['failure.txt']");
    project
}

fn run(project: &Project, script: &str) -> Output {
    project.run(&["run", "--", "sh", "-c", script])
}

/// A shell script in which `firstfault` is the binary.
fn shell(project: &Project, script: &str) -> Output {
    let script = format!("firstfault() {{ \"$0\" \"$@\"; }}; {script}");
    Output::of(project.program("bash").args(["-c", &script, BINARY]), b"")
}

#[test]
fn output_and_exit_code_pass_through_and_the_diagnosis_follows() {
    let output = run(&project(), FAILING_JOB);
    assert_eq!((output.code, output.stdout.as_str()), (3, "started\n"));
    let diagnosis = output.stderr.strip_prefix(FAILURE).unwrap();
    assert_says(diagnosis, "--> train.py:2:");
    assert_says(diagnosis, "= first fault: .firstfault/runs/1.log:");
}

#[test]
fn the_files_that_torchrun_redirects_to_are_read_too() {
    let project = project();
    project.write("logs/earlier/attempt_0/0/stderr.log", failure_saying("KeyError: 'stale'"));
    let job = "mkdir -p logs/new/attempt_0/0; cp failure.txt logs/new/attempt_0/0/stderr.log; exit 1";
    let output = project.run(&["run", "sh", "-c", job, "torchrun", "--redirects", "3", "--log-dir=logs"]);
    assert_says(&output.stderr, "logs/new/attempt_0/0/stderr.log:7");
    assert!(!output.stderr.contains("stale"));
}

#[test]
fn a_healthy_job_gets_its_input_and_no_word_from_us() {
    let input: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    let project = project();
    let output = Output::of(project.program("bash").args(["-c", r#""$0" run cat > copy"#, BINARY]), &input);
    assert_eq!((output.code, output.stderr.as_str()), (0, ""));
    assert!(fs::read(project.path("copy")).unwrap() == input);
}

#[test]
fn joined_outputs_keep_their_order() {
    let output = shell(&project(), "firstfault run sh -c 'for n in $(seq 200); do echo $n; echo $n >&2; done' 2>&1");
    assert_eq!(output.stdout, (1..=200).map(|n| format!("{n}\n{n}\n")).collect::<String>());
}

#[test]
fn the_jobs_flags_are_its_own() {
    assert_eq!(project().run(&["run", "printf", "%s ", "--help", "--", "--relay"]).stdout, "--help -- --relay ");
}

#[test]
fn a_command_that_cannot_start_exits_as_in_a_shell() {
    let output = project().run(&["run", "--", "no-such-launcher"]);
    assert_says(&output.stderr, "cannot run `no-such-launcher`");
    assert_eq!((output.code, project().run(&["run", "./train.py"]).code), (127, 126));
}

#[test]
fn a_job_that_a_signal_ends_exits_as_in_a_shell() {
    assert_eq!(run(&project(), "kill -KILL $$").code, 137);
}

#[test]
fn signals_reach_the_job() {
    for (signal, name) in [(Signal::TERM, "TERM"), (Signal::INT, "INT"), (Signal::HUP, "HUP"), (Signal::USR1, "USR1")] {
        // Python, since a shell cannot trap a signal that the test runner ignores.
        let job = format!(
            "import signal, sys, time\n\
             signal.signal(signal.SIG{name}, lambda *_: sys.exit(print('saved') or 7))\n\
             print('ready', flush=True)\n\
             for _ in range(3000): time.sleep(0.1)"
        );
        let project = project();
        let mut running = project
            .command(&["run", "python3", "-c", &job])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(running.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "ready");
        kill_process(Pid::from_child(&running), signal).unwrap();
        assert_eq!((lines.next().unwrap(), running.wait().unwrap().code()), ("saved".into(), Some(7)));
    }
}

#[test]
fn nohup_still_protects_the_job() {
    assert_eq!(
        shell(&project(), "trap '' HUP; firstfault run sh -c 'kill -HUP $$ $PPID; echo alive'").stdout,
        "alive\n"
    );
}

#[test]
fn a_reader_that_leaves_ends_the_job_as_it_would_without_us() {
    assert_eq!(shell(&project(), "firstfault run yes | head -1; echo ${PIPESTATUS[0]}").stdout, "y\n141\n");
}

#[test]
fn a_process_that_outlives_the_job_neither_holds_us_nor_loses_its_output() {
    let project = project();
    let mut command = project.command(&["run", "sh", "-c", "exec 3<&0; (read word <&3; echo $word) & echo first"]);
    let mut running = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (running.stdin.take().unwrap(), String::new());
    assert!(running.wait().unwrap().success());

    input.write_all(b"later\n").unwrap();
    running.stdout.unwrap().read_to_string(&mut output).unwrap();
    assert_eq!(output, "first\nlater\n");
}

#[test]
fn no_room_for_the_record_harms_neither_job_nor_diagnosis() {
    let blocked = project();
    blocked.write(".firstfault", "a file where the folder would go");
    let job = format!("firstfault run sh -c 'seq 50000; {FAILING_JOB}'");
    for output in [shell(&blocked, &job), shell(&project(), &format!("ulimit -f 1; {job}"))] {
        assert_eq!((output.code, output.stdout.lines().count()), (3, 50_001));
        assert_says(&output.stderr, "the run was not recorded in full");
        assert_says(&output.stderr, "--> train.py:2:");
    }
}

#[test]
fn a_full_disk_under_the_output_or_a_broken_configuration_does_not_stop_the_job() {
    let project = project();
    project.write("firstfault.toml", "logs = [");
    let output = shell(&project, "firstfault run sh -c 'seq 50000 && touch finished' > /dev/full");
    assert_eq!(output.code, 0);
    assert!(project.path("finished").exists());
}

#[test]
fn the_record_is_ignored_by_git_and_read_by_check() {
    let project = project();
    run(&project, FAILING_JOB);
    assert_eq!(project.read(".firstfault/.gitignore"), "*\n");
    let stored: Value = serde_json::from_str(&project.read(".firstfault/runs/1.json")).unwrap();
    assert_eq!(
        json!(["version", "command", "directory", "exit_code"].map(|field| &stored[field])),
        json!([1, format!("sh -c '{FAILING_JOB}'"), project.root(), 3])
    );
    let report = project.check();
    assert_eq!((failed_logs(&report), marked_line(&report)), (vec![".firstfault/runs/1.log"], "train.py:2".into()));
}

#[test]
fn the_stored_exit_code_says_whether_a_logged_error_ended_the_job() {
    let project = project();
    project.write(
        ".firstfault/runs/1.log",
        format!("ERROR:root:evaluation failed\n{}", FAILURE.split_once('\n').unwrap().1),
    );
    for exit_code in [0, 1] {
        let stored = json!({"version": 1, "command": "python train.py", "exit_code": exit_code, "added_later": 1});
        assert_eq!(project.write(".firstfault/runs/1.json", stored.to_string()).run(&["check"]).code, exit_code);
    }
}

#[test]
fn ctrl_c_after_a_timed_silence_is_a_hang_though_the_log_has_no_times() {
    let project = project();
    let steps = "step 1 loss 2.0\nstep 2 loss 1.9\nstep 3 loss 1.8\n";
    let stack = "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\n    batches.wait()\n";
    project.write(".firstfault/runs/1.log", format!("{steps}{stack}KeyboardInterrupt\n"));
    let rule = |seconds: u32, longest_pause: u32, line: u64| {
        let lull = json!({"seconds": seconds, "longest_pause": longest_pause, "line": line});
        let stored = json!({"version": 1, "command": "python train.py", "exit_code": 130, "lull": lull});
        project.write(".firstfault/runs/1.json", stored.to_string()).check()["incidents"][0]["rule"].clone()
    };
    assert_eq!(rule(300, 5, 4), "hang-until-interrupt");
    assert_eq!(rule(300, 200, 4), Value::Null, "it had paused as long before");
    assert_eq!(rule(300, 5, 1), Value::Null, "its steps were buffered");
}

#[test]
fn only_the_newest_runs_are_kept_and_those_still_running() {
    let project = project();
    project.write(".firstfault/runs/1.log", "");
    project.write(".firstfault/runs/1.json", r#"{"version": 1, "command": "sleep 1d", "exit_code": null}"#);
    for _ in 2..=24 {
        run(&project, "true");
    }
    let is_kept = |number: &u32| {
        ["log", "json"].iter().any(|kind| project.path(format!(".firstfault/runs/{number}.{kind}")).exists())
    };
    assert_eq!(Vec::from_iter((1..=24).filter(is_kept)), Vec::from_iter([1].into_iter().chain(5..=24)));
}

#[test]
fn a_long_record_keeps_its_head_and_its_tail() {
    let project = project();
    let job = "echo first; yes $(printf %0999d 0) | head -n 80000; cat failure.txt; exit 1";
    let output = shell(&project, &format!("firstfault run sh -c '{job}' > /dev/null"));
    assert_says(&output.stderr, "= first fault: output:80008 ");

    let record = project.read(".firstfault/runs/1.log");
    assert!(record.len() <= 64 << 20 && record.starts_with("first\n") && record.contains("was not recorded here"));
}

#[test]
fn failures_and_each_commands_last_good_run_outlast_pruning() {
    let project = project();
    project.run(&["run", "sh", "-c", "exit 0", "first"]);
    project.write(".firstfault/runs/2.log", "").write(".firstfault/runs/2.sources/train.py", "");
    project.write(".firstfault/runs/2.json", r#"{"version": 1, "command": "sh job.sh", "exit_code": 0}"#);
    project.write("job.sh", "[ $(($1 % 10)) != 0 ] || { cat failure.txt; exit 1; }");
    shell(&project, "for n in $(seq 100); do firstfault run sh job.sh $n & done > /dev/null 2>&1; wait");
    project.write(".firstfault/runs/103.log", "");
    project.write(".firstfault/runs/103.json", r#"{"version": 1, "command": "sh job.sh", "exit_code": 0}"#);
    run(&project, "true");

    let report = project.check();
    assert_eq!(incidents(&report).iter().filter(|incident| incident["severity"] == "error").count(), 10);
    assert!(project.path(".firstfault/runs/1.log").exists() && !project.path(".firstfault/runs/2.sources").exists());
}

#[test]
fn a_monitor_that_goes_on_printing_does_not_hold_us() {
    let project = project();
    // The monitor ends only after `run` has, and is never quiet for long.
    let job = "echo first; (until echo 41C; [ -e returned ] || [ ! -e train.py ]; do sleep 0.05; done; echo last) &";
    let mut running = project.command(&["run", "sh", "-c", job]).stdout(Stdio::piped()).spawn().unwrap();
    assert!(running.wait().unwrap().success());
    project.write("returned", "");
    let mut output = String::new();
    running.stdout.unwrap().read_to_string(&mut output).unwrap();
    assert!(output.ends_with("41C\nlast\n") && output.matches("41C").count() < 400, "{output}");
}

/// Starts a job that waits for a line of input and then runs `rest`, and returns once its first line is recorded.
fn start_waiting_job(project: &Project, rest: &str) -> std::process::Child {
    let mut command = project.command(&["run", "sh", "-c", &format!("echo ready; read word; {rest}")]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let running = command.spawn().unwrap();
    crate::support::wait_until(|| fs::read(project.path(".firstfault/runs/1.log")).is_ok_and(|log| log == b"ready\n"));
    running
}

#[test]
fn the_job_outlives_a_killed_run_and_is_still_recorded() {
    let project = project();
    let mut running = start_waiting_job(&project, "echo later; cat failure.txt >&2; exit 1");
    let mut input = running.stdin.take().unwrap();
    running.kill().unwrap();
    running.wait().unwrap();
    input.write_all(b"go\n").unwrap();
    let output = running.wait_with_output().unwrap();
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"ready\nlater\n"[..], FAILURE.as_bytes()));
    assert_eq!(marked_line(&project.check()), "train.py:2");
}

#[test]
fn a_run_that_was_killed_with_its_job_is_not_taken_for_running() {
    let project = project();
    let mut running = start_waiting_job(&project, "true");
    let _input = running.stdin.take();
    assert_eq!(project.check()["notices"], json!([]));
    rustix::process::kill_process_group(Pid::from_child(&running), Signal::KILL).unwrap();
    running.wait_with_output().unwrap();
    // A process drops its lock in the same moment as its output, but not always first.
    fs::File::options().write(true).open(project.path(".firstfault/runs/1.lock")).unwrap().lock().unwrap();
    assert_says(notice_about(&project.check(), ".firstfault/runs/1.log"), "ended is unknown");
}

#[test]
fn the_verify_command_has_the_jobs_own_module_and_arguments() {
    let project = Project::new();
    project.write("speech/__init__.py", "").write("speech/fit.py", "from . import __name__\nraise ValueError('odd')\n");
    project.run(&["run", "python3", "-m", "speech.fit", "--name", "a b;c"]);
    assert_eq!(project.check()["incidents"][0]["verify"], "python -m pdb -c continue -m speech.fit --name 'a b;c'");
}
