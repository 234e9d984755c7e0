//! One step of a DeepSpeed checkpoint. Each data-parallel rank writes its ZeRO partition to an `_optim_states.pt`.
//! There is one `_model_states.pt` for each model-parallel rank, or at stage 3 one for every rank. A pipeline's layers and
//! the experts of a mixture have a file each.

mod model;
mod universal;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use self::model::Model;
use crate::pickle::{Pickle, Value};
use crate::storage::name_of;
use crate::torch::{archive, tensor};
use crate::wording::some_of;
use crate::{Checkpoint, Format, Presence, Problem, Storage, Tensor};

pub(crate) const MODEL_STATES: &str = "_model_states.pt";
pub(crate) const OPTIMIZER_STATES: &str = "_optim_states.pt";
const PARTITION: &str = "zero_pp_rank_";

pub(crate) fn is_member(name: &str) -> bool {
    name.contains("mp_rank_") && (name.ends_with(MODEL_STATES) || name.ends_with(OPTIMIZER_STATES))
}

pub(crate) fn read(storage: &dyn Storage, folder: &Path, entries: &[PathBuf]) -> Checkpoint {
    let mut module_is_whole = false;
    let mut checkpoint = Checkpoint::filled(folder, Format::Deepspeed, |checkpoint| {
        let files: Vec<&PathBuf> = entries.iter().filter(|entry| name_of(entry).ends_with("_states.pt")).collect();
        let names: Vec<&str> = files.iter().map(|file| name_of(file)).collect();
        checkpoint.shards = Some(files.len());

        let (mut model, mut partitions, mut pieces) = (Model::default(), None, Vec::new());
        let mut model_files_are_whole = true;
        for path in &files {
            let ((part, pickle), name) = (archive::read_file(storage, path), name_of(path));
            checkpoint.add_problems_of(&part);
            checkpoint.saved.bytes += part.saved.bytes;
            if name.ends_with(OPTIMIZER_STATES) {
                checkpoint.saved.optimizer = Presence::Whole;
                partitions = partitions.or_else(|| partition_count(pickle?.root()));
                continue;
            }
            model_files_are_whole &= pickle.is_some();
            if model::is_piece(name) {
                pieces.extend(model.add_piece(name, part.tensors));
            } else if let Some(pickle) = pickle.filter(|_| is_member(name)) {
                if model.is_unread() {
                    describe_model(&pickle, part, checkpoint);
                }
                model.add_states(name, pickle.root());
            }
        }
        checkpoint.tensors.append(&mut pieces);

        checkpoint.saved.is_split = model.is_split();
        checkpoint.world_size = partitions.or(checkpoint.world_size);
        if !names.iter().any(|name| name.ends_with(MODEL_STATES) && !model::is_piece(name)) {
            return Err(Problem::incomplete(format!("it has no file named *mp_rank_*{MODEL_STATES}")));
        }
        // A damaged file hides what it holds, which would be reported again as absent.
        if model_files_are_whole {
            model.check(&names)?;
            module_is_whole = !names.iter().any(|name| name.contains(PARTITION) && name.ends_with(MODEL_STATES));
        }
        if let Some(parameters) = entries.iter().find(|entry| name_of(entry) == universal::FOLDER) {
            universal::check(storage, parameters, &model.partitioned, checkpoint)?;
        } else if !model.partitioned.is_empty() && !names.iter().any(|name| is_partition(name)) {
            return Err(Problem::incomplete(format!("it has no ZeRO partition, named *{OPTIMIZER_STATES}")));
        }
        check_partitions(&names, checkpoint.world_size.unwrap_or(0))?;
        model.check_optimizer(&names)
    });
    // Before stage 3, the weights do not depend on the optimizer's files.
    if module_is_whole && checkpoint.saved.weights == Presence::Damaged {
        checkpoint.saved.weights = Presence::Whole;
    }
    checkpoint
}

fn is_partition(name: &str) -> bool {
    name.ends_with(OPTIMIZER_STATES) && !name.starts_with("expp_rank_")
}

/// One number, or one for each parameter group.
pub(crate) fn partition_count(root: Value<'_>) -> Option<u64> {
    let count = root.get("optimizer_state_dict")?.get("partition_count")?;
    count.as_size().or_else(|| count.items().filter_map(Value::as_size).max())
}

fn describe_model(pickle: &Pickle, part: Checkpoint, checkpoint: &mut Checkpoint) {
    let root = pickle.root();
    checkpoint.written_by = part.written_by;
    checkpoint.classes = part.classes;
    checkpoint.saved.add_state_of(&part.saved);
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
