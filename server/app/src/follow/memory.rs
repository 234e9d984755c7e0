//! What one analysis leaves for the next.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use firstfault_engine::Cache;
use firstfault_engine::attribution::Attribution;
use firstfault_engine::report::{Incident, SourceText};

use crate::threads::lock;

/// A logged fault: its root's file, line and text.
type Fault = (PathBuf, u64, String);

#[derive(Default)]
pub struct Memory {
    pub cache: Cache,
    /// For each folder that is judged alone.
    of_folders: Mutex<HashMap<PathBuf, Arc<Memory>>>,
    /// The faults that the source once accounted for.
    explained: Mutex<HashSet<Fault>>,
    /// By job, the files that it marks as they were when its fault was first seen.
    first_seen: Mutex<HashMap<PathBuf, (Fault, Vec<SourceText>)>>,
}

impl Memory {
    pub fn of_folder(&self, folder: &Path) -> Arc<Self> {
        Arc::clone(lock(&self.of_folders).entry(folder.to_owned()).or_default())
    }

    /// A log that starts over holds a new job, which may well fail on the same line.
    pub fn forget(&self, log: &Path) {
        lock(&self.explained).retain(|(path, ..)| path != log);
        lock(&self.first_seen).remove(log);
        lock(&self.of_folders).values().for_each(|memory| memory.forget(log));
    }

    /// Whether the source accounted for a logged fault before, and no longer does.
    pub fn has_been_fixed(&self, incident: &Incident) -> bool {
        let Some(fault) = fault_of(incident) else { return false };
        let mut explained = lock(&self.explained);
        if incident.is_explained_by_source {
            explained.insert(fault);
            return false;
        }
        explained.contains(&fault)
    }

    /// A job that has no fault now is forgotten, as its log may be written anew by a rerun.
    pub fn failed_texts(&self, attribution: &Attribution) -> Vec<(PathBuf, SourceText)> {
        let mut first_seen = lock(&self.first_seen);
        let mut texts = Vec::new();
        for job in &attribution.jobs {
            if job.faults.is_empty() {
                first_seen.remove(&job.name);
            } else if let Some((_, files)) = first_seen.get(&job.name) {
                texts.extend(files.iter().map(|file| (job.name.clone(), file.clone())));
            }
        }
        texts
    }

    pub fn keep_failed_texts(&self, incidents: &[Incident]) {
        let mut first_seen = lock(&self.first_seen);
        let mut jobs = HashSet::new();
        for incident in incidents.iter().filter(|incident| !incident.locations.is_empty()) {
            let (Some(job), Some(fault)) = (&incident.job, fault_of(incident)) else { continue };
            if jobs.insert(job) && first_seen.get(job).is_none_or(|(seen, _)| *seen != fault) {
                let files = incident.locations.iter().map(|location| location.file.clone()).collect();
                first_seen.insert(job.clone(), (fault, files));
            }
        }
    }
}

fn fault_of(incident: &Incident) -> Option<Fault> {
    incident.root.as_ref().map(|root| (root.path.clone(), root.line, root.text.clone()))
}
