//! The logs that have unread bytes, in the order in which they are to be read.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::follow::Ticket;

/// The greatest is read first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority {
    pub interest: Interest,
    pub modified: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// It was lying there.
    History,
    /// It is being written, or the user asked for it.
    Wanted,
    /// Wanted, and quick to catch up with.
    Urgent,
}

#[derive(Clone, Copy)]
pub struct Wait {
    /// The last ticket that was surveyed before the unread bytes were noticed.
    pub since: Ticket,
    pub priority: Priority,
    pub unread_bytes: u64,
    /// It has yet to be read to its end once.
    pub is_first: bool,
}

#[derive(Default)]
pub struct Queue {
    waiting: HashMap<PathBuf, Wait>,
    order: BTreeSet<(Reverse<Priority>, PathBuf)>,
    /// A log that grows while it is read is both here and waiting.
    being_read: HashMap<PathBuf, Wait>,
}

impl Queue {
    pub fn push(&mut self, path: &Path, mut wait: Wait) {
        if let Some(earlier) = self.remove(path) {
            wait.since = wait.since.min(earlier.since);
        }
        self.order.insert((Reverse(wait.priority), path.to_owned()));
        self.waiting.insert(path.to_owned(), wait);
    }

    pub fn remove(&mut self, path: &Path) -> Option<Wait> {
        let (path, wait) = self.waiting.remove_entry(path)?;
        self.order.remove(&(Reverse(wait.priority), path));
        Some(wait)
    }

    /// The most pressing log that no reader has.
    pub fn next(&self) -> Option<(PathBuf, Wait)> {
        let (_, path) = self.order.iter().find(|(_, path)| !self.being_read.contains_key(path))?;
        Some((path.clone(), self.waiting[path]))
    }

    pub fn begin_reading(&mut self, path: &Path) {
        let wait = self.remove(path);
        self.being_read.extend(wait.map(|wait| (path.to_owned(), wait)));
    }

    pub fn end_reading(&mut self, path: &Path) -> Option<Wait> {
        self.being_read.remove(path)
    }

    pub fn is_waiting(&self, path: &Path) -> bool {
        self.waiting.contains_key(path)
    }

    /// Whether every byte under `scope` that was there when `ticket` was issued has been read.
    pub fn has_read(&self, scope: &Path, ticket: Ticket) -> bool {
        !self.waiting.iter().chain(&self.being_read).any(|(path, wait)| wait.since < ticket && path.starts_with(scope))
    }

    /// The logs that have yet to be read to their end once, as their count and their unread bytes.
    pub fn backlog(&self) -> (usize, u64) {
        let only_being_read = self.being_read.iter().filter(|(path, _)| !self.is_waiting(path));
        let first_reads = self.waiting.iter().chain(only_being_read).filter(|(_, wait)| wait.is_first);
        first_reads.fold((0, 0), |(logs, bytes), (_, wait)| (logs + 1, bytes + wait.unread_bytes))
    }
}
