//! Groups logs into jobs, and decides which failure of each job came first.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use firstfault_checkpoint::Storage;

use crate::report::{Incident, Notice};
use crate::rules::{Captures, Catalogue};
use crate::scan::Findings;

/// One scanned log.
#[derive(Clone, Debug)]
pub struct Log {
    /// Absolute, or a name such as `-` for a stream.
    pub path: PathBuf,
    pub modified: Option<SystemTime>,
    pub findings: Arc<Findings>,
    /// Known for terminal output and recorded runs.
    pub run: Option<RunInfo>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunInfo {
    pub command: String,
    pub directory: Option<PathBuf>,
    /// `None` while it runs, or when it was not reported.
    pub exit_code: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Failed,
    /// Exited 0, or its log says that it finished.
    Succeeded,
    /// Shows no failure and no sign of having ended.
    Open,
}

#[derive(Clone, Debug)]
pub struct Job {
    /// The path of the main log.
    pub name: PathBuf,
    pub logs: Vec<PathBuf>,
    pub outcome: Outcome,
    /// A newer run of the same program exists, so this job no longer marks the source.
    pub superseded: bool,
    /// The working folder, when it is known.
    pub directory: Option<PathBuf>,
    /// As the log gives it, such as `2.4.1+cu121`.
    pub torch_version: Option<String>,
    /// The one that ended the job comes first.
    pub faults: Vec<Fault>,
}

/// An incident as the logs alone show it, with what linking needs to take it further.
#[derive(Clone, Debug)]
pub struct Fault {
    pub incident: Incident,
    /// The whole message, as `Type: message`, without prefixes or colour.
    pub message: String,
    pub captures: Captures,
    /// Where it happened, outermost first, library frames included.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// As the log spells it, often on another machine.
    pub path: String,
    pub line: u32,
    pub function: String,
    /// The first source line that the traceback echoes, trimmed.
    pub source: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Attribution {
    /// Newest first.
    pub jobs: Vec<Job>,
    pub notices: Vec<Notice>,
}

/// `storage` serves the Flight Recorder dumps beside the logs.
pub fn attribute(_logs: &[Log], _one_job: bool, _catalogue: &Catalogue, _storage: &dyn Storage) -> Attribution {
    Attribution::default()
}
