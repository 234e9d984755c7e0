//! The threads that read and analyse. Few, whatever the machine: it may be a login node that hundreds share.

use std::panic::{self, AssertUnwindSafe};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::threads::STACK_BYTES;

pub const READERS: usize = 2;
const ANALYSTS: usize = 2;

/// Two pools, so that a keystroke never waits behind a long log.
pub struct Workers {
    pub readers: ThreadPool,
    pub analysts: ThreadPool,
}

impl Workers {
    pub fn start() -> anyhow::Result<Self> {
        let pool = |name: &'static str, threads| {
            ThreadPoolBuilder::new()
                .num_threads(threads)
                .stack_size(STACK_BYTES)
                .thread_name(move |index| format!("{name}-{index}"))
                .panic_handler(|_| tracing::error!("a worker panicked"))
                .build()
        };
        Ok(Self { readers: pool("reader", READERS)?, analysts: pool("analyst", ANALYSTS)? })
    }
}

/// Runs `work`, and turns a panic into a message for the user.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let reason = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        format!("a bug in firstfault stopped the analysis: {}", reason.unwrap_or("no reason given"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_message_and_the_pool_goes_on() {
        let pool = Workers::start().unwrap().analysts;
        let outcome: Result<(), _> = pool.install(|| attempt(|| panic!("index {} is out of range", 7)));
        assert!(outcome.unwrap_err().ends_with("index 7 is out of range"));
        assert_eq!(pool.install(|| attempt(|| 1)), Ok(1));
    }
}
