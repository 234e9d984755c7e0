//! What `save_pretrained` writes: one file of weights, or numbered shards and an index that maps each key to one.
//! PEFT saves an adapter the same way.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::limits::MAX_METADATA_BYTES;
use crate::storage::name_of;
use crate::wording::some_of;
use crate::{Checkpoint, Format, Problem, Storage, file, pickle};

/// In the order in which `from_pretrained` looks for them.
const ENTRY_FILES: [&str; 8] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.safetensors.index.json",
    "adapter_model.safetensors",
    "adapter_model.bin",
];
const ADAPTER_CONFIG: &str = "adapter_config.json";

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

pub(crate) fn is_index(name: &str) -> bool {
    name.ends_with(".index.json")
}

pub(crate) fn is_member(name: &str) -> bool {
    ENTRY_FILES.contains(&name) || name == ADAPTER_CONFIG || is_shard(name)
}

/// Such as `model-00001-of-00004.safetensors`.
fn is_shard(name: &str) -> bool {
    name.contains("-of-0") && (name.ends_with(".safetensors") || name.ends_with(".bin"))
}

pub(crate) fn read(storage: &dyn Storage, folder: &Path, entries: &[PathBuf]) -> Checkpoint {
    let find = |name: &str| entries.iter().find(|entry| name_of(entry) == name);
    let any_index = || entries.iter().find(|entry| is_index(name_of(entry)));
    let entry_file = ENTRY_FILES.into_iter().find_map(find).or_else(any_index);
    let is_adapter = entry_file.map_or(find(ADAPTER_CONFIG).is_some(), |file| name_of(file).starts_with("adapter"));

    let mut checkpoint = match entry_file {
        Some(index) if is_index(name_of(index)) => read_index(storage, index),
        Some(weights) => {
            let weights = file::read_part(storage, weights);
            let mut checkpoint = Checkpoint { problems: Vec::new(), ..weights.clone() };
            checkpoint.add_problems_of(&weights);
            checkpoint
        }
        None => Checkpoint::filled(folder, Format::Huggingface, |_| {
            let absent = if is_adapter { "adapter_model.safetensors" } else { "index, which is written last" };
            Err(Problem::incomplete(format!("it has no {absent}")))
        }),
    };
    if is_adapter && find(ADAPTER_CONFIG).is_none() {
        checkpoint.problems.push(Problem::incomplete(format!("it has no {ADAPTER_CONFIG}")));
    }
    let format = if is_adapter { Format::PeftAdapter } else { Format::Huggingface };
    Checkpoint { path: folder.to_owned(), format, ..checkpoint }
}

pub(crate) fn read_index(storage: &dyn Storage, path: &Path) -> Checkpoint {
    Checkpoint::filled(path, Format::Huggingface, |checkpoint| {
        let mut shards: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (key, shard) in parse(storage, path).map_err(|problem| problem.within(name_of(path)))?.weight_map {
            shards.entry(shard).or_default().push(key);
        }
        checkpoint.shards = Some(shards.len());
        for (name, keys) in shards {
            let mut shard = file::read_part(storage, &path.with_file_name(&name));
            let held: HashSet<&str> = shard.tensors.iter().map(|tensor| tensor.key.as_str()).collect();
            let absent = some_of(keys.iter().filter(|key| !held.contains(key.as_str())));
            if shard.problems.is_empty() && !absent.is_empty() {
                shard.problems.push(Problem::corrupt(format!("it lacks {absent}, which the index places in it")));
            }
            checkpoint.add_problems_of(&shard);
            checkpoint.tensors.append(&mut shard.tensors);
        }
        Ok(())
    })
}

fn parse(storage: &dyn Storage, path: &Path) -> Result<Index, Problem> {
    let (reader, len) = file::open(storage, path)?;
    if len > MAX_METADATA_BYTES {
        return Err(pickle::Error::TooLarge.into());
    }
    serde_json::from_reader(reader).map_err(|error| match error.is_eof() {
        true => Problem::incomplete("the file is truncated"),
        false => Problem::corrupt(format!("the index is malformed: {error}")),
    })
}
