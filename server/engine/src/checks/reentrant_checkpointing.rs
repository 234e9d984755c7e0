//! Re-entrant activation checkpointing, whose nested backward pass gives DDP a gradient twice.

use firstfault_python::Editor;
use firstfault_text::{Withheld, require};

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::evidence::source::program::LibraryCall;
use crate::investigation::{Diagnosis, Failure};
use crate::knowledge::calls::Api;

pub const CHECK: Check = Check {
    stage: Stage::Running,
    explains: &[Rule(RuleId::DdpMarkedReadyTwice)],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

const OPTIONS: &str = "gradient_checkpointing_kwargs";

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    // Without this frame, the parameter was used outside `forward`, and checkpointing is not the cause.
    if !failure.passes_through("utils/checkpoint.py") {
        return None;
    }
    let program = failure.program(&["checkpoint", "kbit_training", "TrainingArguments", "Config"]);
    let reentrant = program.reentrant_checkpoints();
    let detail = "The recomputation then runs inside the one backward pass, so DDP gets each gradient once. The \
 checkpointed code must take the same path when it is run again.";
    let fix = Proposal::new("Pass use_reentrant=False", detail)
        .edit(|editor| reentrant.iter().try_for_each(|call| turn_off(editor, call)));
    Some(failure.cured_at(
        RuleId::DdpMarkedReadyTwice,
        &reentrant.first()?.syntax.site,
        "checkpoints re-entrantly",
        fix,
    ))
}

fn turn_off(editor: &mut Editor, call: &LibraryCall) -> Result<(), Withheld> {
    if let Some(value) = call.option("use_reentrant") {
        require(value.text() == "True", "use_reentrant is an option of the program's own, so set it there")?;
        editor.replace(&value, "False");
        return Ok(());
    }
    if call.api() == Some(Api::CheckpointActivations) {
        return editor.set_keyword(&call.syntax, "use_reentrant", "False");
    }
    let by_position = call.last_name() == "gradient_checkpointing_enable" && !call.syntax.positional.is_empty();
    require(call.syntax.keyword(OPTIONS).is_none() && !by_position, "the checkpointing options are built elsewhere")?;
    editor.set_keyword(&call.syntax, OPTIONS, "{\"use_reentrant\": False}")
}
