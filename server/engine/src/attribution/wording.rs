//! Phrases for evidence and timelines.

use super::Ranks;
use crate::rules::Captures;

const MOST_RANGES: usize = 8;
const LONGEST_GIST: usize = 160;

/// Such as `rank 3`, `ranks 0-2, 5` or `a worker`.
pub(super) fn who(ranks: &Ranks) -> String {
    let ranks: Vec<u32> = ranks.iter().copied().collect();
    let runs: Vec<&[u32]> = ranks.chunk_by(|a, b| a + 1 == *b).collect();
    let (shown, hidden) = runs.split_at(runs.len().min(MOST_RANGES));
    let range = |run: &&[u32]| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() };
    let list = shown.iter().map(range).collect::<Vec<_>>().join(", ");
    match (ranks.len(), hidden.iter().map(|run| run.len()).sum::<usize>()) {
        (0, _) => "a worker".to_owned(),
        (1, _) => format!("rank {list}"),
        (_, 0) => format!("ranks {list}"),
        (_, more) => format!("ranks {list} and {more} more"),
    }
}

/// The start of a message's first line.
pub(super) fn gist(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default().trim();
    match line.char_indices().nth(LONGEST_GIST) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

pub(super) fn duration(seconds: i64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        _ => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
    }
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

pub(super) fn captures(values: impl IntoIterator<Item = (&'static str, String)>) -> Captures {
    values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
