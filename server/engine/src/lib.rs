//! Turns evidence into incidents. Does no I/O and knows no LSP type: the app hands in bytes, source text and a
//! [`Storage`], and renders the [`Report`].
//!
//! The way through is [`scan::LogScan`] for each log, then [`analyse`], which groups logs into jobs, attributes each
//! job's failure, and joins it to the [`source::Sources`] and the checkpoints.

mod analysis;
pub mod attribution;
mod checks;
mod fixes;
mod inputs;
pub mod keys;
mod link;
pub mod proof;
pub mod report;
pub mod rules;
pub mod scan;
pub mod source;
mod suppress;
mod version;
pub mod wording;

pub use analysis::{Analysis, analyse, join};
pub use firstfault_checkpoint as checkpoint;
pub use firstfault_checkpoint::Storage;
pub use firstfault_logs::display_line;
pub use inputs::Inputs;
pub use report::Report;
