//! The followed logs: what is known of each, and which to read next.

mod members;
mod origin;
mod pace;
mod queue;
mod streams;
mod tail;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use firstfault_engine::attribution::{Log, RunInfo};
use firstfault_engine::catalogue::Catalogue;
use firstfault_engine::evidence::logs::LogSummary;
use firstfault_engine::report::Notice;

use self::members::MemberLog;
pub use self::origin::Origin;
use self::pace::Pace;
use self::queue::{Interest, Priority, Queue, Wait};
pub use self::streams::{Stream, Streams};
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
    summary: Option<Arc<LogSummary>>,
    /// They stand in for an archive.
    members: Vec<MemberLog>,
    error: Option<String>,
    pace: Option<Pace>,
    /// Each new step may end an earlier failure. This is assumed until an analysis says otherwise.
    steps_matter: bool,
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
    pub curves_changed: bool,
    /// The logs that were read to their end for the first time.
    pub first_reads: usize,
    pub grown: Vec<PathBuf>,
    pub restarted: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Logs {
    entries: BTreeMap<PathBuf, Entry>,
    queue: Queue,
    /// The files and folders that the user named. Logs under them are read however old they are.
    asked: Vec<PathBuf>,
    history_bytes: u64,
    history_logs: usize,
    /// Set once the budget for old logs is spent. Older ones are left unread until they change or are asked for.
    horizon: Option<SystemTime>,
    left_unread: BTreeSet<PathBuf>,
}

impl Logs {
    /// Returns whether the analysis is out of date even before the log is read.
    pub fn observe(&mut self, path: &Path, seen: Observation, surveyed: Ticket) -> bool {
        let is_outdated = match self.entries.get_mut(path) {
            Some(entry) if entry.seen.stamp.identity == seen.stamp.identity => {
                let has_grown = seen.stamp.len != entry.seen.stamp.len;
                // An old job may have been left out of the analysis.
                let has_come_alive = has_grown && entry.pace.is_none();
                let is_insertion =
                    matches!(seen.origin, Origin::Stream(_)) && seen.stamp.modified == entry.seen.stamp.modified;
                if has_grown && !is_insertion {
                    entry.pace.get_or_insert_with(Pace::new).beat();
                }
                let run_changed = entry.seen.run != seen.run;
                entry.seen = seen;
                run_changed || has_come_alive
            }
            _ => {
                let text = Arc::new(LogText::new(seen.origin.clone()));
                let pace = seen.is_live.then(Pace::new);
                let entry = Entry {
                    seen,
                    text,
                    tail: None,
                    summary: None,
                    members: Vec::new(),
                    error: None,
                    pace,
                    steps_matter: true,
                };
                self.entries.insert(path.to_owned(), entry).is_some()
            }
        };
        self.enqueue(path, surveyed);
        is_outdated
    }

    pub fn remove(&mut self, path: &Path) -> bool {
        self.queue.remove(path);
        self.left_unread.remove(path);
        self.entries.remove(path).is_some()
    }

    /// Reads a project's logs again, as its rules have changed.
    pub fn rescan(&mut self, project: &Path, surveyed: Ticket) {
        let mut paths = Vec::new();
        for (path, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.seen.project == project) {
            entry.text = Arc::new(LogText::new(entry.seen.origin.clone()));
            entry.tail = None;
            paths.push(path.clone());
        }
        paths.iter().for_each(|path| self.enqueue(path, surveyed));
    }

    /// Moves the logs under `path` up the queue, those that were left unread too.
    pub fn ask_for(&mut self, path: &Path, surveyed: Ticket) {
        if !self.asked.iter().any(|asked| asked == path) {
            self.asked.push(path.to_owned());
        }
        let is_unread = |log: &&PathBuf| self.left_unread.contains(*log) || self.queue.is_waiting(log);
        let unread: Vec<_> =
            self.entries.keys().filter(|log| log.starts_with(path)).filter(is_unread).cloned().collect();
        unread.iter().for_each(|log| self.enqueue(log, surveyed));
    }

    pub fn set_steps_matter(&mut self, path: &Path, steps_matter: bool) {
        let Some(entry) = self.entries.get_mut(path) else { return };
        if !std::mem::replace(&mut entry.steps_matter, steps_matter) && steps_matter {
            self.enqueue(path, Ticket::default());
        }
    }

    pub fn asked(&self) -> &[PathBuf] {
        &self.asked
    }

    pub fn forget_asked(&mut self, under: &Path) {
        self.asked.retain(|path| !path.starts_with(under));
    }

    fn enqueue(&mut self, path: &Path, since: Ticket) {
        let Some(Entry { seen, text, summary, .. }) = self.entries.get(path) else { return };
        let unread_bytes = seen.stamp.len.saturating_sub(text.size());
        let interest = match seen.is_live || self.asked.iter().any(|asked| path.starts_with(asked)) {
            true if unread_bytes < TURN_BYTES => Interest::Urgent,
            true => Interest::Wanted,
            false => Interest::History,
        };
        let priority = Priority { interest, modified: seen.stamp.modified };
        self.left_unread.remove(path);
        self.queue.push(path, Wait { since, priority, unread_bytes, is_first: summary.is_none() });
    }

    /// The next logs for one reader. They are all equally pressing, as each waits for the rest of its turn.
    pub fn next_turn(&mut self, catalogue: impl Fn(&Path) -> Arc<Catalogue>) -> Vec<Reading> {
        let (mut turn, mut bytes, mut turn_interest) = (Vec::new(), 0, None);
        while let Some((path, Wait { priority, unread_bytes, is_first, .. })) = self.queue.next() {
            let is_too_old = self.horizon.is_some() && priority.modified < self.horizon;
            if is_too_old && is_first && priority.interest == Interest::History {
                self.queue.remove(&path);
                self.left_unread.insert(path);
                continue;
            }
            bytes += unread_bytes;
            let is_full = turn.len() == TURN_LOGS || (bytes > TURN_BYTES && !turn.is_empty());
            if is_full || *turn_interest.get_or_insert(priority.interest) != priority.interest {
                break;
            }
            self.queue.begin_reading(&path);
            let Some(Entry { seen, text, tail, steps_matter, .. }) = self.entries.get_mut(&path) else { continue };
            let mut tail = tail.take().unwrap_or_else(|| Tail::new(seen.origin.clone(), catalogue(&seen.project)));
            tail.reports_any_growth = *steps_matter || seen.run.as_ref().is_some_and(RunInfo::has_ended);
            turn.push(Reading { path, tail, began_with: text.clone(), slice: Slice::default() });
        }
        turn
    }

    pub fn finish_turn(&mut self, readings: Vec<Reading>) -> TurnOutcome {
        let mut outcome = TurnOutcome::default();
        for reading in readings {
            let path = reading.path.clone();
            let wait = self.queue.end_reading(&path);
            if let (false, Some(wait)) = (self.take_reading(reading, &mut outcome), wait) {
                self.enqueue(&path, wait.since);
            }
        }
        outcome
    }

    /// Returns whether the reading reached the end of the log as it now is.
    fn take_reading(&mut self, Reading { path, tail, began_with, slice }: Reading, outcome: &mut TurnOutcome) -> bool {
        let Some(entry) = self.entries.get_mut(&path).filter(|entry| Arc::ptr_eq(&entry.text, &began_with)) else {
            return false;
        };
        if !entry.seen.is_live && entry.summary.is_none() {
            self.history_bytes += slice.bytes;
            self.history_logs += usize::from(slice.at_end);
            if self.horizon.is_none() && (self.history_bytes > HISTORY_BYTES || self.history_logs > HISTORY_LOGS) {
                self.horizon = entry.seen.stamp.modified.and_then(|time| time.checked_sub(JOB_SPREAD));
            }
        }
        outcome.first_reads += usize::from(entry.summary.is_none() && slice.summary.is_some());
        if slice.restarted {
            entry.summary = None;
            entry.pace = Some(Pace::new());
            outcome.restarted.push(path.clone());
        }
        let has_news = slice.summary.is_some() && !slice.is_mere_progress;
        outcome.curves_changed |= slice.is_mere_progress;
        outcome.findings_changed |= slice.restarted || has_news || slice.error != entry.error;
        entry.summary = slice.summary.or(entry.summary.take());
        entry.members = slice.members;
        entry.error = slice.error;
        entry.text = tail.text().clone();
        entry.tail = Some(tail);
        if slice.restarted || slice.bytes > 0 {
            outcome.grown.push(path);
        }
        slice.at_end
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Every log that has been read, with its project and its text.
    pub fn scanned(&self) -> impl Iterator<Item = (&Path, Log, &Arc<LogText>)> {
        let start = |entry: &Entry| entry.seen.run.as_ref().filter(|run| run.is_from_terminal)?.started;
        let streams = self.entries.iter().filter(|(path, _)| path.is_relative());
        let held: BTreeSet<_> = streams.filter_map(|(_, entry)| start(entry)).collect();
        // The record of a terminal's run is not needed while we hold the output itself.
        let is_copy =
            move |path: &Path, entry: &Entry| path.is_absolute() && start(entry).is_some_and(|at| held.contains(&at));
        let members = self.entries.values().flat_map(|Entry { seen, members, .. }| {
            members.iter().map(|MemberLog { path, modified, summary, text }| {
                let log =
                    Log { path: path.clone(), modified: *modified, created: None, summary: summary.clone(), run: None };
                (seen.project.as_path(), log, text)
            })
        });
        let files = self.entries.iter().filter(move |(path, entry)| entry.members.is_empty() && !is_copy(path, entry));
        members.chain(files.filter_map(|(path, Entry { seen, summary, text, .. })| {
            let summary = summary.clone()?;
            let log = Log {
                path: path.clone(),
                modified: seen.stamp.modified,
                created: seen.stamp.created,
                summary,
                run: seen.run.clone(),
            };
            Some((seen.project.as_path(), log, text))
        }))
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
        let member = || {
            let archive = path.ancestors().find_map(|above| self.entries.get(above))?;
            archive.members.iter().find(|member| member.path == path).map(|member| &member.text)
        };
        self.entries.get(path).map(|entry| &entry.text).or_else(member)
    }

    pub fn modified(&self, path: &Path) -> Option<SystemTime> {
        self.entries.get(path)?.seen.stamp.modified
    }

    /// `None` unless the job wrote the log while we were following.
    pub fn pace(&self, path: &Path) -> Option<&Pace> {
        let entry = self.entries.get(path)?;
        let is_copy = path.is_absolute() && entry.seen.run.as_ref().is_some_and(|run| run.is_from_terminal);
        if is_copy { None } else { entry.pace.as_ref() }
    }
}
