//! Any bytes parse or fail as a pickle, and what parses converts to JSON or fails, in bounded time and memory.

#![no_main]

use firstfault_checkpoint::pickle::Pickle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(pickle) = Pickle::read(bytes) {
        assert!(pickle.byte_len() <= bytes.len() as u64);
        let _ = pickle.to_json();
    }
});
