//! The user's files: finding logs and sources, reading them, and the configuration that steers both. The command
//! line and the language server share all of it.

pub mod archive;
mod compression;
mod config;
mod content;
mod discovery;
mod disk;
mod encoding;
mod environments;
mod fan_out;
mod logs;
mod names;
mod patterns;
pub mod project;
pub mod records;
pub mod rewrite;
mod sources;
mod standard_input;
mod team_rules;

use std::fmt::Display;
use std::path::{Component, Path, PathBuf};

use firstfault_engine::report::Notice;

pub use config::{Config, Problem};
pub use content::is_named_log;
pub use discovery::{Discovery, discover, discover_sources, list_folder};
pub use disk::Disk;
pub use encoding::Encoding;
pub use environments::{activated, environment_hints};
pub use logs::{ScannedLog, open_log, scan_file, scan_stream};
pub use names::{is_compressed, is_foreign_folder, is_log, is_output_folder, is_python, is_source};
pub use records::run_info;
pub use sources::{SourceCounts, load_sources, read_source};
pub use standard_input::StandardInput;
pub use team_rules::read_rule_folder;

/// The path from the root, without `.` or `..`. Symbolic links stay as the user spelt them.
pub fn absolute(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        if component == Component::ParentDir {
            // After a link, `..` is the parent of the link's target.
            if plain.is_symlink()
                && let Ok(target) = plain.canonicalize()
            {
                plain = target;
            }
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}

pub fn notice(path: &Path, message: impl Display) -> Notice {
    Notice { path: path.to_owned(), message: message.to_string() }
}

/// Also true of a log in an archive.
pub fn is_on_disk(log: &Path) -> bool {
    log.exists() || log.ancestors().any(Path::is_file)
}
