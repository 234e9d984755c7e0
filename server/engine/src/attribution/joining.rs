//! A log that ends while the ranks are still finding each other. It may only be young, so this is a notice and no fault.

use super::{Job, Log, Outcome};
use crate::terms::Notice;

/// What Lightning and PyTorch print just before they wait for the other ranks.
const ANNOUNCEMENTS: [&str; 3] = [
    "Initializing distributed: GLOBAL_RANK: ",
    "Waiting in store based barrier to initialize process group",
    "Rendezvous'ing worker group",
];

pub(super) fn notice(log: &Log, jobs: &[Job]) -> Option<Notice> {
    let last = log.summary.last_words.last()?.lines.iter().rfind(|said| !said.is_trailer())?;
    if last.at.steps > 0 || !ANNOUNCEMENTS.iter().any(|words| last.text.contains(words)) {
        return None;
    }
    let job = jobs.iter().find(|job| job.name == log.path)?;
    if job.outcome == Outcome::Succeeded || !job.faults.is_empty() {
        return None;
    }
    let message = format!(
        "the log ends at line {}, where the job waits for its other ranks to join. If it stays there, fewer processes \
         were started than it expects (under SLURM, Lightning needs one task for each GPU), or they cannot reach the \
         master's address and port",
        log.summary.file_lines.of(last.at.line)
    );
    Some(Notice { path: job.name.clone(), message })
}
