//! What the workspace's source says about saving and loading.
//!
//! Each script is traced by the Python crate, [`extract`] reads the trace with PyTorch's meaning into [`facts`], and a
//! [`SourceIndex`] pairs each load with the saves that may have written its file.

mod configured;
mod extract;
pub(crate) mod facts;
mod index;
mod launches;
pub(crate) mod mistakes;
mod nearby;
pub(crate) mod options;
mod pairing_by_keys;
pub(crate) mod path_pattern;
pub(crate) mod program;
mod relevance;
pub(crate) mod state_flow;
mod tracing;
pub(crate) mod trainers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firstfault_python::{MAX_NESTING, Problem, Project};
use rayon::prelude::*;

use crate::terms::Notice;
pub(crate) use index::SourceIndex;
pub(crate) use tracing::TraceCache;

/// Larger files are skipped with a notice.
pub const MAX_SOURCE_BYTES: usize = 4 << 20;

/// Whether a file is a tool's copy of a past run's configuration.
pub(crate) fn is_copy_of_run(path: &Path) -> bool {
    const RECORDS: [&str; 5] = ["wandb", "lightning_logs", "mlruns", ".hydra", "checkpoint-"];
    let mut folders = path.iter().rev().skip(1).take(3).filter_map(|folder| folder.to_str());
    folders.any(|folder| RECORDS.contains(&folder.trim_end_matches(|last: char| last.is_ascii_digit())))
}

/// The workspace's Python files, and the YAML, JSON, TOML and shell files that configure them. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub(crate) project: Project,
    pub(crate) configs: BTreeMap<PathBuf, Arc<str>>,
}

impl Sources {
    /// Whether the analysis has a use for a file of this name and size.
    pub fn wants(path: &Path, len: u64) -> bool {
        // Larger files are data, not configuration.
        const MAX_CONFIG_BYTES: u64 = 64 << 10;
        const OF_TOOLS: [&str; 5] = ["pyproject.toml", "firstfault.toml", "Cargo.toml", "pixi.toml", "ruff.toml"];
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("py") => true,
            Some("toml") if OF_TOOLS.iter().any(|name| path.ends_with(name)) => false,
            Some("yaml" | "yml" | "json" | "toml") => len <= MAX_CONFIG_BYTES,
            _ => firstfault_launch::shell::Script::is_script(path) && len <= MAX_CONFIG_BYTES,
        }
    }

    /// `path` is absolute; `text` is decoded and has no byte-order mark.
    pub fn set(&mut self, path: PathBuf, text: Arc<str>) {
        if path.extension().is_some_and(|extension| extension == "py") {
            self.project.set(path, text);
        } else {
            self.configs.insert(path, text);
        }
    }

    pub fn remove(&mut self, path: &Path) {
        self.project.remove(path);
        self.configs.remove(path);
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.project.modules().map(|module| module.path()).chain(self.configs.keys().map(PathBuf::as_path))
    }

    pub fn text(&self, path: &Path) -> Option<&Arc<str>> {
        self.project.get(path).map(|module| module.text()).or_else(|| self.configs.get(path))
    }

    /// Whether some file has the text outside its comments.
    pub(crate) fn mentions(&self, text: &str) -> bool {
        let files = self.project.modules().map(|module| module.text()).chain(self.configs.values());
        let mut lines = files.filter(|file| file.contains(text)).flat_map(|file| file.lines());
        lines.any(|line| line.split('#').next().is_some_and(|code| code.contains(text)))
    }

    /// The files under these paths that could not be analysed in full.
    pub fn notices(&self, checked_paths: &[PathBuf]) -> Vec<Notice> {
        let is_checked = |path: &Path| checked_paths.iter().any(|checked| path.starts_with(checked));
        let modules: Vec<_> = self.project.modules().filter(|module| is_checked(module.path())).collect();
        let notices = modules.into_par_iter().filter_map(|module| {
            let message = match module.problem()? {
                Problem::Syntax { line, message } => {
                    format!("syntax error on line {line} ({message}); the rest was analysed, and no edit is offered")
                }
                Problem::TooDeep => format!("skipped: the code is nested more than {MAX_NESTING} deep"),
            };
            Some(Notice { path: module.path().to_owned(), message })
        });
        notices.collect()
    }
}
