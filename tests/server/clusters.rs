use std::time::Duration;

use serde_json::json;

use super::client::{Editor, append};
use super::{STEPS, project_with_program, traceback, write_in_the_past};

#[test]
fn sbatch_patterns_lead_to_logs_outside_the_workspace() {
    let project = project_with_program();
    let scratch = project.root().with_file_name("scratch");
    let script = format!(
        "#!/bin/bash\n#SBATCH -J tune\n#SBATCH --error={}/%x/%A_%a.txt\nsrun python train.py\n",
        scratch.display()
    );
    project.write("jobs/tune.sbatch", script);
    let mut editor = Editor::start(&project);

    project
        .write("../scratch/tune/notes.txt", traceback("no log of ours"))
        .write("../scratch/tune/4021_3.txt", traceback("empty batch"));
    editor.diagnostic("../scratch/tune/4021_3.txt", "empty batch");
    editor.diagnostic("train.py", "empty batch");
    assert_eq!(editor.report()["followedLogs"], 1);
}

#[test]
fn submitit_folders_are_followed() {
    let project = project_with_program();
    let runs = project.root().with_file_name("runs");
    project.write(
        "launch.py",
        format!("import submitit\nexecutor = submitit.AutoExecutor(folder=\"{}/%j\")\n", runs.display()),
    );
    project.write("../runs/77/77_0_log.out", STEPS);
    let mut editor = Editor::start(&project);
    project.write("../runs/78/78_0_log.err", traceback("empty batch"));
    editor.diagnostic("../runs/78/78_0_log.err", "empty batch");
}

#[test]
fn a_job_is_announced_once_and_only_if_it_fails_while_followed() {
    let project = project_with_program();
    project.write("slurm-1.out", traceback("long ago")).write("slurm-2.out", STEPS);
    let mut editor = Editor::start_with(&project, |params| params["initializationOptions"] = json!(null));
    append(&project.path("slurm-2.out"), &traceback("empty batch"));
    let message = editor.notification("window/showMessage");
    assert!(message["message"].as_str().unwrap().starts_with("slurm-2.out failed"), "{message}");

    // A later job's alert shows that no other was due before it.
    append(&project.path("slurm-2.out"), "srun: error: node-1: task 0: Exited with exit code 1\n");
    editor.report();
    project.write("slurm-3.out", traceback("the next"));
    editor.wait_for("the next alert", |message| {
        message["params"]["message"].as_str().is_some_and(|text| text.contains("the next"))
    });
    assert_eq!(editor.count("window/showMessage"), 2);
    assert_eq!(editor.count("firstfault/didChangeReport"), 0);
}

#[test]
fn a_requeued_job_is_judged_by_its_last_attempt() {
    let project = project_with_program();
    let requeue = "slurmstepd: error: *** JOB 9 ON node-1 CANCELLED AT 2025-03-01T10:00:00 DUE TO PREEMPTION ***\n";
    let steps: String = (1..=10).map(|step| format!("step {step} loss 2.31\n")).collect();
    project.write("slurm-9.out", format!("{steps}{requeue}"));
    let mut editor = Editor::start(&project);
    append(&project.path("slurm-9.out"), &format!("{steps}{}", traceback("empty batch")));
    editor.diagnostic("slurm-9.out", "empty batch");
    assert_eq!(editor.report()["incidents"][0]["root"]["text"], "ValueError: empty batch");
}

#[test]
fn a_steady_job_that_falls_silent_gets_a_hint() {
    let project = project_with_program();
    project.write("slurm-5.out", STEPS);
    let mut editor = Editor::start_with(&project, |params| {
        params["initializationOptions"]["settings"]["silenceMinutes"] = json!(0.02)
    });
    for _ in 0..6 {
        // This sets the job's pace; nothing is being waited for.
        std::thread::sleep(Duration::from_millis(150));
        append(&project.path("slurm-5.out"), STEPS);
        editor.report();
    }
    editor.received.clear();
    let is_silent = |report: &serde_json::Value| report["jobs"][0]["state"] == "silent";
    if !is_silent(&editor.report()) {
        let alert = editor.notification("firstfault/didAlert");
        assert_eq!(alert["kind"], "silent");
        assert!(alert["message"].as_str().unwrap().starts_with("slurm-5.out was printing steadily"));
    }
    assert!(is_silent(&editor.report()));
    assert!(editor.diagnostics.is_empty());

    editor.received.clear();
    append(&project.path("slurm-5.out"), STEPS);
    editor.wait_for("the job to resume", |message| message["params"]["jobs"] == json!([]));
}

#[test]
fn of_many_old_jobs_only_the_newest_are_shown_until_one_is_opened() {
    let project = project_with_program();
    let log = |job: u64| traceback(&format!("job {job}")).replace("train.py", &format!("sweep_{job}.py"));
    for job in 1..=2_000 {
        write_in_the_past(&project, &format!("slurm-{job}.out"), &log(job), 10 * (2_001 - job));
    }
    let mut editor = Editor::start(&project);
    let report = editor.report();
    assert_eq!(
        (&report["jobs"][0]["name"], &report["jobs"][19]["name"]),
        (&json!("slurm-2000.out"), &json!("slurm-1981.out"))
    );
    assert_eq!((report["jobs"].as_array().unwrap().len(), editor.diagnostics.len()), (20, 20));
    assert!(report["notices"][0]["message"].as_str().unwrap().contains("old logs that were not read"));

    editor.open("slurm-7.out", &log(7));
    editor.diagnostic("slurm-7.out", "job 7");
    editor.notify("workspace/didChangeConfiguration", json!({"settings": {"firstfault": {"maxJobs": 2}}}));
    editor.wait_until("fewer jobs", |editor| editor.diagnostics.len() == 3);
}

#[test]
fn a_dismissed_job_stays_away_until_it_fails_anew() {
    let project = project_with_program();
    project.write("train.log", traceback("empty batch"));
    let mut editor = Editor::start(&project);
    let diagnostic = editor.diagnostic("train.py", "empty batch");
    let dismiss = editor.actions("train.py", &diagnostic).pop().unwrap();
    assert_eq!(dismiss["title"], "Dismiss this job");
    editor.execute(&dismiss["command"]);
    assert!(editor.diagnostics.is_empty());

    let mut editor = Editor::start(&project);
    assert!(editor.diagnostics.is_empty());
    project.write("train.log", format!("{STEPS}{}", traceback("empty batch")));
    editor.diagnostic("train.py", "empty batch");

    editor.execute(&json!({"command": "firstfault.lsp.clear"}));
    assert_eq!(editor.report()["jobs"], json!([]));
    editor.request("firstfault/diagnosePath", json!({"uri": editor.uri("train.log")}));
    editor.diagnostic("train.py", "empty batch");
}
