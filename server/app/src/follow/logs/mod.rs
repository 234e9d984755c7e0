//! The followed logs: what is known of each, and which to read next.

mod origin;
mod pace;
mod streams;
mod tail;
mod text;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use firstfault_engine::attribution::{Log, RunInfo};
use firstfault_engine::report::Notice;
use firstfault_engine::rules::Catalogue;
use firstfault_engine::scan::Findings;

pub use self::origin::Origin;
use self::pace::Pace;
pub use self::streams::Streams;
use self::tail::{Slice, Tail};
pub use self::text::{LogLine, LogText};
use super::Ticket;
use super::stamp::Stamp;

/// A reader's turn ends after this much, so that a log that has just grown is never kept waiting for long.
const TURN_BYTES: u64 = 8 << 20;
const TURN_LOGS: usize = 64;
const BUFFER_BYTES: usize = 128 << 10;
/// Old logs are read newest first until either of these is spent.
const HISTORY_BYTES: u64 = 2 << 30;
const HISTORY_LOGS: usize = 1_000;
/// Reading then goes on this far back, so that no job is judged on half of its files.
const JOB_SPREAD: Duration = Duration::from_secs(60 * 60);

/// A log as it was just found.
pub struct Observation {
    pub origin: Origin,
    pub project: PathBuf,
    pub stamp: Stamp,
    pub run: Option<RunInfo>,
    /// It was written while we were following, as opposed to found lying there.
    pub is_live: bool,
}

struct Entry {
    seen: Observation,
    text: Arc<LogText>,
    /// Absent while a reader has it, and before the first read.
    tail: Option<Tail>,
    findings: Option<Arc<Findings>>,
    error: Option<String>,
    pace: Option<Pace>,
}

/// One log on its way to a reader and back.
pub struct Reading {
    path: PathBuf,
    tail: Tail,
    /// Tells whether the entry has started over meanwhile.
    began_with: Arc<LogText>,
    slice: Slice,
}

/// Runs on a reader. Logs that the turn does not reach come back unread.
pub fn read_turn(readings: &mut [Reading]) {
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut budget = TURN_BYTES;
    for reading in readings {
        reading.slice = reading.tail.read(budget, &mut buffer);
        budget = budget.saturating_sub(reading.slice.bytes);
        if budget == 0 {
            break;
        }
    }
}

/// What a turn changed.
#[derive(Default)]
pub struct TurnOutcome {
    pub findings_changed: bool,
    /// The logs that were read to their end for the first time.
    pub first_reads: usize,
    pub grown: Vec<PathBuf>,
    pub restarted: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Logs {
    entries: BTreeMap<PathBuf, Entry>,
    /// Logs with unread bytes, each with the last ticket that was surveyed before they were noticed.
    waiting: BTreeMap<PathBuf, Ticket>,
    being_read: BTreeMap<PathBuf, Ticket>,
    history_bytes: u64,
    history_logs: usize,
    /// Set once the budget for old logs is spent. Older ones are left unread until they change or are asked for.
    horizon: Option<SystemTime>,
    left_unread: BTreeSet<PathBuf>,
}

impl Logs {
    /// Returns whether the analysis is out of date even before the log is read.
    pub fn observe(&mut self, path: &Path, seen: Observation, surveyed: Ticket) -> bool {
        self.left_unread.remove(path);
        self.waiting.entry(path.to_owned()).or_insert(surveyed);
        match self.entries.get_mut(path) {
            Some(entry) if entry.seen.stamp.identity == seen.stamp.identity => {
                if seen.stamp.len != entry.seen.stamp.len {
                    entry.pace.get_or_insert_with(Pace::new).beat();
                }
                let run_changed = entry.seen.run != seen.run;
                entry.seen = seen;
                run_changed
            }
            _ => {
                let text = Arc::new(LogText::new(seen.origin.clone()));
                let pace = seen.is_live.then(Pace::new);
                let entry = Entry { seen, text, tail: None, findings: None, error: None, pace };
                self.entries.insert(path.to_owned(), entry).is_some()
            }
        }
    }

    pub fn remove(&mut self, path: &Path) -> bool {
        self.waiting.remove(path);
        self.left_unread.remove(path);
        self.entries.remove(path).is_some()
    }

    /// Reads a project's logs again, as its rules have changed.
    pub fn rescan(&mut self, project: &Path, surveyed: Ticket) {
        for (path, entry) in &mut self.entries {
            if entry.seen.project == project && !self.left_unread.contains(path) {
                entry.text = Arc::new(LogText::new(entry.seen.origin.clone()));
                entry.tail = None;
                self.waiting.entry(path.clone()).or_insert(surveyed);
            }
        }
    }

    /// Queues the old logs under `path` that were left unread.
    pub fn recall(&mut self, path: &Path, surveyed: Ticket) {
        let recalled = self.left_unread.extract_if(.., |log| log.starts_with(path));
        self.waiting.extend(recalled.map(|log| (log, surveyed)));
    }

    /// The next logs to read: live ones, then the newest. `asked` paths are read however old they are.
    pub fn next_turn(&mut self, asked: &[PathBuf], catalogue: impl Fn(&Path) -> Arc<Catalogue>) -> Vec<Reading> {
        let mut queue: Vec<_> = (self.waiting.keys())
            .filter(|path| !self.being_read.contains_key(*path))
            .filter_map(|path| self.entries.get_key_value(path))
            .map(|(path, entry)| {
                let unread = entry.seen.stamp.len.saturating_sub(entry.text.size());
                let is_wanted = entry.seen.is_live || asked.iter().any(|asked| path.starts_with(asked));
                let is_urgent = is_wanted && unread < TURN_BYTES;
                (Reverse((is_urgent, is_wanted, entry.seen.stamp.modified)), path, unread)
            })
            .collect();
        queue.sort_unstable_by_key(|(order, ..)| *order);

        let mut bytes = 0;
        let mut turn = Vec::new();
        for (Reverse((is_urgent, is_wanted, modified)), path, unread) in queue {
            if !is_wanted && self.horizon.is_some() && modified < self.horizon && self.entries[path].findings.is_none()
            {
                self.left_unread.insert(path.clone());
            } else if turn.is_empty() || (turn.len() < TURN_LOGS && bytes + unread < TURN_BYTES) {
                // An urgent log goes alone or with its like, and does not wait for the rest of a turn.
                bytes += unread;
                turn.push((path.clone(), is_urgent));
            }
        }
        self.waiting.retain(|path, _| !self.left_unread.contains(path));
        let is_urgent_turn = turn.first().is_some_and(|(_, is_urgent)| *is_urgent);
        (turn.into_iter())
            .filter(|(_, is_urgent)| *is_urgent == is_urgent_turn)
            .filter_map(|(path, _)| self.hand_out(path, &catalogue))
            .collect()
    }

    fn hand_out(&mut self, path: PathBuf, catalogue: impl Fn(&Path) -> Arc<Catalogue>) -> Option<Reading> {
        let entry = self.entries.get_mut(&path)?;
        self.being_read.insert(path.clone(), self.waiting.remove(&path)?);
        let tail =
            entry.tail.take().unwrap_or_else(|| Tail::new(entry.seen.origin.clone(), catalogue(&entry.seen.project)));
        Some(Reading { path, tail, began_with: entry.text.clone(), slice: Slice::default() })
    }

    pub fn finish_turn(&mut self, readings: Vec<Reading>) -> TurnOutcome {
        let mut outcome = TurnOutcome::default();
        for Reading { path, tail, began_with, slice } in readings {
            let since = self.being_read.remove(&path).unwrap_or_default();
            let Some(entry) = self.entries.get_mut(&path) else { continue };
            let is_current = Arc::ptr_eq(&entry.text, &began_with);
            if !slice.at_end || !is_current {
                self.waiting.insert(path.clone(), since);
            }
            if !is_current {
                continue;
            }
            if !entry.seen.is_live && entry.findings.is_none() {
                self.history_bytes += slice.bytes;
                self.history_logs += usize::from(slice.at_end);
                if self.horizon.is_none() && (self.history_bytes > HISTORY_BYTES || self.history_logs > HISTORY_LOGS) {
                    self.horizon = entry.seen.stamp.modified.and_then(|time| time.checked_sub(JOB_SPREAD));
                }
            }
            outcome.first_reads += usize::from(entry.findings.is_none() && slice.findings.is_some());
            if slice.restarted {
                entry.findings = None;
                entry.pace = Some(Pace::new());
                outcome.restarted.push(path.clone());
            }
            outcome.findings_changed |= slice.restarted || slice.findings.is_some() || slice.error != entry.error;
            entry.findings = slice.findings.or(entry.findings.take());
            entry.error = slice.error;
            entry.text = tail.text().clone();
            entry.tail = Some(tail);
            if slice.restarted || slice.bytes > 0 {
                outcome.grown.push(path);
            }
        }
        outcome
    }

    /// Whether every byte under `scope` that was there when `ticket` was issued has been read.
    pub fn has_read(&self, scope: &Path, ticket: Ticket) -> bool {
        !self.waiting.iter().chain(&self.being_read).any(|(path, since)| *since < ticket && path.starts_with(scope))
    }

    /// The logs that have not yet been read to their end once, as their count and their unread bytes.
    pub fn backlog(&self) -> (usize, u64) {
        (self.waiting.keys().chain(self.being_read.keys()))
            .filter_map(|path| self.entries.get(path))
            .filter(|entry| entry.findings.is_none())
            .fold((0, 0), |(logs, bytes), entry| {
                (logs + 1, bytes + entry.seen.stamp.len.saturating_sub(entry.text.size()))
            })
    }

    /// Every log that has been read, with its project and its text.
    pub fn scanned(&self) -> impl Iterator<Item = (&Path, Log, &Arc<LogText>)> {
        self.entries.iter().filter_map(|(path, Entry { seen, findings, text, .. })| {
            let findings = findings.clone()?;
            let log = Log { path: path.clone(), modified: seen.stamp.modified, findings, run: seen.run.clone() };
            Some((seen.project.as_path(), log, text))
        })
    }

    pub fn notices(&self) -> impl Iterator<Item = Notice> {
        let errors = (self.entries.iter())
            .filter_map(|(path, entry)| Some(Notice { path: path.clone(), message: entry.error.clone()? }));
        let unread = self.left_unread.first().map(|path| Notice {
            path: path.clone(),
            message: format!(
                "is one of {} old logs that were not read; open one to diagnose it",
                self.left_unread.len()
            ),
        });
        errors.chain(unread)
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn text(&self, path: &Path) -> Option<&Arc<LogText>> {
        self.entries.get(path).map(|entry| &entry.text)
    }

    /// `None` unless the log was written while we were following.
    pub fn pace(&self, path: &Path) -> Option<&Pace> {
        self.entries.get(path)?.pace.as_ref()
    }
}
