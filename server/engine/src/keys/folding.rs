//! Folds keys that differ only in a layer's number, as in `layers.{0..31}.mlp.weight`.

use std::collections::HashMap;
use std::hash::Hash;

/// Folds the keys that have equal details, and keeps the order in which they first appear. The braces expand, as a
/// shell would expand them, to exactly the keys given.
pub fn fold<'a, T: Clone + Eq + Hash>(items: impl IntoIterator<Item = (&'a str, T)>) -> Vec<(String, T)> {
    // Layers, experts and their parts: no model numbers its keys more deeply.
    const MOST_NUMBERS: usize = 4;
    let mut rows: Vec<(String, T)> = items.into_iter().map(|(key, details)| (key.to_owned(), details)).collect();
    for nth in (0..MOST_NUMBERS).rev() {
        rows = fold_number(&rows, nth);
    }
    rows
}

fn fold_number<T: Clone + Eq + Hash>(rows: &[(String, T)], nth: usize) -> Vec<(String, T)> {
    let mut groups: Vec<(_, Vec<u32>)> = Vec::new();
    let mut positions = HashMap::new();
    for (key, details) in rows {
        match split_at_number(key, nth) {
            Some((before, number, after)) => {
                let position = *positions.entry((before, after, details)).or_insert(groups.len());
                match groups.get_mut(position) {
                    Some((_, numbers)) => numbers.push(number),
                    None => groups.push(((before, after, details), vec![number])),
                }
            }
            None => groups.push(((key, "", details), Vec::new())),
        }
    }
    let row = |((before, after, details), numbers): ((&str, &str, &T), _)| {
        (format!("{before}{}{after}", braces(numbers)), details.clone())
    };
    groups.into_iter().map(row).collect()
}

fn split_at_number(key: &str, nth: usize) -> Option<(&str, u32, &str)> {
    let mut start = 0;
    let mut numbers = key.split('.').filter_map(|segment| {
        let (before, after) = (&key[..start], &key[start + segment.len()..]);
        start += segment.len() + 1;
        let number = segment.parse::<u32>().ok().filter(|number| number.to_string() == segment)?;
        Some((before, number, after))
    });
    numbers.nth(nth)
}

fn braces(mut numbers: Vec<u32>) -> String {
    numbers.sort_unstable();
    numbers.dedup();
    let is_even = |step| numbers.windows(2).all(|pair| pair[1] - pair[0] == step);
    match numbers[..] {
        [] => String::new(),
        [only] => only.to_string(),
        [first, .., last] if is_even(1) => format!("{{{first}..{last}}}"),
        [first, second, _, .., last] if is_even(second - first) => format!("{{{first}..{last}..{}}}", second - first),
        _ => {
            let run = |run: &[u32]| match run {
                [first, _, .., last] => format!("{{{first}..{last}}}"),
                _ => run.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
            };
            format!("{{{}}}", numbers.chunk_by(|a, b| b - a == 1).map(run).collect::<Vec<_>>().join(","))
        }
    }
}
