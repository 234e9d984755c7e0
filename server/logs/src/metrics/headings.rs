//! Lines that say where training is, for the lines after them: `Epoch 3/10`, `[step=40/900]` or `Fold 2`.

use std::sync::LazyLock;

use regex::Regex;

use super::Counters;
use crate::text::head;

const MOST_STAGES: usize = 256;

#[derive(Clone, Debug, Default)]
pub(super) struct Headings {
    current: Counters,
    last_epoch: Option<u64>,
    stages: Vec<(u8, u64)>,
}

impl Headings {
    /// Returns whether a stage, a fold or a trial begins here.
    pub(super) fn read(&mut self, text: &str) -> bool {
        static COUNTER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i-u)\A[-=*#>\[ ]*(epoch|step)[ :=\[]*([0-9]+)(?:[/\], :]|\z)").expect("a valid pattern")
        });
        static STAGE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i-u)\b(stage|phase|fold|trial|curriculum)\b[a-z :=#\[]{0,24}([0-9]+)\b")
                .expect("a valid pattern")
        });
        let start = head(text, 100);
        let named = |found: regex::Captures<'_>| {
            Some((found[1].as_bytes()[0].to_ascii_lowercase(), found[2].parse::<u64>().ok()?))
        };
        match (!text.contains("oss")).then(|| COUNTER.captures(start)).flatten().and_then(named) {
            Some((b'e', epoch)) => {
                // `epoch: 90` in a list of settings is the number of them.
                let is_count = epoch <= 1 || self.last_epoch.is_some_and(|last| last != epoch);
                self.current.epoch = if is_count { Some(epoch as f64) } else { self.current.epoch };
                self.last_epoch = Some(epoch);
            }
            Some((_, step)) => self.current.step = Some(step),
            None => {}
        }
        // A number that was seen before is that of a pipeline's stage, or the like.
        let has_own_number = |found: &regex::Captures<'_>| {
            let words = found[0].to_ascii_lowercase();
            !["step", "epoch", "iter", "batch", "loss"].iter().any(|counter| words.contains(counter))
        };
        let stage = STAGE.captures(start).filter(has_own_number).and_then(named);
        let new = stage.filter(|stage| self.stages.len() < MOST_STAGES && !self.stages.contains(stage));
        self.stages.extend(new);
        new.is_some()
    }

    pub(super) fn current(&self) -> Counters {
        self.current
    }

    /// A step holds for one loss, and an epoch until the next.
    pub(super) fn note_loss(&mut self) {
        self.current.step = None;
    }

    pub(super) fn note_gap(&mut self) {
        self.current = Counters::default();
    }
}
