use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use super::client::Editor;
use crate::support::Project;

#[test]
fn the_stacks_of_a_terminals_job_mark_its_line_until_it_goes_on() {
    let project = Project::new();
    // Yama would let only an ancestor trace it.
    let traceable = "import ctypes, sys; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1), 0, 0, 0)";
    project.write("train.py", format!("{traceable}\nprint('ready', flush=True)\nsys.stdin.read()\n"));
    let mut shell = project.program("sh");
    let mut shell =
        shell.args(["-c", "python3 train.py; true"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(shell.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();

    let mut editor = Editor::start(&project);
    editor.notify("firstfault/didStartRun", json!({"id": "a", "command": "python train.py", "cwd": editor.uri("")}));
    editor.notify("firstfault/didOutput", json!({"id": "a", "text": "step 1 loss 2.0\r\n 10%|#"}));
    editor.report();
    let params = json!({"job": "terminal 1/python train.py.log", "pid": shell.id()});
    let answer = editor.request("firstfault/takeStacks", params.clone());
    assert_eq!(answer["incidents"][0]["rule"], "job-hung", "{answer}");
    assert!(answer["message"].as_str().unwrap().contains("is in train.py:3"), "{answer}");
    assert_eq!(editor.diagnostic("train.py", "hangs")["range"]["start"]["line"], 2);

    editor.notify("firstfault/didOutput", json!({"id": "a", "text": "step 2 loss 1.9\r\n"}));
    editor.wait_until_clear();
    shell.wait().unwrap();
    let late = editor.request("firstfault/takeStacks", params);
    assert_eq!(late, json!({"incidents": [], "message": "The stacks were not taken: no Python process was found."}));
}
