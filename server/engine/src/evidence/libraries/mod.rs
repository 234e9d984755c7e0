//! The libraries that a job used: those that are installed here, read as files, and else what their history says.
//!
//! [`Environment::find`] looks for the job's environment and checks it against the traceback. An [`Api`] says which names
//! one module, class or call accepts, and why it lacks one.

mod api;
mod environment;
mod files;
mod metadata;
#[cfg(test)]
mod tests;

pub use api::{Api, Lack, Standing};
pub use environment::{Environment, EnvironmentHints, Fit, LibraryFrame, Search, stores_of};
pub(crate) use files::Files;
pub use metadata::Distribution;
