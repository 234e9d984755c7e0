//! What DCP's `HuggingFaceStorageWriter(save_distributed=True)` leaves: safetensors files named
//! `shard-<rank>-model-<i>-of-<n>`, and no index. Each header says where its chunks start in the whole tensors.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::storage::name_of;
use crate::wording::some_of;
use crate::{Checkpoint, Format, Problem, Storage, Tensor, file, safetensors};

pub(crate) fn is_member(name: &str) -> bool {
    numbers(name).is_some()
}

/// The rank from 1, the file's number from 1, and the number of files.
fn numbers(name: &str) -> Option<[u32; 3]> {
    let (rank, rest) = name.strip_prefix("shard-")?.strip_suffix(".safetensors")?.split_once("-model-")?;
    let (number, files) = rest.split_once("-of-")?;
    Some([rank.parse().ok()?, number.parse().ok()?, files.parse().ok()?])
}

pub(crate) fn read(storage: &dyn Storage, folder: &Path, entries: &[PathBuf]) -> Checkpoint {
    Checkpoint::filled(folder, Format::Huggingface, |checkpoint| {
        let shards: Vec<_> = entries.iter().filter_map(|entry| Some((entry, numbers(name_of(entry))?))).collect();
        checkpoint.shards = Some(shards.len());
        checkpoint.world_size = shards.iter().map(|(_, [rank, ..])| u64::from(*rank)).max();

        // Each tensor as far as its chunks reach, and their sizes by their offsets.
        let mut tensors: BTreeMap<String, (Tensor, HashMap<Vec<u64>, u64>)> = BTreeMap::new();
        for (path, _) in &shards {
            let shard = file::read_part(storage, path);
            let mut places =
                file::open(storage, path).map(|(reader, _)| safetensors::chunk_offsets(reader)).unwrap_or_default();
            checkpoint.add_problems_of(&shard);
            checkpoint.saved.bytes += shard.saved.bytes;
            for chunk in shard.tensors {
                let offsets = places.remove(&chunk.key).unwrap_or_else(|| vec![0; chunk.shape.len()]);
                let (whole, chunks) = tensors.entry(chunk.key.clone()).or_insert((chunk.clone(), HashMap::new()));
                for ((reach, size), offset) in whole.shape.iter_mut().zip(&chunk.shape).zip(&offsets) {
                    *reach = offset.saturating_add(*size).max(*reach);
                }
                let elements = chunks.entry(offsets).or_default();
                *elements = chunk.elements().max(*elements);
            }
        }
        for (mut tensor, chunks) in tensors.into_values() {
            let stored = chunks.into_values().fold(0, u64::saturating_add);
            tensor.stored_elements = Some(stored).filter(|&stored| stored < tensor.elements());
            checkpoint.tensors.push(tensor);
        }

        let partial = checkpoint.tensors.iter().filter(|tensor| tensor.stored_elements.is_some());
        let partial = some_of(partial.map(|tensor| &tensor.key));
        if !partial.is_empty() {
            return Err(Problem::incomplete(format!("the saved chunks cover only part of {partial}")));
        }
        let present: BTreeSet<u32> = shards.iter().map(|(_, [_, number, _])| *number).collect();
        let files = shards.iter().map(|(_, [.., files])| *files).max().unwrap_or(0);
        if let Some(absent) = (1..=files).find(|number| !present.contains(number)) {
            return Err(Problem::incomplete(format!("it has no shard-*-model-{absent:05}-of-{files:05}.safetensors")));
        }
        let ranks = checkpoint.world_size.unwrap_or(0);
        Err(Problem::warning(format!(
            "this layout records no whole shapes: the files end at shard-{ranks:05}, and a later one would not be missed"
        )))
    })
}
