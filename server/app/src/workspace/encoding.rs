//! How a source file's text is stored, so that a fix can store it the same way.

use std::sync::LazyLock;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use regex::bytes::Regex;

/// PEP 263: a comment on the first line, or on the second after a comment or a blank line.
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\A(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
        .expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    charset: &'static encoding_rs::Encoding,
    byte_order_mark: bool,
}

impl Encoding {
    pub fn detect(bytes: &[u8]) -> Self {
        if let Some((charset, _)) = encoding_rs::Encoding::for_bom(bytes) {
            return Self { charset, byte_order_mark: true };
        }
        let charset = match declared_charset(bytes).filter(|&charset| charset != UTF_8) {
            Some(charset) => charset,
            None if str::from_utf8(bytes).is_ok() => UTF_8,
            // It has a character for every byte, so whatever the file really is survives a fix.
            None => WINDOWS_1252,
        };
        Self { charset, byte_order_mark: false }
    }

    pub fn decode(self, bytes: &[u8]) -> std::borrow::Cow<'_, str> {
        self.charset.decode_with_bom_removal(bytes).0
    }

    /// `None` when the text has a character that this encoding lacks.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        let text = if self.byte_order_mark { &format!("\u{feff}{text}") } else { text };
        if self.charset == UTF_16LE {
            Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
        } else if self.charset == UTF_16BE {
            Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
        } else {
            let (bytes, _, lost_characters) = self.charset.encode(text);
            (!lost_characters).then(|| bytes.into_owned())
        }
    }

    pub fn name(self) -> &'static str {
        self.charset.name()
    }
}

fn declared_charset(bytes: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let name = String::from_utf8_lossy(&DECLARATION.captures(bytes)?[1]).to_ascii_lowercase().replace('_', "-");
    // Python's names for these are not the web's.
    let name = match name.as_str() {
        "cp932" => "shift-jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        other => other,
    };
    [name.to_owned(), name.replace('-', "")]
        .iter()
        .find_map(|label| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()))
        .filter(|charset| charset.is_ascii_compatible())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(bytes: &[u8], text: &str) {
        let encoding = Encoding::detect(bytes);
        assert_eq!(encoding.decode(bytes), text);
        assert_eq!(encoding.encode(text).as_deref(), Some(bytes));
    }

    #[test]
    fn text_survives_a_round_trip() {
        check("é = 1\r\n".as_bytes(), "é = 1\r\n");
        check(b"\xef\xbb\xbfx = 1\n", "x = 1\n");
        check(b"\xff\xfex\0\xe9\0", "xé");
        check(b"\xfe\xff\0x\0\xe9", "xé");
        check(b"# caf\xe9\n", "# café\n");
        check(b"# -*- coding: latin-1 -*-\n\xc3\xa9", "# -*- coding: latin-1 -*-\nÃ©");
        check(b"#!/bin/python\r\n# coding=cp932\r\n\x93\xfa", "#!/bin/python\r\n# coding=cp932\r\n日");
        check(b"# vim: set fileencoding=koi8_r :\n\xc4", "# vim: set fileencoding=koi8_r :\nд");
    }

    #[test]
    fn a_declaration_after_code_is_a_plain_comment() {
        check("x = 1\n# coding: latin-1\né".as_bytes(), "x = 1\n# coding: latin-1\né");
    }

    #[test]
    fn a_character_that_the_encoding_lacks_is_refused() {
        assert_eq!(Encoding::detect(b"# coding: latin-1\n").encode("日"), None);
    }
}
