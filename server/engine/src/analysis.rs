//! The entry point: joins logs, source and checkpoints into one report.

use std::path::{Path, PathBuf};

use firstfault_checkpoint::Storage;

use crate::attribution::{self, Job, Log};
use crate::report::Report;
use crate::rules::Catalogue;
use crate::source::Sources;

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub catalogue: &'a Catalogue,
    pub logs: &'a [Log],
    pub sources: &'a Sources,
    pub storage: &'a dyn Storage,
    /// The workspace folders, absolute.
    pub roots: &'a [PathBuf],
    /// Paths in messages and commands are relative to this where they lie under it.
    pub working_directory: &'a Path,
    /// Findings from source alone are reported only for files under these paths.
    pub checked_paths: &'a [PathBuf],
    /// Pairs of a path prefix in the logs and the local folder that it stands for.
    pub path_mappings: &'a [(String, PathBuf)],
    pub ignored_rules: &'a [String],
    pub one_job: bool,
    /// For an editor: a fault whose source has since been fixed is left out, not reported as a past failure.
    pub hide_fixed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Analysis {
    pub report: Report,
    /// Newest first.
    pub jobs: Vec<Job>,
}

pub fn analyse(inputs: Inputs<'_>) -> Analysis {
    let attribution = attribution::attribute(inputs.logs, inputs.one_job, inputs.catalogue, inputs.storage);
    let incidents = attribution.jobs.iter().flat_map(|job| &job.faults).map(|fault| fault.incident.clone()).collect();
    Analysis { report: Report { incidents, notices: attribution.notices }, jobs: attribution.jobs }
}
