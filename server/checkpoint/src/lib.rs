//! Reads what a checkpoint holds from its metadata alone, through [`Storage`]. Never executes a pickle.

mod limits;
pub mod pickle;
mod storage;

pub use storage::{EntryKind, ReadSeek, Storage};
