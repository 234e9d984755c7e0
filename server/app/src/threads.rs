//! Threads with stacks deep enough for analysis, as parsing and walking Python both recurse.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};

/// Address space only: a page is backed by memory once it is used.
pub const STACK_BYTES: usize = 64 << 20;

/// A login node has hundreds of cores and is shared, and reading gains little beyond this many.
const MOST_WORKERS: usize = 16;
/// Its stack, the allocator's arena for it, and room to work.
const ADDRESS_SPACE_PER_WORKER: u64 = 512 << 20;

pub fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    Builder::new().name(name.to_owned()).stack_size(STACK_BYTES).spawn(work)
}

/// Sets up rayon's global pool. Call it once, from a thread of [`spawn`], before any parallel work.
pub fn start_workers() -> Result<(), rayon::ThreadPoolBuildError> {
    workers(MOST_WORKERS).use_current_thread().build_global()
}

/// Does the work in a pool of its own, for a command that analyses on several threads or more than once.
pub fn with_workers<T: Send>(most: usize, work: impl FnOnce() -> T + Send) -> Result<T, rayon::ThreadPoolBuildError> {
    Ok(workers(most.min(MOST_WORKERS)).build()?.install(work))
}

fn workers(most: usize) -> rayon::ThreadPoolBuilder {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let affordable = memory_limit().map_or(usize::MAX, |bytes| (bytes / ADDRESS_SPACE_PER_WORKER).max(1) as usize);
    rayon::ThreadPoolBuilder::new().num_threads(cores.min(most).min(affordable)).stack_size(STACK_BYTES)
}

/// Login nodes often set `ulimit -v`, which counts stacks that are never touched.
#[cfg(unix)]
fn memory_limit() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current).min()
}

#[cfg(not(unix))]
fn memory_limit() -> Option<u64> {
    None
}

/// A panic is reported where it is caught, and must not spread to whoever locks next.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
