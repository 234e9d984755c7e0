//! Looks beside one rank's file for those of the other ranks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::storage::name_of;
use crate::{Checkpoint, Problem, Status, Storage};

/// One rank's shards are part of a whole checkpoint only if each other rank left a file too.
pub(crate) fn check_others(storage: &dyn Storage, mut checkpoint: Checkpoint) -> Checkpoint {
    if !checkpoint.is_one_ranks_share() {
        return checkpoint;
    }
    let world_size = checkpoint.world_size.unwrap_or(2);
    let holder = checkpoint.rank.map_or("one rank".to_owned(), |rank| format!("rank {rank}"));
    let share = format!("it holds only the shards of {holder}, out of {world_size} ranks");
    let files = crate::tensors::rank_files(storage, &checkpoint).len() as u64;
    checkpoint.problems.push(match files {
        files if files >= world_size => Problem::warning(format!("{share}; each of the others has a file of its own")),
        0 | 1 => Problem::incomplete(format!("{share}, and no other rank's file is beside it")),
        files => Problem::incomplete(format!("{share}, and only {files} of them have a file here")),
    });
    if checkpoint.status() != Status::Complete {
        checkpoint.saved.mark_damaged();
    }
    checkpoint
}

/// The first name that is missing from a kind of file that each rank writes, such as `optim_rank_1.pt`.
pub(super) fn find_gap(parts: &[&Path], world_size: Option<u64>) -> Option<String> {
    let mut kinds: BTreeMap<(&str, &str), (usize, BTreeSet<u64>)> = BTreeMap::new();
    // An adapter's rank is no process, and Megatron's ranks are counted from its arguments.
    let names = parts.iter().map(|part| name_of(part)).filter(|it| !it.contains("lora") && !it.starts_with("mp_rank"));
    for (before, digits, after) in names.filter_map(|name| split_at_number(name, "rank")) {
        let (width, ranks) = kinds.entry((before, after)).or_insert((digits.len(), BTreeSet::new()));
        *width = digits.len().min(*width);
        ranks.extend(digits.parse::<u64>());
    }
    kinds.into_iter().find_map(|((before, after), (width, ranks))| {
        let named = split_at_number(before, "world_size").and_then(|(_, digits, _)| digits.parse().ok());
        let last = *ranks.last()?;
        // A file of rank 0 alone may be all that there ever was.
        let stated = named.or(world_size.filter(|_| last > 0));
        let is_run_of_ranks = ranks.contains(&0) && last < 2 * ranks.len() as u64;
        let count = stated.or(is_run_of_ranks.then_some(last))?;
        if ranks.len() as u64 >= count && !is_run_of_ranks {
            return None;
        }
        (0..count).find(|rank| !ranks.contains(rank)).map(|rank| format!("{before}{rank:0width$}{after}"))
    })
}

/// A name in three pieces, with the number that follows `label` in the middle.
fn split_at_number<'a>(name: &'a str, label: &str) -> Option<(&'a str, &'a str, &'a str)> {
    let rest = name.split_once(label)?.1.trim_start_matches(['_', '-']);
    let after = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let digits = &rest[..rest.len() - after.len()];
    (!digits.is_empty()).then_some((&name[..name.len() - rest.len()], digits, after))
}
