//! Gives one stream to two consumers, each on a thread of its own. Whichever is ahead does the reading, which keeps both
//! cores busy whatever the consumers cost.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;

use crate::threads::lock;

/// Small enough to stay in the processor's cache between the read and the search.
const CHUNK_BYTES: usize = 256 << 10;
const MOST_AHEAD: usize = 16;

struct Chunk {
    bytes: Vec<u8>,
    len: usize,
}

struct Queues<R> {
    /// Absent while one side reads.
    stream: Option<R>,
    /// For each side, what the other has read. `None` once the side has left.
    waiting: [Option<VecDeque<Arc<Chunk>>>; 2],
    spare: Vec<Vec<u8>>,
    end: Option<io::Result<()>>,
}

struct Shared<R> {
    queues: Mutex<Queues<R>>,
    changed: Condvar,
}

/// Dropping it, as in a panic, keeps the other side from waiting for it.
struct Side<'a, R> {
    shared: &'a Shared<R>,
    index: usize,
}

/// Both consumers get all that was read, also before an error.
pub fn fan_out(stream: impl Read + Send, here: impl FnMut(&[u8]), there: impl FnMut(&[u8]) + Send) -> io::Result<()> {
    let waiting = [Some(VecDeque::new()), Some(VecDeque::new())];
    let queues = Mutex::new(Queues { stream: Some(stream), waiting, spare: Vec::new(), end: None });
    let shared = &Shared { queues, changed: Condvar::new() };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || Side { shared, index: 1 }.serve(there))?;
        Side { shared, index: 0 }.serve(here);
        io::Result::Ok(())
    })?;
    lock(&shared.queues).end.take().unwrap_or(Ok(()))
}

impl<R: Read> Side<'_, R> {
    fn serve(self, mut consume: impl FnMut(&[u8])) {
        while let Some(chunk) = self.next() {
            consume(&chunk.bytes[..chunk.len]);
            if let Some(chunk) = Arc::into_inner(chunk) {
                lock(&self.shared.queues).spare.push(chunk.bytes);
            }
        }
    }

    fn next(&self) -> Option<Arc<Chunk>> {
        let (Shared { queues, changed }, other) = (self.shared, 1 - self.index);
        let mut state = lock(queues);
        let mut stream = loop {
            let own = state.waiting[self.index].as_mut()?;
            if let Some(chunk) = own.pop_front() {
                // Waking a thread is dear, so the other is let go only when it has much to do.
                if own.len() == MOST_AHEAD / 2 {
                    changed.notify_one();
                }
                return Some(chunk);
            }
            let lead = state.waiting[other].as_ref()?.len();
            if state.end.is_some() {
                return None;
            }
            if let Some(stream) = state.stream.take_if(|_| lead < MOST_AHEAD) {
                break stream;
            }
            state = changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        };
        let mut bytes = state.spare.pop().unwrap_or_else(|| vec![0; CHUNK_BYTES]);
        drop(state);

        let read = read_some(&mut stream, &mut bytes);
        let mut state = lock(queues);
        state.stream = Some(stream);
        changed.notify_one();
        let Ok(len @ 1..) = read else {
            state.end = Some(read.map(drop));
            return None;
        };
        let chunk = Arc::new(Chunk { bytes, len });
        state.waiting[other].as_mut()?.push_back(Arc::clone(&chunk));
        Some(chunk)
    }
}

impl<R> Drop for Side<'_, R> {
    fn drop(&mut self) {
        lock(&self.shared.queues).waiting[self.index] = None;
        self.shared.changed.notify_one();
    }
}

pub fn read_some(stream: &mut impl Read, chunk: &mut [u8]) -> io::Result<usize> {
    loop {
        match stream.read(chunk) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            read => return read,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives a byte at a time, and then fails.
    struct Trickle(std::ops::Range<u32>);

    impl Read for Trickle {
        fn read(&mut self, chunk: &mut [u8]) -> io::Result<usize> {
            chunk[0] = self.0.next().ok_or(io::ErrorKind::BrokenPipe)? as u8;
            Ok(1)
        }
    }

    #[test]
    fn both_sides_get_every_byte_in_order_and_the_error_is_kept() {
        let (mut here, mut there) = (Vec::<u8>::new(), Vec::<u8>::new());
        let outcome = fan_out(Trickle(0..50_000), |bytes| here.extend(bytes), |bytes| there.extend(bytes));
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
        assert!(here.iter().copied().eq((0..50_000).map(|number| number as u8)) && here == there);
    }

    #[test]
    fn a_panic_on_either_side_ends_both() {
        assert!(std::panic::catch_unwind(|| fan_out(io::repeat(0), |_| panic!("here"), |_| {})).is_err());
        assert!(std::panic::catch_unwind(|| fan_out(io::repeat(0), |_| {}, |_| panic!("there"))).is_err());
    }
}
