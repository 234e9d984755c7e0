//! Reasons about state-dict keys and shapes, whether they come from an error message or from a checkpoint.
//!
//! [`Mismatch`] is how a checkpoint and a model disagree. [`Renaming`] is the change of keys that accounts for most of
//! that, [`diagnose`] names the mechanism behind it, and [`fold`] shortens a list of keys for people to read.

mod check;
mod diagnosis;
mod difference;
mod folding;
mod mismatch;
mod renaming;
mod shapes;
#[cfg(test)]
mod tests;

pub(crate) use check::CHECK;
pub(crate) use diagnosis::diagnose;
pub use difference::Difference;
pub use folding::fold;
pub use mismatch::{Mismatch, Reshaped};
pub(crate) use renaming::without_wrappers;
pub use renaming::{Affixes, Renaming};

/// The renaming that explains the missing and unexpected keys in an error from `load_state_dict`.
pub fn renaming_in(message: &str) -> Option<Renaming> {
    Mismatch::parse(message).renaming()
}
