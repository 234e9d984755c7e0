//! Where a log's bytes are kept: in a file, or in a spool when they came from a terminal or the clipboard.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tempfile::SpooledTempFile;

use crate::threads::lock;
use crate::workspace::{self, Disk};

/// A stream longer than this moves from memory to a nameless temporary file.
const SPOOL_MEMORY_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub enum Origin {
    File(PathBuf),
    Stream(Spool),
}

impl Origin {
    pub fn is_compressed(&self) -> bool {
        matches!(self, Self::File(path) if workspace::is_compressed(path))
    }

    /// Offsets count decompressed bytes.
    pub fn open_at(&self, offset: u64) -> io::Result<Box<dyn Read>> {
        match self {
            Self::Stream(spool) => Ok(Box::new(SpoolReader { spool: spool.clone(), offset })),
            Self::File(path) if self.is_compressed() => {
                let mut reader = workspace::open_log(path)?;
                io::copy(&mut reader.by_ref().take(offset), &mut io::sink())?;
                Ok(reader)
            }
            Self::File(path) => {
                let mut file = Disk::open_regular(path)?;
                file.seek(SeekFrom::Start(offset))?;
                Ok(Box::new(file))
            }
        }
    }

    pub fn read_at(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_at(offset)?.take(len).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// The bytes of a log that has no file. Clones share them.
#[derive(Clone)]
pub struct Spool(Arc<Mutex<SpooledTempFile>>);

impl Spool {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(SpooledTempFile::new(SPOOL_MEMORY_BYTES))))
    }

    /// Returns the new length.
    pub fn append(&self, bytes: &[u8]) -> io::Result<u64> {
        let mut file = lock(&self.0);
        let len = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)?;
        Ok(len + bytes.len() as u64)
    }
}

struct SpoolReader {
    spool: Spool,
    offset: u64,
}

impl Read for SpoolReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = lock(&self.spool.0);
        file.seek(SeekFrom::Start(self.offset))?;
        let count = file.read(buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}
