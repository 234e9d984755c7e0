//! What the workspace's source says about saving and loading.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Larger files are skipped with a notice.
pub const MAX_SOURCE_BYTES: usize = 4 << 20;

/// The workspace's Python files, and the YAML, JSON and shell files that configure them. Cheap to clone; clones
/// share what was already parsed.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: BTreeMap<PathBuf, Arc<str>>,
}

impl Sources {
    /// Whether the analysis has a use for a file of this name and size.
    pub fn wants(path: &Path, len: u64) -> bool {
        // Larger JSON and YAML files are data, not configuration.
        const MAX_CONFIG_BYTES: u64 = 64 << 10;
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("py") => true,
            Some("yaml" | "yml" | "json" | "sh" | "sbatch" | "slurm") => len <= MAX_CONFIG_BYTES,
            _ => false,
        }
    }

    /// `path` is absolute; `text` is decoded and has no byte-order mark.
    pub fn set(&mut self, path: PathBuf, text: Arc<str>) {
        self.files.insert(path, text);
    }

    pub fn remove(&mut self, path: &Path) {
        self.files.remove(path);
    }

    pub fn text(&self, path: &Path) -> Option<&Arc<str>> {
        self.files.get(path)
    }
}
