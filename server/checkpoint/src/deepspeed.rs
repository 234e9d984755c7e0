//! One step of a DeepSpeed checkpoint. Each data-parallel rank writes its ZeRO partition to an `_optim_states.pt`.
//! There is one `_model_states.pt` for each model-parallel rank, or at stage 3 one for every rank.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::pickle::{Pickle, Value};
use crate::storage::name_of;
use crate::torch::{archive, tensor};
use crate::wording::some_of;
use crate::{Checkpoint, Format, Problem, Storage, Tensor, file};

const MODEL_STATES: &str = "_model_states.pt";
const OPTIMIZER_STATES: &str = "_optim_states.pt";
const PARTITION: &str = "zero_pp_rank_";

pub(crate) fn is_member(name: &str) -> bool {
    name.contains("mp_rank_") && (name.ends_with(MODEL_STATES) || name.ends_with(OPTIMIZER_STATES))
}

pub(crate) fn read(storage: &dyn Storage, folder: &Path, entries: &[PathBuf]) -> Checkpoint {
    Checkpoint::filled(folder, Format::Deepspeed, |checkpoint| {
        let files: Vec<&PathBuf> = entries.iter().filter(|entry| name_of(entry).ends_with("_states.pt")).collect();
        let names: Vec<&str> = files.iter().map(|file| name_of(file)).collect();
        checkpoint.shards = Some(files.len());

        let (mut has_model, mut uses_zero, mut partitions) = (false, false, None);
        for path in &files {
            let mut pickle = None;
            let part = Checkpoint::filled(path, Format::Torch, |part| {
                let (reader, len) = file::open(storage, path)?;
                archive::read_pickle(reader, len, part).map(|read| pickle = Some(read))
            });
            checkpoint.add_problems_of(&part);
            let Some(pickle) = pickle else { continue };
            if name_of(path).ends_with(OPTIMIZER_STATES) {
                partitions = partitions.or_else(|| partition_count(pickle.root()));
            } else if !has_model && is_member(name_of(path)) {
                has_model = true;
                uses_zero = pickle.root().get("param_shapes").is_some_and(|groups| groups.items().len() > 0);
                describe_model(&pickle, part, checkpoint);
            }
        }

        checkpoint.world_size = partitions.or(checkpoint.world_size);
        if !names.iter().any(|name| name.ends_with(MODEL_STATES)) {
            return Err(Problem::incomplete(format!("it has no file named *{MODEL_STATES}")));
        }
        if uses_zero && !names.iter().any(|name| name.ends_with(OPTIMIZER_STATES)) {
            return Err(Problem::incomplete(format!("it has no ZeRO partition, named *{OPTIMIZER_STATES}")));
        }
        check_partitions(&names, checkpoint.world_size.unwrap_or(0))
    })
}

/// One number, or one for each parameter group.
fn partition_count(root: Value<'_>) -> Option<u64> {
    let count = root.get("optimizer_state_dict")?.get("partition_count")?;
    count.as_size().or_else(|| count.items().filter_map(Value::as_size).max())
}

fn describe_model(pickle: &Pickle, part: Checkpoint, checkpoint: &mut Checkpoint) {
    let root = pickle.root();
    checkpoint.written_by = part.written_by;
    checkpoint.classes = part.classes;
    checkpoint.world_size = root.get("dp_world_size").and_then(Value::as_size);

    // Stage 3 leaves empty placeholders in the module, and notes the true shapes beside it.
    let groups = root.get("param_shapes").into_iter().flat_map(Value::items).chain(root.get("frozen_param_shapes"));
    let entries = groups.flat_map(Value::entries).take(pickle.byte_len() as usize);
    let mut shapes: HashMap<&str, Value<'_>> = entries.filter_map(|(key, size)| Some((key.as_str()?, size))).collect();
    for (alias, original) in root.get("shared_params").into_iter().flat_map(Value::entries) {
        shapes.extend(alias.as_str().zip(original.as_str().and_then(|original| shapes.get(original).copied())));
    }
    for stored in part.tensors.iter().filter(|tensor| tensor.nesting() == "module") {
        let shape = shapes.get(stored.name()).and_then(|&size| tensor::shape(size));
        let shape = shape.unwrap_or_else(|| stored.shape.clone());
        checkpoint.tensors.push(Tensor::new(stored.name().to_owned(), shape, &stored.dtype));
    }
}

/// Each kind of file that is named after a data-parallel rank must be there for every rank.
fn check_partitions(names: &[&str], world_size: u64) -> Result<(), Problem> {
    let mut kinds: BTreeMap<(&str, &str), BTreeSet<u64>> = BTreeMap::new();
    for (before, rest) in names.iter().filter_map(|name| name.split_once(PARTITION)) {
        let (rank, after) = rest.split_at(rest.find(|digit: char| !digit.is_ascii_digit()).unwrap_or(0));
        kinds.entry((before, after)).or_default().extend(rank.parse::<u64>());
    }
    for ((before, after), ranks) in kinds.into_iter().filter(|(_, ranks)| (ranks.len() as u64) < world_size) {
        const MOST_RANKS: usize = 1 << 20;
        let absent = (0..world_size).take(MOST_RANKS).filter(|rank| !ranks.contains(rank));
        let absent = some_of(absent.map(|rank| format!("{before}{PARTITION}{rank}{after}")));
        if !absent.is_empty() {
            return Err(Problem::incomplete(format!("{world_size} ranks saved it, and it lacks {absent}")));
        }
    }
    Ok(())
}
