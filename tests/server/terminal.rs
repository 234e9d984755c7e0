use std::io::Write;

use serde_json::{Value, json};

use super::client::Editor;
use super::{STEPS, project_with_program, traceback};

fn start_run(editor: &mut Editor, id: &str, output: &str) {
    editor.notify("firstfault/didStartRun", json!({"id": id, "command": "python train.py", "cwd": editor.uri("")}));
    let raw: Vec<char> = format!("\x1b]633;C\x07{}", output.replace('\n', "\r\n")).chars().collect();
    for piece in raw.chunks(7) {
        editor.notify("firstfault/didOutput", json!({"id": id, "text": String::from_iter(piece)}));
    }
}

fn line_at(editor: &mut Editor, location: &Value) -> String {
    let document = editor.request("firstfault/documentText", json!({"uri": location["uri"]}));
    let line = location["range"]["start"]["line"].as_u64().unwrap() as usize;
    document["text"].as_str().unwrap().lines().nth(line).unwrap().to_owned()
}

#[test]
fn a_failure_shows_while_the_command_runs_and_clears_when_a_rerun_succeeds() {
    let project = project_with_program();
    let mut editor = Editor::start(&project);
    let coloured = traceback("empty batch").replace("ValueError", "\x1b[1;35mValueError\x1b[0m");
    start_run(&mut editor, "a", &format!(" 10%|#\r 20%|##\n{coloured}"));
    let root = editor.diagnostic("train.py", "empty batch")["relatedInformation"][0]["location"].clone();
    assert_eq!(line_at(&mut editor, &root), "ValueError: empty batch");
    assert_eq!(editor.diagnostic(root["uri"].as_str().unwrap(), "empty batch")["range"], root["range"]);
    assert_eq!(editor.report()["runningCommands"], 1);

    editor.notify("firstfault/didEndRun", json!({"id": "a", "exitCode": 1}));
    let alert = editor.notification("firstfault/didAlert");
    assert!(alert["message"].as_str().unwrap().starts_with("python train.py failed"), "{alert}");
    let report = editor.report();
    assert_eq!((&report["jobs"][0]["exitCode"], &report["incidents"][0]["id"]), (&json!(1), &alert["incident"]));

    start_run(&mut editor, "b", STEPS);
    editor.notify("firstfault/didEndRun", json!({"id": "b", "exitCode": 0}));
    editor.wait_until_clear();
    assert_eq!(editor.count("firstfault/didAlert"), 1);
}

#[test]
fn an_open_document_is_told_that_its_output_grew() {
    let project = project_with_program();
    let mut editor = Editor::start(&project);
    start_run(&mut editor, "a", &traceback("empty batch"));
    let uri = editor.report()["jobs"][0]["log"].clone();
    editor.open(uri.as_str().unwrap(), "");
    editor.notify("firstfault/didOutput", json!({"id": "a", "text": "cleaning up\r\n"}));
    assert_eq!(editor.notification("firstfault/didChangeDocumentText")["uri"], uri);
    let document = editor.request("firstfault/documentText", json!({"uri": uri}));
    assert!(document["text"].as_str().unwrap().ends_with("cleaning up\n"));
}

#[test]
fn an_error_line_in_the_terminal_links_to_its_incident() {
    let project = project_with_program();
    let mut editor = Editor::start(&project);
    start_run(&mut editor, "a", &traceback("empty batch"));
    let incident = editor.report()["incidents"][0]["id"].clone();
    let link = editor.request("firstfault/terminalLink", json!({"line": "[😀]: ValueError: empty batch"}));
    assert_eq!((&link["start"], &link["length"], &link["incident"]), (&json!(6), &json!(23), &incident));
    assert_eq!(editor.request("firstfault/terminalLink", json!({"line": "step 1 loss 2.31"})), Value::Null);
}

#[test]
fn pasted_text_is_diagnosed_and_shared_as_markdown() {
    let project = project_with_program();
    let mut editor = Editor::start(&project);
    let healthy = editor.request("firstfault/diagnoseText", json!({"name": "selection", "text": STEPS}));
    assert_eq!(healthy["incidents"], json!([]));

    let text = traceback("<b>empty</b> batch");
    let diagnosis = editor.request("firstfault/diagnoseText", json!({"name": "clipboard", "text": text.trim_end()}));
    let incident = &diagnosis["incidents"][0];
    assert_eq!(incident["locations"][0]["location"]["uri"], editor.uri("train.py"));
    assert_eq!(line_at(&mut editor, &incident["root"]["location"]), "ValueError: <b>empty</b> batch");
    let shared = editor.request("firstfault/markdown", json!({"incident": incident["id"]}));
    assert!(shared["markdown"].as_str().unwrap().contains(r"\<b\>empty\</b\> batch"), "{shared}");
}

#[test]
fn any_file_is_diagnosed_on_request() {
    let project = project_with_program();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(traceback("empty batch").as_bytes()).unwrap();
    project.write("../downloads/from a colleague.gz", packed.finish().unwrap());
    let mut editor = Editor::start(&project);
    let diagnosis =
        editor.request("firstfault/diagnosePath", json!({"uri": editor.uri("../downloads/from a colleague.gz")}));
    assert_eq!(line_at(&mut editor, &diagnosis["incidents"][0]["root"]["location"]), "ValueError: empty batch");
    editor.diagnostic("train.py", "empty batch");

    let missing = editor.try_request("firstfault/diagnosePath", json!({"uri": editor.uri("missing.log")}));
    assert!(missing["error"]["message"].as_str().unwrap().contains("missing.log"));
}

#[test]
fn a_failure_that_is_both_in_the_terminal_and_in_a_log_is_one_failure() {
    let project = project_with_program();
    let mut editor = Editor::start(&project);
    project.write("train.log", traceback("empty batch"));
    editor.notify("firstfault/didStartRun", json!({"id": "a", "command": "python train.py 2>&1 | tee train.log"}));
    editor.notify("firstfault/didOutput", json!({"id": "a", "text": traceback("empty batch")}));
    editor.notify("firstfault/didEndRun", json!({"id": "a", "exitCode": 0}));
    let report = editor.report();
    assert_eq!(report["incidents"].as_array().unwrap().len(), 1, "{report:#}");
    assert_eq!(editor.diagnostics[&editor.uri("train.py")].len(), 1);
}
