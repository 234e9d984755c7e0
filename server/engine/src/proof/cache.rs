//! Remembers recent readings, since an editor asks for the same proof on every keystroke.
//!
//! A checkpoint is many files, so a reading records everything that it asked of the storage, and stays valid for as
//! long as each name, size and time comes back the same.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use firstfault_checkpoint::{Checkpoint, EntryKind, ReadSeek, Status, Storage};

const MOST_READINGS: usize = 16;

/// The most recently used comes last.
static READINGS: Mutex<Vec<Arc<Reading>>> = Mutex::new(Vec::new());

pub(super) struct Reading {
    /// What the program named, which may be a folder around the checkpoint or one shard of it.
    pub path: PathBuf,
    pub is_folder: bool,
    pub checkpoint: Checkpoint,
    /// For a damaged checkpoint, the step to fall back on.
    pub newest_whole: Option<PathBuf>,
    observations: Vec<Observation>,
}

enum Observation {
    Kind(PathBuf, Option<EntryKind>),
    Entries(PathBuf, Option<Vec<PathBuf>>),
}

pub(super) fn read(storage: &dyn Storage, path: &Path) -> Option<Arc<Reading>> {
    let readings = || READINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let known = readings().iter().find(|reading| reading.path == path).cloned();
    let reading = match known.filter(|reading| reading.observations.iter().all(|each| each.still_holds(storage))) {
        Some(reading) => reading,
        None => Arc::new(read_afresh(storage, path)?),
    };
    let mut readings = readings();
    readings.retain(|other| other.path != path);
    readings.push(Arc::clone(&reading));
    if readings.len() > MOST_READINGS {
        readings.remove(0);
    }
    Some(reading)
}

fn read_afresh(storage: &dyn Storage, path: &Path) -> Option<Reading> {
    let recorder = Recorder { storage, observations: Mutex::default() };
    let is_folder = recorder.kind(path).ok()? == EntryKind::Directory;
    let whole = path.parent().filter(|_| is_shard(path)).unwrap_or(path);
    let checkpoint = firstfault_checkpoint::read(&recorder, whole).ok()?;
    // The number may be in the file's own name, or in that of its folder.
    let steps = whole.ancestors().take(2).filter(|_| checkpoint.status() >= Status::Incomplete);
    let newest_whole = steps.into_iter().find_map(|step| firstfault_checkpoint::newest_whole_like(&recorder, step));
    let observations = recorder.observations.into_inner().ok()?;
    Some(Reading { path: path.to_owned(), is_folder, checkpoint, newest_whole, observations })
}

pub(super) fn is_shard(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "distcp")
}

impl Observation {
    fn still_holds(&self, storage: &dyn Storage) -> bool {
        match self {
            Self::Kind(_, Some(EntryKind::File { modified: None, .. })) => false,
            Self::Kind(path, kind) => storage.kind(path).ok() == *kind,
            Self::Entries(path, entries) => storage.list(path).ok() == *entries,
        }
    }
}

struct Recorder<'a> {
    storage: &'a dyn Storage,
    observations: Mutex<Vec<Observation>>,
}

impl Recorder<'_> {
    fn note(&self, observation: Observation) {
        self.observations.lock().unwrap_or_else(PoisonError::into_inner).push(observation);
    }
}

impl Storage for Recorder<'_> {
    fn kind(&self, path: &Path) -> io::Result<EntryKind> {
        let kind = self.storage.kind(path);
        self.note(Observation::Kind(path.to_owned(), kind.as_ref().ok().copied()));
        kind
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn ReadSeek + '_>> {
        self.storage.open(path)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        let entries = self.storage.list(directory);
        self.note(Observation::Entries(directory.to_owned(), entries.as_ref().ok().cloned()));
        entries
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
    use std::time::{Duration, SystemTime};

    use super::*;

    /// One empty file, which counts how often it is opened.
    #[derive(Default)]
    struct Counter {
        modified: AtomicU64,
        opened: AtomicUsize,
    }

    impl Storage for Counter {
        fn kind(&self, _: &Path) -> io::Result<EntryKind> {
            let modified = SystemTime::UNIX_EPOCH + Duration::from_secs(self.modified.load(Relaxed));
            Ok(EntryKind::File { len: 0, modified: Some(modified) })
        }

        fn open(&self, _: &Path) -> io::Result<Box<dyn ReadSeek + '_>> {
            self.opened.fetch_add(1, Relaxed);
            Ok(Box::new(io::empty()))
        }

        fn list(&self, _: &Path) -> io::Result<Vec<PathBuf>> {
            Ok(Vec::new())
        }
    }

    #[test]
    fn a_file_is_read_again_only_once_it_changes() {
        let storage = Counter::default();
        let opened = || read(&storage, Path::new("/counted/model.pt")).map(|_| storage.opened.load(Relaxed));
        assert_eq!([opened(), opened()], [Some(1), Some(1)]);
        storage.modified.store(1, Relaxed);
        assert_eq!(opened(), Some(2));
    }
}
