//! Things that go wrong around `check`: each is named, and the rest is still diagnosed.

use std::fs::{self, File, Permissions};
use std::io::{Seek, SeekFrom, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::{BINARY, Output};

#[test]
fn a_fifo_or_a_device_among_the_logs_is_skipped() {
    let project = failed_project();
    assert!(project.program("mkfifo").args(["pipe.log", "pipe.py", "pyproject.toml"]).status().unwrap().success());
    symlink("/dev/zero", project.path("zero.log")).unwrap();

    let report = project.check();
    for path in ["pipe.log", "pipe.py", "zero.log"] {
        assert_says(notice_about(&report, path), "not a regular file");
    }
    assert_eq!(failed_logs(&report), ["train.log"]);
    assert_eq!(project.run(&["check", "pipe.log", "train.log"]).code, 2);
}

#[test]
fn process_substitution_is_read() {
    let output =
        Output::of(failed_project().program("bash").args(["-c", r#""$0" check <(cat train.log)"#, BINARY]), b"");
    assert_says(&output.stdout, "--> train.py:2:");
}

#[test]
fn ctrl_c_ends_an_endless_input_with_the_verdict_so_far() {
    let project = failed_project();
    let mut check = project.command(&["check", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = check.stdin.take().unwrap();
    // More than all the buffers on the way hold, so the traceback has been read once this is written.
    input.write_all(format!("{FAILURE}{}", format!("{:01023}\n", 0).repeat(4096)).as_bytes()).unwrap();
    kill_process(Pid::from_child(&check), Signal::INT).unwrap();
    assert_says(&String::from_utf8_lossy(&check.wait_with_output().unwrap().stdout), "ZeroDivisionError");
}

#[test]
fn link_loops_end() {
    let project = failed_project();
    fs::create_dir(project.path("a")).unwrap();
    for (target, link) in
        [(".", "here"), ("..", "up"), ("../a", "a/again"), ("self.log", "self.log"), ("gone", "dangling.log")]
    {
        symlink(target, project.path(link)).unwrap();
    }
    let report = project.check();
    assert_says(notice_about(&report, "self.log"), "skipped");
    assert_says(notice_about(&report, "dangling.log"), "skipped");
    assert_eq!(failed_logs(&report), ["train.log"]);
}

#[test]
fn unreadable_files_are_named() {
    const NOBODY: u32 = 65_534;
    let project = failed_project();
    project.write("secret.log", FAILURE).write("secret.py", SCRIPT).write("private/a.log", FAILURE);
    let set_mode = |path: &str, mode| fs::set_permissions(project.path(path), Permissions::from_mode(mode)).unwrap();
    let hidden = ["secret.log", "secret.py", "private"];
    hidden.iter().for_each(|path| set_mode(path, 0));

    let mut command = project.command(&[]);
    if rustix::process::geteuid().is_root() {
        // Root can read anything, and nobody else may be able to reach the build folder.
        set_mode("..", 0o755);
        assert!(project.program("cp").args([BINARY, ".."]).status().unwrap().success());
        command = project.program(project.path("../firstfault").to_str().unwrap());
        command.uid(NOBODY).gid(NOBODY);
    }
    let output = Output::of(command.args(["check", "--format", "json"]), b"");
    set_mode("private", 0o700);

    assert_eq!((output.code, failed_logs(&output.json())), (1, vec!["train.log"]));
    hidden.iter().for_each(|path| assert_says(notice_about(&output.json(), path), "Permission denied"));
}

#[test]
fn a_closed_output_pipe_is_quiet() {
    for format in ["text", "json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = failed_project().command(&["check", "--format", format]).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(1), &b""[..]));
    }
}

#[test]
fn a_report_that_cannot_be_written_exits_2() {
    let output = failed_project().command(&["check"]).stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_says(&String::from_utf8_lossy(&output.stderr), "No space left");
}

/// Waits until the process has read past the start of the file, or has ended.
fn await_reading(process: &mut Child, file: &Path) {
    let pid = process.id();
    let is_reading = || {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        descriptors.filter(|fd| fs::read_link(fd.path()).is_ok_and(|target| target == file)).any(|fd| {
            let state =
                fs::read_to_string(Path::new(&format!("/proc/{pid}/fdinfo")).join(fd.file_name())).unwrap_or_default();
            let position = state.split_whitespace().nth(1).and_then(|position| position.parse::<u64>().ok());
            position.is_some_and(|position| position > 4096)
        })
    };
    while !is_reading() && process.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
}

#[test]
fn a_log_that_is_rotated_replaced_truncated_or_deleted_mid_read_gives_what_was_there() {
    let changes: [fn(&Path) -> std::io::Result<()>; 4] = [
        |log| fs::rename(log, log.with_extension("old")),
        |log| fs::remove_file(log).and_then(|()| fs::write(log, "a new run\n")),
        |log| fs::write(log, ""),
        |log| fs::remove_file(log),
    ];
    for change in changes {
        let project = failed_project();
        let log = project.path("train.log");
        // A hole makes the read long without filling the disk.
        let mut file = File::options().write(true).open(&log).unwrap();
        file.seek(SeekFrom::Start(64 << 20)).and_then(|_| file.write_all(b"\n")).unwrap();

        let mut check = project.command(&["check", "--format", "json"]).stdout(Stdio::piped()).spawn().unwrap();
        await_reading(&mut check, &log);
        change(&log).unwrap();
        let output = check.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_eq!(failed_logs(&serde_json::from_slice(&output.stdout).unwrap()), ["train.log"]);
    }
}
