//! The project around a path that was named on its own.

use std::fs;
use std::path::{Path, PathBuf};

use super::names::{is_package_store, is_python};

const MARKERS: [&str; 4] = ["firstfault.toml", "pyproject.toml", "setup.py", ".git"];

/// How far above a log its code may lie when nothing marks the project, as in `outputs/2025-01-01/12-00/train.log`.
const MOST_LEVELS_UP: usize = 4;

/// The root of the project that `folder` is part of, if anything shows one.
pub fn around(folder: &Path, working_directory: &Path) -> Option<PathBuf> {
    if let Some(package) = installed_package(folder) {
        return Some(package.to_owned());
    }
    let candidates = || folder.ancestors().take_while(|folder| !is_catch_all(folder));
    candidates()
        .find(|folder| is_marked(folder))
        .or_else(|| candidates().find(|folder| *folder == working_directory && holds_python(folder)))
        .or_else(|| candidates().take(MOST_LEVELS_UP).find(|folder| holds_python(folder) && !is_package(folder)))
        .or_else(|| folder.starts_with(working_directory).then_some(working_directory))
        .map(Path::to_owned)
}

/// The path in the spelling of the working directory, which has its links resolved. A cluster's home is often a link,
/// and `~/project/train.log` would otherwise make a second project of the one that the user is in.
pub fn respell(path: &Path, working_directory: &Path) -> PathBuf {
    let through = |ancestor: &Path| {
        let real = ancestor.canonicalize().ok().filter(|real| working_directory.starts_with(real))?;
        Some(real.components().chain(path.strip_prefix(ancestor).ok()?.components()).collect())
    };
    let outside = path.ancestors().take_while(|ancestor| !ancestor.starts_with(working_directory));
    outside.filter_map(through).next().unwrap_or_else(|| path.to_owned())
}

/// Whether the folder's files need those around it to be understood: it is a package, or has no Python at all.
pub fn is_partial(folder: &Path, sources: &[PathBuf]) -> bool {
    is_package(folder) || !sources.iter().any(|path| is_python(path))
}

fn installed_package(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.parent().is_some_and(is_package_store))
}

fn is_package(folder: &Path) -> bool {
    folder.join("__init__.py").exists()
}

/// A folder that holds many unrelated projects.
fn is_catch_all(folder: &Path) -> bool {
    folder.parent().is_none()
        || folder == std::env::temp_dir()
        || std::env::home_dir().is_some_and(|home| home == folder)
}

fn holds_python(folder: &Path) -> bool {
    const MOST_ENTRIES: usize = 5_000;
    let entries = fs::read_dir(folder).into_iter().flatten().map_while(Result::ok);
    entries.take(MOST_ENTRIES).any(|entry| is_python(&entry.path()))
}

pub fn is_project(folder: &Path) -> bool {
    !is_catch_all(folder) && (is_marked(folder) || holds_python(folder))
}

pub(super) fn is_marked(folder: &Path) -> bool {
    MARKERS.iter().any(|marker| folder.join(marker).exists())
}
