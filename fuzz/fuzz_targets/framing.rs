//! Any bytes give the same lines, prefixes and positions, however they are split into chunks.

#![no_main]

use std::sync::{Arc, LazyLock};

use firstfault_logs::{Line, Reader, TRACEBACK_LITERALS, Triggers};

static TRIGGERS: LazyLock<Arc<Triggers>> =
    LazyLock::new(|| Arc::new(Triggers::new(TRACEBACK_LITERALS.iter().copied())));

fn lines(bytes: &[u8], chunk_len: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut visit = |line: Line<'_>| {
        lines.push(format!("{line:?}"));
        line.text.starts_with(' ')
    };
    let mut reader = Reader::new(Arc::clone(&TRIGGERS));
    for chunk in bytes.chunks(chunk_len) {
        reader.feed(chunk, &mut visit);
    }
    reader.finish(&mut visit);
    lines
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let chunk_len = bytes.last().map_or(1, |&last| usize::from(last) + 1);
    assert_eq!(lines(bytes, usize::MAX), lines(bytes, chunk_len));
});
