//! A job's life: when a failure stands and when it is over, the same for `check`, `watch` and the server.

mod files;
mod sequences;
mod terminals;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::client::Editor;
use super::watch::Watch;
use crate::support::{BINARY, Output, Project};

type Messages = BTreeSet<String>;

fn messages<const N: usize>(messages: [&str; N]) -> Messages {
    messages.into_iter().map(str::to_owned).collect()
}

/// A real script that takes two steps and then raises the message, if there is one.
fn script(bug: Option<&str>) -> String {
    let last = bug.map_or("pass".to_owned(), |message| format!("raise ValueError({message:?})"));
    format!(
        "import argparse, time\n\nargparse.ArgumentParser().parse_known_args()\nfor step in (1, 2):\n    \
         print(time.strftime('%Y-%m-%d %H:%M:%S'), 'step', step, 'loss 2.31', flush=True)\n{last}\n"
    )
}

/// An editor on a project, with a terminal that runs real commands.
struct Desk {
    editor: Editor,
    project: Project,
    zone: &'static str,
}

impl Desk {
    fn new(project: Project) -> Self {
        Self { editor: Editor::start(&project), project, zone: "UTC0" }
    }

    fn reload(&mut self) {
        self.editor.server.kill().unwrap();
        self.editor.server.wait().unwrap();
        self.editor = Editor::start(&self.project);
    }

    /// Runs a line where the editor does not see it.
    fn elsewhere(&self, line: &str) -> Output {
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = self.project.program("bash");
        shell.env("PATH", path).env("TZ", self.zone).env("PYTHONDONTWRITEBYTECODE", "1");
        Output::of(shell.args(["-c", &format!("exec 2>&1; {line}")]), b"")
    }

    fn begin(&mut self, id: &str, line: &str) {
        self.editor.notify("firstfault/didStartRun", json!({"id": id, "command": line, "cwd": self.editor.uri("")}));
        self.editor.report();
    }

    fn print(&mut self, id: &str, text: &str) {
        self.editor.notify("firstfault/didOutput", json!({"id": id, "text": text.replace('\n', "\r\n")}));
    }

    fn end(&mut self, id: &str, exit_code: i32) {
        self.editor.notify("firstfault/didEndRun", json!({"id": id, "exitCode": exit_code}));
        self.editor.report();
    }

    fn terminal(&mut self, line: &str) {
        self.begin("typed", line);
        let output = self.elsewhere(line);
        self.print("typed", &output.stdout);
        self.end("typed", output.code);
    }

    fn paste(&mut self, text: &str) {
        self.editor.request("firstfault/diagnoseText", json!({"name": "clipboard", "text": text}));
    }

    fn dismiss(&mut self, message: &str) {
        let report = self.editor.report();
        let job = &errors(&report).find(|error| message_of(error) == message).unwrap()["job"];
        self.editor.execute(&json!({"command": "firstfault.lsp.dismiss", "arguments": [job]}));
    }

    /// The failures that are underlined anywhere. Each is in the report once.
    #[track_caller]
    fn problems(&mut self) -> Messages {
        let report = self.editor.report();
        let diagnostics = json!(self.editor.diagnostics).to_string();
        let is_current = |incident: &&Value| {
            report["jobs"]
                .as_array()
                .unwrap()
                .iter()
                .any(|job| job["id"] == incident["job"] && job["superseded"] == false)
        };
        let standing: Vec<_> = errors(&report).filter(is_current).map(message_of).collect();
        let distinct = Messages::from_iter(standing.iter().cloned());
        assert_eq!(standing.len(), distinct.len(), "{report:#}");
        for incident in
            report["incidents"].as_array().unwrap().iter().filter(|it| it["severity"] == "error" || !is_current(it))
        {
            let message = message_of(incident);
            assert_eq!(diagnostics.contains(&message), distinct.contains(&message), "{message} in {diagnostics}");
        }
        distinct
    }

    fn served(&mut self) -> Messages {
        errors(&self.editor.report()).map(message_of).collect()
    }

    fn checked(&self) -> Messages {
        errors(&self.project.check()).map(message_of).collect()
    }

    fn watched(&self) -> Messages {
        let mut watch = Watch::start(&self.project, &["--past", "99"]);
        watch.wait_for("until Ctrl+C");
        let roots = watch.seen.lines().filter(|line| line.contains("= first fault: "));
        roots.map(|line| line.rsplit("ValueError: ").next().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn assert_all_show(&mut self, expected: &Messages) {
        assert_eq!([&self.problems(), &self.checked(), &self.watched()], [expected; 3]);
    }
}

fn errors(report: &Value) -> impl Iterator<Item = &Value> {
    report["incidents"].as_array().unwrap().iter().filter(|incident| incident["severity"] == "error")
}

fn message_of(incident: &Value) -> String {
    incident["root"]["text"].as_str().unwrap().lines().next().unwrap().trim_start_matches("ValueError: ").to_owned()
}

/// A job that ran on a cluster yesterday. Its times are minutes, and its log prints them in its own zone.
struct ClusterJob<'a> {
    script: &'a str,
    minutes: (i64, i64),
    zone_hours: i64,
    bug: Option<&'a str>,
}

impl ClusterJob<'_> {
    fn write(&self, project: &Project, log: &str) {
        /// 2024-03-10 00:00 UTC.
        const EPOCH: u64 = 1_710_028_800;
        let stamp = |minute: i64| {
            let local = 9 * 24 * 60 + minute + self.zone_hours * 60;
            format!("2024-03-{:02} {:02}:{:02}:00", 1 + local / (24 * 60), local / 60 % 24, local % 60)
        };
        let (start, end) = self.minutes;
        let ending = self.bug.map_or("Training complete\n".to_owned(), |bug| traceback(self.script, bug));
        let steps = format!("{} step 1 loss 2.31\n{} step 2 loss 2.07\n", stamp(start), stamp(end));
        project.write(log, format!("+ python {}\n{steps}{ending}", self.script));
        project.set_modified(log, SystemTime::UNIX_EPOCH + Duration::from_secs(EPOCH + 60 * end as u64));
    }
}

fn traceback(script: &str, message: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"{script}\", line 6, in <module>\n    train()\nValueError: {message}\n"
    )
}
