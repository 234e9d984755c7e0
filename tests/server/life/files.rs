//! Jobs that are known only by their logs.

use super::*;
use crate::server::client::append;
use crate::server::{STEPS, write_in_the_past};

fn job_names(report: &Value) -> Vec<&str> {
    errors(report).map(|incident| incident["job"].as_str().unwrap()).collect()
}

#[test]
fn projects_that_each_have_a_script_of_one_name_fail_apart() {
    let project = Project::new();
    for (index, name) in (0..).zip(["p1", "p2", "p3", "p4", "p5", "p6"]) {
        let bug = format!("bug of {name}");
        let job = ClusterJob {
            script: "/workspace/train.py",
            minutes: (index * 60, index * 60 + 5),
            zone_hours: 0,
            bug: Some(&bug),
        };
        job.write(project.write(format!("{name}/train.py"), script(None)), &format!("{name}/train.log"));
    }
    Desk::new(project).assert_all_show(&(1..=6).map(|number| format!("bug of p{number}")).collect());
}

#[test]
fn a_job_that_started_beside_the_failed_one_ends_nothing() {
    let project = Project::new();
    project.write("slurm-101.out", STEPS).write("slurm-102.out", STEPS);
    append(&project.path("slurm-101.out"), &traceback("train.py", "empty batch"));
    append(&project.path("slurm-102.out"), &format!("{}Training complete\n", STEPS.repeat(9)));
    project.set_modified("slurm-102.out", SystemTime::now() + Duration::from_hours(1));
    Desk::new(project).assert_all_show(&messages(["empty batch"]));
}

#[test]
fn a_failure_west_of_greenwich_is_not_older_than_an_older_log() {
    let project = Project::new();
    ClusterJob { script: "train.py", minutes: (0, 60), zone_hours: 0, bug: None }.write(&project, "run-b.log");
    let failed = ClusterJob { script: "train.py", minutes: (120, 180), zone_hours: -8, bug: Some("empty batch") };
    failed.write(&project, "run-a.log");
    Desk::new(project).assert_all_show(&messages(["empty batch"]));
}

#[test]
fn a_later_log_that_names_no_script_takes_the_marks_and_check_keeps_the_failure() {
    let project = Project::new();
    write_in_the_past(&project, "slurm-101.out", &format!("{STEPS}{}", traceback("train.py", "empty batch")), 60);
    let mut desk = Desk::new(project);
    desk.project.write("slurm-102.out", STEPS);
    assert_eq!(desk.problems(), messages(["empty batch"]), "it has not come as far yet");
    append(&desk.project.path("slurm-102.out"), "step 3 loss 1.9\nstep 4 loss 1.8\n");
    assert_eq!((desk.problems(), desk.checked()), (messages([]), messages(["empty batch"])));
    assert!(desk.project.run(&["check"]).stdout.contains("may be a rerun, got further: slurm-102.out"));
}

#[test]
fn of_logs_with_equal_file_times_the_highest_job_id_is_first() {
    let (project, time) = (Project::new(), SystemTime::now() - Duration::from_hours(1));
    let names = ["eval-100200.out", "slurm-100100.out", "train-99999.out", "slurm-98.out"];
    for name in names {
        project.write(name, traceback("train.py", name)).set_modified(name, time);
    }
    assert_eq!(job_names(&project.check()), names);
}

#[test]
fn array_tasks_are_separate_jobs_even_one_after_the_other() {
    for names in [["slurm-700_1.out", "slurm-700_2.out"], ["sweep_task1.log", "sweep_task2.log"]] {
        let mut desk = Desk::new(Project::new());
        for (name, (start, bug)) in names.into_iter().zip([(0, "bad label"), (60, "no memory")]) {
            ClusterJob { script: "train.py", minutes: (start, start + 5), zone_hours: 0, bug: Some(bug) }
                .write(&desk.project, name);
        }
        desk.assert_all_show(&messages(["bad label", "no memory"]));
    }
}

#[test]
fn each_task_that_fails_in_its_own_way_is_announced() {
    let project = Project::new();
    project.write("slurm-700_1.out", STEPS).write("slurm-700_2.out", STEPS);
    let mut desk = Desk::new(project);
    append(&desk.project.path("slurm-700_1.out"), &traceback("train.py", "bad label"));
    append(&desk.project.path("slurm-700_2.out"), &traceback("train.py", "no memory"));
    desk.editor.wait_until("two alerts", |editor| editor.count("firstfault/didAlert") == 2);
}

#[test]
fn a_later_array_ends_only_the_tasks_that_it_ran_again() {
    let project = Project::new();
    let job = |start, bug| ClusterJob { script: "train.py", minutes: (start, start + 5), zone_hours: 0, bug };
    job(0, Some("bad label")).write(&project, "slurm-700_1.out");
    job(1, Some("no memory")).write(&project, "slurm-700_2.out");
    job(60, None).write(&project, "slurm-701_2.out");
    Desk::new(project).assert_all_show(&messages(["bad label"]));
}

#[test]
fn like_failures_are_shown_once_with_their_count() {
    let project = Project::new();
    let word =
        |index: usize| format!("{}{}", char::from(b'a' + (index / 26) as u8), char::from(b'a' + (index % 26) as u8));
    for job in 0..291 {
        let message = format!("column {} is empty in row {job}", word(job % 73));
        write_in_the_past(
            &project,
            &format!("slurm-{}.out", 1000 + job),
            &traceback("train.py", &message),
            999 - job as u64,
        );
    }
    let report = project.check();
    let groups = report["groups"].as_array().unwrap();
    assert_eq!((errors(&report).count(), groups.len()), (291, 73));
    assert_eq!(groups[0], json!({"count": 4, "incidents": [0, 73, 146, 219]}));

    let text = project.run(&["check"]).stdout;
    assert_eq!(text.lines().filter(|line| line.starts_with("error[")).count(), 73);
    assert!(
        text.contains("4 jobs have this fault: this one, slurm-1217.out, slurm-1144.out, slurm-1071.out"),
        "{text}"
    );
    assert!(text.contains("(3 jobs)\n"), "{text}");
}

#[test]
fn a_dismissed_log_stays_dismissed_as_it_grows_and_not_when_it_is_written_anew() {
    let project = Project::new();
    project.write("train.log", traceback("train.py", "empty batch"));
    let mut desk = Desk::new(project);
    desk.dismiss("empty batch");
    append(&desk.project.path("train.log"), "epilogue: releasing the node\n");
    assert_eq!(desk.problems(), messages([]));
    desk.reload();
    assert_eq!(desk.problems(), messages([]));

    desk.project.write("train.log", traceback("train.py", "empty batch"));
    assert_eq!(desk.problems(), messages(["empty batch"]));
    desk.reload();
    assert_eq!(desk.problems(), messages(["empty batch"]));
}

#[test]
fn clearing_results_does_not_silence_a_running_job() {
    let project = Project::new();
    project.write("slurm-5.out", STEPS);
    let mut editor = Editor::start_with(&project, |params| {
        params["initializationOptions"]["settings"]["silenceMinutes"] = json!(0.02)
    });
    editor.execute(&json!({"command": "firstfault.lsp.clear"}));
    for _ in 0..6 {
        // This sets the job's pace; nothing is being waited for.
        std::thread::sleep(Duration::from_millis(150));
        append(&project.path("slurm-5.out"), STEPS);
        editor.report();
    }
    assert_eq!(editor.notification("firstfault/didAlert")["kind"], "silent");
}

#[test]
fn what_was_diagnosed_survives_other_pastes_and_a_reload_until_it_is_dismissed() {
    let mut desk = Desk::new(Project::new());
    desk.project.write("../downloads/output", traceback("train.py", "in a download"));
    desk.editor.request("firstfault/diagnosePath", json!({"uri": desk.editor.uri("../downloads/output")}));
    desk.paste(&traceback("train.py", "in a paste"));
    desk.paste(&format!("{STEPS}Training complete\n"));
    desk.reload();
    desk.paste(&traceback("train.py", "in another paste"));
    assert_eq!(desk.problems(), messages(["in a download", "in a paste", "in another paste"]));
    assert_eq!(desk.checked(), messages([]), "they are not this project's jobs");

    desk.dismiss("in a paste");
    desk.reload();
    assert_eq!(desk.problems(), messages(["in a download", "in another paste"]));
}

#[test]
fn a_rerun_that_fails_alike_after_a_fix_is_shown() {
    let project = Project::new();
    let log = "Traceback (most recent call last):\n  File \"/job/train.py\", line 2, in <module>\n    len(names)\n\
               TypeError: object of type 'NoneType' has no len()\n";
    project.write("train.py", "names = None\nlen(names)\n").write("train.log", format!("{STEPS}{log}"));
    let mut editor = Editor::start(&project);
    editor.diagnostic("train.py", "None");
    project.write("train.py", "from lists import names\nlen(names)\n");
    assert_eq!(editor.report()["incidents"], json!([]));

    project.write("train.log", format!("{}{log}", STEPS.replace("loss", "loss ")));
    assert_eq!(editor.report()["incidents"].as_array().unwrap().len(), 1);
}
