//! Untangles tracebacks that several unprefixed processes wrote at the same time.

use std::collections::HashMap;

use super::shape::{find_exception, split_exception};
use super::{Exception, Frame};

/// The exception on a line where two processes' writes may have run together, as in `KeyErrorKeyError: : 'a''a'`.
pub(super) fn exception_text(text: &str) -> Option<String> {
    let (name, message) = split_exception(&text[find_exception(text)?..])?;
    let message = message.trim_start_matches([':', ' ']).trim_end();
    (!message.is_empty()).then(|| format!("{}: {}", once(name), once(message)))
}

/// The text that, repeated, makes up `text`.
fn once(text: &str) -> &str {
    let repeats = |length: &usize| text.as_bytes().chunks(*length).all(|part| part == &text.as_bytes()[..*length]);
    let mut lengths = (2..=8).rev().filter(|&times| text.len().is_multiple_of(times)).map(|times| text.len() / times);
    lengths.find(|length| *length > 2 && repeats(length)).and_then(|length| text.get(..length)).unwrap_or(text)
}

/// Gives each exception its frames out of the pool. All processes printed the frames of the shared trunk, and a
/// branch was printed as often as the exception at its end.
pub(super) fn deal_frames(pool: &[Frame], exceptions: &mut [Exception]) {
    let mut printed: HashMap<(&str, u32), usize> = HashMap::new();
    let mut distinct: Vec<&Frame> = Vec::new();
    for frame in pool.iter().rev() {
        let count = printed.entry((&frame.path, frame.line)).or_default();
        *count += 1;
        if *count == 1 {
            distinct.push(frame);
        }
    }
    let times = |frame: &Frame| printed[&(frame.path.as_str(), frame.line)];
    let trunk = pool.first().map_or(0, times);

    let mut raised: HashMap<String, usize> = HashMap::new();
    for exception in exceptions.iter() {
        *raised.entry(without_digits(&exception.text)).or_default() += 1;
    }
    for exception in exceptions {
        let branch = raised[&without_digits(&exception.text)];
        let own = distinct.iter().rev().filter(|frame| times(frame) >= trunk || times(frame) == branch);
        // An echoed line may be another process's.
        exception.frames = own.map(|&frame| Frame { source: None, ..frame.clone() }).collect();
    }
}

fn without_digits(text: &str) -> String {
    text.chars().filter(|each| !each.is_ascii_digit()).take(200).collect()
}
