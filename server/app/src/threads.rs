//! Threads with stacks deep enough for analysis, as parsing and walking Python both recurse.

use std::io;
use std::thread::{Builder, JoinHandle};

/// Address space only: a page is backed by memory once it is used.
pub const STACK_BYTES: usize = 64 << 20;

/// A login node has hundreds of cores and is shared, and reading gains little beyond this many.
const MOST_WORKERS: usize = 16;

pub fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    Builder::new().name(name.to_owned()).stack_size(STACK_BYTES).spawn(work)
}

/// Sets up rayon's global pool. Call it once, before any parallel work.
pub fn start_workers() -> Result<(), rayon::ThreadPoolBuildError> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    rayon::ThreadPoolBuilder::new().num_threads(cores.min(MOST_WORKERS)).stack_size(STACK_BYTES).build_global()
}
