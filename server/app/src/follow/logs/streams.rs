//! Logs that have no file: a terminal's output, or text that was pasted.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use firstfault_engine::attribution::{Purpose, RunInfo};

use super::Observation;
use super::origin::{Origin, Spool};
use crate::follow::stamp::Stamp;
use crate::stopwatch::Stopwatch;

/// Past this many, the oldest that has ended is forgotten.
const MOST_STREAMS: usize = 32;
const LONGEST_NAME: usize = 48;

#[derive(Clone)]
pub struct Stream {
    pub path: PathBuf,
    pub project: PathBuf,
    pub spool: Spool,
    pub opened: SystemTime,
    pub stamp: Stamp,
    pub run: Option<RunInfo>,
    stopwatch: Stopwatch,
    has_ended: bool,
}

#[derive(Default)]
pub struct Streams {
    streams: VecDeque<Stream>,
    opened: u64,
}

impl Streams {
    /// Returns the stream's path. It is relative, which sets it apart from every file's.
    pub fn open(&mut self, name: &str, project: PathBuf, run: Option<RunInfo>) -> PathBuf {
        self.opened += 1;
        let is_plain = |character: char| character.is_alphanumeric() || " .-_=".contains(character);
        let name: String =
            name.chars().take(LONGEST_NAME).map(|each| if is_plain(each) { each } else { '_' }).collect();
        let kind = if run.is_some() { "terminal" } else { "text" };
        let path =
            PathBuf::from(format!("{kind} {}/{}.log", self.opened, if name.is_empty() { "output" } else { &name }));
        let opened = SystemTime::now();
        let run = run.map(|run| RunInfo { started: Some(opened), is_from_terminal: true, ..run });
        // A slip at Python's prompt is no failed job, so its output is not even kept.
        if run.as_ref().is_none_or(|run| run.purpose() != Purpose::Experiment) {
            let (path, spool, stamp) = (path.clone(), Spool::new(), Stamp::now(0));
            self.streams.push_back(Stream {
                path,
                project,
                spool,
                opened,
                stamp,
                run,
                stopwatch: Stopwatch::default(),
                has_ended: false,
            });
        }
        path
    }

    /// Brings back a text from an earlier session, under the path that it had.
    pub fn restore(&mut self, path: &Path, project: PathBuf, opened: SystemTime, text: &str) -> io::Result<()> {
        let number = path.parent().and_then(|folder| folder.to_str()?.rsplit(' ').next()?.parse::<u32>().ok());
        self.opened = self.opened.max(number.unwrap_or(0).into());
        let spool = Spool::new();
        let stamp = Stamp { modified: Some(opened), ..Stamp::now(spool.append(text.as_bytes())?) };
        self.streams.retain(|stream| stream.path != path);
        self.streams.push_back(Stream {
            path: path.into(),
            project,
            spool,
            opened,
            stamp,
            run: None,
            stopwatch: Stopwatch::default(),
            has_ended: true,
        });
        Ok(())
    }

    pub fn append(&mut self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        if let Some(stream) = self.find(path) {
            stream.stopwatch.note(bytes, Instant::now());
            stream.stamp = Stamp::now(stream.spool.append(bytes)?);
        }
        Ok(())
    }

    /// Like [`Self::append`], but the time of the last output stays.
    pub fn insert(&mut self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        if let Some(stream) = self.find(path) {
            stream.stopwatch.count_lines(bytes);
            stream.stamp.len = stream.spool.append(bytes)?;
        }
        Ok(())
    }

    /// Returns the stream that is forgotten, if one is: to make room, or because it ended at a prompt.
    pub fn end(&mut self, path: &Path, exit_code: Option<i32>) -> Option<PathBuf> {
        let stream = self.find(path)?;
        stream.has_ended = true;
        if let Some(run) = &mut stream.run {
            (run.exit_code, run.ended) = (exit_code, Some(SystemTime::now()));
            run.lull = stream.stopwatch.lull_before(Instant::now());
            if run.purpose() == Purpose::JobThenPrompt {
                self.streams.retain(|stream| stream.path != path);
                return Some(path.to_owned());
            }
        }
        let oldest = self.streams.iter().position(|stream| stream.has_ended && stream.path != path);
        let is_full = self.streams.len() > MOST_STREAMS;
        self.streams.remove(oldest.filter(|_| is_full)?).map(|stream| stream.path)
    }

    pub fn all(&self) -> Vec<Stream> {
        self.streams.iter().cloned().collect()
    }

    pub fn observe(&mut self, path: &Path) -> Option<Observation> {
        let Stream { project, spool, opened, stamp, run, .. } = self.find(path)?;
        let stamp = Stamp { created: Some(*opened), ..*stamp };
        let (origin, is_live) = (Origin::Stream(spool.clone()), run.is_some());
        Some(Observation { origin, project: project.clone(), stamp, run: run.clone(), is_live })
    }

    fn find(&mut self, path: &Path) -> Option<&mut Stream> {
        self.streams.iter_mut().find(|stream| stream.path == path)
    }
}
