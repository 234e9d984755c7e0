//! Keeps a bounded number of files and zstd decoders open, and reads them at any position.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Take};
use std::ops::Range;

use zstd::stream::read::Decoder;

use crate::tensors::pieces::Stream;
use crate::{ReadSeek, Storage};

const MOST_FILES: usize = 64;
/// Each holds a window of 2 MiB at the level that PyTorch compresses with.
pub(super) const MOST_DECODERS: usize = 12;
const LARGEST_WINDOW_LOG: u32 = 22;

type File<'a> = Box<dyn ReadSeek + 'a>;

pub(super) struct Streams<'a> {
    storage: &'a dyn Storage,
    /// The one that was used last is last.
    open: Vec<(Stream, Open<'a>)>,
}

pub(super) struct Open<'a> {
    source: Source<'a>,
    /// Unknown after a read has failed.
    position: Option<u64>,
}

enum Source<'a> {
    File(File<'a>),
    /// The decoder is absent only while it is being started again.
    Zstd(Option<Decoder<'static, BufReader<Take<File<'a>>>>>, Range<u64>),
}

impl<'a> Streams<'a> {
    pub(super) fn new(storage: &'a dyn Storage) -> Self {
        Self { storage, open: Vec::new() }
    }

    pub(super) fn open(&mut self, stream: &Stream) -> io::Result<&mut Open<'a>> {
        let entry = match self.open.iter().rposition(|(open, _)| open == stream) {
            Some(index) => self.open.remove(index),
            None => {
                if self.open.len() >= if stream.zstd.is_some() { MOST_DECODERS } else { MOST_FILES } {
                    self.open.remove(0);
                }
                let file = self.storage.open(&stream.file)?;
                let source = match &stream.zstd {
                    Some(range) => Source::Zstd(Some(decoder(file, range)?), range.clone()),
                    None => Source::File(file),
                };
                (stream.clone(), Open { source, position: Some(0) })
            }
        };
        self.open.push(entry);
        Ok(&mut self.open.last_mut().expect("one was just added").1)
    }
}

impl Open<'_> {
    pub(super) fn read_exact(&mut self, at: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.seek(at).and_then(|source| source.read_exact(bytes)).map_err(|error| self.explain(error))?;
        self.position = Some(at + bytes.len() as u64);
        Ok(())
    }

    /// Fewer bytes only where the stream ends.
    pub(super) fn read_up_to(&mut self, at: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len as usize);
        self.seek(at)
            .and_then(|source| source.take(len).read_to_end(&mut bytes))
            .map_err(|error| self.explain(error))?;
        self.position = Some(at + bytes.len() as u64);
        Ok(bytes)
    }

    /// zstd gives all of its errors one kind. Only a window past our limit is no damage.
    fn explain(&self, error: io::Error) -> io::Error {
        let is_of_zstd = matches!(self.source, Source::Zstd(..)) && error.kind() == io::ErrorKind::Other;
        let is_damage = is_of_zstd && !error.to_string().contains("too much memory");
        if is_damage { io::Error::new(io::ErrorKind::InvalidData, error) } else { error }
    }

    fn seek(&mut self, at: u64) -> io::Result<&mut dyn Read> {
        let position = self.position.take();
        match &mut self.source {
            Source::File(file) => {
                if position != Some(at) {
                    file.seek(SeekFrom::Start(at))?;
                }
                Ok(file)
            }
            Source::Zstd(slot, range) => {
                let running = slot.take().ok_or(io::ErrorKind::InvalidData)?;
                let (running, skipped) = match position.filter(|&position| position <= at) {
                    Some(position) => (slot.insert(running), at - position),
                    None => (slot.insert(decoder(running.finish().into_inner().into_inner(), range)?), at),
                };
                if io::copy(&mut running.by_ref().take(skipped), &mut io::sink())? < skipped {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                Ok(running)
            }
        }
    }
}

fn decoder<'a>(mut file: File<'a>, range: &Range<u64>) -> io::Result<Decoder<'static, BufReader<Take<File<'a>>>>> {
    file.seek(SeekFrom::Start(range.start))?;
    let mut decoder = Decoder::new(file.take(range.end - range.start))?;
    decoder.window_log_max(LARGEST_WINDOW_LOG)?;
    Ok(decoder)
}
