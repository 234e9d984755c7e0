//! The stage that touches every byte, and so decides the speed of a scan.

mod decoder;
mod excerpts;
mod repeats;
mod skipped_steps;
mod triggers;

pub(crate) use decoder::Decoder;
pub(crate) use excerpts::{Excerpts, Segment};
pub(crate) use skipped_steps::StepTest;
pub use triggers::Triggers;

/// The end of the first segment.
pub(crate) fn next_end(bytes: &[u8]) -> Option<usize> {
    memchr::memchr3(b'\n', b'\r', 0, bytes)
}

/// The end of the last whole segment.
pub(crate) fn previous_end(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr3(b'\n', b'\r', 0, bytes)
}

pub(crate) fn count_lines(bytes: &[u8]) -> u64 {
    bytecount::count(bytes, b'\n') as u64
}
