//! What the app hands to an analysis.

use std::path::{Path, PathBuf};

use firstfault_checkpoint::Storage;

use crate::attribution::{Fault, Log};
use crate::proof::Inquiry;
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

impl<'a> Inputs<'a> {
    pub(crate) fn inquiry(self, fault: Option<&'a Fault>, bases: &'a [PathBuf]) -> Inquiry<'a> {
        let Inputs { catalogue, storage, path_mappings, working_directory, .. } = self;
        Inquiry {
            catalogue,
            storage,
            fault,
            paths_in_source: &[],
            bases,
            path_mappings,
            working_directory,
            proven_by_source: false,
        }
    }
}
