//! Which of a job's checkpoints was the last with finite weights. A few megabytes are read of each of a few.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use firstfault_checkpoint::{EntryKind, Finiteness, finite_weights};

use super::Checkpoints;
use crate::attribution::RunInfo;

const BYTES_READ_OF_EACH: u64 = 32 << 20;
const MOST_READ: usize = 16;
const MOST_FOLDERS_LISTED: usize = 48;
const MOST_ENTRIES_TRIED: usize = 256;
const MOST_DEPTH: usize = 3;
/// The last save may end after the log's last line.
const AFTER_LOG: Duration = Duration::from_secs(300);
/// File systems stamp files coarsely.
const AFTER_EXIT: Duration = Duration::from_secs(1);
/// How long before its log ends a job of unknown start is taken to have been running.
const BEFORE_LOG: Duration = Duration::from_secs(3600);
const STEP_WORDS: [&str; 6] = ["checkpoint", "ckpt", "step", "epoch", "iter", "model"];
const FILE_TYPES: [&str; 5] = ["pt", "pth", "ckpt", "safetensors", "bin"];

/// The checkpoints on either side of the point where the weights broke.
pub struct Watershed {
    pub last_finite: Option<PathBuf>,
    /// Only the start of each of its weights was read.
    pub is_sampled: bool,
    /// With the name of a weight that is not finite.
    pub first_broken: Option<(PathBuf, String)>,
}

impl Checkpoints<'_> {
    /// `named` is a checkpoint that the log says was saved. Without one, the job's are known by when they were written.
    pub fn watershed(&self, log: &Path, run: Option<&RunInfo>, named: Option<&str>) -> Option<Watershed> {
        let (started, last_line) = (run.and_then(|run| run.started), self.written(log)?);
        let ended = run.and_then(|run| run.ended).map_or(last_line + AFTER_LOG, |ended| ended + AFTER_EXIT);
        let period = started.or(last_line.checked_sub(BEFORE_LOG))?..=ended;
        let is_of_job = |steps: &Vec<PathBuf>| {
            steps.last().and_then(|last| self.written(last)).is_some_and(|at| period.contains(&at))
        };
        let mut open = match named.and_then(|named| self.existing(named).into_iter().next()) {
            Some(saved) => self.series_around(saved)?,
            // Of two that fit, one is of a job that ran beside this one.
            None => <[_; 1]>::try_from(Vec::from_iter(self.all_series().into_iter().filter(is_of_job)))
                .ok()
                .map(|[only]| only)?,
        };

        // Weights that have broken stay so, which allows a search by halves.
        let mut watershed = Watershed { last_finite: None, is_sampled: false, first_broken: None };
        for _ in 0..MOST_READ {
            let middle = open.len() / 2;
            let Some(step) = &open.get(middle).cloned() else { break };
            // A later run has written over it.
            if self.written(step).is_some_and(|at| at > ended) {
                return None;
            }
            let stored = self.cache.read(self.storage, step);
            let read = || finite_weights(self.storage, step, BYTES_READ_OF_EACH);
            match stored.as_ref().map_or(&Finiteness::Unknown, |stored| stored.finiteness.get_or_init(read)) {
                Finiteness::NotFinite(key) => {
                    watershed.first_broken = Some((step.clone(), key.clone()));
                    open.truncate(middle);
                }
                Finiteness::Unknown => _ = open.remove(middle),
                finite => {
                    (watershed.last_finite, watershed.is_sampled) = (Some(step.clone()), *finite != Finiteness::Finite);
                    open.drain(..=middle);
                }
            }
        }
        Some(watershed)
    }

    /// A folder that is used again may hold higher steps of an earlier run, which are older than this one.
    fn series_around(&self, saved: PathBuf) -> Option<Vec<PathBuf>> {
        let series = series_in(&self.storage.list(saved.parent()?).ok()?);
        let Some(mut steps) = series.into_iter().find(|steps| steps.contains(&saved)) else { return Some(vec![saved]) };
        let higher = steps.split_off(steps.iter().position(|step| *step == saved)? + 1);
        let since = self.written(&saved);
        steps.extend(higher.into_iter().filter(|step| self.written(step) >= since));
        Some(steps)
    }

    /// A folder has the time of the first file in it.
    fn written(&self, path: &Path) -> Option<SystemTime> {
        let of_file = |path: &Path| match self.storage.kind(path).ok()? {
            EntryKind::File { modified, .. } => modified,
            _ => None,
        };
        of_file(path).or_else(|| self.storage.list(path).ok()?.iter().take(8).find_map(|entry| of_file(entry)))
    }

    /// Every numbered series near the job's folder.
    fn all_series(&self) -> Vec<Vec<PathBuf>> {
        let mut folders: Vec<(PathBuf, usize)> = self.bases.iter().take(1).map(|base| (base.clone(), 0)).collect();
        let mut found = Vec::new();
        for at in 0..MOST_FOLDERS_LISTED {
            let Some((folder, depth)) = folders.get(at).cloned() else { break };
            let entries = self.storage.list(&folder).unwrap_or_default();
            found.extend(series_in(&entries));
            let is_hidden =
                |entry: &Path| entry.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.'));
            let inner = entries.into_iter().rev().take(MOST_ENTRIES_TRIED).filter(|entry| {
                depth < MOST_DEPTH
                    && !is_hidden(entry)
                    && step_in(entry).is_none()
                    && self.storage.kind(entry).ok() == Some(EntryKind::Directory)
            });
            folders.extend(inner.map(|entry| (entry, depth + 1)));
        }
        found
    }
}

/// Names that differ only in their last number, lowest first.
fn series_in(entries: &[PathBuf]) -> Vec<Vec<PathBuf>> {
    let mut by_name: BTreeMap<String, BTreeMap<u64, PathBuf>> = BTreeMap::new();
    for (entry, (name, step)) in entries.iter().filter_map(|entry| Some((entry, step_in(entry)?))) {
        by_name.entry(name).or_default().insert(step, entry.clone());
    }
    by_name.into_values().map(|steps| steps.into_values().collect()).collect()
}

/// The name without its last number, and that number.
fn step_in(path: &Path) -> Option<(String, u64)> {
    let name = path.file_name()?.to_str()?;
    let (stem, kind) = name.rsplit_once('.').filter(|(_, kind)| FILE_TYPES.contains(kind)).unwrap_or((name, ""));
    let start = stem.trim_end_matches(|each: char| each.is_ascii_digit());
    let is_named_so =
        STEP_WORDS.iter().any(|word| start.trim_end_matches(['-', '_', '=']).to_lowercase().ends_with(word));
    let step = stem[start.len()..].parse().ok().filter(|_| is_named_so)?;
    Some((format!("{start}.{kind}"), step))
}
