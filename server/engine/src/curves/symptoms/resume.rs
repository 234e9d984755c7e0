//! A resume that lost state: the schedule starts again, or the loss jumps for good.
//!
//! Healthy: a resume in the middle of warm-up, a cyclic schedule, and fine-tuning that counts its steps from 0.

use super::{Finding, figure, losses, when};
use crate::catalogue::RuleId;
use crate::curves::level::{median, noise};
use crate::curves::track::{Resumption, Sample, Track};
use crate::terms::Severity;

const LEAST_READINGS: usize = 8;
const JUMP: f64 = 1.25;

pub(super) fn find(track: &Track) -> Option<Finding> {
    let resumption = track.resumption.as_ref()?;
    let onset = resumption.after.first()?;
    let jump = loss_jump(track, resumption);
    let Some(schedule) = warm_up_from_zero(resumption).or_else(|| rate_jump(track, resumption)) else {
        let (before, after) = jump?;
        let finding = Finding::new(RuleId::LossJumpedAtResume, Severity::Warning, track, onset);
        return Some(finding.with("before", figure(before)).with("after", figure(after)));
    };
    let jump = jump.map(|(before, after)| format!("the loss went from about {} to {}", figure(before), figure(after)));
    Some(
        Finding::new(RuleId::ScheduleRestartedAtResume, Severity::Warning, track, onset)
            .noting([schedule])
            .noting(jump),
    )
}

fn rates(samples: &[Sample]) -> Vec<(&Sample, f64)> {
    samples.iter().filter_map(|sample| Some((sample, sample.values.learning_rate?))).collect()
}

/// The rate climbs along a line that meets zero at the resume, and not at the start of training.
fn warm_up_from_zero(resumption: &Resumption) -> Option<String> {
    let [(first, low), (second, high), ..] = rates(&resumption.after)[..] else { return None };
    let interval = second.step.saturating_sub(first.step) as f64;
    let steps_since_zero = low * interval / (high - low);
    let has_trained = match resumption.before.last() {
        Some(last) => last.values.learning_rate.is_some_and(|before| low < 0.5 * before),
        None if first.counters.epoch.is_some_and(|epoch| epoch >= 2.0) => true,
        None => first.counters.step.is_some_and(|step| step as f64 >= 5.0 * interval),
    };
    (high > low && steps_since_zero <= 2.0 * interval && has_trained).then(|| {
        let before = resumption.before.last().and_then(|last| last.values.learning_rate);
        let before = before.map(|rate| format!(", where it had been {}", figure(rate))).unwrap_or_default();
        format!(
            "the learning rate is {} at {} and {} at {}{before}",
            figure(low),
            when(first),
            figure(high),
            when(second)
        )
    })
}

/// The rate is back at its first value, and has never gone up in this way before.
fn rate_jump(track: &Track, resumption: &Resumption) -> Option<String> {
    let (before, (first, after)) = (rates(&resumption.before).last()?.1, *rates(&resumption.after).first()?);
    let earlier = track.samples_before(resumption.line).into_iter();
    let earlier = Vec::from_iter(earlier.filter_map(|sample| sample.values.learning_rate));
    let highest = earlier.iter().position(|rate| earlier.iter().all(|other| other <= rate))?;
    let has_only_fallen = earlier[highest..].windows(2).all(|pair| pair[1] <= pair[0]);
    let is_back = after >= 2.0 * before && (0.9..=1.1).contains(&(after / earlier[highest]));
    (has_only_fallen && is_back).then(|| {
        format!(
            "the learning rate had fallen to {}, and is back at {} at {}",
            figure(before),
            figure(after),
            when(first)
        )
    })
}

/// The levels before and after, if the loss has not come back by the end of the log.
fn loss_jump(track: &Track, resumption: &Resumption) -> Option<(f64, f64)> {
    let before = losses(&Vec::from_iter(resumption.before.iter().rev().take(16)));
    let since = losses(&track.samples_since(resumption.line + 1));
    if before.len() < LEAST_READINGS || since.len() < LEAST_READINGS || track.form.has_rival || !track.form.is_whole {
        return None;
    }
    let after = median(&losses(&Vec::from_iter(resumption.after.iter().take(5))));
    let (level, end) = (median(&before), median(&since[since.len() - 5..]));
    let is_above = |loss: f64, factor: f64| loss >= factor * level && loss - level >= 4.0 * noise(&before);
    (level > 0.0 && is_above(after, JUMP) && is_above(end, 1.1)).then_some((level, after))
}
