//! Each limit on input, met under a cap on memory and processor time.

use std::fs::File;
use std::io::Write;

use super::*;
use crate::support::{BINARY, Output};

const MIB: usize = 1 << 20;

/// The cap of 256 MiB counts the 64 MiB stack that the analysis reserves.
fn capped(project: &Project, args: &str) -> Output {
    let script = format!(r#"ulimit -d 262144 -t 200 && exec "$0" {args}"#);
    Output::of(project.program("bash").args(["-c", &script, BINARY]), b"")
}

fn capped_check(project: &Project) -> Value {
    let output = capped(project, "check --format json");
    assert_eq!(output.code, 1, "{}", output.stderr);
    output.json()
}

/// A log of `head`, then `filler` over and over, then `tail`. Compressed, so that its size costs no disk.
fn write_long_log(project: &Project, head: &str, filler: &str, mebibytes: usize, tail: &str) {
    let frame = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let body = frame(&filler.repeat(MIB / filler.len())).repeat(mebibytes);
    File::create(project.path("train.log.zst")).unwrap().write_all(&[frame(head), body, frame(tail)].concat()).unwrap();
}

#[test]
fn a_log_larger_than_memory_is_read_to_its_end() {
    let project = Project::new();
    write_long_log(&project, "", &format!("{:0<127}\n", "loss 2.31"), 320, FAILURE);
    assert_eq!(capped_check(&project)["incidents"][0]["root"]["line"], 320 * MIB / 128 + 7);
}

#[test]
fn an_endless_line_loses_its_middle_and_the_report_says_so() {
    let project = Project::new();
    write_long_log(&project, failure_saying("ValueError: bad sample").trim_end(), " 1234567", 320, "\n");
    let report = capped_check(&project);
    assert!(report["incidents"][0]["root"]["text"].as_str().unwrap().starts_with("ValueError: bad sample"));
    assert_says(notice_about(&report, "train.log.zst"), "16 MiB");
}

#[test]
fn an_endless_traceback_keeps_its_error() {
    let (project, (head, tail)) = (Project::new(), FAILURE.split_at(FAILURE.find("  File").unwrap()));
    let frame = format!("  File \"/cluster/{}.py\", line 1, in f\n    f()\n", "a".repeat(1000));
    write_long_log(&project, head, &frame, 40, tail);
    assert_eq!(capped_check(&project)["incidents"][0]["root"]["text"], "ZeroDivisionError: division by zero");
}

#[test]
fn thousands_of_ranks_are_one_incident() {
    let project = Project::new();
    let of_rank = |rank| FAILURE.lines().skip(1).map(move |line| format!("[rank{rank}]: {line}\n"));
    project.write("train.log", (0..4096).flat_map(of_rank).collect::<String>());
    let report = capped_check(&project);
    assert_eq!(incidents(&report).len(), 1);
    assert_eq!(report["incidents"][0]["root"]["ranks"], Value::from_iter(0..4096));
}

#[test]
fn python_that_is_too_large_or_too_deep_is_skipped() {
    let project = failed_project();
    let load = "import torch\nstate = torch.load(path)\n";
    project.write("table.py", format!("{load}{}", "x = 1\n".repeat(MIB)));
    project.write("brackets.py", format!("{load}x = {}1{}\n", "[".repeat(100_000), "]".repeat(100_000)));
    project.write("sum.py", format!("{load}x = 1{}\n", " + 1".repeat(200_000)));

    let report = capped_check(&project);
    assert_says(notice_about(&report, "table.py"), "4 MiB");
    assert_says(notice_about(&report, "brackets.py"), "500");
    assert_says(notice_about(&report, "sum.py"), "500");
    assert_eq!(marked_line(&report), "train.py:2");
}

#[test]
fn checkpoint_metadata_that_is_too_large_or_too_deep_is_refused() {
    let project = Project::new();
    // A safetensors header of 2 GiB, in a sparse file that could hold it.
    project.write("model.safetensors", [&(2_u64 << 30).to_le_bytes()[..], b"{"].concat());
    File::options().write(true).open(project.path("model.safetensors")).unwrap().set_len(3 << 30).unwrap();
    // A pickle of lists, each inside the one before.
    project.write("sharded/.metadata", [&b"\x80\x02"[..], &b"(".repeat(100_000), &b"l".repeat(100_000), b"."].concat());

    for (checkpoint, limit) in [("model.safetensors", "1 GiB"), ("sharded", "500")] {
        let output = capped(&project, &format!("inspect {checkpoint}"));
        assert_ne!(output.code, 0);
        assert_says(&(output.stdout + &output.stderr), limit);
    }
}

#[test]
fn modules_that_all_import_each_other_with_a_star_are_searched_once() {
    let project = Project::new();
    for module in 0..40 {
        project
            .write(format!("m{module}.py"), String::from_iter((0..module).map(|it| format!("from m{it} import *\n"))));
    }
    let script =
        "import torch\nfrom m39 import *\nprint(1)\nkeys = [key.lstrip('module.') for key in torch.load('a.pt')]\n";
    assert_eq!(project.write("train.py", script).check()["incidents"][0]["rule"], "prefix-stripped-as-letters");
}

#[test]
fn a_view_with_no_dimensions_is_explained() {
    let log = "Traceback (most recent call last):\n  File \"t.py\", line 3, in <module>\n    x.view([])\n\
               RuntimeError: shape '[]' is invalid for input of size 5\n";
    assert_eq!(Project::new().write("train.log", log).check()["incidents"][0]["rule"], "reshape-mismatch");
}
