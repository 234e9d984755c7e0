//! One set of whole weights, as safetensors, from a checkpoint in any format.
//!
//! [`Export::plan`] settles which tensors go where under which names, and refuses what cannot be placed before a byte is
//! written. [`Export::write`] then streams one file at a time. The caller makes the files.

mod companions;
mod convert;
mod layout;
mod like;
mod selection;
mod write;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

pub use self::companions::is_model_file;
pub use self::convert::FloatType;
pub use self::layout::{Content, OutputFile, WeightsFile};
use self::selection::Selection;
pub use self::write::WriteError;
use crate::storage::name_of;
use crate::tensors::{self, Cursor, Dtype, Located, Ranks};
use crate::{Checkpoint, Presence, Problem, Status, Storage};

/// What an export is asked for.
pub struct Request<'a> {
    pub checkpoint: &'a Path,
    /// The key under which the tensors are. Empty for all of them.
    pub under: Option<&'a str>,
    pub dtype: Option<FloatType>,
    /// The folder of the model that was fine-tuned.
    pub like: Option<&'a Path>,
    /// For a Hugging Face folder, the most bytes in one file of weights. Nothing for a single file.
    pub shard_bytes: Option<u64>,
    pub conventions: Conventions<'a>,
}

/// What is known of the names that libraries and programs give.
#[derive(Clone, Copy)]
pub struct Conventions<'a> {
    /// The segments that wrappers put in keys, each with its dot.
    pub wrappers: &'a [&'a str],
    /// The entries under which programs keep a model.
    pub weight_entries: &'a [&'a str],
    /// Whether this is a name that a tied tensor has besides its own.
    pub is_alias: fn(&str) -> bool,
}

/// Why nothing can be exported, as a clause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

pub struct Export {
    pub checkpoint: Checkpoint,
    /// The key under which the tensors were.
    pub under: String,
    /// The prefixes and segments that were taken off the keys.
    pub removed: BTreeSet<String>,
    pub tensors: Vec<Taken>,
    pub dropped: Vec<Dropped>,
    pub warnings: Vec<String>,
    pub files: Vec<OutputFile>,
}

pub struct Taken {
    pub name: String,
    located: Located,
    /// As it is written.
    dtype: &'static Dtype,
}

pub struct Dropped {
    pub key: String,
    pub reason: Omission,
}

pub enum Omission {
    /// It is not the model's, and lies under this entry.
    Elsewhere(String),
    /// It equals the tensor of this name, and the base model stores only that.
    TiedTo(String),
}

impl Export {
    pub fn plan(storage: &dyn Storage, request: &Request<'_>) -> Result<Self, Refusal> {
        let checkpoint = crate::read(storage, request.checkpoint).map_err(|error| Refusal(error.to_string()))?;
        let mut warnings = Vec::new();
        if let Some(problem) = checkpoint.worst_problem().filter(|problem| problem.status != Status::Complete) {
            if checkpoint.saved.weights != Presence::Whole {
                return Err(problem.clone().into());
            }
            warnings
                .push(format!("the weights are whole, but the checkpoint is {}: {}", problem.status, problem.message));
        }
        // The other ranks' files are about to be read, which settles what is doubtful about one rank's.
        if !checkpoint.is_one_ranks_share() {
            let doubts = checkpoint.problems.iter().filter(|problem| problem.status == Status::Complete);
            warnings.extend(doubts.map(|problem| problem.message.clone()));
        }
        let ranks = if checkpoint.source == request.checkpoint { Ranks::AsRecorded } else { Ranks::All };
        let is_alone = ranks == Ranks::AsRecorded && checkpoint.shards.is_none() && !checkpoint.is_one_ranks_share();
        if is_alone && let Some(other) = tensors::rank_files(storage, &checkpoint).get(1) {
            let other = other.strip_prefix(checkpoint.source.parent().unwrap_or(other)).unwrap_or(other).display();
            warnings.push(format!("it may hold only one rank's slices: {other} is named like it, and was not read"));
        }
        let located = tensors::locate(storage, &checkpoint, ranks)?;
        let Selection { under, removed, named, dropped } = selection::select(located, request)?;
        let taken = named.into_iter().map(|(name, located)| Taken::new(name, located, request.dtype));
        let tensors = taken.collect::<Result<_, _>>()?;

        let mut export = Self { checkpoint, under, removed, tensors, dropped, warnings, files: Vec::new() };
        let base =
            request.like.map(|folder| like::conform(storage, folder, &mut export, request.conventions)).transpose()?;
        export.check_names()?;
        export.files = match request.shard_bytes {
            None => vec![layout::single_file(&export.tensors)?],
            Some(shard_bytes) => {
                let mut files =
                    layout::folder(&export.tensors, base.as_ref().unwrap_or(&export.checkpoint), shard_bytes)?;
                files.extend(companions::find(storage, &export.checkpoint, request)?);
                files
            }
        };
        Ok(export)
    }

    /// The file or folder that holds the weights.
    pub fn source(&self) -> &Path {
        &self.checkpoint.source
    }

    /// The files that are read while writing.
    pub fn inputs(&self) -> BTreeSet<PathBuf> {
        let tensors: HashSet<&Path> = self.tensors.iter().flat_map(|taken| taken.located.files()).collect();
        let copied = self.files.iter().filter_map(|file| match &file.content {
            Content::Copy(path) => Some(path.as_path()),
            _ => None,
        });
        tensors.into_iter().chain(copied).chain([self.source()]).map(Path::to_owned).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.len).fold(0, u64::saturating_add)
    }

    fn check_names(&self) -> Result<(), Refusal> {
        let mut names = HashSet::from(["__metadata__"]);
        match self.tensors.iter().find(|taken| !names.insert(&taken.name)) {
            Some(taken) => {
                Err(Refusal(format!("{} would be named {}, and that name is taken", taken.key(), taken.name)))
            }
            None => Ok(()),
        }
    }
}

impl Taken {
    fn new(name: String, located: Located, wanted: Option<FloatType>) -> Result<Self, Refusal> {
        let tensor = &located.tensor;
        let stored = Cursor::new(&located).map_err(|problem| problem.within(&tensor.key))?.dtype;
        let reason = if tensor.is_flat_parameter() {
            "it is FSDP's flat vector of several weights, and their names and shapes were not saved".to_owned()
        } else if tensor.is_placeholder() {
            "it has no elements, as when FSDP or ZeRO-3 saves without gathering".to_owned()
        } else if stored.safetensors_name.is_none() {
            format!("safetensors has no type for {}", stored.name)
        } else {
            return Ok(Self { name, dtype: convert::target(stored, wanted), located });
        };
        Err(Refusal(format!("{}: {reason}", tensor.key)))
    }

    /// Its key in the checkpoint.
    pub fn key(&self) -> &str {
        &self.located.tensor.key
    }

    pub fn shape(&self) -> &[u64] {
        &self.located.tensor.shape
    }

    pub fn dtype(&self) -> &'static str {
        self.dtype.name
    }

    fn bytes(&self) -> u64 {
        self.located.tensor.elements().saturating_mul(self.dtype.bytes as u64)
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(problem.message)
    }
}

/// A problem with one of the files that go with the weights.
fn unreadable(path: &Path, error: std::io::Error) -> Refusal {
    Problem::from(error).within(name_of(path)).into()
}
