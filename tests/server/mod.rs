//! The language server and `watch`, which follow logs as they change.

mod capabilities;
pub mod client;
mod clusters;
mod faults;
mod fixes;
mod following;
mod forms;
#[cfg(unix)]
mod life;
mod live;
#[cfg(target_os = "linux")]
mod stacks;
mod terminal;
mod views;
mod watch;

use std::time::{Duration, SystemTime};

use crate::support::Project;

const PROGRAM: &str = "def step(batch):\n    return batch.loss / batch.count\n\n\nstep(None)\n";
const STEPS: &str = "step 1 loss 2.31\nstep 2 loss 2.07\n";

/// How `PROGRAM` dies on another machine. The message is on the last of its six lines.
fn traceback(message: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/cluster/run/train.py\", line 5, in <module>\n    step(None)\n  \
         File \"/cluster/run/train.py\", line 2, in step\n    return batch.loss / batch.count\nValueError: {message}\n"
    )
}

fn project_with_program() -> Project {
    let project = Project::new();
    project.write("train.py", PROGRAM);
    project
}

fn write_in_the_past(project: &Project, path: &str, text: &str, minutes: u64) {
    project.write(path, text).set_modified(path, SystemTime::now() - Duration::from_mins(minutes));
}
