//! How regularly a log grows, and so how long a silence must be to mean something.

use std::time::{Duration, Instant};

/// Fewer writes than this show no habit.
const STEADY_BEATS: u32 = 4;
/// The pauses before these first writes are those of importing and loading, which a job does not make again.
const START_UP_BEATS: u32 = 2;
/// A silence counts once it is this many times the longest pause so far, such as an evaluation or a save.
const PAUSE_FACTOR: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    first: Instant,
    last: Instant,
    beats: u32,
    longest_pause: Duration,
}

impl Pace {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { first: now, last: now, beats: 0, longest_pause: Duration::ZERO }
    }

    pub fn beat(&mut self) {
        self.beat_at(Instant::now());
    }

    fn beat_at(&mut self, now: Instant) {
        if self.beats >= START_UP_BEATS {
            self.longest_pause = self.longest_pause.max(now - self.last);
        }
        self.last = now;
        self.beats = self.beats.saturating_add(1);
    }

    pub fn last_write(&self) -> Instant {
        self.last
    }

    /// Whether the pause since the last write is shorter than `shortest`, or than this log is known to make.
    pub fn may_be_pausing(&self, shortest: Duration) -> bool {
        self.last.elapsed() < shortest.max(self.longest_pause * PAUSE_FACTOR)
    }

    /// How long a silence is too long. `None` for a log that was never steady, as that of a short script is not.
    /// A terminal's job that `has_steps` was steady in any case: VS Code holds output back until it pauses for 50 ms.
    pub fn patience(&self, shortest: Duration, has_steps: bool) -> Option<Duration> {
        let is_steady = (has_steps || self.beats >= STEADY_BEATS) && self.last - self.first >= shortest / 2;
        is_steady.then(|| shortest.max(self.longest_pause * PAUSE_FACTOR))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patience_in_minutes(writes_at_minutes: &[u64]) -> Option<u64> {
        let mut pace = Pace::new();
        for minute in writes_at_minutes {
            pace.beat_at(pace.first + Duration::from_secs(minute * 60));
        }
        pace.patience(Duration::from_secs(600), false).map(|patience| patience.as_secs() / 60)
    }

    #[test]
    fn patience_follows_the_habit_of_the_log() {
        assert_eq!(patience_in_minutes(&[1, 2, 3, 4, 5, 6]), Some(10));
        assert_eq!(patience_in_minutes(&[1, 2, 22, 23, 24]), Some(60));
        assert_eq!(patience_in_minutes(&[0, 20, 21, 22, 23]), Some(10));
        assert_eq!(patience_in_minutes(&[0, 0, 0, 0, 1]), None);
        assert_eq!(patience_in_minutes(&[30, 60]), None);
    }

    #[test]
    fn many_steps_in_one_write_are_steady() {
        let (mut pace, shortest) = (Pace::new(), Duration::from_secs(600));
        pace.beat_at(pace.first + shortest);
        assert_eq!([false, true].map(|has_steps| pace.patience(shortest, has_steps)), [None, Some(shortest)]);
    }
}
