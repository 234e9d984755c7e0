//! The job's output as one log: scanned as it passes, and recorded.

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Instant, SystemTime};

use firstfault_engine::attribution::{Log, RunInfo};
use firstfault_engine::catalogue::Catalogue;
use firstfault_engine::evidence::logs::LogScan;
use firstfault_engine::report::Notice;

use super::recorder::Recorder;
use crate::stopwatch::Stopwatch;
use crate::threads::lock;
use crate::workspace::notice;
use crate::workspace::records::{RUNS_FOLDER, Recorded};

/// The name of the log when no record has all of its lines.
const UNRECORDED: &str = "output";
const MOST_HELD_BYTES: usize = 64 << 10;

pub struct Transcript {
    state: Mutex<State>,
    recorder: Recorder,
    runs_folder: PathBuf,
    record: Arc<OnceLock<PathBuf>>,
}

struct State {
    /// `None` after a bug in the scan, which must not reach the job.
    scan: Option<LogScan>,
    stopwatch: Stopwatch,
    /// Also of a line that is not finished yet.
    last_output: Instant,
    len: u64,
    is_in_mid_line: bool,
}

impl Transcript {
    pub fn start(
        run: &RunInfo,
        catalogue: &Arc<Catalogue>,
        working_directory: &Path,
        announce: impl FnOnce(&Path) + Send + 'static,
    ) -> Self {
        let (runs_folder, record) = (working_directory.join(RUNS_FOLDER), Arc::new(OnceLock::new()));
        let known = Arc::clone(&record);
        let recorder = Recorder::start(runs_folder.clone(), run.clone(), move |log| {
            announce(known.get_or_init(|| log.to_owned()))
        });
        let scan = panic::catch_unwind(AssertUnwindSafe(|| LogScan::new(Arc::clone(catalogue)))).ok();
        let (stopwatch, last_output) = (Stopwatch::default(), Instant::now());
        let state = Mutex::new(State { scan, stopwatch, last_output, len: 0, is_in_mid_line: false });
        Self { state, recorder, runs_folder, record }
    }

    pub fn stream(&self) -> Stream<'_> {
        Stream { transcript: self, unfinished: Vec::new() }
    }

    /// The path of the record's log, once there is one.
    pub fn record(&self) -> Option<&Path> {
        self.record.get().map(PathBuf::as_path)
    }

    /// The job's start, if it has printed nothing.
    pub fn last_output(&self) -> Instant {
        self.state().last_output
    }

    pub fn bytes_so_far(&self) -> u64 {
        self.state().len
    }

    /// Adds lines of our own, which the job's reader does not get.
    pub fn insert(&self, lines: &str) {
        let mut state = self.state();
        let text = format!("{}{lines}", if state.is_in_mid_line { "\n" } else { "" });
        state.stopwatch.count_lines(text.as_bytes());
        self.write(&mut state, text.as_bytes());
    }

    /// The log so far.
    pub fn snapshot(&self, run: &RunInfo) -> Option<Log> {
        let scan = self.state().scan.clone()?;
        Some(log(self.record().unwrap_or(Path::new(UNRECORDED)).to_owned(), scan, run.clone()))
    }

    /// Completes the record. Gives the log, and what went wrong with the record.
    pub fn finish(&self, mut run: RunInfo) -> (Option<Log>, Vec<Notice>) {
        let mut state = self.state();
        run.lull = state.stopwatch.lull_before(Instant::now());
        let (path, problem) = match self.recorder.finish(run.clone()) {
            Ok(Recorded { path, is_whole: true }) => (path, None),
            Ok(Recorded { path, is_whole: false }) => {
                let problem = notice(&path, "only part of the output was recorded, but all of it was diagnosed");
                (UNRECORDED.into(), Some(problem))
            }
            Err(error) => {
                let problem = notice(&self.runs_folder, format!("the run was not recorded in full: {error}"));
                (UNRECORDED.into(), Some(problem))
            }
        };
        (state.scan.take().map(|scan| log(path, scan, run)), Vec::from_iter(problem))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn append(&self, bytes: &[u8]) {
        let mut state = self.state();
        state.stopwatch.note(bytes, Instant::now());
        self.write(&mut state, bytes);
    }

    /// Under the lock, so that the scan and the record get two streams in the same order.
    fn write(&self, state: &mut State, bytes: &[u8]) {
        self.recorder.append(bytes);
        state.len += bytes.len() as u64;
        state.is_in_mid_line = bytes.last().map_or(state.is_in_mid_line, |last| *last != b'\n');
        if panic::catch_unwind(AssertUnwindSafe(|| state.scan.as_mut().map(|scan| scan.feed(bytes)))).is_err() {
            state.scan = None;
        }
    }
}

fn log(path: PathBuf, scan: LogScan, run: RunInfo) -> Log {
    Log { path, modified: Some(SystemTime::now()), created: None, summary: Arc::new(scan.finish()), run: Some(run) }
}

/// One of the job's outputs. It adds whole lines, so that a buffered standard output cannot split a traceback's line.
pub struct Stream<'a> {
    transcript: &'a Transcript,
    unfinished: Vec<u8>,
}

impl Stream<'_> {
    pub fn push(&mut self, bytes: &[u8]) {
        self.transcript.state().last_output = Instant::now();
        let held = self.unfinished.len();
        self.unfinished.extend_from_slice(bytes);
        let finished = match memchr::memrchr2(b'\n', b'\r', bytes) {
            Some(at) => held + at + 1,
            None if self.unfinished.len() > MOST_HELD_BYTES => self.unfinished.len(),
            None => return,
        };
        self.transcript.append(self.unfinished.drain(..finished).as_slice());
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        self.transcript.append(&self.unfinished);
    }
}
