//! What happens on a terminal, which here is a pseudo-terminal that the test types on and reads.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use super::*;
use crate::support::BINARY;

struct Terminal {
    device: File,
    process: Child,
    screen: String,
}

impl Terminal {
    /// Runs the binary in the foreground of a new terminal of 24 by 100.
    fn open(project: &Project, args: &[&str]) -> Self {
        let device = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        pty::unlockpt(&device).unwrap();
        resize(&device, 24, 100);
        let name = pty::ptsname(&device, Vec::new()).unwrap();
        let end = || rustix::fs::open(&name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
        let mut command = project.program("setsid");
        command.args(["--ctty", BINARY]).args(args).env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end());
        Self { process: command.spawn().unwrap(), device, screen: String::new() }
    }

    #[track_caller]
    fn await_text(&mut self, text: &str) {
        while !self.screen.contains(text) {
            assert!(self.read_more(), "{text:?} never appeared in {:?}", self.screen);
        }
    }

    fn read_more(&mut self) -> bool {
        let mut chunk = [0; 4096];
        let len = self.device.read(&mut chunk).unwrap_or(0);
        self.screen += &String::from_utf8_lossy(&chunk[..len]);
        len > 0
    }

    fn press(&mut self, keys: &str) {
        self.device.write_all(keys.as_bytes()).unwrap();
    }

    fn finish(mut self) -> (ExitStatus, String) {
        while self.read_more() {}
        (self.process.wait().unwrap(), self.screen)
    }
}

fn resize(device: &File, ws_row: u16, ws_col: u16) {
    tcsetwinsize(device, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

/// The alarm ends a job whose test has gone wrong.
fn run_python(project: &Project, code: &str) -> Terminal {
    let code = format!("import os, signal, sys, time\nsignal.alarm(300)\n{code}");
    Terminal::open(project, &["run", "--", "python3", "-c", &code])
}

#[test]
fn the_report_is_in_colour() {
    let (status, screen) = Terminal::open(&failed_project(), &["check"]).finish();
    assert_eq!(status.code(), Some(1));
    assert_says(&screen, "\x1b[91merror");
}

#[test]
fn a_long_check_shows_its_progress() {
    let project = Project::new();
    // A hole, which takes minutes to read and no room to store.
    File::create(project.path("train.log")).unwrap().set_len(1 << 40).unwrap();
    let mut terminal = Terminal::open(&project, &["check"]);
    terminal.await_text("/1.00 TiB");
    terminal.process.kill().unwrap();
    assert_says(&terminal.finish().1, "reading logs");
}

#[test]
fn the_job_has_a_terminal_and_its_bytes_arrive_as_they_would() {
    let project = Project::new();
    let code = r"print(*map(os.isatty, (0, 1, 2)), '\x1b[32m10%\r20%\x1b[0m')";
    assert_eq!(run_python(&project, code).finish().1, "True True True \x1b[32m10%\r20%\x1b[0m\r\n");
}

#[test]
fn a_prompt_shows_at_once_and_gets_its_answer() {
    let project = Project::new();
    let mut terminal = run_python(&project, "print('resuming from', input('step? '))");
    terminal.await_text("step? ");
    terminal.press("400\n");
    assert_says(&terminal.finish().1, "resuming from 400");
}

#[test]
fn the_window_size_follows_ours() {
    let project = Project::new();
    let code =
        "while (size := tuple(os.get_terminal_size())) == (100, 24):\n print(size); time.sleep(0.05)\nprint(size)";
    let mut terminal = run_python(&project, code);
    terminal.await_text("(100, 24)");
    resize(&terminal.device, 50, 132);
    assert_says(&terminal.finish().1, "(132, 50)");
}

#[test]
fn ctrl_c_reaches_the_job_once() {
    let project = Project::new();
    // A second signal would come from us, and could not arrive later than one that we pass on after it.
    let code = "\
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
print('ready')
signal.sigwait({signal.SIGINT})
os.kill(os.getppid(), signal.SIGTERM)
print('then', signal.sigwait({signal.SIGINT, signal.SIGTERM}).name)";
    let mut terminal = run_python(&project, code);
    terminal.await_text("ready");
    terminal.press("\x03");
    assert_says(&terminal.finish().1, "then SIGTERM");
}

#[test]
fn a_job_that_ctrl_c_ends_takes_us_with_it_quietly() {
    let project = Project::new();
    let code = "signal.signal(signal.SIGINT, signal.default_int_handler)\nprint('ready')\nwhile True: time.sleep(0.1)";
    let mut terminal = run_python(&project, code);
    terminal.await_text("ready");
    terminal.press("\x03");
    let (status, screen) = terminal.finish();
    assert_eq!(status.signal(), Some(libc::SIGINT));
    assert!(screen.trim_end().ends_with("KeyboardInterrupt"), "{screen}");
}
