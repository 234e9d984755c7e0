//! Bytes to lines, prefixes and tracebacks. Knows no rule.
//!
//! A log passes through three stages, each streaming and bounded in memory:
//!
//! 1. `bytes` decodes it and skips all but the text around a [`Triggers`] literal, as `grep -B -A` does.
//! 2. `line` removes colour, unwraps JSON, and turns launcher prefixes into a [`Writer`].
//! 3. `record` joins each writer's lines into tracebacks and messages, and reads the stacks of a living job.
//!
//! [`Reader`] runs the first two and [`Assembler`] the third, so that the caller can see and amend each [`Line`] in
//! between. The result never depends on how the bytes were split into chunks.
//!
//! [`FormReader`] watches the same bytes. If they turn out to be a notebook, an export or a wrapped capture, it gives
//! back the text that the job printed, to be read in their place. [`MetricReader`] reads them too, for the losses and
//! other numbers of training.

mod bytes;
mod form;
mod line;
mod metrics;
mod record;
mod text;

use std::sync::Arc;

use bytes::{Decoder, Excerpts};
use line::Lines;

pub use bytes::Triggers;
pub use form::{FileLines, Form, FormReader, Unreadable};
pub use line::{Level, Line, Position, Stamp, Writer, display_line, level};
pub use metrics::{
    Counters, LossForm, Memory, MetricReader, Milestone, MilestoneKind, Reading, Report, Values, read_event_file,
};
pub use record::{Activity, DUMP_LITERALS, DUMP_MARK, Dump, DumpReader, Stack};
pub use record::{Assembler, Exception, Frame, Kind, Owner, Record, find_exception, split_exception};

/// The most that is kept of one line or one message. Past it, the middle is dropped.
pub const MOST_BYTES_KEPT: usize = 16 << 20;

/// An error that is printed more often than this may not be read every time.
pub const LEAST_REPEATS_READ: u64 = 64;

/// The literals that [`Assembler`] needs among the triggers.
pub const TRACEBACK_LITERALS: &[&str] = &[
    "most recent call",
    "─ Traceback",
    "\", line ",
    "Error: ",
    "Exception: ",
    "Exception ignored",
    "KeyboardInterrupt",
    "Fatal Python error",
    "Timeout (",
    "terminate called",
    "what(): ",
    "Traceback of forward call",
    "Stack trace of the failed collective",
];

/// Turns a log's bytes into the lines worth reading: its start, its end, the text around each trigger, and the last
/// steps of each stretch between those.
#[derive(Clone, Debug)]
pub struct Reader {
    decoder: Decoder,
    excerpts: Excerpts,
    lines: Lines,
}

impl Reader {
    pub fn new(triggers: Arc<Triggers>) -> Self {
        Self {
            decoder: Decoder::default(),
            excerpts: Excerpts::new(triggers.clone(), line::STEP_TEST),
            lines: Lines::new(triggers),
        }
    }

    /// `visit` returns whether it wants the lines that follow even if they hold no trigger.
    pub fn feed(&mut self, bytes: &[u8], visit: &mut dyn FnMut(Line<'_>) -> bool) {
        let Self { decoder, excerpts, lines } = self;
        decoder.feed(bytes, &mut |text| excerpts.feed(text, &mut |segment| lines.read(segment, visit)));
    }

    /// Whether the unfinished last line holds a trigger.
    pub fn has_pending_trigger(&self) -> bool {
        self.excerpts.has_pending_trigger()
    }

    /// Ends the log, and returns the numbers of the lines that were longer than [`MOST_BYTES_KEPT`].
    pub fn finish(self, visit: &mut dyn FnMut(Line<'_>) -> bool) -> Vec<u64> {
        let Self { decoder, mut excerpts, mut lines } = self;
        decoder.finish(&mut |text| excerpts.feed(text, &mut |segment| lines.read(segment, visit)));
        excerpts.finish(&mut |segment| lines.read(segment, visit))
    }
}
