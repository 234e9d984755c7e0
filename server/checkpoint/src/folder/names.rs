//! What the names in a folder say about the checkpoints in it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::storage::name_of;

const EXTENSIONS: [&str; 7] = [".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".pth.tar", ".pt.tar"];

/// Words that mark a number in a name as a rank or a piece, not a step.
const PIECE_WORDS: [&str; 7] = ["rank", "shard", "part", "consolidated.", "rng_state", "random_states", "-of-"];
const STEP_WORDS: [&str; 4] = ["step", "iter", "epoch", "checkpoint"];

pub(super) fn is_checkpoint_file(name: &str) -> bool {
    EXTENSIONS.iter().any(|extension| name.ends_with(extension))
}

/// What a trainer writes after the weights, and needs in order to resume.
pub(super) fn is_state(name: &str) -> bool {
    name.starts_with("optim") || name == "trainer_state.json"
}

/// The name with `#` for each number, which the steps of one run share.
pub(super) fn series(name: &str) -> String {
    let mut series = String::new();
    for character in name.chars() {
        match character {
            '0'..='9' if series.ends_with('#') => {}
            '0'..='9' => series.push('#'),
            _ => series.push(character),
        }
    }
    series
}

/// Lower for the part of a save that is likelier to hold the model.
pub(super) fn distance_from_weights(name: &str) -> u8 {
    let mentions = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match (mentions(&["optim", "sched", "scaler", "rng", "random", "args"]), mentions(&["model", "weight"])) {
        (true, _) => 2,
        (false, false) => 1,
        (false, true) => 0,
    }
}

/// The entries that are successive saves, newest first. `parts` are those known to hold a checkpoint: a step that was
/// only begun is not among them.
pub(super) fn steps<'a>(entries: &'a [PathBuf], parts: &[&Path]) -> Vec<&'a Path> {
    let known: BTreeSet<String> = parts.iter().map(|part| series(name_of(part))).collect();
    let mut groups: BTreeMap<String, Vec<&Path>> = BTreeMap::new();
    for entry in entries {
        let series = series(name_of(entry));
        if series.contains('#') && known.contains(&series) && !PIECE_WORDS.iter().any(|word| series.contains(word)) {
            groups.entry(series).or_default().push(entry);
        }
    }
    let is_series = |series: &str, members: &[&Path]| {
        members.len() > 1 || (known.len() == 1 && STEP_WORDS.iter().any(|word| series.contains(word)))
    };
    let best = groups
        .into_iter()
        .filter(|(series, members)| is_series(series, members) && !is_state(series))
        .min_by_key(|(series, members)| (distance_from_weights(series) > 1, Reverse(members.len())));
    let mut steps = best.map(|(_, members)| members).unwrap_or_default();
    steps.sort_by_cached_key(|step| Reverse(progress(name_of(step))));
    steps
}

/// The numbers in a name, led by the one that counts steps: a loss or a date may come before it.
fn progress(name: &str) -> Vec<u64> {
    let numbers = |text: &str| -> Vec<u64> {
        text.split(|character: char| !character.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
    };
    // A step count may start again with each epoch.
    let labelled =
        ["epoch", "step", "iter"].iter().filter_map(|word| numbers(name.split_once(word)?.1).first().copied());
    labelled.chain(numbers(name)).collect()
}
