//! Any bytes, as the one file in a checkpoint's folder, get a verdict from each reader.

#![no_main]

use std::io::{self, Cursor};
use std::path::{Path, PathBuf};

use firstfault_checkpoint::{EntryKind, ReadSeek, Storage};

const FOLDER: &str = "/checkpoint";
const NAMES: [&str; 4] = ["model.pt", ".metadata", "model.safetensors.index.json", "mp_rank_00_model_states.pt"];

struct OneFile<'a> {
    path: PathBuf,
    bytes: &'a [u8],
}

impl Storage for OneFile<'_> {
    fn kind(&self, path: &Path) -> io::Result<EntryKind> {
        match path {
            _ if path == self.path => Ok(EntryKind::File { len: self.bytes.len() as u64, modified: None }),
            _ if path == Path::new(FOLDER) => Ok(EntryKind::Directory),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn open(&self, _: &Path) -> io::Result<Box<dyn ReadSeek + '_>> {
        Ok(Box::new(Cursor::new(self.bytes)))
    }

    fn list(&self, _: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(vec![self.path.clone()])
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for name in NAMES {
        let storage = OneFile { path: Path::new(FOLDER).join(name), bytes };
        let checkpoint = firstfault_checkpoint::read(&storage, Path::new(FOLDER)).expect("the folder exists");
        checkpoint.contents();
        assert!(checkpoint.tensors.iter().all(|tensor| tensor.key.ends_with(tensor.name())));
    }
});
