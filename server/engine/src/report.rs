//! What an analysis found. The command line and the server both render these types; the public JSON has its own.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The failure that ended the newest job comes first.
    pub incidents: Vec<Incident>,
    pub notices: Vec<Notice>,
}

/// Something that was skipped or cut, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub path: PathBuf,
    pub message: String,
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
    pub collateral: Vec<Collateral>,
    pub world_size: Option<u32>,
    pub timeline: Vec<TimelineEvent>,
    pub locations: Vec<Location>,
    pub evidence: Vec<String>,
    pub fixes: Vec<Fix>,
    pub verify: Option<String>,
}

/// The initiating error's message in a log. Lines count from 1, and only `\n` ends one.
#[derive(Clone, Debug, PartialEq)]
pub struct Root {
    pub path: PathBuf,
    pub line: u64,
    pub end_line: u64,
    pub text: String,
    /// Global ranks, sorted. Empty when unknown.
    pub ranks: Vec<u32>,
    pub hosts: Vec<String>,
}

/// Errors that only follow from the root, folded by rule. `path` and `line` give the first.
#[derive(Clone, Debug, PartialEq)]
pub struct Collateral {
    pub rule: String,
    pub ranks: Vec<u32>,
    pub path: PathBuf,
    pub line: u64,
}

/// One step in the order of events, causes before their effects.
#[derive(Clone, Debug, PartialEq)]
pub struct TimelineEvent {
    pub path: PathBuf,
    pub line: u64,
    pub ranks: Vec<u32>,
    pub text: String,
}

/// The text of a workspace file as it was analysed, so that byte offsets into it stay meaningful.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceText {
    pub path: PathBuf,
    /// Decoded, without a byte-order mark, and with its line ends untouched.
    pub text: Arc<str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub role: LocationRole,
    pub file: SourceText,
    /// The bytes to underline.
    pub range: Range<usize>,
    /// Such as "saved here, as SHARDED_STATE_DICT".
    pub label: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fix {
    pub title: String,
    pub detail: String,
    pub safety: Safety,
    pub needs_new_save: bool,
    /// Empty for advice. Edits to one file never overlap and are sorted.
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub file: SourceText,
    pub range: Range<usize>,
    pub text: String,
}

impl Fix {
    pub fn advice(title: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            detail: detail.into(),
            safety: Safety::Advice,
            needs_new_save: false,
            edits: vec![],
        }
    }
}

/// The category of the cause, not of the symptom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Category {
    Checkpoint,
    Parallelism,
    Collective,
    Network,
    Rendezvous,
    GpuMemory,
    HostMemory,
    Cuda,
    Hardware,
    Environment,
    Compile,
    Data,
    Numerics,
    Scheduler,
    Storage,
    Crash,
    Code,
}

/// `info` is for what the job survived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

/// Evidence proves a `confirmed` cause, a `likely` one is an inference, and `unknown` claims none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    Confirmed,
    Likely,
    Unknown,
}

/// A `safe` fix cannot change results, a `review` one might, and `advice` has no edits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Safety {
    Safe,
    Review,
    Advice,
}

/// `frame` is the deepest frame in the user's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LocationRole {
    Frame,
    Load,
    Save,
    Related,
}
