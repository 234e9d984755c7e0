//! The project around a path that was named on its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::names::{is_output_folder, is_package_store, is_python};

const MARKERS: [&str; 4] = ["firstfault.toml", "pyproject.toml", "setup.py", ".git"];

/// How far above a log its code may lie when nothing marks the project, as in `outputs/2025-01-01/12-00/train.log`.
const MOST_LEVELS_UP: usize = 4;
const MOST_ENTRIES: usize = 5_000;

/// The root of the project that `folder` is part of, if anything shows one.
pub fn around(folder: &Path, working_directory: &Path) -> Option<PathBuf> {
    if let Some(package) = installed_package(folder) {
        return Some(package.to_owned());
    }
    let candidates = || folder.ancestors().take_while(|folder| !is_catch_all(folder));
    candidates()
        .find(|folder| is_marked(folder))
        .or_else(|| candidates().find(|folder| *folder == working_directory && holds_python(folder)))
        .or_else(|| unmarked_root(folder))
        .or_else(|| folder.starts_with(working_directory).then_some(working_directory))
        .map(Path::to_owned)
}

/// The nearest folder with Python in it, if `folder` is plainly its own: its output, or one of its packages. A stray
/// script further up does not make one project of everybody's folders.
fn unmarked_root(folder: &Path) -> Option<&Path> {
    let mut came_from: Option<&Path> = None;
    for candidate in folder.ancestors().take(MOST_LEVELS_UP).take_while(|folder| !is_catch_all(folder)) {
        if holds_python(candidate) && !is_package(candidate) {
            return came_from.is_none_or(|child| is_output_folder(child) || is_package(child)).then_some(candidate);
        }
        came_from = Some(candidate);
    }
    None
}

/// The root of the code that a named path is checked against. A folder with code of its own is its own root.
pub fn around_named(path: &Path, working_directory: &Path) -> Option<PathBuf> {
    if !path.is_dir() {
        return around(path.parent()?, working_directory);
    }
    if holds_python(path) && !is_package(path) { Some(path.to_owned()) } else { around(path, working_directory) }
}

/// Where `--fix` may write for a root that was found and not named. All of a marked project is the user's. Of another
/// folder, only the scripts and packages at its top are, and only if the user stands in it or named a file in it.
pub fn editable_parts(root: &Path, working_directory: &Path, named: &[PathBuf]) -> Vec<PathBuf> {
    if is_marked(root) && !is_catch_all(root) {
        return vec![root.to_owned()];
    }
    if root != working_directory && !named.iter().any(|path| path.is_file() && path.parent() == Some(root)) {
        return Vec::new();
    }
    let entries = fs::read_dir(root).into_iter().flatten().map_while(Result::ok).take(MOST_ENTRIES);
    let is_own = |entry: &fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => is_package(&entry.path()),
        kind => kind.is_ok_and(|kind| kind.is_file()),
    };
    entries.filter(is_own).map(|entry| entry.path()).collect()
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

pub fn is_package(folder: &Path) -> bool {
    folder.join("__init__.py").exists()
}

/// A folder that holds many unrelated projects: the home or temporary folder by any of its names, or one above those.
pub fn is_catch_all(folder: &Path) -> bool {
    static SHARED: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let spelt = std::env::home_dir().into_iter().chain([std::env::temp_dir()]);
        spelt.flat_map(|path| [path.canonicalize().ok(), Some(path)]).flatten().collect()
    });
    let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    real.parent().is_none()
        || SHARED.iter().any(|shared| *shared == real || *shared == folder || is_above(&real, shared))
}

/// A container may set `HOME` to a folder inside the project, which is then still a project.
fn is_above(folder: &Path, shared: &Path) -> bool {
    shared.starts_with(folder) && !is_marked(folder)
}

fn holds_python(folder: &Path) -> bool {
    let entries = fs::read_dir(folder).into_iter().flatten().map_while(Result::ok);
    entries.take(MOST_ENTRIES).any(|entry| is_python(&entry.path()))
}

pub fn is_project(folder: &Path) -> bool {
    !is_catch_all(folder) && (is_marked(folder) || holds_python(folder))
}

pub(super) fn is_marked(folder: &Path) -> bool {
    MARKERS.iter().any(|marker| folder.join(marker).exists())
}
