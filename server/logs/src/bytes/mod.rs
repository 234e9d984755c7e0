//! The stage that touches every byte, and so decides the speed of a scan.

mod decoder;
mod excerpts;
mod triggers;

pub(crate) use decoder::Decoder;
pub(crate) use excerpts::{Excerpts, Segment};
pub use triggers::Triggers;
