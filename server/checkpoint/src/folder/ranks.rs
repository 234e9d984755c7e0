//! Looks beside one rank's file for those of the other ranks.

use std::path::Path;

use super::names;
use crate::storage::name_of;
use crate::{Checkpoint, Problem, Storage};

/// One rank's shards are part of a whole checkpoint only if each other rank left a file too.
pub(crate) fn check_others(storage: &dyn Storage, mut checkpoint: Checkpoint) -> Checkpoint {
    if !checkpoint.is_one_ranks_share() {
        return checkpoint;
    }
    let world_size = checkpoint.world_size.unwrap_or(2);
    let holder = checkpoint.rank.map_or("one rank".to_owned(), |rank| format!("rank {rank}"));
    let share = format!("it holds only the shards of {holder}, out of {world_size} ranks");
    checkpoint.problems.push(match like_named(storage, &checkpoint.path) as u64 {
        files if files >= world_size => Problem::warning(format!("{share}; each of the others has a file of its own")),
        0 | 1 => Problem::incomplete(format!("{share}, and no other rank's file is beside it")),
        files => Problem::incomplete(format!("{share}, and only {files} of them have a file here")),
    });
    checkpoint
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
