//! Marks the setting behind a message that a rule has explained: LoRA's targets, a batch size or a schedule's length.

use firstfault_python::Site;

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Fix;
use crate::investigation::{Diagnosis, Failure, Setting, only};
use crate::terms::LocationRole::Related;

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[
        Rule(RuleId::LoraTargetsNotFound),
        Rule(RuleId::BatchSizeDoesNotFit),
        Rule(RuleId::SchedulerPastLastStep),
    ],
    detect: |investigation| {
        investigation
            .at_failure(|failure| lora_targets(failure).or_else(|| batch_size(failure)).or_else(|| schedule(failure)))
    },
    ..Check::NOTHING
};

/// A part of a model's name, and its attention layers, as in PEFT's own table of defaults.
const ATTENTION: [(&str, &str); 11] = [
    ("gpt2", "c_attn"),
    ("bloom", "query_key_value"),
    ("falcon", "query_key_value"),
    ("pythia", "query_key_value"),
    ("distilbert-", "q_lin, v_lin"),
    ("roberta", "query, value"),
    ("bert-", "query, value"),
    ("t5-", "q, v"),
    ("llama", "q_proj, v_proj"),
    ("mistral", "q_proj, v_proj"),
    ("qwen2", "q_proj, v_proj"),
];

fn lora_targets(failure: &Failure<'_>) -> Option<Diagnosis> {
    let refused = failure.value("names").filter(|_| failure.is(RuleId::LoraTargetsNotFound))?;
    let names: Vec<&str> = refused.split(['\'', '"']).skip(1).step_by(2).collect();
    let has_them = |text: &str| !names.is_empty() && names.iter().all(|name| text.contains(name));
    let settings = failure
        .settings(names.first()?, |it| it.entry.node.entries().is_empty() && has_them(it.entry.node.span.text()));
    let calls = failure.files().into_iter().filter(|it| has_them(it.text())).flat_map(|it| Site::whole(&it).calls());
    let in_code = calls.filter_map(|call| Some(failure.origin(call.keyword("target_modules")?).span()));
    let place = only(in_code.filter(|it| has_them(it.text())).chain(settings.iter().map(Setting::span)))?;
    // The model is taken to be the one that the same file names.
    let words = place.file.text.split(|letter: char| letter.is_whitespace() || "\"',()".contains(letter));
    let layers_of = |word: &str| {
        let name = word.rsplit('/').next()?.to_lowercase();
        ATTENTION.iter().find(|(part, _)| name.contains(part)).map(|(_, layers)| (word.to_owned(), *layers))
    };
    let mut models: Vec<_> = words.filter_map(layers_of).collect();
    models.dedup_by_key(|(_, layers)| *layers);
    let advice = only(models).filter(|(_, layers)| !has_them(layers)).map(|(model, layers)| {
        let detail =
            format!("In `{model}`, attention is in `{layers}`. Name that, or `all-linear` for every linear layer.");
        Fix::advice("Name this model's layers", detail)
    });
    let diagnosis = Diagnosis::new(RuleId::LoraTargetsNotFound, &place).with_fix(advice);
    Some(diagnosis.marking(Related, &place, "the model has none of these").unproven())
}

fn batch_size(failure: &Failure<'_>) -> Option<Diagnosis> {
    let number = |name: &str| failure.value(name)?.parse::<i64>().ok();
    let (global, product) =
        (number("global")?, number("micro")?.checked_mul(number("steps")?)?.checked_mul(number("ranks")?)?);
    let is_it = |it: &Setting| &*it.entry.key == "train_batch_size" && it.entry.node.as_integer() == Some(global);
    let place = only(failure.settings("train_batch_size", is_it))?.span();
    let diagnosis = Diagnosis::new(RuleId::BatchSizeDoesNotFit, &place);
    Some(diagnosis.marking(Related, &place, format!("the other three multiply to {product}")).unproven())
}

fn schedule(failure: &Failure<'_>) -> Option<Diagnosis> {
    let built = only(failure.calls_named("OneCycleLR")).filter(|_| failure.is(RuleId::SchedulerPastLastStep))?;
    let length = failure.origin(built.keyword("total_steps").or(built.keyword("steps_per_epoch"))?);
    let mut diagnosis =
        Diagnosis::new(RuleId::SchedulerPastLastStep, &length).related(Some(&length), "counts too few steps");
    if length.text().contains("//") {
        diagnosis.evidence.push(format!(
            "`{}` rounds down, and a loader keeps its last, short batch",
            length.span().first_line().text()
        ));
    }
    Some(diagnosis.unproven())
}
