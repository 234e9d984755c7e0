//! Paths and globs as the configuration spells them.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

/// `path` from the folder of the configuration file, or from the home folder when it starts with `~`.
pub(super) fn resolve(folder: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => super::absolute(&folder.join(path)),
    }
}

/// A glob, split so that a search can start at its fixed part and stop at its depth.
#[derive(Clone, Debug)]
pub(super) struct LogGlob {
    pub base: PathBuf,
    /// How many folders lie between `base` and a match.
    pub depth: usize,
    below_base: GlobMatcher,
}

impl LogGlob {
    pub fn new(folder: &Path, pattern: &str) -> Result<Self, globset::Error> {
        let (fixed, rest) = match pattern.find(['*', '?', '[', '{']).map_or(pattern, |at| &pattern[..at]).rfind('/') {
            Some(slash) => (&pattern[..=slash], pattern[slash + 1..].to_owned()),
            // As in .gitignore, a bare name matches at any depth.
            None if !pattern.contains('/') => ("", format!("**/{pattern}")),
            None => ("", pattern.to_owned()),
        };
        Ok(Self {
            base: resolve(folder, Path::new(fixed)),
            depth: if rest.contains("**") { usize::MAX } else { rest.matches('/').count() },
            below_base: GlobBuilder::new(&rest).literal_separator(true).build()?.compile_matcher(),
        })
    }

    pub fn matches(&self, path: &Path) -> bool {
        path.strip_prefix(&self.base).is_ok_and(|rest| self.below_base.is_match(rest))
    }
}
