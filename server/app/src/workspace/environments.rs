//! Where the user's Python may be. The engine checks each place against the traceback before it believes one.

use std::env;
use std::path::{Path, PathBuf};

use firstfault_engine::evidence::libraries::EnvironmentHints;

use super::Config;

/// `interpreter` is the one that is chosen in the editor.
pub fn environment_hints(config: &Config, interpreter: Option<&Path>) -> EnvironmentHints {
    let active = interpreter.map(Path::to_owned).into_iter().chain(activated());
    let path = env::var_os("PATH").unwrap_or_default();
    EnvironmentHints {
        configured: config.python.clone(),
        active: active.filter(|place| place.is_absolute()).collect(),
        on_path: env::split_paths(&path).filter(|folder| folder.is_absolute()).collect(),
    }
}

pub fn activated() -> impl Iterator<Item = PathBuf> {
    ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from)
}
