//! The runs that `firstfault run` records: `.firstfault/runs/ID.log` holds the output, and `ID.json` the rest.

use std::path::{Path, PathBuf};

use firstfault_engine::attribution::RunInfo;
use serde::{Deserialize, Serialize};

use super::Disk;

pub const RUNS_FOLDER: &str = ".firstfault/runs";

/// Stored, so every later release must read it: add fields with defaults, and never change one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    pub version: u32,
    /// Quoted for a POSIX shell.
    pub command: String,
    pub directory: Option<PathBuf>,
    /// Absent while the job runs. 128 plus the signal's number when one ended it.
    pub exit_code: Option<i32>,
}

pub fn description_path(log: &Path) -> PathBuf {
    log.with_extension("json")
}

/// What was recorded about the run, when `log` is a recorded run's output.
pub fn run_info(log: &Path) -> Option<RunInfo> {
    log.parent().filter(|folder| folder.ends_with(RUNS_FOLDER))?;
    let description: Description = serde_json::from_str(&Disk::read_text(&description_path(log)).ok()?).ok()?;
    Some(description.into())
}

impl From<Description> for RunInfo {
    fn from(description: Description) -> Self {
        Self { command: description.command, directory: description.directory, exit_code: description.exit_code }
    }
}
