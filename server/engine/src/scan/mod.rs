//! Recognition: streams one log's bytes into compact findings, in bounded memory.

use std::sync::Arc;

use crate::rules::Catalogue;

/// All that attribution needs from one log.
#[derive(Clone, Debug, Default)]
pub struct Findings {}

/// Takes raw bytes, already decompressed, in chunks of any size. Handles UTF-16 and byte-order marks itself.
#[derive(Debug)]
pub struct LogScan {
    _catalogue: Arc<Catalogue>,
}

impl LogScan {
    pub fn new(catalogue: Arc<Catalogue>) -> Self {
        Self { _catalogue: catalogue }
    }

    pub fn feed(&mut self, _bytes: &[u8]) {}

    /// Changes whenever [`Self::snapshot`] could give another verdict, so followers can skip needless analyses.
    pub fn revision(&self) -> u64 {
        0
    }

    /// The findings if the log ended here. More bytes may still be fed.
    pub fn snapshot(&self) -> Findings {
        Findings {}
    }

    pub fn finish(self) -> Findings {
        Findings {}
    }
}
