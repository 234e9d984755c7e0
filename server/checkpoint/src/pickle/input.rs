//! The operands of pickle opcodes, read within the size limit.

use std::io::{self, BufRead, Read};

use super::Error;
use crate::limits::MAX_METADATA_BYTES;

pub(super) struct Input<R> {
    reader: R,
    offset: u64,
    scratch: Vec<u8>,
}

impl<R: BufRead> Input<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader, offset: 0, scratch: Vec::new() }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    pub(super) fn malformed(&self, reason: &'static str) -> Error {
        Error::Malformed { offset: self.offset.saturating_sub(1), reason }
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let mut bytes = [0; N];
        match self.reader.read_exact(&mut bytes) {
            Ok(()) => self.advance(N as u64, N as u64).map(|()| bytes),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(Error::Truncated(self.offset)),
            Err(error) => Err(error.into()),
        }
    }

    /// A little-endian integer of `N` bytes.
    pub(super) fn unsigned<const N: usize>(&mut self) -> Result<u64, Error> {
        let mut wide = [0; 8];
        wide[..N].copy_from_slice(&self.array::<N>()?);
        Ok(u64::from_le_bytes(wide))
    }

    /// Bytes that follow a length of `N` bytes. The buffer grows as they arrive, since the length may be a lie.
    pub(super) fn counted<const N: usize>(&mut self) -> Result<&[u8], Error> {
        let len = self.length::<N>()?;
        self.scratch.clear();
        let read = self.reader.by_ref().take(len).read_to_end(&mut self.scratch)?;
        self.advance(read as u64, len)?;
        Ok(&self.scratch)
    }

    pub(super) fn skip_counted<const N: usize>(&mut self) -> Result<(), Error> {
        let len = self.length::<N>()?;
        self.skip(len)
    }

    /// The operand of a text opcode, without its line end.
    pub(super) fn line(&mut self) -> Result<String, Error> {
        self.scratch.clear();
        let allowed = MAX_METADATA_BYTES - self.offset + 1;
        let read = self.reader.by_ref().take(allowed).read_until(b'\n', &mut self.scratch)? as u64;
        self.advance(read, read)?;
        let line = self.scratch.strip_suffix(b"\n").ok_or(Error::Truncated(self.offset))?;
        Ok(String::from_utf8_lossy(line).into_owned())
    }

    pub(super) fn number<T: std::str::FromStr>(&mut self) -> Result<T, Error> {
        self.line()?.parse().map_err(|_| self.malformed("a number was expected"))
    }

    fn length<const N: usize>(&mut self) -> Result<u64, Error> {
        let len = self.unsigned::<N>()?;
        let allowed = MAX_METADATA_BYTES - self.offset;
        // Skipping fails either way. Whether the bytes are there tells a huge value from a damaged length.
        if len > allowed { self.skip(allowed + 1).map(|()| len) } else { Ok(len) }
    }

    fn skip(&mut self, len: u64) -> Result<(), Error> {
        let mut rest = self.reader.by_ref().take(len);
        while let available @ 1.. = rest.fill_buf()?.len() {
            rest.consume(available);
        }
        let read = len - rest.limit();
        self.advance(read, len)
    }

    fn advance(&mut self, read: u64, wanted: u64) -> Result<(), Error> {
        self.offset += read;
        if self.offset > MAX_METADATA_BYTES {
            Err(Error::TooLarge)
        } else if read < wanted {
            Err(Error::Truncated(self.offset))
        } else {
            Ok(())
        }
    }
}
