//! What an analysis found. The command line and the server both render these types; the public JSON has its own.

mod checkpoint;
mod exception;
pub(crate) mod history;
mod statement;
mod verify;
pub(crate) mod wording;

use std::path::PathBuf;
use std::sync::Arc;

pub use firstfault_text::{Edit, SourceText};

use crate::attribution::Outcome;
pub use crate::attribution::{Collateral, Root, Witness};
use crate::curves::Curves;
pub use crate::edits::Fix;
use crate::evidence::runs::Comparison;
pub use crate::investigation::{Location, Raised};
pub use crate::terms::{Category, Confidence, LocationRole, Notice, Safety, Severity};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The failure that ended the newest job comes first.
    pub incidents: Vec<Incident>,
    pub notices: Vec<Notice>,
    /// Newest first.
    pub jobs: Vec<JobCourse>,
}

/// How a job went, whether or not it failed.
#[derive(Clone, Debug, PartialEq)]
pub struct JobCourse {
    pub name: PathBuf,
    pub outcome: Outcome,
    pub curves: Arc<Curves>,
}

/// One fault, however many ranks repeat it. Every string is plain text that may quote a log: renderers escape it.
#[derive(Clone, Debug, PartialEq)]
pub struct Incident {
    pub rule: String,
    pub category: Category,
    pub severity: Severity,
    pub confidence: Confidence,
    /// The job's name, which is the path of its main log. `None` for a finding from source alone.
    pub job: Option<PathBuf>,
    pub restart_helps: Option<bool>,
    pub title: String,
    pub cause: String,
    pub root: Option<Root>,
    /// The ranks at fault printed no error, so the root quotes another process.
    pub is_culprit_silent: bool,
    /// For an exception with a traceback.
    pub raised: Option<Raised>,
    pub collateral: Vec<Collateral>,
    pub world_size: Option<u32>,
    pub timeline: Vec<TimelineEvent>,
    pub locations: Vec<Location>,
    pub evidence: Vec<String>,
    pub since_last_good: Option<Arc<Comparison>>,
    pub fixes: Vec<Fix>,
    pub verify: Option<String>,
    /// The source as it is now has the mistake that the log shows. An editor can tell from this when it is fixed.
    pub is_explained_by_source: bool,
}

/// One step in the order of events, causes before their effects.
#[derive(Clone, Debug, PartialEq)]
pub struct TimelineEvent {
    pub path: PathBuf,
    pub line: u64,
    pub ranks: Vec<u32>,
    pub text: String,
}
