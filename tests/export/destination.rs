//! The user's data is safe: nothing is replaced unasked, the input stays as it is, and no partial result is left.

use super::{check_refused, export, fixtures, tensors};

#[test]
fn only_an_earlier_export_is_replaced_and_only_when_told() {
    let project = fixtures();
    project.write("old.safetensors", "precious").write("notes/todo.md", "precious");
    check_refused(&project, &["dcp", "--output", "old.safetensors"], "exists: --force replaces it");
    check_refused(
        &project,
        &["dcp", "--output", "notes", "--force"],
        "holds todo.md, which an export does not replace",
    );
    check_refused(
        &project,
        &["dcp", "--output", "weights.pt", "--force"],
        "an export is a .safetensors file, or a folder",
    );
    export(&project, &["dcp", "--output", "old.safetensors", "--force"]);
    assert_eq!(tensors(&project, "old.safetensors").len(), 7);

    export(&project, &["dcp", "--output", "deep/er/out", "--max-shard-size", "100"]);
    check_refused(&project, &["dcp", "--output", "deep/er/out"], "exists: --force replaces it");
    export(&project, &["dcp", "--output", "deep/er/out", "--force"]);
    assert_eq!(std::fs::read_dir(project.path("deep/er/out")).unwrap().count(), 1);
    assert_eq!(std::fs::read_dir(project.path("deep/er")).unwrap().count(), 1);
    for name in ["predictions.json", "hf_token.txt", "train_config.json"] {
        project.write(format!("{name}.d/{name}"), "precious");
        check_refused(&project, &["dcp", "--output", &format!("{name}.d"), "--force"], "an export does not replace");
    }
}

#[test]
fn the_input_is_never_written_to() {
    let project = fixtures();
    let replaces = "would replace the input";
    check_refused(&project, &["weights.safetensors", "--output", "./weights.safetensors", "--force"], replaces);
    check_refused(&project, &["pretrained", "--output", "pretrained", "--force"], replaces);
    check_refused(&project, &["dcp", "--output", "dcp/model.safetensors"], "is inside the checkpoint");
    export(&project, &["pretrained", "--output", "copy"]);
    check_refused(&project, &["copy", "--output", "pretrained", "--like", "pretrained", "--force"], replaces);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("weights.safetensors", project.path("link.safetensors")).unwrap();
        check_refused(&project, &["link.safetensors", "--output", "weights.safetensors", "--force"], replaces);
    }
}

#[test]
fn progress_counts_up_to_the_bytes_written() {
    let output = fixtures().run(&["export", "pretrained", "--output", "out", "--progress", "json", "--format", "json"]);
    let total = &output.json()["bytes"];
    assert_eq!(output.stderr.lines().next().unwrap(), format!(r#"{{"done":0,"total":{total}}}"#));
    assert_eq!(output.stderr.lines().last().unwrap(), format!(r#"{{"done":{total},"total":{total}}}"#));
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    use rustix::process::{Pid, Signal, kill_process};

    use crate::export::{check_refused, files, write_hollow};
    use crate::support::{BINARY, Output, Project};

    #[test]
    fn the_free_space_is_checked_first() {
        let project = Project::new();
        let system = rustix::fs::statvfs(project.root()).unwrap();
        write_hollow(&project, "huge.safetensors", (system.f_blocks * system.f_frsize).next_multiple_of(4));
        check_refused(&project, &["huge.safetensors", "--output", "new/out"], "are free");
    }

    #[test]
    fn a_signal_or_a_failed_write_leaves_nothing() {
        let project = Project::new();
        write_hollow(&project, "big.safetensors", 2 << 30);
        let before = files(&project);
        for signal in [Signal::TERM, Signal::INT] {
            let mut command = project.command(&["export", "big.safetensors", "--output", "out", "--progress", "json"]);
            let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
            let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
            // The first line comes before anything is written.
            lines.nth(1).unwrap().unwrap();
            kill_process(Pid::from_child(&child), signal).unwrap();
            assert_eq!(child.wait().unwrap().code(), Some(128 + signal.as_raw()));
            assert_eq!(files(&project), before);
        }

        let script = r#"ulimit -f 4096; exec "$0" export big.safetensors --output out"#;
        let output = Output::of(project.program("sh").args(["-c", script, BINARY]), b"");
        assert!(output.code == 2 && output.stderr.contains("cannot write out"), "{output:#?}");
        assert_eq!(files(&project), before);
    }

    #[test]
    fn a_tensor_may_be_larger_than_the_memory() {
        let project = Project::new();
        write_hollow(&project, "big.safetensors", 256 << 20);
        // This limit also counts the stack of 64 MiB, which is hardly touched.
        let script = r#"ulimit -d 131072; exec "$0" export big.safetensors --output out.safetensors"#;
        let output = Output::of(project.program("sh").args(["-c", script, BINARY]), b"");
        assert_eq!(output.code, 0, "{output:#?}");
        assert!(project.path("out.safetensors").metadata().unwrap().len() > 256 << 20);
    }
}
