//! The curves of a job whose log prints none, from the files that its trainer wrote beside the log.
//!
//! Another run's file would bring a false alarm. So a file counts only if it was last written when the log was.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use firstfault_checkpoint::{EntryKind, Storage};
use firstfault_logs::{FileLines, read_event_file};

use super::history::Execution;
use super::rank_map::RankMap;
use super::silent::{self, Source};
use super::{Job, Log};
use crate::catalogue::Catalogue;
use crate::curves::{CurveScan, LogCurves};
use crate::evidence::runs::{self, wandb};
use crate::terms::Severity;

const MOST_JOBS: usize = 5;
const MOST_BYTES: u64 = 32 << 20;
const MOST_FOLDERS_LISTED: usize = 24;
const MOST_ENTRIES_TRIED: usize = 64;
const MOST_EVENT_FILES: usize = 4;
const SAME_TIME: Duration = Duration::from_secs(300);
/// Files that were copied together get their times in any order.
const COPYING: Duration = Duration::from_secs(2);
const EVENTS: &str = "events.out.tfevents.";

/// `executions` come newest first.
pub(super) fn add_curves(executions: &mut [Execution], logs: &[Log], catalogue: &Catalogue, storage: &dyn Storage) {
    for index in 0..executions.len().min(MOST_JOBS) {
        let job = &executions[index].job;
        let has_crashed = job.faults.iter().any(|fault| fault.severity == Severity::Error);
        let Some(log) = logs.iter().find(|log| log.path == job.name && log.path.is_absolute()) else { continue };
        if !job.curves.series.is_empty() || has_crashed || log.summary.is_fragment {
            continue;
        }
        // A file that fits a log with losses of its own is that log's.
        let rivals = Vec::from_iter(
            logs.iter().filter(|other| other.summary.curves.readings > 0 && other.path.parent() == log.path.parent()),
        );
        let is_of_job = |path: &Path| {
            let written = written_at(path, storage);
            written.is_some_and(|at| was_written_with(log, at) && !rivals.iter().any(|it| was_written_with(it, at)))
        };
        let found = (in_history(job, &is_of_job, storage))
            .or_else(|| in_events(job, &is_of_job, storage))
            .or_else(|| in_summary(job, storage));
        if let Some((path, curves)) = found.filter(|(path, _)| logs.iter().all(|log| log.path != *path)) {
            let source = Source { path: &path, curves: &curves, member: None };
            silent::add_curves(&mut executions[index].job, &[source], &RankMap::default(), catalogue);
        }
    }
}

pub(super) fn scan(text: &[u8], lines: &FileLines) -> LogCurves {
    let mut scan = CurveScan::default();
    scan.feed(text);
    scan.finish(lines)
}

/// `None` for a file that is too long to be read at every analysis.
pub(super) fn read(storage: &dyn Storage, path: &Path) -> Option<Vec<u8>> {
    let Ok(EntryKind::File { len: ..MOST_BYTES, .. }) = storage.kind(path) else { return None };
    runs::head(storage, path, MOST_BYTES)
}

fn written_at(path: &Path, storage: &dyn Storage) -> Option<SystemTime> {
    let Ok(EntryKind::File { modified, .. }) = storage.kind(path) else { return None };
    modified
}

fn was_written_with(log: &Log, written: SystemTime) -> bool {
    let is_since_start = match log.run.as_ref().and_then(|run| run.started) {
        Some(started) => written >= started,
        None => log.created.is_none_or(|created| written + COPYING >= created || Some(created) > log.modified),
    };
    let gap = log.modified.map(|ended| ended.duration_since(written).unwrap_or_else(|early| early.duration()));
    is_since_start && gap.is_some_and(|gap| gap <= SAME_TIME)
}

/// Where the job's own files are to be looked for.
fn folder_of(job: &Job) -> Option<&Path> {
    if job.run.is_some() { job.directory.as_deref() } else { job.name.parent() }
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Trainer's own history: the final one, or that of the last checkpoint.
fn in_history(job: &Job, is_of_job: &dyn Fn(&Path) -> bool, storage: &dyn Storage) -> Option<(PathBuf, LogCurves)> {
    let folder = folder_of(job)?;
    let step = |entry: &PathBuf| name(entry).strip_prefix("checkpoint-")?.parse::<u64>().ok();
    let last = storage.list(folder).ok()?.into_iter().filter(|entry| step(entry).is_some()).max_by_key(step);
    [Some(folder.to_owned()), last].into_iter().flatten().find_map(|folder| {
        let path = Some(folder.join("trainer_state.json")).filter(|path| is_of_job(path))?;
        let curves = scan(&read(storage, &path)?, &FileLines::default());
        (curves.readings > 0).then_some((path, curves))
    })
}

fn in_events(job: &Job, is_of_job: &dyn Fn(&Path) -> bool, storage: &dyn Storage) -> Option<(PathBuf, LogCurves)> {
    let files = event_files(folder_of(job)?, storage).into_iter().filter(|path| is_of_job(path));
    let mut fitting = files.take(MOST_EVENT_FILES).filter_map(|path| {
        let curves = scan(read_event_file(&read(storage, &path)?)?.as_bytes(), &FileLines::all_on_first());
        (curves.readings > 0).then_some((path, curves))
    });
    // Of two that fit, one is of a job that ran beside this one.
    fitting.next().filter(|_| fitting.next().is_none())
}

/// Those in the folder, and under folders that are named for logs or runs.
fn event_files(top: &Path, storage: &dyn Storage) -> Vec<PathBuf> {
    let is_for_runs =
        |entry: &Path| ["log", "run", "tb", "tensorboard", "output"].iter().any(|word| name(entry).contains(word));
    let (mut files, mut folders) = (Vec::new(), vec![top.to_owned()]);
    for _ in 0..MOST_FOLDERS_LISTED {
        let Some(folder) = folders.pop() else { break };
        let (events, others): (Vec<_>, Vec<_>) =
            storage.list(&folder).unwrap_or_default().into_iter().partition(|entry| name(entry).starts_with(EVENTS));
        files.extend(events);
        // Names sort by time, so the last are the newest.
        let tried =
            others.iter().rev().filter(|entry| !name(entry).starts_with('.') && (folder != top || is_for_runs(entry)));
        let is_folder = |entry: &&PathBuf| matches!(storage.kind(entry), Ok(EntryKind::Directory));
        let inner: Vec<&PathBuf> = tried.take(MOST_ENTRIES_TRIED).filter(is_folder).collect();
        folders.extend(inner.into_iter().rev().cloned());
    }
    files
}

/// W&B keeps only the last value of each number.
fn in_summary(job: &Job, storage: &dyn Storage) -> Option<(PathBuf, LogCurves)> {
    let path = wandb::folder_of(storage, &job.name)?.join("files/wandb-summary.json");
    let mut curves = scan(&[&read(storage, &path)?[..], b"\n"].concat(), &FileLines::default());
    for finding in &mut curves.findings {
        finding.severity = Severity::Warning;
        finding.values.clear();
        finding.evidence =
            vec!["this is the run's last value in W&B's summary, which does not show when it set in".to_owned()];
    }
    Some((path, curves))
}
