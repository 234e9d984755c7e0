//! What a follower needs to know of each job.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use firstfault_engine::attribution::{Fault, Job, Log, Outcome, RunInfo};
use firstfault_engine::catalogue::RuleId;
use firstfault_engine::curves::{Curves, is_curve_rule};
use firstfault_engine::report::Severity;
use serde::{Deserialize, Serialize};

use crate::render;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    Running,
    /// It was printing steadily, and has not for a long time.
    Silent,
    Succeeded,
    Failed,
    /// By the user.
    Stopped,
    /// Nothing shows how it ended, or whether it has.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct JobSummary {
    pub name: PathBuf,
    pub project: PathBuf,
    pub logs: Vec<PathBuf>,
    pub outcome: Outcome,
    /// A later run has taken its place, so it marks nothing.
    pub superseded: bool,
    /// That run was certainly of the same program.
    pub is_over: bool,
    /// It has taken an earlier job's place.
    pub is_a_rerun: bool,
    /// Further steps of it would end an earlier failure.
    pub is_retrying: bool,
    /// It has an error or a warning.
    pub needs_attention: bool,
    pub run: Option<RunInfo>,
    /// When its main log was made.
    pub created: Option<SystemTime>,
    pub modified: Option<SystemTime>,
    pub failure: Option<Failure>,
    /// Unless it has crashed since.
    pub quiet_fault: Option<QuietFault>,
    pub curves: Arc<Curves>,
    pub last_good_curves: Option<Arc<Curves>>,
}

/// The root of a job's first fault. It differs when the job fails in a new way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    line: u64,
    /// Its first line. Whatever is printed next may be taken for more of the message.
    pub text: String,
}

/// A fault that raises no error and leaves the job running, such as a loss of NaN or a hang.
#[derive(Clone, Debug, PartialEq)]
pub struct QuietFault {
    pub rule: String,
    pub severity: Severity,
    pub is_hang: bool,
}

impl JobSummary {
    pub fn is_stream(&self) -> bool {
        self.name.is_relative()
    }

    pub fn has_ended(&self) -> bool {
        self.run.as_ref().is_some_and(RunInfo::has_ended)
    }

    /// Its command, or else the path of its log from `folder`.
    pub fn title(&self, folder: &Path) -> String {
        let command = self.run.as_ref().map(|run| run.command.clone()).filter(|command| !command.is_empty());
        command.unwrap_or_else(|| render::display_path(&self.name, folder))
    }
}

pub fn summarise(jobs: &[Job], project: &Path, logs: &[Log]) -> Vec<JobSummary> {
    let logs: HashMap<_, _> = logs.iter().map(|log| (&log.path, log)).collect();
    let reruns: HashSet<_> = jobs.iter().filter_map(|job| Some(&job.rerun.as_ref()?.job)).collect();
    let summary = |job: &Job| JobSummary {
        name: job.name.clone(),
        project: project.to_owned(),
        logs: job.logs.clone(),
        outcome: job.outcome,
        superseded: job.rerun.is_some(),
        is_over: job.rerun.as_ref().is_some_and(|rerun| rerun.doubt.is_none()),
        is_a_rerun: reruns.contains(&job.name),
        is_retrying: job.is_retrying,
        needs_attention: job.faults.iter().any(|fault| fault.severity != Severity::Info),
        run: job.run.clone(),
        created: logs.get(&job.name).and_then(|log| log.created),
        modified: job.logs.iter().filter_map(|path| logs.get(path)?.modified).max(),
        failure: job
            .faults
            .first()
            .map(|fault| Failure { line: fault.root.line, text: fault.root.headline().to_owned() }),
        quiet_fault: quiet_fault(job),
        curves: job.curves.clone(),
        last_good_curves: job.last_good_curves.clone(),
    };
    jobs.iter().map(summary).collect()
}

fn quiet_fault(job: &Job) -> Option<QuietFault> {
    let is_hang = |fault: &Fault| fault.explanation.rule.is(RuleId::JobHung);
    let is_quiet = |fault: &&Fault| is_hang(fault) || fault.matched.is_some_and(is_curve_rule);
    let (quiet, loud): (Vec<_>, Vec<_>) = job.faults.iter().partition(is_quiet);
    if loud.iter().any(|fault| fault.severity == Severity::Error) {
        return None;
    }
    let gravest = quiet.into_iter().min_by_key(|fault| (fault.severity, !is_hang(fault)))?;
    let (rule, severity) = (gravest.explanation.rule.id.clone(), gravest.severity);
    (severity != Severity::Info).then(|| QuietFault { rule, severity, is_hang: is_hang(gravest) })
}
