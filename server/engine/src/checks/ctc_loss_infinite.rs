//! A loss that turns infinite in a job with a CTC loss, which one transcript that is too long for its frames brings about.

use firstfault_python::{CallSyntax, Site};
use firstfault_text::require;

use super::{Check, Symptom};
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::investigation::{Diagnosis, Failure, Investigation};

pub const CHECK: Check = Check {
    explains: &[Symptom::Rule(RuleId::LossNotFinite)],
    detect: |investigation| investigation.at_failure(|failure| find(failure, investigation)),
    ..Check::NOTHING
};

fn find(failure: &Failure<'_>, investigation: &Investigation<'_>) -> Option<Diagnosis> {
    // The source does not say which of a project's losses this curve is, so the log must.
    if failure.value("state") != Some("infinite") || !failure.fault.root.text.to_lowercase().contains("ctc") {
        return None;
    }
    let [call] = &investigation.read_files_with(&["CTCLoss(", "ctc_loss("], unguarded_losses)[..] else { return None };
    let detail = "Such a sample then adds nothing to the loss or the gradients. If there are many, lower the stride.";
    let fix = Proposal::new("Pass zero_infinity=True", detail).edit(|editor| {
        let most = if call.name() == "CTCLoss" { 2 } else { 6 };
        require(call.positional.len() <= most, "the call gives it by position")?;
        editor.set_keyword(call, "zero_infinity", "True")
    });
    let cause = "CTC gives an infinite loss for a sample with fewer frames than its transcript needs, and the update \
                 that follows spoils the weights.";
    let diagnosis = Diagnosis::new(RuleId::LossNotFinite, &call.site).caused_by(cause.to_owned()).unproven();
    Some(diagnosis.related(Some(&call.site), "infinite for a sample that is too short").with_fix(fix))
}

fn unguarded_losses(file: &Site) -> Vec<CallSyntax> {
    let is_ctc = |call: &CallSyntax| {
        let is_function = ["F.ctc_loss", "functional.ctc_loss"].iter().any(|name| call.callee.text().ends_with(name));
        is_function || call.name() == "CTCLoss"
    };
    let is_unguarded = |call: &CallSyntax| call.keyword("zero_infinity").is_none_or(|value| value.text() == "False");
    file.calls().into_iter().filter(is_ctc).filter(is_unguarded).collect()
}
