//! What a check is handed: all the evidence, and the logged failure, if there is one, joined to the source.
//!
//! [`Investigation`] is the way in. A check returns [`Diagnosis`] values, and may afterwards be asked to weigh a [`Claim`]
//! against a checkpoint on disk.

mod claim;
mod diagnosis;
mod exception;
mod failure;
mod frames;
mod mistakes;
mod named;
mod origin;
mod settings;
mod tensors;
mod transfer;
mod variants;

use std::cell::OnceCell;

pub use claim::Claim;
pub use diagnosis::{Certainty, Diagnosis, Location, Markable, nested, place};
pub use exception::{Raised, pattern};
pub use failure::Failure;
pub use named::Named;
pub use origin::{bindings_of, last_name, only};
pub use settings::{Setting, Use, places};
use std::path::Path;
use std::sync::Arc;
pub use transfer::Transfer;
pub use variants::Clash;

use crate::attribution::{Fault, Job};
use crate::evidence::checkpoints::{Checkpoints, StoredCheckpoint};
use crate::evidence::environment::Versions;
use crate::evidence::source::SourceIndex;
use crate::evidence::source::facts::{Load, WatchedCall};
use crate::inputs::Inputs;

pub struct Investigation<'a> {
    pub inputs: Inputs<'a>,
    /// `None` when the source is examined by itself.
    pub failure: Option<Failure<'a>>,
    pub versions: Versions,
    /// Shared by all the investigations of one analysis, and filled by the first that needs it.
    source: &'a OnceCell<SourceIndex>,
    /// The names in every check's `watches`.
    watched: &'a [&'a str],
}

impl<'a> Investigation<'a> {
    pub fn of_source(
        inputs: Inputs<'a>,
        source: &'a OnceCell<SourceIndex>,
        watched: &'a [&'a str],
        versions: Versions,
    ) -> Self {
        Self { inputs, failure: None, versions, source, watched }
    }

    pub fn of_fault(&self, job: &'a Job, fault: &'a Fault) -> Self {
        let versions = self.versions.as_logged(job.torch_version.as_deref(), &fault.frames);
        Self { failure: Some(Failure::link(job, fault, self.inputs, || self.source())), versions, ..*self }
    }

    /// The saves, loads and other facts of every script.
    pub fn source(&self) -> &'a SourceIndex {
        self.source.get_or_init(|| SourceIndex::of(self.inputs.sources, self.watched, self.inputs.cache))
    }

    /// The calls of a name that the check lists in `watches`, in every script. With a log, in the script that failed.
    pub fn calls_to(&self, name: &str) -> impl Iterator<Item = &'a WatchedCall> {
        let script = self.failure.as_ref().and_then(Failure::script);
        let named =
            self.source().facts.watched_calls.iter().filter(move |call| call.name.rsplit('.').next() == Some(name));
        named.filter(move |call| script.is_none_or(|script| call.context.script == script))
    }

    /// For a mechanism that only a log can show.
    pub fn at_failure(&self, find: impl FnOnce(&Failure<'a>) -> Option<Diagnosis>) -> Vec<Diagnosis> {
        self.failure.as_ref().and_then(find).into_iter().collect()
    }

    /// The checkpoints on this machine, as a script's relative paths reach them.
    pub fn checkpoints(&self, script: Option<&Path>) -> Checkpoints<'a> {
        let Inputs { storage, cache, roots, path_mappings, working_directory, .. } = self.inputs;
        let job = self.failure.as_ref().map(|failure| failure.job);
        let of_job = job.into_iter().flat_map(|job| job.directory.as_deref().into_iter().chain(job.name.parent()));
        let bases =
            of_job.chain(script.and_then(Path::parent)).map(Path::to_owned).chain(roots.iter().cloned()).collect();
        let frames = self.failure.as_ref().map_or(&[][..], |failure| &failure.fault.frames);
        Checkpoints { storage, cache: &cache.checkpoints, bases, frames, path_mappings, working_directory }
    }

    /// What is on this machine at the path that the log names, or that a load reads. Likeliest first.
    pub fn stored(&self, load: Option<&Load>) -> Vec<Arc<StoredCheckpoint>> {
        let in_log = self.failure.as_ref().and_then(Failure::path).map(str::to_owned);
        let names: Vec<String> = in_log.into_iter().chain(load.and_then(|load| load.path.glob())).collect();
        self.checkpoints(load.map(|load| load.context.script.as_path())).read(&names).collect()
    }
}
