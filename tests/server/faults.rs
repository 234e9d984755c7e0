use serde_json::json;

use super::client::Editor;
use super::{PROGRAM, project_with_program, traceback};

const TEAM_RULE: &str = r#"id = "shard-service-down"
category = "data"
title = "the shard service did not answer"
cause = "The loader asks the shard service for each file."

[[match]]
pattern = 'shard service timed out'

[[fix]]
title = "Restart the shard service"
detail = "It recovers within a minute."

[[sample]]
text = "ValueError: shard service timed out"
"#;

#[test]
fn exit_ends_the_server_though_its_input_stays_open() {
    let project = project_with_program();
    let mut editor = Editor::start(&project);
    assert_eq!(editor.request("shutdown", json!(null)), json!(null));
    editor.notify("exit", json!(null));
    assert_eq!(editor.exit_code(), Some(0));

    let mut editor = Editor::start(&project);
    editor.notify("exit", json!(null));
    assert_eq!(editor.exit_code(), Some(1));
}

#[test]
fn a_closed_input_ends_the_server_even_in_the_middle_of_a_message() {
    let mut editor = Editor::start(&project_with_program());
    editor.write(b"Content-Length: 100\r\n\r\n{\"jsonrpc\"");
    editor.input = None;
    assert_eq!(editor.exit_code(), Some(0));
}

#[test]
fn malformed_messages_are_answered_and_survived() {
    let project = project_with_program();
    project.write("train.log", traceback("empty batch"));
    let mut editor = Editor::start(&project);

    editor.write_framed(b"{not json \xff");
    editor.wait_for("a parse error", |message| message["error"]["code"] == -32700);
    editor.write_framed(br#"{"jsonrpc": "2.0", "id": "odd", "method": 7}"#);
    assert_eq!(editor.wait_for("an answer", |message| message["id"] == "odd")["error"]["code"], -32600);
    assert_eq!(editor.try_request("textDocument/hover", json!({"position": "here"}))["error"]["code"], -32602);
    assert_eq!(editor.try_request("no/such/method", json!({}))["error"]["code"], -32601);
    assert_eq!(
        editor.execute(&json!({"command": "firstfault.lsp.applyFix", "arguments": ["x"]}))["error"]["code"],
        -32803
    );

    for body in [&b""[..], b"[]", b"null", br#"{"jsonrpc": "2.0", "id": 999, "result": null}"#, &[b'['; 100_000]] {
        editor.write_framed(body);
    }
    editor.write(b"stray output\nContent-Length: many\r\n\r\nContent-Length: 99999999999999\r\n\r\n{}");
    editor.notify("firstfault/didOutput", json!({"id": "never started", "text": "x"}));
    editor.notify("workspace/didChangeConfiguration", json!({"settings": {"firstfault": {"maxJobs": "all"}}}));
    editor.insert("never-opened.py", 0, 0, "x");
    editor.open("train.py", PROGRAM);
    editor.insert("train.py", 4_000_000, 4_000_000, "# beyond the end\n");

    assert!(editor.hover("train.py", &json!({"line": 1, "character": 8}))["contents"]["value"].is_string());
}

#[test]
fn a_broken_configuration_is_marked_and_the_last_good_one_holds() {
    let project = project_with_program();
    project.write("job.console", traceback("empty batch"));
    let mut editor = Editor::start(&project);
    assert!(editor.diagnostics.is_empty());

    project.write("firstfault.toml", "logs = [\"*.console\"]\n");
    editor.diagnostic("job.console", "empty batch");

    project.write("staged", "logs = [\"*.console\"]\nexlude = [\"job.*\"]\n");
    std::fs::rename(project.path("staged"), project.path("firstfault.toml")).unwrap();
    assert_eq!(editor.diagnostic("firstfault.toml", "did you mean `exclude`?")["range"]["start"]["line"], 1);
    assert_eq!(editor.report()["jobs"][0]["name"], "job.console");

    project.write("firstfault.toml", "logs = [\"*.console\"]\nexclude = [\"job.*\"]\n");
    editor.wait_until_clear();
}

#[test]
fn team_rules_are_reloaded_and_a_broken_one_is_marked() {
    let project = project_with_program();
    let rule = "team/shard-service-down.toml";
    project
        .write("firstfault.toml", "rule-folders = [\"team\"]\n")
        .write(rule, TEAM_RULE.replace("\"data\"", "\"dta\""));
    project.write("train.log", traceback("shard service timed out"));
    let mut editor = Editor::start(&project);
    assert_eq!(editor.diagnostic(rule, "dta")["range"]["start"]["line"], 1);
    editor.diagnostic("train.log", "shard service timed out");

    project.write(rule, TEAM_RULE);
    assert_eq!(editor.diagnostic("train.log", "did not answer")["code"], "shard-service-down");
    assert!(!editor.diagnostics.contains_key(&editor.uri(rule)));
}

#[cfg(unix)]
#[test]
fn pipes_devices_link_loops_and_unreadable_files_leave_the_other_logs_standing() {
    use std::os::unix::fs::symlink;

    let project = project_with_program();
    let plant = |folder: &str| {
        project.write(format!("{folder}/cut.log.gz"), b"\x1f\x8b\x08\x00 cut short");
        project.write(format!("{folder}/huge.py"), "x = 1\n".repeat(800_000));
        assert!(project.program("mkfifo").arg(format!("{folder}/pipe.log")).status().unwrap().success());
        for (link, target) in [("zero.log", "/dev/zero"), ("self.log", "self.log"), ("here", "."), ("up", "..")] {
            symlink(target, project.path(folder).join(link)).unwrap();
        }
    };
    plant("before");
    let mut editor = Editor::start(&project);
    plant("after");
    project.write("after/train.log", traceback("empty batch"));
    symlink("after/train.log", project.path("latest.log")).unwrap();
    editor.diagnostic("train.py", "empty batch");

    let report = editor.report();
    assert_eq!(report["followedLogs"], 3);
    let notices = report["notices"].to_string();
    assert!(notices.contains("before/cut.log.gz") && notices.contains("after/huge.py"), "{notices}");
    let pipe = editor.try_request("firstfault/diagnosePath", json!({"uri": editor.uri("after/pipe.log")}));
    assert!(pipe["error"]["message"].as_str().unwrap().ends_with("not a regular file"));
}
