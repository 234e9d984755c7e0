//! A loss that turns NaN or infinite, and stays so.
//!
//! Healthy: a skipped fp16 step, an average that one such step has spoiled, and a validation loss of NaN beside a
//! training loss that goes on.

use firstfault_logs::Counters;

use super::{Finding, figure, losses, rate_at, when};
use crate::catalogue::RuleId;
use crate::curves::level::median;
use crate::curves::track::{Sample, Track};
use crate::terms::Severity;

const LASTING: u64 = 3;
/// A loss this many times its usual level had diverged already.
const SURGE: f64 = 5.0;

/// One for each writer at most.
pub(super) fn find(tracks: &[Track], main: Option<&Track>) -> Vec<Finding> {
    let counts = |track: &&Track| !track.form.is_validation || main.is_some_and(|main| main.form.id == track.form.id);
    let mut findings: Vec<Finding> = Vec::new();
    for track in tracks.iter().filter(counts) {
        let Some(finding) = lasting(track, tracks).or_else(|| hidden(track, tracks)) else { continue };
        match findings.iter_mut().find(|other| other.writer == finding.writer) {
            Some(other) if (finding.severity, finding.line) < (other.severity, other.line) => *other = finding,
            Some(_) => {}
            None => findings.push(finding),
        }
    }
    if findings.is_empty() {
        findings.extend(main.and_then(in_earlier_run));
    }
    findings
}

fn lasting(track: &Track, tracks: &[Track]) -> Option<Finding> {
    let streak = &track.not_finite;
    let onset = streak.lasting(1).filter(|_| streak.length >= LASTING || streak.longest_earlier == 0)?;
    let is_curve = track.count > streak.length || onset.counters != Counters::default();
    if !is_curve && streak.length < LASTING || track.form.is_validation && track.count == streak.length {
        return None;
    }
    let beside = || tracks.iter().filter(|other| other.writer == track.writer && other.form.id != track.form.id);
    let finite_since = |other: &Track| {
        let is_sound =
            other.last().is_some_and(|last| !last.is_broken() && last.loss != 0.0) && other.same_loss.length < LASTING;
        let later = other.samples_since(onset.line + 1).len();
        if is_sound { later } else { 0 }
    };
    let own_since = track.samples_since(onset.line).len();
    let goes_on = |other: &&Track| {
        let has_outlived = other.samples_since(track.last().map_or(0, |last| last.line + 1)).len() >= 3;
        // A message such as `loss is nan, skipping` is no curve, however often it comes.
        finite_since(other) >= if is_curve { (own_since * 3 / 4).max(2) } else { 2 }
            || has_outlived && finite_since(other) > 0
    };
    if beside().filter(|other| !other.form.is_validation).any(|other| goes_on(&other)) {
        return None;
    }

    let has_sound_weights = beside().any(|other| other.form.is_validation && finite_since(other) >= 2);
    let is_whole_epoch = onset.counters.step.is_none() && onset.counters.epoch.is_some();
    let severity = match streak.length {
        _ if has_sound_weights => Severity::Warning,
        LASTING.. => Severity::Error,
        2 => Severity::Warning,
        _ if is_whole_epoch => Severity::Warning,
        _ => Severity::Info,
    };
    let sound_weights = has_sound_weights.then(|| {
        "the validation loss is still finite and moving, so the weights are sound and only some batches give this"
            .to_owned()
    });
    let finding = describe(track, onset, severity, &Vec::from_iter(&track.lead_up));
    Some(finding.noting(track.last().map(|last| persistence(onset, last, streak.length))).noting(sound_weights))
}

/// With no gradient norm in the log, only the validation loss shows what Trainer's zeros stand for.
fn hidden(track: &Track, tracks: &[Track]) -> Option<Finding> {
    let onset = track.same_loss.lasting(LASTING).filter(|first| first.loss == 0.0 && !track.form.is_validation)?;
    let is_witness = |other: &&Track| {
        let turned = other.not_finite.first.as_ref();
        let has_turned_since =
            turned.is_some_and(|first| first.line > onset.line || other.count == other.not_finite.length);
        other.form.is_validation && has_turned_since && !onset.is_rounded && onset.values.gradient_norm.is_none()
    };
    let witness = tracks.iter().find(is_witness)?;
    let before = track.samples_before(onset.line);
    let fact = format!("the loss stays at exactly 0, and `{}` is not finite", witness.form.name);
    Some(describe(track, onset, Severity::Error, &before).noting([fact]))
}

fn in_earlier_run(track: &Track) -> Option<Finding> {
    let onset = track.earlier_breakdown.as_ref()?;
    let fact = "this ended an earlier run in the log, and the last run's loss is finite".to_owned();
    Some(describe(track, onset, Severity::Info, &[]).noting([fact]))
}

fn persistence(onset: &Sample, last: &Sample, length: u64) -> String {
    match length {
        1 => "this is the last reading: the next will show whether it was one bad batch".to_owned(),
        _ if when(onset) == when(last) => "it stays so to the end of the log".to_owned(),
        _ => format!("no later reading is finite, up to the last at {}", when(last)),
    }
}

fn describe(track: &Track, onset: &Sample, severity: Severity, before: &[&Sample]) -> Finding {
    let state = if onset.loss.is_infinite() { "infinite" } else { "NaN" };
    let mut finding = Finding::new(RuleId::LossNotFinite, severity, track, onset).with("state", state);
    if onset.loss == 0.0 {
        finding.evidence.push(
            "the 0 stands for NaN: Trainer's `logging_nan_inf_filter` leaves such losses out of its average".to_owned(),
        );
    }
    let usual = median(&losses(&before[..before.len().div_ceil(2)]));
    let usual = before.first().map_or(usual, |first| usual.min(first.loss.abs().max(usual / SURGE)));
    let surge = before.iter().find(|sample| usual > 0.0 && sample.loss > SURGE * usual);
    let overflow =
        before.iter().rev().take_while(|it| it.values.gradient_norm.is_some_and(|norm| !norm.is_finite())).last();
    let is_rate_absurd = onset.values.learning_rate.is_some_and(|rate| rate >= super::ABSURD_RATE);
    let story = match (before.last(), surge) {
        _ if is_rate_absurd => Some("The learning rate is so high that the first updates destroyed the weights."),
        (_, Some(_)) => Some(
            "It had surged first, which is divergence: the learning rate is too high for this model, or nothing clips the gradients.",
        ),
        (Some(_), None) => Some(
            "No rise before it shows in the log. That points to one batch or one operation: an overflow in fp16, a log or a division at zero, or a sample with no valid label. A divergence between two readings looks the same.",
        ),
        (None, None) if track.earlier_breakdown.is_none() => Some(
            "No reading was finite. That points to the inputs or the set-up: NaN in the data, batches with no valid label, a model that overflows in fp16, or a learning rate that is far too high.",
        ),
        (None, None) => None,
    };
    if let Some(story) = story {
        finding = finding.with("story", story);
    }
    finding
        .noting(before.last().map(|last| format!("the last finite loss was {}, at {}", figure(last.loss), when(last))))
        .noting(surge.map(|it| {
            format!(
                "the loss had risen from about {} to {} at {}, so a checkpoint from before that is the safer one",
                figure(usual),
                figure(it.loss),
                when(it)
            )
        }))
        .noting(overflow.map(|first| format!("the gradient norm was not finite from {}", when(first))))
        .noting(rate_at(onset, before))
}
