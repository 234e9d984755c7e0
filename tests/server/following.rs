use std::fs;

use serde_json::json;

use super::client::{Editor, append};
use super::{PROGRAM, STEPS, project_with_program, traceback, write_in_the_past};
use crate::support::Project;

#[test]
fn a_growing_log_marks_the_traceback_and_the_frame_each_pointing_at_the_other() {
    let project = project_with_program();
    project.write("train.log", STEPS);
    let mut editor = Editor::start(&project);
    assert!(editor.diagnostics.is_empty());

    append(&project.path("train.log"), &traceback("empty batch"));
    let (in_log, in_source) =
        (editor.diagnostic("train.log", "empty batch"), editor.diagnostic("train.py", "empty batch"));
    assert_eq!(in_log["range"], json!({"start": {"line": 7, "character": 0}, "end": {"line": 7, "character": 23}}));
    assert_eq!((&in_source["range"]["start"]["line"], &in_source["severity"]), (&json!(1), &json!(1)));
    assert_eq!(
        in_log["relatedInformation"][0]["location"],
        json!({"uri": editor.uri("train.py"), "range": in_source["range"]})
    );
    assert_eq!(
        in_source["relatedInformation"][0]["location"],
        json!({"uri": editor.uri("train.log"), "range": in_log["range"]})
    );
}

#[test]
fn logs_and_sources_in_new_folders_are_found() {
    let project = Project::new();
    project.write(".gitignore", "runs/\n");
    let mut editor = Editor::start(&project);
    project.write("src/train.py", PROGRAM).write("runs/lr=0.1 é/0/stderr.log", traceback("empty batch"));
    editor.diagnostic("runs/lr=0.1 é/0/stderr.log", "empty batch");
    editor.diagnostic("src/train.py", "empty batch");
}

/// A write through a hard link raises no event in the log's own folder, just as one by another node raises none.
#[test]
fn a_write_that_raises_no_event_is_found_by_polling() {
    let project = project_with_program();
    project.write("train.log", STEPS);
    fs::hard_link(project.path("train.log"), project.path("../as-another-node-sees-it")).unwrap();
    let mut editor = Editor::start(&project);
    append(&project.path("../as-another-node-sees-it"), &traceback("empty batch"));
    editor.diagnostic("train.log", "empty batch");
}

#[test]
fn a_log_may_be_truncated_rotated_replaced_and_deleted() {
    let project = project_with_program();
    project.write("logs/train.log", traceback("first"));
    let mut editor = Editor::start(&project);
    editor.diagnostic("logs/train.log", "first");

    project.write("logs/train.log", STEPS);
    editor.wait_until_clear();
    append(&project.path("logs/train.log"), &traceback("second"));
    editor.diagnostic("logs/train.log", "second");

    fs::rename(project.path("logs/train.log"), project.path("logs/train.old")).unwrap();
    project.write("logs/train.log", traceback("third"));
    assert_eq!(editor.diagnostic("logs/train.log", "third")["range"]["start"]["line"], 5);

    project.write("logs/staged", traceback("other"));
    fs::rename(project.path("logs/staged"), project.path("logs/train.log")).unwrap();
    editor.diagnostic("logs/train.log", "other");

    fs::remove_dir_all(project.path("logs")).unwrap();
    editor.wait_until_clear();
    project.write("logs/train.log", traceback("fifth"));
    editor.diagnostic("logs/train.log", "fifth");
}

#[test]
fn a_mark_follows_its_line_through_edits() {
    let project = project_with_program();
    project.write("train.log", traceback("empty batch"));
    let mut editor = Editor::start(&project);
    editor.open("train.py", PROGRAM);
    editor.insert("train.py", 0, 0, "# 😀\nimport torch\n");
    let uri = editor.uri("train.py");
    editor.wait_until("the mark to move", |editor| {
        editor.diagnostics.get(&uri).is_some_and(|all| all[0]["range"]["start"]["line"] == 3)
    });

    editor.notify("textDocument/didClose", json!({"textDocument": {"uri": uri}}));
    editor.wait_until("the mark to return", |editor| {
        editor.diagnostics.get(&uri).is_some_and(|all| all[0]["range"]["start"]["line"] == 1)
    });
}

#[test]
fn columns_count_in_the_encoding_that_was_agreed() {
    let line = "    return batch.weights['é😀'] / batch.count";
    let swap = |text: &str| text.replace("    return batch.loss / batch.count", line);
    let project = Project::new();
    project.write("train.py", swap(PROGRAM)).write("train.log", swap(&traceback("é😀")));
    for (offer, chosen, extra) in [(json!(["utf-16"]), "utf-16", 3), (json!(["utf-16", "utf-8"]), "utf-8", 6)] {
        let mut editor = Editor::start_with(&project, |params| {
            params["capabilities"]["general"] = json!({"positionEncodings": offer})
        });
        assert_eq!(editor.capabilities["positionEncoding"], chosen);
        assert_eq!(editor.diagnostic("train.log", "é😀")["range"]["end"]["character"], "ValueError: ".len() + extra);
        assert_eq!(
            editor.diagnostic("train.py", "é😀")["range"]["end"]["character"],
            line.replace("é😀", "").len() + extra
        );
    }
}

#[test]
fn progress_bars_shift_lines_only_for_editors_that_break_at_a_carriage_return() {
    let project = project_with_program();
    project.write("train.log", format!(" 10%|#\r 20%|##\r 30%|###\r\n{}", traceback("empty batch")));
    for (breaks, line) in [(true, 8), (false, 6)] {
        let mut editor = Editor::start_with(&project, |params| {
            params["initializationOptions"]["carriageReturnEndsLine"] = breaks.into()
        });
        assert_eq!(editor.diagnostic("train.log", "empty batch")["range"]["start"]["line"], line);
    }
}

#[test]
fn a_newer_run_that_goes_well_clears_the_marks() {
    let project = project_with_program();
    write_in_the_past(&project, "first.log", &traceback("empty batch"), 5);
    let mut editor = Editor::start(&project);
    editor.diagnostic("train.py", "empty batch");

    let run = json!({"version": 1, "command": "python train.py", "directory": project.root(), "exit_code": null});
    project.write(".firstfault/runs/1.json", run.to_string()).write(".firstfault/runs/1.log", STEPS);
    editor.report();
    project.write(".firstfault/runs/1.json", run.to_string().replace("null", "0"));
    editor.wait_until_clear();
}

#[cfg(unix)]
#[test]
fn a_recorded_run_is_picked_up() {
    let project = project_with_program();
    project.write("output", traceback("empty batch"));
    let mut editor = Editor::start(&project);
    assert_eq!(project.run(&["run", "--", "sh", "-c", "cat output; exit 1"]).code, 1);
    editor.diagnostic("train.py", "empty batch");
    let job = &editor.report()["jobs"][0];
    assert_eq!((&job["name"], &job["exitCode"]), (&json!("sh -c 'cat output; exit 1'"), &json!(1)));
    let document = editor.request("firstfault/documentText", json!({"uri": job["log"]}));
    assert_eq!(document["text"], traceback("empty batch"));
}

#[test]
fn workspace_folders_come_and_go() {
    let project = project_with_program();
    project.write("../second/train.log", traceback("empty batch"));
    let mut editor = Editor::start(&project);
    let second = json!([{"uri": editor.uri("../second"), "name": "second"}]);
    editor.notify("workspace/didChangeWorkspaceFolders", json!({"event": {"added": second, "removed": []}}));
    editor.diagnostic("../second/train.log", "empty batch");
    editor.notify("workspace/didChangeWorkspaceFolders", json!({"event": {"added": [], "removed": second}}));
    editor.wait_until_clear();
}

#[test]
fn with_no_folder_an_opened_log_is_linked_to_the_code_around_it() {
    let project = project_with_program();
    project.write("logs/train.log", traceback("empty batch"));
    let mut editor = Editor::start_with(&project, |params| params["workspaceFolders"] = json!(null));
    editor.open("logs/train.log", &traceback("empty batch"));
    editor.diagnostic("train.py", "empty batch");
}

#[test]
fn a_long_scan_reports_progress_and_its_log_is_served_as_an_excerpt() {
    let project = project_with_program();
    let line = format!("step 1 {}\n", "loss 2.31 ".repeat(100));
    project.write("train.log", line.repeat(45_000) + &traceback("empty batch"));
    let mut editor = Editor::start(&project);
    for kind in ["begin", "end"] {
        editor
            .wait_for(kind, |message| message["method"] == "$/progress" && message["params"]["value"]["kind"] == kind);
    }

    let root = editor.report()["incidents"][0]["root"]["location"].clone();
    assert_eq!(root["range"]["start"]["line"], 45_005);
    let document = editor.request("firstfault/documentText", json!({"uri": root["uri"]}));
    let text = document["text"].as_str().unwrap();
    assert_eq!(text.lines().nth(45_005), Some("ValueError: empty batch"));
    assert!(text.len() < 2 << 20);
}
