//! Recorded runs: `.firstfault/runs/N.log` holds the output, and `N.json` describes it. Whatever else is called `N.*`
//! belongs to the run too, and is deleted with it.

mod presence;
mod pruning;
pub mod questions;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firstfault_engine::attribution::RunInfo;
use firstfault_engine::evidence::runs::{Description, Setup, setup_path};
pub use firstfault_engine::evidence::runs::{RUNS_FOLDER, description_path, is_record};

pub use self::presence::{Presence, host};
use super::Disk;

pub const STATE_FOLDER: &str = ".firstfault";

const FORMAT_VERSION: u32 = 1;
/// A log that outgrows this is cut down to its head, which says how the job was set up, and its tail.
const MOST_LOG_BYTES: u64 = 64 << 20;
const HEAD_BYTES: u64 = 4 << 20;
const TAIL_BYTES: u64 = 28 << 20;
const GAP: &[u8] = b"\n[firstfault: part of the output was not recorded here]\n";

/// Makes a project's [`STATE_FOLDER`], which git is to ignore.
pub fn create_state_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let gitignore = folder.join(".gitignore");
    if gitignore.exists() { Ok(()) } else { fs::write(gitignore, "*\n") }
}

/// By renaming, so that a reader sees the old file or the new one.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    staged.write_all(bytes)?;
    Ok(staged.persist(path).map(drop)?)
}

/// What was recorded about the run, when `log` is a recorded run's output.
pub fn run_info(log: &Path) -> Option<RunInfo> {
    if !is_record(log) || log.extension()? != "log" {
        return None;
    }
    // Asked first, so that a run that ends between the two reads is not taken for lost.
    let lost_at = if presence::is_lost(log) { log.metadata().and_then(|it| it.modified()).ok() } else { None };
    let stored = RunInfo::from(Description::read(&Disk, log)?);
    Some(RunInfo { ended: stored.ended.or(lost_at), ..stored })
}

/// The logs that `run` is recording in a folder of runs, newest first.
pub fn under_way(folder: &Path) -> Vec<PathBuf> {
    let logs = numbered_logs(folder).unwrap_or_default().into_iter().map(|(_, log)| log);
    logs.filter(|log| presence::is_announced(log)).collect()
}

/// Only its owner can read it, as it quotes the project's files.
pub fn write_setup(log: &Path, setup: &Setup) -> io::Result<()> {
    write_whole(&setup_path(log), &setup.packed()?)
}

/// A run that is being recorded.
pub struct Record {
    path: PathBuf,
    file: File,
    len: u64,
    is_whole: bool,
    run: RunInfo,
    presence: Option<Presence>,
}

pub struct Recorded {
    pub path: PathBuf,
    pub is_whole: bool,
}

impl Record {
    /// Takes the next number, and deletes the oldest runs to make room.
    pub fn create(folder: &Path, run: RunInfo) -> io::Result<Self> {
        create_state_folder(folder.parent().unwrap_or(folder))?;
        fs::create_dir_all(folder)?;
        let earlier = numbered_logs(folder)?;
        pruning::prune(folder, &earlier);

        let mut number = earlier.first().map_or(0, |&(number, _)| u64::from(number));
        let (path, file) = loop {
            number += 1;
            let path = folder.join(format!("{number}.log"));
            match File::create_new(&path) {
                // Another run started at the same moment.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => break (path, created?),
            }
        };
        // A terminal's line may begin with `HF_TOKEN=...`. The description takes its mode from the log.
        #[cfg(unix)]
        if run.is_from_terminal {
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        }
        let presence = if run.is_from_terminal { None } else { Presence::announce(&path).ok() };
        let record = Self { path, file, len: 0, is_whole: true, run, presence };
        record.describe()?;
        Ok(record)
    }

    /// An existing record, to be added to.
    pub fn reopen(log: &Path, run: RunInfo) -> io::Result<Self> {
        let file = File::options().append(true).open(log)?;
        Ok(Self { path: log.to_owned(), len: file.metadata()?.len(), file, is_whole: true, run, presence: None })
    }

    /// For a process that shares the record with another, which may replace the file at any time.
    #[cfg(unix)]
    pub fn append_to(log: &Path, bytes: &[u8]) -> io::Result<()> {
        Self::reopen(log, RunInfo::default())?.append(bytes)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the whole record at once, from output of `len` bytes that can be read at any offset.
    pub fn fill(
        mut self,
        len: u64,
        open_at: impl Fn(u64) -> io::Result<Box<dyn Read>>,
        modified: Option<SystemTime>,
    ) -> io::Result<PathBuf> {
        self.file = self.replace(&self.path, |new| {
            if len <= MOST_LOG_BYTES {
                io::copy(&mut open_at(0)?.take(len), new)?;
            } else {
                copy_ends(open_at(0)?, open_at(len - TAIL_BYTES)?.take(TAIL_BYTES), new)?;
            }
            modified.map_or(Ok(()), |time| new.set_modified(time))
        })?;
        self.describe()?;
        Ok(self.path)
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.len + bytes.len() as u64 > MOST_LOG_BYTES {
            self.len = HEAD_BYTES + TAIL_BYTES;
            self.cut_middle().or_else(|error| self.start_over().and(Err(error)))?;
        }
        self.len += bytes.len() as u64;
        self.file.write_all(bytes)
    }

    pub fn mark_gap(&mut self) -> io::Result<()> {
        self.is_whole = false;
        self.append(GAP)
    }

    pub fn close(mut self, run: RunInfo) -> io::Result<Recorded> {
        self.run = run;
        self.describe()?;
        drop(self.presence);
        presence::withdraw(&self.path);
        Ok(Recorded { path: self.path, is_whole: self.is_whole })
    }

    fn describe(&self) -> io::Result<()> {
        let description = Description {
            version: FORMAT_VERSION,
            command: self.run.command.clone(),
            directory: self.run.directory.as_ref().map(|directory| directory.to_string_lossy().into_owned()),
            exit_code: self.run.exit_code,
            started: self.run.started,
            ended: self.run.ended,
            terminal: self.run.is_from_terminal,
            lull: self.run.lull,
        };
        self.replace(&description_path(&self.path), |file| Ok(serde_json::to_writer_pretty(file, &description)?))
            .map(drop)
    }

    fn cut_middle(&mut self) -> io::Result<()> {
        self.is_whole = false;
        let (head, mut tail) = (File::open(&self.path)?, File::open(&self.path)?);
        tail.seek(SeekFrom::End(-TAIL_BYTES.cast_signed()))?;
        self.file = self.replace(&self.path, |new| copy_ends(head, tail, new))?;
        Ok(())
    }

    /// Keeps the size bounded when there is no room for a copy.
    fn start_over(&mut self) -> io::Result<()> {
        self.file.set_len(HEAD_BYTES)?;
        self.file.seek(SeekFrom::End(0))?;
        self.file.write_all(GAP)
    }

    /// By renaming, so that a reader sees the old file or the new one.
    fn replace(&self, path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<File> {
        let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        staged.as_file().set_permissions(self.file.metadata()?.permissions())?;
        fill(staged.as_file_mut())?;
        Ok(staged.persist(path)?)
    }
}

/// Newest first.
fn numbered_logs(folder: &Path) -> io::Result<Vec<(u32, PathBuf)>> {
    let numbered = |path: PathBuf| Some((path.file_name()?.to_str()?.strip_suffix(".log")?.parse().ok()?, path));
    let mut logs: Vec<_> = fs::read_dir(folder)?.filter_map(|entry| numbered(entry.ok()?.path())).collect();
    logs.sort_by(|a, b| b.cmp(a));
    Ok(logs)
}

fn copy_ends(head: impl Read, tail: impl Read, new: &mut File) -> io::Result<()> {
    io::copy(&mut head.take(HEAD_BYTES), new)?;
    new.write_all(GAP)?;
    let mut tail = BufReader::new(tail);
    // Half a line could read as something that it is not.
    tail.by_ref().take(1 << 16).skip_until(b'\n')?;
    io::copy(&mut tail, new).map(drop)
}
