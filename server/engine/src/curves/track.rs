//! One curve of one rank, in bounded memory: a thinned history, the latest readings, and the streaks that reach its end.

use std::collections::VecDeque;
use std::sync::Arc;

use firstfault_logs::{Counters, LossForm, Reading, Values, Writer};

use super::level::median;

/// Losses that differ by less than this share are one value, printed with rounding noise.
const SAME_LOSS: f64 = 1e-4;
/// When the steps start again and the loss is this far from where it was, another run has begun.
const OTHER_LEVEL: f64 = 1.5;

/// How many readings a track keeps.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    pub history: usize,
    pub recent: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Sample {
    /// As [`super::Point::step`].
    pub step: u64,
    pub line: u64,
    pub text: Arc<str>,
    pub counters: Counters,
    pub loss: f64,
    pub is_rounded: bool,
    pub term: Option<f64>,
    pub values: Values,
}

/// The epoch and the step as they are printed, by which the readings of different ranks compare.
pub(crate) type Place = (Option<f64>, u64);

/// The readings at the end of a track that have one thing in common.
#[derive(Clone, Debug, Default)]
pub(super) struct Streak {
    pub first: Option<Sample>,
    pub length: u64,
    /// Of those that ended. What came and went before may go again.
    pub longest_earlier: u64,
}

/// How often a number went up, of the times that it moved.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moves {
    rises: u64,
    /// Falls that are too small to be a reset.
    dips: u64,
    all: u64,
}

/// The readings on either side of the last resume.
#[derive(Clone, Debug)]
pub(super) struct Resumption {
    pub line: u64,
    pub before: Vec<Sample>,
    pub after: Vec<Sample>,
}

#[derive(Clone, Debug)]
pub(super) struct Track {
    pub form: LossForm,
    pub writer: Writer,
    /// Of all the runs in the log.
    pub count: u64,
    pub count_in_run: u64,
    pub not_finite: Streak,
    /// The readings just before that streak.
    pub lead_up: Vec<Sample>,
    /// Such a streak that ended only because another run began.
    pub earlier_breakdown: Option<Sample>,
    pub zero_gradient: Streak,
    pub broken_gradient: Streak,
    pub zero_rate: Streak,
    pub same_loss: Streak,
    pub loss_moves: Moves,
    pub time_moves: Moves,
    pub resumption: Option<Resumption>,
    room: Room,
    /// Every `stride`th reading of the last run.
    history: Vec<Sample>,
    stride: u64,
    recent: VecDeque<Sample>,
    /// Held back, as the next line may be about the same step.
    pending: Option<Reading>,
    resumed_at: Option<u64>,
    /// A stage has begun since the last reading that was taken in.
    has_new_stage: bool,
}

impl Sample {
    pub fn place(&self) -> Place {
        (self.counters.epoch, self.counters.step.unwrap_or(self.step))
    }

    /// Trainer prints a loss of 0 in place of one that is not finite.
    pub fn is_broken(&self) -> bool {
        !self.loss.is_finite() || self.loss == 0.0 && self.values.gradient_norm.is_some_and(f64::is_nan)
    }
}

impl Streak {
    fn note(&mut self, holds: Option<bool>, sample: &Sample) {
        match holds {
            Some(true) => {
                self.first.get_or_insert_with(|| sample.clone());
                self.length += 1;
            }
            Some(false) => *self = Self { longest_earlier: self.longest_earlier.max(self.length), ..Self::default() },
            None => {}
        }
    }

    /// Its first reading, if it has `least` and is far longer than any before it.
    pub fn lasting(&self, least: u64) -> Option<&Sample> {
        self.first.as_ref().filter(|_| self.length >= least && self.length > self.longest_earlier * 3 / 2)
    }
}

impl Moves {
    fn note(&mut self, from: Option<f64>, to: Option<f64>) {
        if let Some((from, to)) = from.zip(to).filter(|(from, to)| from != to) {
            self.all += 1;
            self.rises += u64::from(to > from);
            self.dips += u64::from(to < from && to > 0.6 * from);
        }
    }

    /// As a running sum or a clock does, even one that is reset now and then.
    pub fn are_mostly_rises(self) -> bool {
        self.rises > 0 && self.rises * 10 >= self.all * 8 && (self.dips == 0 || self.all >= 30)
    }
}

impl Track {
    pub fn new(reading: &Reading, room: Room) -> Self {
        Self {
            form: reading.form.clone(),
            writer: reading.writer.clone(),
            count: 0,
            not_finite: Streak::default(),
            lead_up: Vec::new(),
            earlier_breakdown: None,
            zero_gradient: Streak::default(),
            broken_gradient: Streak::default(),
            zero_rate: Streak::default(),
            same_loss: Streak::default(),
            loss_moves: Moves::default(),
            time_moves: Moves::default(),
            resumption: None,
            room,
            history: Vec::new(),
            stride: 1,
            count_in_run: 0,
            recent: VecDeque::new(),
            pending: None,
            resumed_at: None,
            has_new_stage: false,
        }
    }

    /// `resumed_at` is the line of the last resume in the log so far.
    pub fn add(&mut self, reading: Reading, resumed_at: Option<u64>) {
        let is_repeat = |pending: &&mut Reading| {
            // A bar that has finished shows the same count in every epoch.
            let is_other_bar =
                reading.form.is_redrawn && reading.line > pending.line + 1 && reading.counters.epoch.is_none();
            reading.counters.step.is_some() && pending.counters == reading.counters && !is_other_bar
        };
        if let Some(pending) = self.pending.as_mut().filter(is_repeat) {
            // Ranks without labels print one step in turn, and a NaN on any of them counts.
            if reading.form.is_redrawn || pending.loss.is_finite() && !reading.loss.is_finite() {
                *pending = reading;
            }
            return;
        }
        self.settle();
        if let Some(line) = resumed_at.filter(|_| resumed_at != self.resumed_at) {
            self.resumption =
                Some(Resumption { line, before: self.recent.iter().cloned().collect(), after: Vec::new() });
        }
        (self.pending, self.resumed_at) = (Some(reading), resumed_at);
    }

    pub fn begin_stage(&mut self) {
        self.settle();
        self.has_new_stage = self.count > 0;
    }

    /// Numbers that were printed on a line of their own.
    pub fn add_beside(&mut self, values: &Values) {
        self.pending.iter_mut().for_each(|pending| pending.values.fill_from(values));
    }

    /// Takes in the reading that was held back.
    pub fn settle(&mut self) {
        let Some(Reading { line, text, counters, loss, is_rounded, term, values, .. }) = self.pending.take() else {
            return;
        };
        let mut sample = Sample { step: 0, line, text, counters, loss, is_rounded, term, values };
        let has_resumed = self.resumption.as_ref().is_some_and(|resumption| resumption.after.is_empty());
        let is_new_run = std::mem::take(&mut self.has_new_stage) && !has_resumed || self.starts_another_run(&sample);
        if is_new_run {
            let breakdown = self.not_finite.lasting(3).filter(|_| !sample.is_broken() && !self.form.is_redrawn);
            self.earlier_breakdown = breakdown.cloned().or(self.earlier_breakdown.take());
            (self.history, self.recent, self.stride, self.count_in_run) = (Vec::new(), VecDeque::new(), 1, 0);
            self.resumption.take_if(|_| !has_resumed);
            self.resumption.iter_mut().for_each(|resumption| resumption.before.clear());
            self.same_loss = Streak::default();
        } else if has_resumed {
            self.rewind_to(&sample);
        }
        sample.step = self.step_of(counters);
        self.note_streaks(&sample);
        // What ended with an earlier attempt did not go away by itself.
        if has_resumed || is_new_run && !self.form.is_redrawn {
            for streak in
                [&mut self.not_finite, &mut self.zero_gradient, &mut self.broken_gradient, &mut self.zero_rate]
            {
                streak.longest_earlier = 0;
            }
        }
        if let Some(resumption) = self.resumption.as_mut().filter(|it| it.after.len() < self.room.recent) {
            resumption.after.push(sample.clone());
        }
        self.keep(sample);
    }

    fn starts_another_run(&self, sample: &Sample) -> bool {
        let Some((first, last)) = self.history.first().zip(self.recent.back()) else { return false };
        let (now, before, start) = (sample.counters, last.counters, first.counters);
        if now.epoch != before.epoch {
            return now.epoch.is_some() && now.epoch < before.epoch && now.epoch <= start.epoch;
        }
        if now.step.is_none() || now.step >= before.step || now.step > start.step.max(Some(1)) {
            return false;
        }
        // Without an epoch on the line, the steps may only have started again with the next one.
        let level = median(&Vec::from_iter(self.recent.iter().rev().take(5).map(|sample| sample.loss)));
        !(sample.loss.abs() <= OTHER_LEVEL * level.abs() && level.abs() <= OTHER_LEVEL * sample.loss.abs())
    }

    /// Forgets the steps after the checkpoint, which the resumed job takes again.
    fn rewind_to(&mut self, sample: &Sample) {
        let place = |sample: &Sample| (sample.counters.epoch, sample.counters.step);
        if sample.counters != Counters::default() {
            self.history.retain(|kept| place(kept) < place(sample));
            self.recent.retain(|kept| place(kept) < place(sample));
            if let (true, Some(last)) = (self.recent.is_empty(), self.history.last()) {
                self.recent.push_back(last.clone());
            }
            self.resumption.iter_mut().for_each(|it| it.before = self.recent.iter().cloned().collect());
        }
    }

    fn step_of(&self, counters: Counters) -> u64 {
        let count = |counters: Counters| {
            counters.step.or(counters.epoch.filter(|epoch| epoch.fract() == 0.0).map(|epoch| epoch as u64))
        };
        let Some(last) = self.recent.back() else { return count(counters).unwrap_or(1) };
        let is_alike = counters.step.is_some() == last.counters.step.is_some();
        let gained = match (count(last.counters), count(counters)) {
            (Some(before), Some(now)) if is_alike && now > before => now - before,
            // A new epoch, unless ranks have only printed out of turn.
            (Some(before), Some(now)) if is_alike && counters.step.is_some() && now <= before / 2 => now.max(1),
            _ => 1,
        };
        last.step.saturating_add(gained)
    }

    fn note_streaks(&mut self, sample: &Sample) {
        let Values { gradient_norm, learning_rate, step_time, .. } = sample.values;
        if sample.is_broken() && self.not_finite.length == 0 {
            self.lead_up = self.recent.iter().cloned().collect();
        }
        self.not_finite.note(Some(sample.is_broken()), sample);
        self.zero_gradient.note(gradient_norm.map(|norm| norm == 0.0), sample);
        self.broken_gradient.note(gradient_norm.map(|norm| !norm.is_finite()), sample);
        self.zero_rate.note(learning_rate.map(|rate| rate == 0.0), sample);
        let is_same = |first: &Sample| (sample.loss - first.loss).abs() <= SAME_LOSS * first.loss.abs();
        self.same_loss.note(self.same_loss.first.as_ref().map(is_same).filter(|is_same| !is_same), sample);
        self.same_loss.note(Some(true), sample);
        if let Some(last) = self.recent.back() {
            self.loss_moves.note(Some(last.loss), Some(sample.loss));
            self.time_moves.note(last.values.step_time, step_time);
        }
    }

    fn keep(&mut self, sample: Sample) {
        if self.count_in_run.is_multiple_of(self.stride) {
            self.history.push(sample.clone());
        }
        if self.history.len() > self.room.history {
            // Later parts of a long log are read more thinly, so the history is evened out by its steps.
            let span = sample.step.saturating_sub(self.history[0].step);
            let (gap, mut next) = (span.div_ceil(self.room.history as u64 / 2).max(1), 0);
            self.history.retain(|kept| (kept.step >= next).then(|| next = kept.step.saturating_add(gap)).is_some());
            let pace =
                self.recent.front().map_or(1, |old| sample.step.saturating_sub(old.step) / self.recent.len() as u64);
            self.stride = (gap / pace.max(1)).clamp(1, 16);
        }
        if self.recent.len() == self.room.recent {
            self.recent.pop_front();
        }
        self.recent.push_back(sample);
        self.count += 1;
        self.count_in_run += 1;
    }

    /// Of the latest reading, even if that is held back.
    pub fn current_step(&self) -> Option<u64> {
        self.pending.as_ref().map(|pending| self.step_of(pending.counters))
    }

    pub fn last(&self) -> Option<&Sample> {
        self.recent.back()
    }

    /// What is kept of the last run, in order.
    pub fn samples(&self) -> Vec<&Sample> {
        let is_older = |kept: &&Sample| self.recent.front().is_some_and(|first| kept.step < first.step);
        self.history.iter().take_while(is_older).chain(&self.recent).collect()
    }

    pub fn samples_before(&self, line: u64) -> Vec<&Sample> {
        self.samples().into_iter().filter(|sample| sample.line < line).collect()
    }

    /// From that line on.
    pub fn samples_since(&self, line: u64) -> Vec<&Sample> {
        self.samples().into_iter().filter(|sample| sample.line >= line).collect()
    }

    pub fn last_finite(&self) -> Option<&Sample> {
        if self.not_finite.first.is_some() { self.lead_up.last() } else { self.last() }
    }
}
