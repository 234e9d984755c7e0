//! What every reader reports.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::pickle;
use crate::resume::{self, Role, Saved};
use crate::storage::name_of;
use crate::wording::{count, some_of};

#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The file or folder that is described. It lies inside the path that was asked for if that holds several.
    pub path: PathBuf,
    /// The file or folder that the tensors were listed from. `path` may be a folder around it.
    pub(crate) source: PathBuf,
    pub format: Format,
    /// The library that laid out the contents, such as "Lightning 2.6.6".
    pub written_by: Option<String>,
    pub tensors: Vec<Tensor>,
    /// The top-level entries that hold no tensor, such as a step count.
    pub other_entries: Vec<String>,
    /// The classes and functions that a pickle names, other than those of plain tensors and containers.
    pub classes: Vec<String>,
    /// The number of files that share the tensors' data, when there are several or the format allows for it.
    pub shards: Option<usize>,
    /// The number of ranks that saved it.
    pub world_size: Option<u64>,
    /// The rank whose shards this file holds.
    pub rank: Option<u64>,
    pub steps: Option<Steps>,
    /// The parts of a training run that it holds, with those in the files beside the weights.
    pub saved: Saved,
    pub problems: Vec<Problem>,
}

/// The folder of steps from which a checkpoint was picked.
#[derive(Clone, Debug)]
pub struct Steps {
    pub count: usize,
    pub newest_whole: Option<PathBuf>,
    /// The steps that are newer but not whole, newest first, each with its worst problem.
    pub passed_over: Vec<(PathBuf, Problem)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    /// The keys of the dictionaries and lists that lead to it, joined by dots.
    pub key: String,
    /// Where in `key` the innermost of those keys starts.
    pub(crate) name_start: usize,
    /// For a sharded tensor, the shape of the whole.
    pub shape: Vec<u64>,
    /// As PyTorch names it, without `torch.`.
    pub dtype: String,
    /// The elements that are in the checkpoint, if that is fewer than the shape calls for.
    pub stored_elements: Option<u64>,
    pub role: Role,
    /// It is another name for the data of an earlier tensor in its dictionary. Only `torch.save` records that.
    pub(crate) is_tied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Torch,
    TorchLegacy,
    Dcp,
    DcpShard,
    Safetensors,
    Huggingface,
    PeftAdapter,
    Deepspeed,
    GitLfsPointer,
    Html,
    Unknown,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Complete,
    /// Could not be judged: another format, or past a limit.
    Unsupported,
    /// Sound so far, with something missing. It may still be being written.
    Incomplete,
    Corrupt,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The best status that a checkpoint with this problem can have. A mere warning leaves it complete.
    pub status: Status,
    pub message: String,
    /// The file, or one of the files, only stands in for its data.
    pub is_lfs_pointer: bool,
}

impl Checkpoint {
    pub(crate) fn new(path: &Path, format: Format) -> Self {
        Self {
            path: path.to_owned(),
            source: path.to_owned(),
            format,
            written_by: None,
            tensors: Vec::new(),
            other_entries: Vec::new(),
            classes: Vec::new(),
            shards: None,
            world_size: None,
            rank: None,
            steps: None,
            saved: Saved::default(),
            problems: Vec::new(),
        }
    }

    /// Lets `reader` fill in a new checkpoint, and keeps what it had read if a problem stops it.
    pub(crate) fn filled(path: &Path, format: Format, reader: impl FnOnce(&mut Self) -> Result<(), Problem>) -> Self {
        let mut checkpoint = Self::new(path, format);
        let outcome = reader(&mut checkpoint);
        checkpoint.problems.extend(outcome.err());
        resume::take_stock(&mut checkpoint);
        checkpoint
    }

    pub fn status(&self) -> Status {
        self.worst_problem().map_or(Status::Complete, |problem| problem.status)
    }

    /// The first of the problems that decide the status.
    pub fn worst_problem(&self) -> Option<&Problem> {
        self.problems.iter().rev().max_by_key(|problem| problem.status)
    }

    /// Whether this is one rank's file of `ShardedTensor` or `DTensor` values.
    pub fn is_one_ranks_share(&self) -> bool {
        matches!(self.format, Format::Torch | Format::TorchLegacy)
            && self.tensors.iter().any(|tensor| tensor.stored_elements.is_some())
    }

    /// The top-level entries that hold tensors, each with how many. Tensors that are not nested count under "".
    fn sections(&self) -> Vec<(&str, usize)> {
        let mut counts = std::collections::BTreeMap::new();
        for (index, tensor) in self.tensors.iter().enumerate() {
            counts.entry(tensor.section()).or_insert((index, 0)).1 += 1;
        }
        let mut sections: Vec<_> = counts.into_iter().collect();
        sections.sort_by_key(|&(_, (first, _))| first);
        sections.into_iter().map(|(section, (_, count))| (section, count)).collect()
    }

    /// Such as `2 shards, 6 tensors under "model"`. Empty when nothing could be read.
    pub fn contents(&self) -> String {
        let sections = self.sections().into_iter().map(|(section, tensors)| match section {
            "" => count(tensors, "tensor"),
            _ => format!("{} under {section:?}", count(tensors, "tensor")),
        });
        let parts = [self.shards.map(|shards| count(shards, "shard")).unwrap_or_default(), some_of(sections)];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
    }

    /// Takes on the problems of one of this checkpoint's files.
    pub(crate) fn add_problems_of(&mut self, part: &Self) {
        self.problems.extend(part.problems.iter().map(|problem| problem.clone().within(name_of(&part.path))));
    }
}

impl Tensor {
    pub(crate) fn new(key: String, shape: Vec<u64>, dtype: &str) -> Self {
        Self {
            key,
            name_start: 0,
            shape,
            dtype: dtype.to_owned(),
            stored_elements: None,
            role: Role::Weights,
            is_tied: false,
        }
    }

    /// Its key in the dictionary that holds it, which for a weight is what `load_state_dict` sees.
    pub fn name(&self) -> &str {
        &self.key[self.name_start..]
    }

    /// The keys that lead to that dictionary, joined by dots.
    pub fn nesting(&self) -> &str {
        &self.key[..self.name_start.saturating_sub(1)]
    }

    pub fn section(&self) -> &str {
        self.nesting().split('.').next().unwrap_or_default()
    }

    pub fn elements(&self) -> u64 {
        elements(&self.shape)
    }

    /// Whether this is the one vector into which FSDP joins the weights of a unit.
    pub fn is_flat_parameter(&self) -> bool {
        self.key.ends_with("flat_param")
    }

    /// Whether this is a weight with no elements, which a rank holds for a parameter that lives on other ranks.
    pub fn is_placeholder(&self) -> bool {
        self.shape == [0] && (self.key.ends_with("weight") || self.key.ends_with("bias"))
    }
}

pub fn elements(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |product, &size| product.saturating_mul(size))
}

impl Problem {
    pub(crate) fn warning(message: impl Into<String>) -> Self {
        Self { status: Status::Complete, message: message.into(), is_lfs_pointer: false }
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self { status: Status::Unsupported, message: message.into(), is_lfs_pointer: false }
    }

    pub(crate) fn incomplete(message: impl Into<String>) -> Self {
        Self { status: Status::Incomplete, message: message.into(), is_lfs_pointer: false }
    }

    pub(crate) fn corrupt(message: impl Into<String>) -> Self {
        Self { status: Status::Corrupt, message: message.into(), is_lfs_pointer: false }
    }

    pub(crate) fn within(self, file_name: &str) -> Self {
        Self { message: format!("{file_name}: {}", self.message), ..self }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::incomplete("the file is missing"),
            io::ErrorKind::UnexpectedEof => Self::incomplete("the file is truncated"),
            io::ErrorKind::InvalidData => Self::corrupt(format!("its data is damaged: {error}")),
            _ => Self::unsupported(format!("the file cannot be read: {error}")),
        }
    }
}

impl From<pickle::Error> for Problem {
    fn from(error: pickle::Error) -> Self {
        match error {
            pickle::Error::Io(error) => error.into(),
            pickle::Error::Truncated(_) => Self::incomplete(format!("the file is truncated: {error}")),
            pickle::Error::Malformed { .. } => Self::corrupt(error.to_string()),
            _ => Self::unsupported(error.to_string()),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Torch => "torch.save file",
            Self::TorchLegacy => "legacy torch.save file",
            Self::Dcp => "DCP checkpoint",
            Self::DcpShard => "DCP shard",
            Self::Safetensors => "safetensors file",
            Self::Huggingface => "Hugging Face checkpoint",
            Self::PeftAdapter => "PEFT adapter",
            Self::Deepspeed => "DeepSpeed checkpoint",
            Self::GitLfsPointer => "Git LFS pointer",
            Self::Html => "HTML page",
            Self::Unknown => "unknown format",
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Complete => "complete",
            Self::Unsupported => "unsupported",
            Self::Incomplete => "incomplete",
            Self::Corrupt => "corrupt",
        })
    }
}
