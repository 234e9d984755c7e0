//! Steps that change nothing: the gradient or the learning rate is zero, every step is skipped, or the loss never moves.
//!
//! Healthy: a norm that a framework does not compute and prints as 0, a schedule that ends at 0, a loss that has
//! converged or is rounded to 0, and a progress bar that repeats its last value.

use super::{Finding, figure, losses, when};
use crate::catalogue::RuleId;
use crate::curves::level::{is_falling, median, noise};
use crate::curves::track::{Sample, Streak, Track};
use crate::terms::Severity;

const LASTING: u64 = 10;
const LASTING_FROM_START: u64 = 6;
const LASTING_ON_BAR: u64 = 300;
/// A loss scaler halves its scale at each skipped step, and has found one that works long before this.
const SKIPPED_STEPS: u64 = 50;
const TREMOR: f64 = 0.005;

pub(super) fn find(main: &Track, tracks: &[Track], is_reinforcement: bool) -> Option<Finding> {
    let samples = main.samples();
    let is_learning = |onset: &Sample| {
        let of_writer = tracks.iter().filter(|track| track.writer == main.writer);
        let since = |track: &Track| losses(&track.samples_since(onset.line));
        of_writer.map(since).any(|losses| losses.len() >= 3 && is_falling(&losses))
    };
    let stuck = |streak: &'_ Streak| {
        let least = if streak.length >= main.count_in_run { LASTING_FROM_START } else { LASTING };
        streak.lasting(least).filter(|onset| !is_learning(onset)).cloned()
    };
    let describe = |rule, onset: &Sample| {
        let since = main.samples_since(onset.line);
        let course = since.last().map(|last| {
            format!("it stays so up to {}, and the loss stays at about {}", when(last), figure(median(&losses(&since))))
        });
        let finding = Finding::new(rule, Severity::Error, main, onset).noting(course);
        if onset.line == samples[0].line { finding.with("from_start", "from the first step") } else { finding }
    };

    if let Some(onset) = stuck(&main.zero_rate).filter(|_| main.zero_rate.length * 20 >= main.count_in_run) {
        return Some(describe(RuleId::LearningRateIsZero, &onset));
    }
    let has_converged = |onset: &Sample| {
        let start = median(&losses(&samples[..samples.len().min(3)]));
        !is_reinforcement && start > 0.0 && (0.0..0.01 * start).contains(&onset.loss) && !has_dropped(main, onset)
    };
    if let Some(onset) = stuck(&main.zero_gradient).filter(|onset| !has_converged(onset)) {
        let story = is_reinforcement.then(|| {
            "in a run with rewards, this is also what equal rewards give: every advantage in a group is then 0"
                .to_owned()
        });
        return Some(describe(RuleId::GradientIsZero, &onset).noting(story));
    }
    let last = main.last()?;
    if let Some(onset) =
        stuck(&main.broken_gradient).filter(|onset| last.step.saturating_sub(onset.step) >= SKIPPED_STEPS)
    {
        // A norm that is averaged over an interval is NaN after one skipped step, in a run that has settled.
        let is_instant =
            onset.step <= samples.first()?.step + SKIPPED_STEPS || main.broken_gradient.longest_earlier <= 1;
        return is_instant
            .then(|| Finding { severity: Severity::Warning, ..describe(RuleId::GradientNotFinite, &onset) });
    }
    let Some(onset) = unmoving(main, is_reinforcement).filter(|onset| !is_learning(onset)) else {
        return hovering(main, &samples).filter(|_| !is_reinforcement && !is_learning(samples[0]));
    };
    let finding = Finding::new(RuleId::LossNeverMoves, Severity::Error, main, onset).with("value", figure(onset.loss));
    Some(
        finding
            .noting([format!("it is the same in every reading up to {}", when(last))])
            .noting(chance_level(onset.loss)),
    )
}

fn unmoving(track: &Track, is_reinforcement: bool) -> Option<&Sample> {
    let streak = &track.same_loss;
    let onset = streak.lasting(if track.form.is_redrawn { LASTING_ON_BAR } else { LASTING })?;
    let has_gradient = track.last()?.values.gradient_norm.is_some_and(|norm| norm > 0.0);
    // Before its buffer has filled, an agent takes no step. A term may be switched off.
    if is_reinforcement || !track.form.is_whole && onset.loss == 0.0 {
        return None;
    }
    let before = losses(&track.samples_before(onset.line));
    let is_stuck = if onset.loss == 0.0 {
        !has_gradient && (before.is_empty() && !onset.is_rounded || has_dropped(track, onset))
    } else {
        // Two digits hide a slow fall.
        let has_digits = figure(onset.loss).trim_start_matches(['-', '0', '.']).len() >= 3 || onset.loss >= 10.0;
        let best = before.iter().copied().min_by(f64::total_cmp);
        let has_collapsed =
            best.is_some_and(|best| best > 0.0 && onset.loss > 1.5 * best && onset.loss > 0.5 * before[0]);
        has_digits && (track.count_in_run <= streak.length + 1 || has_collapsed)
    };
    is_stuck.then_some(onset)
}

/// From the first step of training on, the loss only trembles around one value.
fn hovering(track: &Track, samples: &[&Sample]) -> Option<Finding> {
    let (first, last) = (samples.first()?, samples.last()?);
    let is_from_start = match (first.counters.epoch, first.counters.step) {
        (Some(epoch), _) => epoch <= 1.0,
        (None, Some(step)) => step <= samples.get(1)?.step.saturating_sub(first.step),
        (None, None) => false,
    };
    let epochs = last.counters.epoch.unwrap_or(0.0);
    let is_long = samples.len() >= 20 && (epochs >= 10.0 || last.step >= 1000 && samples.len() >= 50);
    let values = losses(samples);
    let level = median(&values);
    let strays = values.iter().filter(|value| (*value - level).abs() > TREMOR * level).count();
    let is_level = strays * 20 <= values.len() && (first.loss - level).abs() <= 4.0 * TREMOR * level;
    let is_plain = track.form.is_whole && !track.form.has_rival && track.resumption.is_none() && level > 0.0;
    (is_from_start && is_long && is_level && is_plain && noise(&values) > 0.0).then(|| {
        let fact = format!("it stays within {}% of that up to {}", figure(100.0 * TREMOR), when(last));
        let finding =
            Finding::new(RuleId::LossNeverMoves, Severity::Warning, track, first).with("value", figure(level));
        finding.noting([fact]).noting(chance_level(level))
    })
}

/// Whether the loss fell to where it is at one stroke, from a level that had not converged.
fn has_dropped(track: &Track, onset: &Sample) -> bool {
    let before = losses(&track.samples_before(onset.line));
    let lately = &before[before.len().saturating_sub(5)..];
    !before.is_empty() && lately.iter().all(|loss| *loss >= 0.05 && *loss >= 0.05 * before[0])
}

/// Cross-entropy is ln n when the model gives each of n classes the same score.
fn chance_level(loss: f64) -> Option<String> {
    let classes = loss.exp().round();
    let is_exact = (2.0..=1000.0).contains(&classes) && (classes.ln() - loss).abs() < 3e-4_f64.min(0.05 / classes);
    is_exact.then(|| {
        format!("this is ln {classes}, the cross-entropy of a model that gives {classes} classes the same score")
    })
}
