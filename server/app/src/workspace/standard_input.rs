//! Standard input that Ctrl+C ends, so that `kubectl logs -f POD | firstfault check -` can be asked for its verdict
//! while the job hangs.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use signal_hook::consts::SIGINT;
use signal_hook::flag;

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_AHEAD: usize = 8;
const POLL: Duration = Duration::from_millis(100);

pub struct StandardInput {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    /// Once it is set, Ctrl+C ends the process again.
    is_over: Arc<AtomicBool>,
}

impl StandardInput {
    pub fn open() -> io::Result<Self> {
        let is_over = Arc::new(AtomicBool::new(false));
        flag::register_conditional_default(SIGINT, Arc::clone(&is_over))?;
        flag::register(SIGINT, Arc::clone(&is_over))?;

        // On a thread, since a signal does not end a read that is waiting.
        let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
        let mut buffer = vec![0; CHUNK_BYTES];
        let mut next_chunk = move || io::stdin().read(&mut buffer).map(|len| buffer[..len].to_vec());
        std::thread::Builder::new().spawn(move || {
            std::iter::repeat_with(&mut next_chunk)
                .take_while(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty))
                .try_for_each(|chunk| sender.send(chunk))
        })?;
        Ok(Self { chunks, current: Cursor::default(), is_over })
    }
}

impl Read for StandardInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = self.current.read(buffer)?;
            if len > 0 || buffer.is_empty() || self.is_over.load(Ordering::Relaxed) {
                return Ok(len);
            }
            match self.chunks.recv_timeout(POLL) {
                Ok(chunk) => self.current = Cursor::new(chunk?),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => self.is_over.store(true, Ordering::Relaxed),
            }
        }
    }
}
