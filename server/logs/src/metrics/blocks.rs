//! Decides which lines of a long log are read for their numbers.
//!
//! The log is cut into blocks. The first megabyte and the last, unfinished block are read whole. Of each block between, only the end
//! is read, and less of it the longer the log gets. When that end differs from what came before, as when the loss has
//! turned NaN, the whole block is read after all, which gives the very line where the change set in.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use rustc_hash::FxHashMap;

use super::lines::{Layout, read_segment};
use super::meaning::Glossary;
use super::{Reading, Report};
use crate::bytes::{count_lines, next_end, previous_end};

const BLOCK_BYTES: usize = 128 << 10;
const WHOLLY_READ_BYTES: u64 = 1 << 20;
const LEAST_WINDOW_BYTES: usize = 200;
/// How many lines are picked out of a block by a word in them.
const MOST_PICKED: usize = 24;
/// How many blocks are read whole for each kind of change. A noisy loss would otherwise have them all read.
const REREADS: [u8; 2] = [32, 12];
const LARGE_CHANGE: f64 = 3.0;
const MOST_FORMS: usize = 64;

static LOSS: LazyLock<Finder> = LazyLock::new(|| Finder::new("oss"));
static CHECKPOINT: LazyLock<Finder> = LazyLock::new(|| Finder::new("ckpoint"));

#[derive(Clone, Debug, Default)]
pub(super) struct Blocks {
    block: Vec<u8>,
    bytes_before: u64,
    lines_before: u64,
    /// Through the end of the stretch that was read last.
    lines_read: u64,
    layout: Layout,
    glossary: Glossary,
    /// The last reading of each form.
    latest: FxHashMap<u64, Reading>,
    rereads: [u8; 2],
    /// Some loss is not called so on its line, as in a table's row.
    has_unnamed_loss: bool,
}

#[derive(Clone, Copy)]
enum Change {
    Breakdown,
    Jump,
}

impl Blocks {
    pub(super) fn feed(&mut self, mut text: &[u8], visit: &mut dyn FnMut(Report)) {
        while !text.is_empty() {
            // A block ends with the first segment that reaches its size, or else at twice that size.
            let least = BLOCK_BYTES.saturating_sub(self.block.len());
            let most = 2 * BLOCK_BYTES - self.block.len();
            let beyond = text.get(least..most.min(text.len())).unwrap_or_default();
            let end = next_end(beyond).map(|end| least + end + 1).or((text.len() >= most).then_some(most));
            let (own, rest) = text.split_at(end.unwrap_or(text.len()));
            self.block.extend_from_slice(own);
            if end.is_some() {
                self.close_block(visit);
            }
            text = rest;
        }
    }

    pub(super) fn has_met_loss(&self) -> bool {
        let is_named = |word: &str| memchr::memmem::find(&self.block, word.as_bytes()).is_some();
        !self.latest.is_empty() || ["oss", "OSS", "trl", "nll"].into_iter().any(is_named)
    }

    pub(super) fn finish(mut self, visit: &mut dyn FnMut(Report)) {
        // A line that is still being written may stop in the middle of a number, or of a word such as `info`.
        let last = previous_end(&self.block).map_or(0, |end| end + 1);
        if last < self.block.len() && self.block[..last].ends_with(b"\n") {
            let cut = self.block[last..].iter().rposition(|byte| b" ,|]}\t".contains(byte));
            let is_whole = self.block.ends_with(b" nan");
            self.block.truncate(if is_whole { self.block.len() } else { cut.map_or(last, |cut| last + cut + 1) });
        }
        let mut layout = self.layout.clone();
        self.read(&[(0, self.block.len())], &mut layout).into_iter().for_each(visit);
    }

    fn close_block(&mut self, visit: &mut dyn FnMut(Report)) {
        let mut layout = self.layout.clone();
        let mut reports = self.sample(&mut layout);
        if reports.is_none() {
            layout = self.layout.clone();
        }
        let whole = [(0, self.block.len())];
        for report in reports.take().unwrap_or_else(|| self.read(&whole, &mut layout)) {
            if let Report::Loss(reading) = &report
                && (self.latest.len() < MOST_FORMS || self.latest.contains_key(&reading.form.id))
            {
                self.has_unnamed_loss |= !reading.text.contains("oss");
                self.latest.insert(reading.form.id, reading.clone());
            }
            visit(report);
        }
        self.layout = layout;
        self.bytes_before += self.block.len() as u64;
        self.lines_before = self.lines_read;
        self.block.clear();
    }

    /// `None` when the whole block is to be read.
    fn sample(&mut self, layout: &mut Layout) -> Option<Vec<Report>> {
        if self.bytes_before < WHOLLY_READ_BYTES {
            return None;
        }
        let share = (WHOLLY_READ_BYTES as f64 / self.bytes_before as f64).powi(2);
        let window = ((BLOCK_BYTES as f64 * share) as usize).max(LEAST_WINDOW_BYTES);
        let (start, _) = self.segment_around(self.block.len().saturating_sub(window));
        let mut stretches = self.segments_with(&CHECKPOINT, start);
        if !self.has_unnamed_loss && LOSS.find(&self.block[start..]).is_none() {
            stretches.extend(self.segments_with(&LOSS, start));
            stretches.sort_unstable();
            stretches.dedup();
        }
        stretches.push((start, self.block.len()));
        let reports = self.read(&stretches, layout);

        let changes = reports.iter().filter_map(|report| match report {
            Report::Loss(reading) => change(self.latest.get(&reading.form.id), reading),
            _ => None,
        });
        let affordable = changes.map(|change| change as usize).find(|&kind| self.rereads[kind] < REREADS[kind]);
        let Some(kind) = affordable else { return Some(reports) };
        self.rereads[kind] += 1;
        None
    }

    /// The first segments before `end` that hold a word.
    fn segments_with(&self, word: &Finder<'_>, end: usize) -> Vec<(usize, usize)> {
        let mut found = Vec::new();
        let mut from = 0;
        // A word on every line is read no more often than the log's length allows.
        let most = (MOST_PICKED as u64 * 16 * WHOLLY_READ_BYTES / self.bytes_before).clamp(2, MOST_PICKED as u64);
        while (found.len() as u64) < most
            && let Some(at) = self.block.get(from..end).and_then(|text| word.find(text))
        {
            let segment = self.segment_around(from + at);
            from = segment.1;
            found.push(segment);
        }
        found
    }

    fn segment_around(&self, at: usize) -> (usize, usize) {
        let start = previous_end(&self.block[..at]).map_or(0, |end| end + 1);
        (start, next_end(&self.block[at..]).map_or(self.block.len(), |end| at + end + 1))
    }

    /// `stretches` are whole segments, in order, and the last one ends the block.
    fn read(&mut self, stretches: &[(usize, usize)], layout: &mut Layout) -> Vec<Report> {
        let mut reports = Vec::new();
        let (mut at, mut line) = (0, self.lines_before + 1);
        for &(start, end) in stretches {
            if start > at {
                line += count_lines(&self.block[at..start]);
                layout.note_gap();
            }
            at = start;
            while at < end {
                let length = next_end(&self.block[at..end]).unwrap_or(end - at);
                let (segment, rest) = self.block[at..end].split_at(length);
                if !is_drawn_again(segment, rest) {
                    read_segment(segment, line, layout, &mut self.glossary, &mut reports);
                }
                line += u64::from(self.block.get(at + length) == Some(&b'\n'));
                at += length + 1;
            }
        }
        self.lines_read = line - 1;
        reports
    }
}

/// Whether a bar is at once drawn again at the same count, as by another rank or for a new loss. Only the last counts.
fn is_drawn_again(bar: &[u8], rest: &[u8]) -> bool {
    static GAUGE: LazyLock<Finder> = LazyLock::new(|| Finder::new("%|"));
    let Some((rest, gauge)) = rest.strip_prefix(b"\r").and_then(|rest| Some((rest, GAUGE.find(bar)?))) else {
        return false;
    };
    let Some(count_end) = memchr::memchr(b'[', &bar[gauge..]).map(|at| gauge + at + 1) else { return false };
    let next = &rest[..next_end(rest).unwrap_or(0)];
    next.starts_with(&bar[..count_end]) && next.ends_with(b"]") && LOSS.find(next).is_some()
}

fn change(before: Option<&Reading>, after: &Reading) -> Option<Change> {
    let state = |reading: &Reading| {
        let numbers = [Some(reading.loss), reading.values.gradient_norm, reading.values.learning_rate];
        numbers.map(|number| number.map(|number| (number.is_finite(), number == 0.0)))
    };
    let Some(before) = before else { return Some(Change::Jump) };
    if before.loss.is_finite() != after.loss.is_finite() {
        return Some(Change::Breakdown);
    }
    let is_far = |a: f64, b: f64| a.abs() > LARGE_CHANGE * b.abs() || b.abs() > LARGE_CHANGE * a.abs();
    let rates = before.values.learning_rate.zip(after.values.learning_rate);
    let has_gone_back = after.counters.epoch.is_none() && after.counters.step < before.counters.step;
    let has_jumped = is_far(before.loss, after.loss) || rates.is_some_and(|(a, b)| is_far(a, b)) || has_gone_back;
    (has_jumped || state(before) != state(after)).then_some(Change::Jump)
}
