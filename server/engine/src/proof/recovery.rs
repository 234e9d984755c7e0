//! Says whether the checkpoint that the user has can still be used, and when any damage was done.

use firstfault_checkpoint::{Status, Storage};

use super::cache::Reading;

/// The save kept all the data, and the load asks for it in the wrong way.
const SOUND: &[&str] = &[
    "base-weights-into-peft-model",
    "buffer-keys-changed",
    "checkpoint-entry-missing",
    "checkpoint-folder-read-as-file",
    "checkpoint-not-unwrapped",
    "checkpoint-path-too-high",
    "dcp-directory-read-as-file",
    "dcp-nesting-mismatch",
    "dcp-shard-read-as-file",
    "full-state-loaded-as-sharded",
    "full-tensors-into-dtensor",
    "head-size-mismatch",
    "load-into-partitioned-model",
    "lora-rank-mismatch",
    "optimizer-state-names-mismatch",
    "peft-adapter-not-merged",
    "pickled-class-not-importable",
    "sharded-load-outside-context",
    "strict-false-loads-nothing",
    "tied-weights-missing",
    "vocab-size-mismatch",
    "weights-only-load",
    "wrapper-prefix-mismatch",
];

/// The save succeeded, and left data out.
const LOST_AT_SAVE: &[&str] = &[
    "dtensor-shards-saved",
    "empty-state-dict-overwrite",
    "flat-shard-saved",
    "fsdp-named-parameters-saved",
    "fsdp-raw-optimizer-state",
    "fsdp-save-pretrained-not-gathered",
    "sharded-state-read-as-full",
    "sharded-state-saved-by-one-rank",
    "weights-saved-empty",
];

pub(super) fn outlook(rule: &str, reading: &Reading, storage: &dyn Storage) -> Option<String> {
    let checkpoint = &reading.checkpoint;
    let is_whole = checkpoint.status() == Status::Complete;
    let outlook = match rule {
        _ if SOUND.contains(&rule) && is_whole && checkpoint.problems.is_empty() => {
            "nothing was lost at save time: a change to the load makes this checkpoint usable"
        }
        _ if checkpoint.is_one_ranks_share() && is_whole => {
            "every rank wrote its file, so the weights can be recovered by a job of the same size"
        }
        "weights-saved-empty" if has_zero_partitions(reading, storage) => {
            "the damage was done at save time, but the ZeRO partitions beside it still hold the weights"
        }
        _ if LOST_AT_SAVE.contains(&rule) => {
            "the damage was done at save time: what is absent cannot be recovered from this checkpoint"
        }
        "fsdp-flat-param-keys" => {
            "the damage was done at save time: no change to this load can name the flattened weights"
        }
        "checkpoint-truncated"
        | "checkpoint-corrupt"
        | "dcp-shard-missing"
        | "pretrained-shard-missing"
        | "dcp-metadata-missing"
            if !is_whole =>
        {
            "no change to the code can recover what is absent: only another copy or another step can"
        }
        _ => return None,
    };
    Some(outlook.to_owned())
}

fn has_zero_partitions(reading: &Reading, storage: &dyn Storage) -> bool {
    let folder = reading.path.parent().filter(|_| !reading.is_folder).unwrap_or(&reading.path);
    let entries = storage.list(folder).unwrap_or_default();
    entries.iter().filter_map(|entry| entry.file_name()?.to_str()).any(|name| name.starts_with("global_step"))
}
