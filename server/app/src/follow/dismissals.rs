//! The jobs that the user has dismissed. They are kept in `.firstfault/`, so a new editor window does not bring
//! them back.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::jobs::{Failure, JobSummary};
use crate::workspace::{Disk, records};

const FILE_NAME: &str = "dismissed.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// Each job with the time of its last write. A job that was written since may be another run, so it shows again.
    jobs: BTreeMap<PathBuf, SystemTime>,
}

#[derive(Clone, Default)]
pub struct Dismissals {
    /// While we follow a job we can be more exact: it stays hidden until its failure changes.
    failures: HashMap<PathBuf, Option<Failure>>,
    stored: BTreeMap<PathBuf, SystemTime>,
}

impl Dismissals {
    pub fn load(&mut self, project: &Path) {
        self.stored.extend(read(project).jobs);
    }

    pub fn add<'a>(&mut self, jobs: impl IntoIterator<Item = &'a JobSummary>) {
        let mut by_project: BTreeMap<&Path, Vec<_>> = BTreeMap::new();
        for job in jobs {
            self.failures.insert(job.name.clone(), job.failure.clone());
            if let Some(modified) = job.modified.filter(|_| !job.is_stream() && job.project.is_absolute()) {
                by_project.entry(&job.project).or_default().push((job.name.clone(), modified));
            }
        }
        for (project, jobs) in by_project {
            if let Err(error) = store(project, jobs) {
                tracing::warn!("dismissed jobs will return at the next start: {}: {error:#}", project.display());
            }
        }
    }

    pub fn remove_under(&mut self, path: &Path) {
        self.failures.retain(|job, _| !job.starts_with(path));
        self.stored.retain(|job, _| !job.starts_with(path));
    }

    pub fn hide(&self, job: &JobSummary) -> bool {
        self.failures.get(&job.name) == Some(&job.failure)
            || self.stored.get(&job.name).is_some_and(|time| job.modified == Some(*time))
    }
}

fn read(project: &Path) -> Stored {
    let text = Disk::read_text(&project.join(records::STATE_FOLDER).join(FILE_NAME));
    text.ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

fn store(project: &Path, jobs: Vec<(PathBuf, SystemTime)>) -> anyhow::Result<()> {
    let mut stored = read(project);
    stored.version = VERSION;
    stored.jobs.extend(jobs);
    stored.jobs.retain(|job, _| job.exists());
    let folder = project.join(records::STATE_FOLDER);
    records::create_state_folder(&folder)?;
    Ok(fs::write(folder.join(FILE_NAME), serde_json::to_vec(&stored)?)?)
}
