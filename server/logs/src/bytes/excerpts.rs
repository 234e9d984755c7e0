//! Picks the segments worth parsing. The rest of the log is only searched, its lines counted and its last steps kept.

use std::sync::Arc;

use super::repeats::Repeats;
use super::skipped_steps::SkippedSteps;
use super::{StepTest, Triggers, count_lines, next_end, previous_end};
use crate::MOST_BYTES_KEPT;

/// How much is read at the start of the log, before each trigger and the end, and after each trigger.
const HEAD_BYTES: u64 = 32 << 10;
const BEFORE_BYTES: usize = 4 << 10;
const AFTER_BYTES: u64 = 8 << 10;
/// After this many triggers the log is a flood of errors, and only a line or two is read around each further one.
const FLOOD: u64 = 20_000;
const BEFORE_BYTES_IN_FLOOD: usize = 200;
const AFTER_BYTES_IN_FLOOD: u64 = 200;
/// A new traceback may have many frames in common with a stale one, so stale lines count for this long after a fresh one.
const FRESH_BYTES: u64 = 32 << 10;

/// How far an overlong segment may grow between cuts, so that cutting stays linear.
const CUT_SLACK: usize = 4 << 20;
const KEPT_AFTER_CUT: usize = 1 << 20;

/// The text between two of `\n`, `\r` and NUL. A progress bar that never ends its line is many short segments.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment<'a> {
    pub(crate) bytes: &'a [u8],
    /// Counts from 1. Only `\n` ends a line.
    pub(crate) line: u64,
    pub(crate) follows_gap: bool,
}

/// Returns whether the text after the segment is wanted.
type Visit<'a> = dyn FnMut(Segment<'_>) -> bool + 'a;

/// Holds `handled <= searched <= whole <= buffer.len()`, and each of the three is the start of a segment.
#[derive(Clone, Debug)]
pub(crate) struct Excerpts {
    triggers: Arc<Triggers>,
    step_test: StepTest,
    buffer: Vec<u8>,
    /// The offset of the buffer in the log.
    base: u64,
    /// All before it was visited or skipped.
    handled: usize,
    /// No unvisited trigger lies before it.
    searched: usize,
    /// The start of the unfinished segment.
    whole: usize,
    /// Segments that start before this offset in the log are visited.
    wanted_until: u64,
    triggered: u64,
    repeats: Repeats,
    /// The offset of the last wanted segment that was not stale.
    last_fresh: u64,
    line: u64,
    at_line_start: bool,
    follows_gap: bool,
    skipped_steps: SkippedSteps,
    cut_lines: Vec<u64>,
}

impl Excerpts {
    pub(crate) fn new(triggers: Arc<Triggers>, step_test: StepTest) -> Self {
        Self {
            triggers,
            step_test,
            buffer: Vec::new(),
            base: 0,
            handled: 0,
            searched: 0,
            whole: 0,
            wanted_until: HEAD_BYTES,
            triggered: 0,
            repeats: Repeats::default(),
            last_fresh: 0,
            line: 1,
            at_line_start: true,
            follows_gap: false,
            skipped_steps: SkippedSteps::default(),
            cut_lines: Vec::new(),
        }
    }

    pub(crate) fn feed(&mut self, piece: &[u8], visit: &mut Visit<'_>) {
        let Some((first, last)) = next_end(piece).zip(previous_end(piece)) else {
            self.buffer.extend_from_slice(piece);
            self.cut_unfinished(CUT_SLACK);
            return;
        };
        self.buffer.extend_from_slice(&piece[..first]);
        self.cut_unfinished(0);
        self.whole = self.buffer.len() + last - first + 1;
        self.buffer.extend_from_slice(&piece[first..]);

        self.visit_wanted(visit);
        while let Some(found) = self.triggers.find(&self.buffer[self.searched..self.whole]) {
            let start = previous_end(&self.buffer[..self.searched + found]).map_or(0, |end| end + 1);
            self.searched = self.end_of_stale(start);
            if self.searched > start {
                self.skip_stale(start);
                continue;
            }
            let is_brief = self.triggered >= FLOOD && self.base + (start as u64) < self.last_fresh + FRESH_BYTES;
            self.skip_to_context_of(start, if is_brief { BEFORE_BYTES_IN_FLOOD } else { BEFORE_BYTES });
            self.wanted_until = self.base + start as u64 + 1;
            self.visit_wanted(visit);
        }
        self.searched = self.whole;
        self.skip_to_context_of(self.whole, BEFORE_BYTES);
        self.discard_handled();
    }

    /// The end of the stale segments from `start` on.
    fn end_of_stale(&self, mut start: usize) -> usize {
        let mut last: &[u8] = &[];
        while self.repeats.has_stale() && start < self.whole {
            let rest = &self.buffer[start..self.whole];
            if last.is_empty() || !rest.starts_with(last) {
                let Some(length) = next_end(rest).filter(|&length| self.repeats.is_stale(&rest[..length])) else {
                    break;
                };
                last = &rest[..=length];
            }
            start += last.len();
        }
        start
    }

    /// Passes over a long run of stale lines, from `start` to where the search stands. None of them is a step.
    fn skip_stale(&mut self, start: usize) {
        if self.searched - start > 2 * BEFORE_BYTES {
            self.skip_to(start, true);
            self.skip_to(self.segment_before(self.searched, BEFORE_BYTES).unwrap_or(start), false);
        }
    }

    pub(crate) fn has_pending_trigger(&self) -> bool {
        let start = self.whole.max(self.buffer.len().saturating_sub(BEFORE_BYTES));
        self.triggers.find(&self.buffer[start..]).is_some()
    }

    /// Returns the lines that were cut.
    pub(crate) fn finish(mut self, visit: &mut Visit<'_>) -> Vec<u64> {
        if self.whole < self.buffer.len() {
            self.feed(b"\n", visit);
        }
        self.wanted_until = u64::MAX;
        self.visit_wanted(visit);
        self.visit_skipped_steps(visit);
        self.cut_lines
    }

    fn visit_wanted(&mut self, visit: &mut Visit<'_>) {
        while self.base + (self.handled as u64) < self.wanted_until
            && let Some(length) = next_end(&self.buffer[self.handled..self.whole])
        {
            let end = self.handled + length;
            // An empty segment in mid-line is half of a CRLF or part of a run of NULs, not a blank line.
            if length > 0 || self.at_line_start {
                let follows_gap = std::mem::take(&mut self.follows_gap);
                if follows_gap {
                    self.visit_skipped_steps(visit);
                }
                if visit(Segment { bytes: &self.buffer[self.handled..end], line: self.line, follows_gap }) {
                    self.want_text_after(end);
                }
            }
            self.at_line_start = self.buffer[end] == b'\n';
            self.line += u64::from(self.at_line_start);
            self.handled = end + 1;
        }
        self.searched = self.searched.max(self.handled);
    }

    /// `end` is that of the segment that was just visited.
    fn want_text_after(&mut self, end: usize) {
        self.triggered += 1;
        let (segment, offset) = (&self.buffer[self.handled..end], self.base + end as u64);
        if !self.repeats.count(segment, self.triggered >= FLOOD) {
            self.last_fresh = offset;
        }
        let is_in_traceback = || segment.ends_with(b":") || segment.windows(2).take(40).any(|pair| pair == b"  ");
        let context = match offset - self.last_fresh {
            ..FRESH_BYTES if self.triggered < FLOOD => AFTER_BYTES,
            ..FRESH_BYTES => AFTER_BYTES_IN_FLOOD,
            // A traceback that was begun is read to its end.
            since if since < 2 * FRESH_BYTES && is_in_traceback() => 3,
            _ => 0,
        };
        self.wanted_until = self.wanted_until.max(offset + context);
    }

    fn visit_skipped_steps(&mut self, visit: &mut Visit<'_>) {
        for step in self.skipped_steps.take() {
            visit(Segment { bytes: &step.bytes, line: step.line, follows_gap: true });
        }
    }

    /// Skips the segments that start too long before `start`.
    fn skip_to_context_of(&mut self, start: usize, context: usize) {
        if let Some(next) = self.segment_before(start, context) {
            self.skip_to(next, true);
        }
    }

    /// The first segment that starts within `context` of `start`, unless all that far back is handled.
    fn segment_before(&self, start: usize, context: usize) -> Option<usize> {
        let earliest = start.checked_sub(context).filter(|&earliest| earliest >= self.handled)?;
        Some(next_end(&self.buffer[earliest..start]).map_or(start, |end| earliest + end + 1))
    }

    fn skip_to(&mut self, next: usize, may_hold_steps: bool) {
        if next <= self.handled {
            return;
        }
        let skipped = &self.buffer[self.handled..next];
        self.line += count_lines(skipped);
        if may_hold_steps {
            self.skipped_steps.note(skipped, self.line, self.step_test, &self.triggers);
        }
        self.at_line_start = self.buffer[next - 1] == b'\n';
        self.handled = next;
        self.follows_gap = true;
    }

    fn discard_handled(&mut self) {
        if self.handled >= BEFORE_BYTES {
            self.buffer.drain(..self.handled);
            self.base += self.handled as u64;
            self.searched -= self.handled;
            self.whole -= self.handled;
            self.handled = 0;
        }
    }

    fn cut_unfinished(&mut self, slack: usize) {
        if self.buffer.len() - self.whole <= MOST_BYTES_KEPT + slack {
            return;
        }
        self.buffer.drain(self.whole + MOST_BYTES_KEPT - KEPT_AFTER_CUT..self.buffer.len() - KEPT_AFTER_CUT);
        let line = self.line + count_lines(&self.buffer[self.handled..self.whole]);
        if self.cut_lines.last() != Some(&line) {
            self.cut_lines.push(line);
        }
    }
}
