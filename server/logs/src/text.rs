//! Small parsing steps. Prefixes are parsed with these, as a regular expression a line would be too slow.

/// A leading decimal number, and what follows it.
pub(crate) fn number(text: &str) -> Option<(u32, &str)> {
    let (mut value, mut digits) = (0u32, 0);
    for byte in text.bytes().take_while(u8::is_ascii_digit) {
        value = value.checked_mul(10)?.checked_add(u32::from(byte - b'0'))?;
        digits += 1;
    }
    (digits > 0).then(|| (value, &text[digits..]))
}

/// The leading ASCII characters that `belongs` accepts, and what follows them.
pub(crate) fn span(text: &str, belongs: impl Fn(u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().take_while(|&byte| byte.is_ascii() && belongs(byte)).count())
}

/// No more than the first `bytes` bytes.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// As `str::split_once`, which is slow to set up and mostly finds nothing here.
pub(crate) fn split_at_literal<'a>(text: &'a str, literal: &str) -> Option<(&'a str, &'a str)> {
    let mut starts = memchr::memchr_iter(*literal.as_bytes().first()?, text.as_bytes());
    let start = starts.find(|&start| text[start..].starts_with(literal))?;
    Some((&text[..start], &text[start + literal.len()..]))
}

pub(crate) fn skip_one_space(text: &str) -> &str {
    text.strip_prefix(' ').unwrap_or(text)
}

pub(crate) fn indent(text: &str) -> usize {
    text.len() - text.trim_start().len()
}
