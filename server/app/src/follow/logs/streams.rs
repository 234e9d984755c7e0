//! Logs that have no file: a terminal's output, or text that was pasted.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use firstfault_engine::attribution::RunInfo;

use super::Observation;
use super::origin::{Origin, Spool};
use crate::follow::stamp::Stamp;

/// Past this many, the oldest that has ended is forgotten.
const MOST_STREAMS: usize = 32;
const LONGEST_NAME: usize = 48;

struct Stream {
    path: PathBuf,
    project: PathBuf,
    spool: Spool,
    stamp: Stamp,
    run: Option<RunInfo>,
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
        let (spool, stamp) = (Spool::new(), Stamp::now(0));
        self.streams.push_back(Stream { path: path.clone(), project, spool, stamp, run, has_ended: false });
        path
    }

    pub fn append(&mut self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        if let Some(stream) = self.find(path) {
            stream.stamp = Stamp::now(stream.spool.append(bytes)?);
        }
        Ok(())
    }

    /// Returns the stream that is forgotten to make room, if one is.
    pub fn end(&mut self, path: &Path, exit_code: Option<i32>) -> Option<PathBuf> {
        let stream = self.find(path)?;
        stream.has_ended = true;
        if let Some(run) = &mut stream.run {
            run.exit_code = exit_code;
        }
        let oldest = self.streams.iter().position(|stream| stream.has_ended && stream.path != path);
        let is_full = self.streams.len() > MOST_STREAMS;
        self.streams.remove(oldest.filter(|_| is_full)?).map(|stream| stream.path)
    }

    pub fn is_open(&self, path: &Path) -> bool {
        self.streams.iter().any(|stream| stream.path == path && !stream.has_ended)
    }

    pub fn observe(&mut self, path: &Path) -> Option<Observation> {
        let Stream { project, spool, stamp, run, .. } = self.find(path)?;
        let (origin, is_live) = (Origin::Stream(spool.clone()), run.is_some());
        Some(Observation { origin, project: project.clone(), stamp: *stamp, run: run.clone(), is_live })
    }

    fn find(&mut self, path: &Path) -> Option<&mut Stream> {
        self.streams.iter_mut().find(|stream| stream.path == path)
    }
}
