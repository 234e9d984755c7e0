//! Prefixes of unknown form. Whatever stands before a traceback's `File "` is a prefix, so its shape is learned
//! there and stripped from the lines that follow.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::prefix::Prefix;
use super::{level, named_rank};
use crate::record::find_exception;
use crate::text::{skip_one_space, span, split_at_literal};

const MOST_MARGINS: usize = 8;
const LONGEST_MARGIN: usize = 200;

#[derive(Clone, Debug, Default)]
pub(crate) struct Margins {
    /// An example of each, latest first.
    known: Vec<String>,
}

impl Margins {
    pub(crate) fn learn(&mut self, text: &str) {
        let Some(before) = split_at_literal(text, "File \"").and_then(|(before, _)| before.strip_suffix("  ")) else {
            return;
        };
        let margin = before.trim_end();
        let looks_like_prefix = margin.len() <= LONGEST_MARGIN
            && margin.len() < before.len() + usize::from(margin.ends_with([':', ']']))
            && margin.contains(|each: char| each.is_ascii_alphanumeric())
            && !margin.starts_with(' ')
            && !margin.ends_with("traceback :")
            && find_exception(before).is_none();
        if looks_like_prefix && !self.known.iter().any(|known| strip_like(known, margin) == Some("")) {
            self.known.truncate(MOST_MARGINS - 1);
            self.known.insert(0, margin.to_owned());
        }
    }

    pub(crate) fn strip<'a>(&self, text: &'a str, prefix: &mut Prefix) -> &'a str {
        let Some(rest) = self.known.iter().filter_map(|known| strip_like(known, text)).min_by_key(|rest| rest.len())
        else {
            return text;
        };
        let margin = &text[..text.len() - rest.len()];
        prefix.writer.margin = identity(margin);
        prefix.writer.rank = prefix.writer.rank.or_else(|| named_rank(margin));
        prefix.level = prefix.level.or_else(|| level(margin));
        skip_one_space(rest)
    }
}

/// Strips a start that equals `example` in all but its numbers.
fn strip_like<'a>(mut example: &str, mut text: &'a str) -> Option<&'a str> {
    while !example.is_empty() {
        let (words, numbers) =
            example.split_at(example.find(|each: char| each.is_ascii_digit()).unwrap_or(example.len()));
        let (expected, rest_of_example) = span(numbers, |byte| byte.is_ascii_digit());
        text = text.strip_prefix(words)?;
        if !expected.is_empty() {
            text = Some(span(text, |byte| byte.is_ascii_digit())).filter(|(digits, _)| !digits.is_empty())?.1;
        }
        example = rest_of_example;
    }
    Some(text)
}

/// Hashes a margin without its times and counters. A number that belongs to a name, as in `worker-3`, is kept.
fn identity(margin: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    let mut in_name = false;
    for byte in margin.bytes() {
        if in_name || !byte.is_ascii_digit() {
            byte.hash(&mut hasher);
        }
        in_name = byte.is_ascii_alphabetic() || in_name && matches!(byte, b'0'..=b'9' | b'-' | b'_' | b'=');
    }
    hasher.finish()
}
