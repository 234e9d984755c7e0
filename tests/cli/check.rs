//! What `check` takes, prints and exits with.

use super::*;
use crate::support::Output;

#[test]
fn a_fault_is_shown_in_the_source_and_the_log() {
    let output = failed_project().run(&["check"]);
    assert_eq!((output.code, output.stderr.as_str()), (1, ""));
    assert_says(&output.stdout, "--> train.py:2:");
    assert_says(&output.stdout, "2 |     return sum(losses) / len(losses)");
    assert_says(&output.stdout, "= first fault: train.log:7  ZeroDivisionError: division by zero");
    assert_says(&output.stdout, "Found 1 error in 1 log and 1 Python file under ");
}

#[test]
fn a_peers_error_is_not_shown_as_the_silent_culprits() {
    let timeout = |rank| {
        format!(
            "[rank{rank}]:[E ProcessGroupNCCL.cpp:607] [Rank {rank}] Watchdog caught collective operation timeout: \
             WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600010 \
             milliseconds before timing out.\n"
        )
    };
    let report = Project::new().write("train.log", [0, 1, 3].map(timeout).concat()).run(&["check"]).stdout;
    assert_says(&report, "= first fault: rank 2");
    assert_says(&report, "rank 2 printed nothing; rank 0 timed out waiting, at train.log:1");
}

#[test]
fn a_healthy_run_exits_0_and_says_what_was_read() {
    let project = failed_project();
    let output = project.write("train.log", "step 1 loss 2.31\n").run(&["check"]);
    let summary = format!("No faults found in 1 log and 1 Python file under {}.\n", project.root().display());
    assert_eq!((output.code, output.stdout), (0, summary));
}

#[test]
fn an_empty_folder_is_not_called_healthy() {
    assert_says(&Project::new().run(&["check"]).stdout, "No logs or Python files under");
}

#[test]
fn a_missing_path_exits_2_and_the_rest_is_still_read() {
    let output = failed_project().run(&["check", "gone.log", "train.log", "--format", "json"]);
    assert_eq!(output.code, 2);
    assert_says(&output.stderr, "error: gone.log: ");
    assert_eq!(failed_logs(&output.json()), ["train.log"]);
}

#[test]
fn standard_input_is_linked_to_the_project() {
    let project = failed_project();
    let report = Output::of(&mut project.command(&["check", "-", "--format", "json"]), FAILURE.as_bytes()).json();
    assert_eq!(failed_logs(&report), ["-"]);
    assert_eq!(marked_line(&report), "train.py:2");
}

#[test]
fn one_job_joins_logs_that_would_be_two() {
    let project = Project::new();
    project.write("slurm-101.out", FAILURE).write("slurm-102.out", FAILURE);
    assert_eq!(incidents(&project.check()).len(), 2);
    assert_eq!(incidents(&project.check_with(&["--one-job"])).len(), 1);
}

#[test]
fn many_failed_jobs_do_not_bury_the_newest() {
    let project = Project::new();
    for job in 100..140 {
        project.write(format!("slurm-{job}.out"), failure_saying(&format!("KeyError: '{}'", "k".repeat(job - 99))));
    }
    let report = project.run(&["check"]).stdout;
    assert_eq!(report.matches("= first fault").count(), 5);
    assert_says(&report, "Found 40 errors in 40 logs under ");
}

#[test]
fn prose_is_wrapped_to_the_terminal() {
    let project = Project::copy_of(EXAMPLE);
    let report = Output::of(project.command(&["check"]).env("COLUMNS", "80"), b"").stdout;
    let notes =
        report.lines().skip_while(|line| !line.contains("= first fault")).take_while(|line| !line.contains("= verify"));
    assert!(notes.map(|line| line.chars().count()).max().unwrap() <= 80, "{report}");
}

#[test]
fn escape_sequences_never_reach_a_report() {
    let noise = "\x1b]0;title\x07\x1b[2J\x1b]52;c;aGk=\x1b\\\u{9b}31m\x08\u{202e}";
    let project = Project::new();
    project.write("train.py", SCRIPT.replace("len(losses)", &format!("len(losses)  # {noise}")));
    let name = if cfg!(unix) { "\x1b[31m\u{9b}.log" } else { "train.log" };
    project.write(name, failure_saying(&format!("ValueError: before{noise}after")));

    let own_styles = regex::Regex::new(r"\x1b\[(0|1|9[0-7])m").unwrap();
    for format in ["text", "json", "sarif", "markdown"] {
        let output = Output::of(project.command(&["check", "--format", format]).env("CLICOLOR_FORCE", "1"), b"");
        let shown = own_styles.replace_all(&output.stdout, "") + output.stderr.as_str();
        assert_says(&shown, "ValueError: before");
        assert!(!shown.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{shown:?}");
    }
}

#[test]
fn completions_name_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Project::new().run(&["completions", shell]).stdout;
        assert_says(&script, "inspect");
        assert_says(&script, "unsafe-fixes");
    }
}

#[test]
fn ctrl_c_on_a_healthy_job_is_a_stop_and_no_fault() {
    let project = failed_project();
    project.write("train.log", failure_saying("KeyboardInterrupt"));
    let output = project.run(&["check"]);
    assert_eq!(output.code, 0);
    assert_says(&output.stdout, "Stopped with Ctrl+C, with no sign of a hang: train.log.");
    assert!(incidents(&project.check()).is_empty());
}

#[test]
fn a_log_that_is_not_understood_gets_no_all_clear() {
    let project = Project::new();
    project.write("train.py", SCRIPT).write("saved.log", "<html><p>Sign in</p></html>");
    for (args, code) in [(&["check", "saved.log"][..], 2), (&["check"], 0)] {
        let output = project.run(args);
        assert_eq!(output.code, code);
        assert_says(&output.stderr, "not read as a log");
        assert!(!output.stdout.contains("No faults"), "{output:?}");
    }
}

#[test]
fn flight_recorder_dumps_are_found_in_the_cache_if_they_are_as_old_as_the_log() {
    let project = Project::copy_of("tests/logs/real/flight-recorder-pickle");
    let evidence = || {
        let mut command = project.command(&["check", "--format", "json"]);
        let report = crate::support::Output::of(command.env("XDG_CACHE_HOME", project.path("../cache")), b"").json();
        report["incidents"][0]["evidence"].to_string()
    };
    assert_says(&evidence(), "Flight Recorder:");

    let files = ignore::Walk::new(project.root()).map(|entry| entry.unwrap().into_path());
    let dumps: Vec<_> = files.filter(|path| path.is_file() && path.extension().is_none()).collect();
    let cached = |rank: usize| format!("../cache/torch/comm_lib_trace_rank_{rank}");
    for dump in &dumps {
        let rank = dump.to_str().unwrap().rsplit('_').next().unwrap().parse().unwrap();
        project.write(cached(rank), std::fs::read(dump).unwrap());
        std::fs::remove_file(dump).unwrap();
    }
    assert_says(&evidence(), "Flight Recorder:");

    for dump in std::fs::read_dir(project.path("../cache/torch")).unwrap() {
        project.set_modified(dump.unwrap().path(), std::time::SystemTime::now() - std::time::Duration::from_secs(3600));
    }
    assert!(!evidence().contains("Flight Recorder:"));
}

#[cfg(unix)]
#[test]
fn a_run_that_failed_without_a_word_gets_no_all_clear() {
    let project = Project::new();
    project.write("job.sh", "echo loading; exit 3").run(&["run", "sh", "job.sh"]);
    assert_says(
        &project.run(&["check"]).stdout,
        "Exited with an error code, and printed no error: .firstfault/runs/1.log",
    );
}

#[test]
fn the_last_line_of_an_error_stream_counts_if_it_was_written_last() {
    let project = Project::new();
    let code = |older: &str| {
        project.write("job-7.out", "step 1 loss 2.0\n").write("job-7.err", "accel: fatal error: the device is gone\n");
        project.set_modified(older, std::time::SystemTime::now() - std::time::Duration::from_secs(60));
        project.run(&["check"]).code
    };
    assert_eq!((code("job-7.out"), code("job-7.err")), (1, 0));
}

#[test]
fn a_log_that_ends_while_ranks_join_gets_a_notice() {
    let (project, joining) = (Project::new(), "Initializing distributed: GLOBAL_RANK: 0, MEMBER: 1/4\n");
    project.write("stuck.log", joining).write("other.log", format!("{joining}All distributed processes registered.\n"));
    let report = project.check();
    assert_says(notice_about(&report, "stuck.log"), "waits for its other ranks to join");
    assert_eq!((report["notices"].as_array().unwrap().len(), incidents(&report).len()), (1, 0));
}
