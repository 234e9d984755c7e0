//! The failures that the user has dismissed. They are kept in `.firstfault/`, so a new editor window does not bring
//! them back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::jobs::{Failure, JobSummary};
use crate::workspace::{Disk, is_on_disk, records};

const FILE_NAME: &str = "dismissed.json";
const VERSION: u32 = 1;
const MOST_STORED: usize = 2_000;

/// Stored, so every later release must read it: add fields with defaults, and never change one.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// Each job with the time of its last write. It is hidden while that stays the same.
    jobs: BTreeMap<PathBuf, SystemTime>,
    #[serde(default)]
    failures: Vec<Dismissed>,
}

/// A job stays hidden while it shows this failure, whatever else it goes on to print.
#[derive(Clone, Serialize, Deserialize)]
struct Dismissed {
    job: PathBuf,
    failure: Failure,
    /// A watched run is known by its start, under any of its names.
    started: Option<SystemTime>,
    created: Option<SystemTime>,
    modified: Option<SystemTime>,
    /// The size of its main log.
    bytes: Option<u64>,
    /// The other logs that show it, such as the file behind `tee`.
    logs: Vec<PathBuf>,
}

impl Dismissed {
    fn of(job: &JobSummary) -> Option<Self> {
        Some(Self {
            job: job.name.clone(),
            failure: job.failure.clone()?,
            started: job.run.as_ref().and_then(|run| run.started),
            created: job.created,
            modified: job.modified,
            bytes: size(job),
            logs: job.logs.iter().filter(|log| **log != job.name).cloned().collect(),
        })
    }

    fn covers(&self, job: &JobSummary) -> bool {
        let Some(failure) = job.failure.as_ref().filter(|failure| failure.text == self.failure.text) else {
            return false;
        };
        if let Some(started) = job.run.as_ref().and_then(|run| run.started) {
            return self.started == Some(started);
        }
        if self.started.is_some() && self.logs.contains(&job.name) {
            return job.created <= self.modified;
        }
        if self.job != job.name || *failure != self.failure || job.created != self.created {
            return false;
        }
        // A log that was written since and has not grown holds another run.
        job.is_stream() || job.logs.len() > 1 || job.modified == self.modified || size(job) > self.bytes
    }

    fn is_under(&self, path: &Path) -> bool {
        self.job.starts_with(path) || self.logs.iter().any(|log| log.starts_with(path))
    }
}

fn size(job: &JobSummary) -> Option<u64> {
    if job.is_stream() { None } else { fs::metadata(&job.name).ok().map(|metadata| metadata.len()) }
}

#[derive(Clone, Default)]
pub struct Dismissals {
    by_project: BTreeMap<PathBuf, Stored>,
}

impl Dismissals {
    pub fn load(&mut self, project: &Path) {
        self.by_project.insert(project.to_owned(), read(project));
    }

    pub fn add<'a>(&mut self, jobs: impl IntoIterator<Item = &'a JobSummary>) {
        let mut by_project: BTreeMap<&Path, Vec<Dismissed>> = BTreeMap::new();
        for job in jobs {
            by_project.entry(&job.project).or_default().extend(Dismissed::of(job));
        }
        for (project, dismissed) in by_project.into_iter().filter(|(_, dismissed)| !dismissed.is_empty()) {
            self.change(project, |stored| {
                let files = dismissed.iter().filter(|each| each.job.is_absolute());
                stored.jobs.extend(files.filter_map(|each| Some((each.job.clone(), each.modified?))));
                stored.failures.extend(dismissed.iter().cloned());
            });
        }
    }

    /// Shows the jobs that have a log under the path again.
    pub fn remove_under(&mut self, path: &Path) {
        self.remove(path, |dismissed| dismissed.is_under(path));
    }

    /// A log that starts over holds a new job. The run that it was a copy of stays dismissed.
    pub fn note_restart(&mut self, log: &Path) {
        self.remove(log, |dismissed| dismissed.job == log && dismissed.started.is_none());
    }

    pub fn hide(&self, job: &JobSummary) -> bool {
        self.by_project.values().any(|stored| {
            stored.jobs.get(&job.name).is_some_and(|time| job.modified == Some(*time))
                || stored.failures.iter().any(|dismissed| dismissed.covers(job))
        })
    }

    fn remove(&mut self, path: &Path, is_chosen: impl Fn(&Dismissed) -> bool) {
        let has_any = |stored: &Stored| {
            stored.jobs.keys().any(|job| job.starts_with(path)) || stored.failures.iter().any(&is_chosen)
        };
        let projects = self.by_project.iter().filter(|(_, stored)| has_any(stored)).map(|(project, _)| project.clone());
        for project in Vec::from_iter(projects) {
            self.change(&project, |stored| {
                let chosen: Vec<_> =
                    stored.failures.extract_if(.., |each| is_chosen(each)).map(|each| each.job).collect();
                stored.jobs.retain(|job, _| !job.starts_with(path) && !chosen.contains(job));
            });
        }
    }

    /// Changes our copy, and the file as it is now, since another window may have written it.
    fn change(&mut self, project: &Path, change: impl Fn(&mut Stored)) {
        change(self.by_project.entry(project.to_owned()).or_default());
        if !project.is_absolute() {
            return;
        }
        let mut stored = read(project);
        change(&mut stored);
        if let Err(error) = write(project, stored) {
            tracing::warn!("dismissed jobs will return at the next start: {}: {error:#}", project.display());
        }
    }
}

fn read(project: &Path) -> Stored {
    let file = Disk::open_regular(&project.join(records::STATE_FOLDER).join(FILE_NAME));
    file.ok().and_then(|file| serde_json::from_reader(std::io::BufReader::new(file)).ok()).unwrap_or_default()
}

fn write(project: &Path, mut stored: Stored) -> anyhow::Result<()> {
    stored.version = VERSION;
    stored.jobs.retain(|job, _| is_on_disk(job));
    stored.failures.retain(|dismissed| dismissed.job.is_relative() || is_on_disk(&dismissed.job));
    stored.failures.drain(..stored.failures.len().saturating_sub(MOST_STORED));
    let folder = project.join(records::STATE_FOLDER);
    records::create_state_folder(&folder)?;
    Ok(records::write_whole(&folder.join(FILE_NAME), &serde_json::to_vec(&stored)?)?)
}
