//! Files that a release wrote, or that users wrote for it, must open whole.

use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{RELEASES, folder};
use crate::server::client::Editor;
use crate::support::Project;

/// Stands for the project's folder in the stored files.
const PLACEHOLDER: &str = "/PROJECT";
/// Where each file of `stored/` lies in a project. The release itself wrote the first three.
const FILES: [(&str, &str); 5] = [
    ("run.log", ".firstfault/runs/1.log"),
    ("run.json", ".firstfault/runs/1.json"),
    ("dismissed.json", ".firstfault/dismissed.json"),
    ("firstfault.toml", "firstfault.toml"),
    ("rule.toml", "team-rules/rule.toml"),
];

fn traceback(file: &str, error: &str) -> String {
    format!("Traceback (most recent call last):\n  File \"{file}\", line 1, in read\n    fetch()\n{error}\n")
}

/// `dismissed.json` knows a log by its path and its time.
fn write_dismissed_log(project: &Project) {
    project.write("dismissed.log", traceback("old.py", "KeyError: 'labels'"));
    project.set_modified("dismissed.log", UNIX_EPOCH + Duration::from_secs(1_790_000_000));
}

/// Has this build write its files. The configuration and the rules are written by hand, with every key.
pub fn record(stored: &Path) {
    let project = Project::new();
    write_dismissed_log(&project);
    Editor::start(&project).execute(&json!({"command": "firstfault.lsp.clear"}));
    let output = traceback("job.py", "ValueError: empty batch");
    project.write("job.sh", format!("cat <<'END'\n{output}END\nexit 3\n"));
    project.run(&["run", "--", "sh", "job.sh", "two words"]);
    fs::create_dir_all(stored).unwrap();
    for (name, path) in &FILES[..3] {
        fs::write(stored.join(name), project.read(path).replace(project.root().to_str().unwrap(), PLACEHOLDER))
            .unwrap();
    }
}

/// For each release, a project with these of its files.
fn projects_with(names: &[&str]) -> Vec<Project> {
    let restore = |(version, _): &(&str, u32)| {
        let project = Project::new();
        for (name, path) in FILES.iter().filter(|(name, _)| names.contains(name)) {
            let text = fs::read_to_string(folder(version).join("stored").join(name)).unwrap();
            project.write(path, text.replace(PLACEHOLDER, project.root().to_str().unwrap()));
        }
        project
    };
    RELEASES.iter().map(restore).collect()
}

#[test]
fn a_run_record_keeps_its_command_its_exit_code_and_its_output() {
    for project in projects_with(&["run.log", "run.json"]) {
        let report = Editor::start(&project).report();
        assert!(report["jobs"][0]["name"].as_str().unwrap().contains("sh job.sh 'two words'"), "{report:#}");
        assert_eq!(report["jobs"][0]["exitCode"], 3);
        assert_eq!(project.check()["incidents"][0]["root"]["text"], "ValueError: empty batch");

        let record = project.read(".firstfault/runs/1.json");
        assert_eq!(project.run(&["run", "--", "true"]).code, 0);
        assert_eq!(project.read(".firstfault/runs/1.json"), record);
    }
}

#[test]
fn a_dismissed_job_stays_dismissed_when_another_joins_it() {
    for project in projects_with(&["dismissed.json"]) {
        write_dismissed_log(&project);
        project.write("new.log", traceback("new.py", "ValueError: empty batch"));
        let mut editor = Editor::start(&project);
        let jobs = editor.report()["jobs"].take();
        assert_eq!((jobs.as_array().unwrap().len(), &jobs[0]["name"]), (1, &json!("new.log")), "{jobs:#}");

        editor.execute(&json!({"command": "firstfault.lsp.dismiss", "arguments": [jobs[0]["id"]]}));
        assert_eq!(Editor::start(&project).report()["jobs"], json!([]));
    }
}

fn only_incident(project: &Project) -> Value {
    let mut report = project.check();
    assert_eq!((report["incidents"].as_array().unwrap().len(), &report["notices"]), (1, &json!([])), "{report:#}");
    report["incidents"][0].take()
}

#[test]
fn every_key_of_a_configuration_has_its_effect_in_either_file() {
    for project in projects_with(&["firstfault.toml", "rule.toml"]) {
        project.write("job.trace", traceback("/opt/ml/code/shards.py", "ShardUnavailable: 2048 bytes of shard 7"));
        project.write("src/shards.py", "fetch()\n").write("code/shards.py", "fetch()\n");
        project.write("archive/old.log", traceback("old.py", "KeyError: 'labels'"));
        project.write("port.log", traceback("serve.py", "RuntimeError: The server socket has failed to listen on any local network address. port: 29500, useIpv6: 0, code: -98, name: EADDRINUSE, message: address already in use"));
        let incident = only_incident(&project);
        assert_eq!([&incident["rule"], &incident["locations"][0]["path"]], ["shard-is-cold", "src/shards.py"]);

        let table = project.read("firstfault.toml").replace("[path-mappings]", "[tool.firstfault.path-mappings]");
        fs::remove_file(project.path("firstfault.toml")).unwrap();
        project.write("pyproject.toml", format!("[tool.firstfault]\n{table}"));
        assert_eq!(only_incident(&project), incident);
    }
}

#[test]
fn a_teams_rule_with_every_key_passes_its_test_and_words_the_report() {
    for (project, (version, _)) in projects_with(&["firstfault.toml", "rule.toml"]).iter().zip(RELEASES) {
        let collateral = fs::read(folder(version).join("stored/collateral-rule.toml")).unwrap();
        project.write("team-rules/collateral.toml", collateral);
        let tested = project.run(&["rules", "--test", "team-rules"]);
        assert_eq!(tested.code, 0, "{tested:#?}");

        project.write("train.log", traceback("shards.py", "ShardUnavailable: 2048 bytes of shard 7"));
        let incident = only_incident(project);
        let expected = json!({
            "category": "data", "severity": "warning", "confidence": "confirmed", "restart_helps": true,
            "title": "shard 7 is cold", "cause": "Shard 7 is in cold storage, on some tape, as {shard}.",
            "verify": "shardctl status 7",
        });
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&incident[key], value, "{incident:#}");
        }
        assert!(incident["evidence"].as_array().unwrap().contains(&json!("2.00 KiB were asked for")), "{incident:#}");
        let fix = &incident["fixes"][0];
        assert_eq!([&fix["title"], &fix["needs_new_save"]], [&json!("Warm shard 7"), &json!(true)]);
        assert!(!incident["fixes"].to_string().contains("Find the shard"));
    }
}
