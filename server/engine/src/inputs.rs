//! What the app hands to an analysis.

use std::any::{Any, TypeId};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use firstfault_checkpoint::Storage;
use firstfault_text::SourceText;

use crate::catalogue::Catalogue;
use crate::checks::Suspect;
use crate::evidence::checkpoints::CheckpointCache;
use crate::evidence::launches::{ByText, LaunchCache};
use crate::evidence::libraries::EnvironmentHints;
use crate::evidence::source::{Sources, TraceCache};

type Found = Arc<dyn Any + Send + Sync>;

/// Work that need not be done twice. The app keeps one between analyses, and a new one gives the same results.
#[derive(Debug, Default)]
pub struct Cache {
    pub(crate) traces: TraceCache,
    pub(crate) checkpoints: CheckpointCache,
    pub(crate) launches: LaunchCache,
    pub(crate) suspects: ByText<Arc<[Suspect]>>,
    /// Suspects that one release of an installed library was found to have still.
    pub(crate) cleared_suspects: Mutex<HashSet<String>>,
    /// What each reader of [`crate::investigation::Investigation::read_files_with`] found in each file.
    pub(crate) read_in_files: Mutex<HashMap<TypeId, Arc<ByText<Found>>>>,
}

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub catalogue: &'a Catalogue,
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
    pub environments: &'a EnvironmentHints,
    pub ignored_rules: &'a [String],
    /// The files that jobs failed in, as an editor saw them at the time, each with the job's name.
    pub failed_texts: &'a [(PathBuf, SourceText)],
    pub cache: &'a Cache,
}

impl Inputs<'_> {
    pub fn is_checked(&self, path: &Path) -> bool {
        self.checked_paths.iter().any(|checked| path.starts_with(checked))
    }
}
