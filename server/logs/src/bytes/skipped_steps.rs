//! The last training steps in a stretch of the log that is skipped. They are read all the same, so that a step which
//! was not parsed never counts as a step not taken.

use super::{Triggers, count_lines, previous_end};

/// Two show that a job went on, and how long one step takes.
const KEPT_STEPS: usize = 2;
/// Text is ruled out this much at a time, since a search is slow to start.
const WINDOW_BYTES: usize = 2 << 10;
/// Thousands of ranks may each report a step, and their lines are not all read.
const LINES_BEFORE_HALVING: usize = 8;

/// How steps are known, which is the next stage's business.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StepTest {
    /// False only for text in which no segment reports a step.
    pub(crate) may_hold: fn(&[u8]) -> bool,
    /// A value that is the same for all segments about one step.
    pub(crate) mark: fn(&[u8]) -> Option<u64>,
}

#[derive(Clone, Debug)]
pub(super) struct SkippedStep {
    mark: u64,
    pub(super) line: u64,
    pub(super) bytes: Vec<u8>,
}

/// The last line of each of the last steps, latest first.
#[derive(Clone, Debug, Default)]
pub(super) struct SkippedSteps(Vec<SkippedStep>);

impl SkippedSteps {
    /// `text` is whole segments, and `next_line` is the number of the line that follows it.
    pub(super) fn note(&mut self, text: &[u8], next_line: u64, test: StepTest, triggers: &Triggers) {
        // Stale errors are skipped too, and they may mention a step.
        let mark_of = |bytes: &[u8]| if triggers.find(bytes).is_some() { None } else { (test.mark)(bytes) };
        let mut repeats = 0;
        let mut found: Vec<SkippedStep> = Vec::new();
        let mut end = text.len();
        // The start of the window that may hold a step.
        let mut searched_from = end;
        while end > 0 && found.len() < KEPT_STEPS {
            if end <= searched_from {
                searched_from = segment_start(text, end.saturating_sub(WINDOW_BYTES));
                if !(test.may_hold)(&text[searched_from..end]) {
                    end = searched_from;
                    continue;
                }
            }
            let start = segment_start(text, end - 1);
            let bytes = &text[start..end - 1];
            end = start;
            match mark_of(bytes) {
                Some(mark) if found.iter().all(|later| later.mark != mark) => {
                    let line = next_line - count_lines(&text[start..]);
                    found.push(SkippedStep { mark, line, bytes: bytes.to_vec() });
                }
                Some(mark) if repeats == LINES_BEFORE_HALVING => {
                    (end, repeats) = (start_of_step(&text[..end], mark, mark_of), 0)
                }
                Some(_) => repeats += 1,
                None => {}
            }
        }
        self.0.retain(|earlier| found.iter().all(|later| later.mark != earlier.mark));
        self.0.splice(..0, found);
        self.0.truncate(KEPT_STEPS);
    }

    /// In the order of their lines.
    pub(super) fn take(&mut self) -> impl Iterator<Item = SkippedStep> + use<> {
        std::mem::take(&mut self.0).into_iter().rev()
    }
}

/// A place shortly after the first line about the step that the text ends with, found by halving.
fn start_of_step(text: &[u8], mark: u64, mark_of: impl Fn(&[u8]) -> Option<u64>) -> usize {
    let (mut low, mut high) = (0, text.len());
    while high - low > WINDOW_BYTES / 4 {
        let middle = segment_start(text, low.midpoint(high));
        if middle <= low {
            break;
        }
        let mut segments = text[middle..high].split(|byte| matches!(byte, b'\n' | b'\r' | 0));
        match segments.find_map(&mark_of) {
            Some(other) if other != mark => low = middle,
            _ => high = middle,
        }
    }
    high
}

fn segment_start(text: &[u8], inside: usize) -> usize {
    previous_end(&text[..inside]).map_or(0, |end| end + 1)
}
