//! Small parsing steps. Prefixes are parsed with these, as a regular expression a line would be too slow.

/// A leading decimal number, and what follows it.
pub(crate) fn number(text: &str) -> Option<(u32, &str)> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    Some((text[..digits].parse().ok()?, &text[digits..]))
}

/// The leading ASCII characters that `belongs` accepts, and what follows them.
pub(crate) fn span(text: &str, belongs: impl Fn(u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().take_while(|&byte| byte.is_ascii() && belongs(byte)).count())
}

/// No more than the first `bytes` bytes.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

pub(crate) fn skip_one_space(text: &str) -> &str {
    text.strip_prefix(' ').unwrap_or(text)
}

pub(crate) fn indent(text: &str) -> usize {
    text.len() - text.trim_start().len()
}
