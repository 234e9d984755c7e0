//! The one place where byte offsets become lines and columns, and back.

/// What a column counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Utf8,
    Utf16,
    Chars,
}

impl Unit {
    fn width(self, character: char) -> u32 {
        match self {
            Self::Utf8 => character.len_utf8() as u32,
            Self::Utf16 => character.len_utf16() as u32,
            Self::Chars => 1,
        }
    }
}

/// Both count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// A line ends at `\n`, `\r\n` or a lone `\r`, as it does for Python and for editors.
pub struct LineIndex<'a> {
    text: &'a str,
    starts: Vec<usize>,
}

impl<'a> LineIndex<'a> {
    pub fn new(text: &'a str) -> Self {
        let bytes = text.as_bytes();
        let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
        Self { text, starts: std::iter::once(0).chain(ends.map(|at| at + 1)).collect() }
    }

    pub fn position(&self, offset: usize, unit: Unit) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.starts.partition_point(|&start| start <= offset) - 1;
        let column = self.text[self.starts[line]..offset].chars().map(|character| unit.width(character)).sum();
        Position { line: line as u32, column }
    }

    /// Line and column as reports give them: from 1, and in characters.
    pub fn reported(&self, offset: usize) -> [u32; 2] {
        let Position { line, column } = self.position(offset, Unit::Chars);
        [line + 1, column + 1]
    }

    /// A column past the end of its line is that end, and a line past the last is the end of the text.
    pub fn offset(&self, position: Position, unit: Unit) -> usize {
        let Some(&start) = self.starts.get(position.line as usize) else { return self.text.len() };
        let mut column = 0;
        let within = self.text[start..].chars().take_while(|&character| {
            column += unit.width(character);
            column <= position.column && !matches!(character, '\n' | '\r')
        });
        start + within.map(char::len_utf8).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "a\r\né😀x\rlast";

    #[test]
    fn columns_count_in_the_unit_asked_for() {
        let (index, x) = (LineIndex::new(TEXT), TEXT.find('x').unwrap());
        for (unit, column) in [(Unit::Utf8, 6), (Unit::Utf16, 3), (Unit::Chars, 2)] {
            assert_eq!(index.position(x, unit), Position { line: 1, column });
            assert_eq!(index.offset(Position { line: 1, column }, unit), x);
        }
        assert_eq!(index.reported(TEXT.len()), [3, 5]);
    }

    #[test]
    fn positions_out_of_range_are_clamped() {
        let index = LineIndex::new(TEXT);
        assert_eq!(index.offset(Position { line: 0, column: 9 }, Unit::Utf16), 1);
        assert_eq!(index.offset(Position { line: 9, column: 0 }, Unit::Utf16), TEXT.len());
        assert_eq!(index.position(999, Unit::Chars), Position { line: 2, column: 4 });
    }
}
