//! Parameters that get no gradient in a step, which DDP waits for unless it is told to look for them.

use firstfault_python::{Site, string_literal};
use firstfault_text::{Because, require};

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::evidence::source::program::LibraryCall;
use crate::investigation::{Diagnosis, Failure};
use crate::knowledge::calls::Api;
use crate::knowledge::wrappers::WrapperKind;

pub const CHECK: Check = Check {
    stage: Stage::Running,
    explains: &[Rule(RuleId::DdpUnusedParameters)],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

const OPTION: &str = "find_unused_parameters";
/// Parts of the names of the calls that set DDP up, or that checkpoint activations.
const WORDS: &[&str] = &[
    "DistributedDataParallel",
    "DDPStrategy",
    "Trainer",
    "Fabric",
    "Accelerator",
    "TrainingArguments",
    "Config",
    "checkpoint",
    "kbit_training",
];

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    let program = failure.program(WORDS);
    let is_trainers = failure.passes_through("transformers/trainer.py");
    let setups: Vec<&LibraryCall> = program
        .calls
        .iter()
        .filter(|call| sets_ddp_up(call) && (!is_trainers || call.api() == Some(Api::TrainingArguments)))
        .collect();
    // With several wrapped models, the log does not say which one it was.
    let [call] = setups[..] else { return None };
    let option = if call.api() == Some(Api::TrainingArguments) { "ddp_find_unused_parameters" } else { OPTION };
    let strategy = call.syntax.keyword("strategy").and_then(Site::string);
    if call.keyword_text(option) == Some("True") || strategy.as_ref().is_some_and(|name| name.ends_with("_true")) {
        return None;
    }
    let detail = "DDP then walks the graph at every step, and stops waiting for parameters that took no part. Take this \
 only if they are meant to sit steps out: one that should be learning would go untrained, with no error.";
    let fix = Proposal::new("Pass find_unused_parameters=True", detail).edit(|editor| {
        require(
            program.reentrant_checkpoints().is_empty(),
            "with re-entrant checkpointing, DDP would then see parameters twice",
        )?;
        require(call.syntax.keyword("static_graph").is_none(), "DDP is told that the graph is static")?;
        match call.api() {
            Some(Api::Accelerator) => {
                let handler = editor.member(&call.syntax.site, "accelerate", "DistributedDataParallelKwargs");
                editor.set_keyword(&call.syntax, "kwargs_handlers", &format!("[{handler}({OPTION}=True)]"))
            }
            Some(Api::LightningTrainer | Api::Fabric) => {
                let searching = searching_strategy(call, strategy.as_deref().unwrap_or("auto"))
                    .because("that strategy has no such variant")?;
                editor.set_keyword(&call.syntax, "strategy", &string_literal(&searching))
            }
            _ => {
                require(
                    call.keyword_text(option).is_none_or(|value| value == "False"),
                    "it is an option of the program's own, so set it there",
                )?;
                editor.set_keyword(&call.syntax, option, "True")
            }
        }
    });
    Some(failure.cured_at(RuleId::DdpUnusedParameters, &call.syntax.site, "DDP is set up here", fix))
}

/// A call that is handed an options object leaves the choice to the call that makes that.
fn sets_ddp_up(call: &LibraryCall) -> bool {
    match call.api() {
        Some(
            Api::Wrap(WrapperKind::Ddp)
            | Api::AccelerateDdpOptions
            | Api::LightningDdpStrategy
            | Api::TrainingArguments,
        ) => true,
        Some(Api::Accelerator) => call.syntax.keyword("kwargs_handlers").is_none(),
        Some(Api::LightningTrainer | Api::Fabric) => {
            call.syntax.keyword("strategy").is_none_or(|it| it.string().is_some())
        }
        _ => false,
    }
}

/// The name under which Lightning registers the same strategy with the search on. Fabric has it for `ddp` alone.
fn searching_strategy(call: &LibraryCall, named: &str) -> Option<String> {
    match named.trim_end_matches("_find_unused_parameters_false") {
        "auto" | "ddp" => Some(format!("ddp_{OPTION}_true")),
        base @ ("ddp_spawn" | "ddp_fork" | "ddp_notebook") if call.api() == Some(Api::LightningTrainer) => {
            Some(format!("{base}_{OPTION}_true"))
        }
        _ => None,
    }
}
