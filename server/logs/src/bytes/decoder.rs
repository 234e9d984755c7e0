//! Drops a byte-order mark, and turns UTF-16, as PowerShell writes it, into UTF-8.

const SNIFFED_BYTES: usize = 4;
/// Later stages get no more than this at once, so that what they work on stays in the processor's cache.
const PIECE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Bytes,
    Utf16(fn([u8; 2]) -> u16),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Decoder {
    encoding: Option<Encoding>,
    /// The first bytes until the encoding is known, and then the start of an unfinished character.
    held: Vec<u8>,
}

impl Decoder {
    pub(crate) fn feed(&mut self, bytes: &[u8], emit: &mut dyn FnMut(&[u8])) {
        for piece in bytes.chunks(PIECE_BYTES) {
            match self.encoding {
                Some(Encoding::Bytes) => emit(piece),
                Some(Encoding::Utf16(unit)) => self.transcode(piece, unit, emit),
                None => self.sniff(piece, emit),
            }
        }
    }

    pub(crate) fn finish(self, emit: &mut dyn FnMut(&[u8])) {
        if self.encoding.is_none() {
            emit(&self.held);
        }
    }

    fn sniff(&mut self, piece: &[u8], emit: &mut dyn FnMut(&[u8])) {
        self.held.extend_from_slice(piece);
        if self.held.len() < SNIFFED_BYTES {
            return;
        }
        let start = std::mem::take(&mut self.held);
        let (encoding, mark) = match start[..] {
            [0xEF, 0xBB, 0xBF, ..] => (Encoding::Bytes, 3),
            [0xFF, 0xFE, ..] => (Encoding::Utf16(u16::from_le_bytes), 2),
            [0xFE, 0xFF, ..] => (Encoding::Utf16(u16::from_be_bytes), 2),
            [1..=255, 0, 1..=255, 0, ..] => (Encoding::Utf16(u16::from_le_bytes), 0),
            [0, 1..=255, 0, 1..=255, ..] => (Encoding::Utf16(u16::from_be_bytes), 0),
            _ => (Encoding::Bytes, 0),
        };
        self.encoding = Some(encoding);
        self.feed(&start[mark..], emit);
    }

    fn transcode(&mut self, piece: &[u8], unit: fn([u8; 2]) -> u16, emit: &mut dyn FnMut(&[u8])) {
        self.held.extend_from_slice(piece);
        let (mut pairs, _) = self.held.as_chunks::<2>();
        if let [whole @ .., last] = pairs
            && (0xD800..0xDC00).contains(&unit(*last))
        {
            pairs = whole;
        }
        let text: String = char::decode_utf16(pairs.iter().copied().map(unit))
            .map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect();
        self.held.drain(..pairs.len() * 2);
        emit(text.as_bytes());
    }
}
