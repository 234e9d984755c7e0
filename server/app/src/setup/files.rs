//! The project's small source and configuration files, within fixed limits of size and time.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use firstfault_engine::evidence::runs::FileState;
use firstfault_launch::command::Command;

use crate::render::display_path;
use crate::render::redaction::without_secrets;
use crate::workspace::project::is_package;
use crate::workspace::{Disk, absolute, is_foreign_folder, is_output_folder, project};

const CODE: [&str; 4] = ["py", "sh", "sbatch", "slurm"];
const CONFIGURATION: [&str; 7] = ["yaml", "yml", "json", "toml", "gin", "cfg", "ini"];
/// A file with one of these in its path is never read.
const PRIVATE: [&str; 8] =
    ["secret", "credential", "password", "apikey", "api_key", "service_account", "kaggle.", "token."];
const MOST_CODE_BYTES: u64 = 256 << 10;
/// A larger one is data.
const MOST_CONFIGURATION_BYTES: u64 = 32 << 10;
/// Past this, a file keeps only its fingerprint.
const MOST_TEXT_BYTES: usize = 2 << 20;
const MOST_FILES: usize = 1_000;
const MOST_FOLDERS: usize = 500;
/// A folder with more is a data set.
const MOST_ENTRIES: usize = 500;
const MOST_TIME: Duration = Duration::from_secs(2);
/// `run` waits for this much of the search when the job is quicker.
const LEAST_ENTRIES: usize = 64;
const LEAST_TEXT_BYTES: usize = 64 << 10;

struct Search<'a> {
    root: &'a Path,
    files: BTreeMap<String, FileState>,
    text_bytes: usize,
    entries_seen: usize,
    deadline: Instant,
    has_ended: &'a AtomicBool,
}

/// The files by their paths under `root`, and whether those are all. What the command names comes first, then what is
/// nearest to `directory`.
pub fn read(
    root: &Path,
    directory: &Path,
    commands: &[Command],
    has_ended: &AtomicBool,
) -> (BTreeMap<String, FileState>, bool) {
    let deadline = Instant::now() + MOST_TIME;
    let mut search = Search { root, files: BTreeMap::new(), text_bytes: 0, entries_seen: 0, deadline, has_ended };
    for command in commands {
        for word in command.target.word().into_iter().chain(&command.arguments) {
            let value = word.text.rsplit('=').next().unwrap_or_default();
            search.add(&absolute(&directory.join(&command.directory).join(value)));
        }
    }
    let is_whole = !project::is_catch_all(root) && search.walk(directory) && (root == directory || search.walk(root));
    (search.files, is_whole)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().and_then(|extension| extension.to_str()).is_some_and(|extension| extensions.contains(&extension))
}

impl Search<'_> {
    /// Breadth first. False when a limit ended it.
    fn walk(&mut self, top: &Path) -> bool {
        let mut folders = VecDeque::from([top.to_owned()]);
        for _ in 0..MOST_FOLDERS {
            let Some(folder) = folders.pop_front() else { return true };
            let mut entries: Vec<_> =
                fs::read_dir(&folder).into_iter().flatten().flatten().take(MOST_ENTRIES + 1).collect();
            if entries.len() > MOST_ENTRIES && folder != top {
                continue;
            }
            entries.sort_by_key(fs::DirEntry::file_name);
            let holds_results = self.holds_results(&folder);
            for entry in entries.iter().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')) {
                self.entries_seen += 1;
                if self.is_spent() {
                    return false;
                }
                let path = entry.path();
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    if !holds_results || has_extension(&path, &CODE) {
                        self.add(&path);
                    }
                } else if !is_foreign_folder(&path) && !path.ends_with("wandb") && (!holds_results || is_package(&path))
                {
                    folders.push_back(path);
                }
            }
            if entries.len() > MOST_ENTRIES {
                return false;
            }
        }
        false
    }

    fn is_spent(&self) -> bool {
        let has_the_least = self.entries_seen > LEAST_ENTRIES || self.text_bytes > LEAST_TEXT_BYTES;
        self.files.len() >= MOST_FILES
            || Instant::now() > self.deadline
            || has_the_least && self.has_ended.load(Ordering::Relaxed)
    }

    /// Such as `outputs`, but not Hydra's `configs/experiment`, nor a package called `runners`.
    fn holds_results(&self, folder: &Path) -> bool {
        let inside = display_path(folder, self.root).to_lowercase();
        folder != self.root && is_output_folder(folder) && !inside.contains("conf") && !is_package(folder)
    }

    fn add(&mut self, path: &Path) {
        let name = display_path(path, self.root);
        if !self.files.contains_key(&name)
            && let Some(state) = self.state_of(path)
        {
            self.text_bytes += state.text.as_ref().map_or(0, String::len);
            self.files.insert(name, state);
        }
    }

    fn state_of(&self, path: &Path) -> Option<FileState> {
        let name = display_path(path, self.root).to_lowercase();
        let is_private =
            name.split('/').any(|part| part.starts_with('.')) || PRIVATE.iter().any(|word| name.contains(word));
        let is_code = has_extension(path, &CODE);
        if !(is_code || has_extension(path, &CONFIGURATION)) || is_private {
            return None;
        }
        let metadata = path.metadata().ok()?;
        if metadata.len() > if is_code { MOST_CODE_BYTES } else { MOST_CONFIGURATION_BYTES } {
            return None;
        }
        let text = Disk::read_text(path).ok()?;
        let has_room = self.text_bytes + text.len() <= MOST_TEXT_BYTES;
        // A private key is replaced by one word, after which no line would have its number.
        let kept = has_room.then(|| without_secrets(&text)).filter(|kept| kept.lines().count() == text.lines().count());
        Some(FileState {
            fingerprint: FileState::fingerprint_of(&text),
            text: kept,
            modified: metadata.modified().ok(),
        })
    }
}
