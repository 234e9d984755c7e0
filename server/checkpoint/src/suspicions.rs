//! Signs that a well-formed checkpoint was saved without all of the model in it.

use std::path::Path;

use crate::folder::names;
use crate::storage::name_of;
use crate::wording::{count, some_of};
use crate::{Checkpoint, Problem, Status, Storage, Tensor};

pub(crate) fn add(storage: &dyn Storage, checkpoint: &mut Checkpoint) {
    if checkpoint.steps.as_ref().is_none_or(|steps| steps.newest_whole.is_none()) {
        check_other_ranks(storage, checkpoint);
    }
    let keys = |test: fn(&Tensor) -> bool| -> Vec<&str> {
        checkpoint.tensors.iter().filter(|tensor| test(tensor)).map(|tensor| tensor.key.as_str()).collect()
    };
    let (hollow, flat) = (keys(Tensor::is_placeholder), keys(|tensor| tensor.key.ends_with("flat_param")));
    let mut warnings = Vec::new();
    if !hollow.is_empty() {
        let subject = count(hollow.len(), "weight");
        warnings
            .push(format!("{subject} with no elements, as when FSDP or ZeRO-3 saves ungathered: {}", some_of(hollow)));
    }
    if !flat.is_empty() {
        let subject = count(flat.len(), "flattened FSDP parameter");
        warnings.push(format!("{subject} in place of named weights: {}", some_of(flat)));
    }
    if checkpoint.tensors.is_empty() && checkpoint.status() == Status::Complete {
        warnings.push("it holds no tensors".to_owned());
    }
    checkpoint.problems.extend(warnings.into_iter().map(Problem::warning));
}

/// One rank's shards are part of a whole checkpoint only if each other rank left a file too.
pub(crate) fn check_other_ranks(storage: &dyn Storage, checkpoint: &mut Checkpoint) {
    if !checkpoint.is_one_ranks_share() {
        return;
    }
    let world_size = checkpoint.world_size.unwrap_or(2);
    let holder = checkpoint.rank.map_or("one rank".to_owned(), |rank| format!("rank {rank}"));
    let share = format!("it holds only the shards of {holder}, out of {world_size} ranks");
    checkpoint.problems.push(match like_named(storage, &checkpoint.path) as u64 {
        files if files >= world_size => Problem::warning(format!("{share}; each of the others has a file of its own")),
        0 | 1 => Problem::incomplete(format!("{share}, and no other rank's file is beside it")),
        files => Problem::incomplete(format!("{share}, and only {files} of them have a file here")),
    });
}

/// How many files, this one included, differ from it only by a number in their name or their folder's name.
fn like_named(storage: &dyn Storage, file: &Path) -> usize {
    let numbered = |path: &Path| {
        let series = names::series(name_of(path));
        let counts_steps =
            ["step", "epoch", "iter"].iter().any(|word| series.contains(word)) && !series.contains("rank");
        let siblings = path.parent().filter(|_| !counts_steps).and_then(|parent| storage.list(parent).ok());
        siblings.unwrap_or_default().iter().filter(|sibling| names::series(name_of(sibling)) == series).count()
    };
    numbered(file).max(file.parent().filter(|folder| name_of(folder).contains("rank")).map_or(0, numbered))
}
