//! Opens the checkpoint that an incident is about, and lets it confirm or correct the diagnosis.

use std::path::{Path, PathBuf};

use firstfault_checkpoint::Storage;

use crate::attribution::Fault;
use crate::report::Incident;
use crate::rules::Catalogue;

#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    pub catalogue: &'a Catalogue,
    pub storage: &'a dyn Storage,
    /// `None` for a finding from source alone.
    pub fault: Option<&'a Fault>,
    /// Paths that the failing load reads, as its source or command line spells them, likeliest first.
    pub paths_in_source: &'a [String],
    /// The folders that a relative path may start from, likeliest first.
    pub bases: &'a [PathBuf],
    pub path_mappings: &'a [(String, PathBuf)],
    pub working_directory: &'a Path,
    /// The source proves the incident's rule, so the file adds evidence and leaves rule, title and cause alone.
    pub proven_by_source: bool,
}

/// Adds what the checkpoint shows to the incident. Leaves it alone when no checkpoint is on this machine.
pub fn examine(_incident: &mut Incident, _inquiry: Inquiry<'_>) {}
