//! What can be wrong with a curve. Each file has one family, with the healthy runs that look like it.

mod breakdown;
mod explosion;
mod growth;
mod resume;
mod standstill;

use std::sync::Arc;

use firstfault_logs::{Counters, Writer};

use super::track::{Place, Sample, Track};
use crate::catalogue::{RuleId, Values};
use crate::terms::Severity;

/// No model trains at such a rate. Clipped SGD is used at up to 30.
const ABSURD_RATE: f64 = 100.0;

#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub rule: RuleId,
    pub severity: Severity,
    pub writer: Writer,
    /// Where it set in.
    pub line: u64,
    pub text: Arc<str>,
    pub step: u64,
    pub place: Place,
    pub values: Values,
    pub evidence: Vec<String>,
}

/// Whether a rule is raised by a curve, and so has no traceback.
pub fn is_curve_rule(rule: RuleId) -> bool {
    use RuleId::*;
    matches!(
        rule,
        LossNotFinite
            | LossExploded
            | LossNeverMoves
            | GradientIsZero
            | GradientNotFinite
            | LearningRateIsZero
            | LossJumpedAtResume
            | ScheduleRestartedAtResume
            | StepTimeGrows
            | HostMemoryGrows
            | GpuMemoryGrows
            | RankIsSlow
    )
}

/// The gravest comes first. A broken loss explains all else that is wrong with the loss.
pub(super) fn find(tracks: &[Track], main: Option<&Track>, is_reinforcement: bool) -> Vec<Finding> {
    if main.is_some_and(is_range_test) {
        return Vec::new();
    }
    let mut findings = breakdown::find(tracks, main);
    let Some(main) = main.filter(|main| !main.form.is_validation) else { return findings };
    if findings.iter().all(|finding| finding.severity == Severity::Info) {
        let (resumed, exploded) = (resume::find(main), explosion::find(main, tracks, is_reinforcement));
        let exploded = exploded.filter(|it| resumed.is_none() || it.severity == Severity::Error);
        findings.extend(exploded.or(resumed).or_else(|| standstill::find(main, tracks, is_reinforcement)));
    }
    // A replay buffer fills, and episodes get longer.
    if !is_reinforcement {
        findings.extend(growth::of_memory(main).into_iter().chain(growth::of_step_time(main)));
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// A search for the learning rate multiplies it at each step, until the loss breaks. Warm-up adds to it.
fn is_range_test(track: &Track) -> bool {
    let rates = Vec::from_iter(track.samples().iter().filter_map(|sample| sample.values.learning_rate));
    let [first, .., last] = rates[..] else { return false };
    first > 0.0 && last >= 1e3 * first && rates[rates.len() / 2] <= last / 10.0 && rates.is_sorted()
}

impl Finding {
    fn new(rule: RuleId, severity: Severity, track: &Track, onset: &Sample) -> Self {
        let finding = Self {
            rule,
            severity,
            writer: track.writer.clone(),
            line: onset.line,
            text: Arc::clone(&onset.text),
            step: onset.step,
            place: onset.place(),
            values: Values::new(),
            evidence: Vec::new(),
        };
        finding.with("when", when(onset))
    }

    fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.values.insert(name.to_owned(), value.to_string());
        self
    }

    fn noting(mut self, facts: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(facts);
        self
    }
}

/// Such as `step 40`, `step 40 in epoch 2` or `epoch 0.25`.
fn when(sample: &Sample) -> String {
    match sample.counters {
        Counters { step: Some(step), epoch: Some(epoch) }
            if epoch.fract() == 0.0 && (step != sample.step || epoch > 1.0) =>
        {
            format!("step {step} in epoch {epoch}")
        }
        Counters { step: Some(step), .. } => format!("step {step}"),
        Counters { epoch: Some(epoch), .. } => format!("epoch {}", figure(epoch)),
        _ => format!("reading {}", sample.step),
    }
}

/// A number to four digits.
pub fn figure(value: f64) -> String {
    let bare = |digits: &str| {
        if digits.contains('.') {
            digits.trim_end_matches('0').trim_end_matches('.').to_owned()
        } else {
            digits.to_owned()
        }
    };
    if value == 0.0 || !value.is_finite() {
        return (value + 0.0).to_string();
    }
    if (1e-3..1e6).contains(&value.abs()) {
        let places = (3 - value.abs().log10().floor() as i32).max(0) as usize;
        return bare(&format!("{value:.places$}"));
    }
    let spelled = format!("{value:.3e}");
    spelled.split_once('e').map_or_else(|| spelled.clone(), |(digits, power)| format!("{}e{power}", bare(digits)))
}

fn losses(samples: &[&Sample]) -> Vec<f64> {
    samples.iter().map(|sample| sample.loss).collect()
}

/// What the learning rate was doing when the loss broke. `before` leads up to `onset`.
fn rate_at(onset: &Sample, before: &[&Sample]) -> Option<String> {
    let rate = onset.values.learning_rate?;
    let earlier = before.iter().rev().find_map(|sample| sample.values.learning_rate);
    let remark = match earlier {
        _ if rate >= ABSURD_RATE => ", which is far too high: check the sign of its exponent",
        Some(earlier) if rate > 2.0 * earlier && earlier > 0.0 => ", and had just jumped",
        Some(earlier) if rate > earlier => ", and still rising",
        _ => "",
    };
    Some(format!("the learning rate was {}{remark}", figure(rate)))
}
