//! A `DistributedSampler` that shuffles alike in every epoch, since nothing calls its `set_epoch`.

use firstfault_python::{Editor, Expression, Site, StatementKind};
use firstfault_text::{Because, Withheld, require};

use super::Check;
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::evidence::source::mistakes::RepeatedShuffle;
use crate::evidence::source::mistakes::{Mistake, MistakeKind};
use crate::investigation::Diagnosis;

pub const CHECK: Check = Check { detect: |investigation| investigation.mistakes(diagnose), ..Check::NOTHING };

fn diagnose(mistake: &Mistake) -> Option<Diagnosis> {
    let MistakeKind::RepeatedShuffle(shuffle) = &mistake.kind else { return None };
    let fix = Proposal::new("Call set_epoch at the start of each epoch", "Each epoch then has an order of its own.")
        .edit(|editor| set_epoch(editor, shuffle));
    let diagnosis = Diagnosis::new(RuleId::SamplerEpochNotSet, &shuffle.batches)
        .related(Some(&mistake.at), "never gets set_epoch")
        .related(Some(&shuffle.batches), "the same order in every epoch")
        .related(Some(&shuffle.epochs).filter(|epochs| epochs.scope() != shuffle.batches.scope()), "the epochs");
    Some(diagnosis.with_fix(fix))
}

fn set_epoch(editor: &mut Editor, shuffle: &RepeatedShuffle) -> Result<(), Withheld> {
    let batches = &shuffle.batches;
    let is_iterated = batches.iterations().iter().any(|it| it.iterable == *batches);
    let over_batches = batches.statement().filter(|it| it.kind == StatementKind::Loop && is_iterated);
    let over_batches = over_batches.because("the batches are not taken by a `for` loop")?.site;
    let loader = loader_in(batches).because("the loop does not name the loader")?;
    let epoch = counter_at(shuffle).because("no variable there counts the epochs")?;
    // A batch sampler keeps the real one a level further down.
    require(!batches.module.text().contains("batch_sampler"), "the loader may have a batch sampler")?;
    let sampler = format!("{}.sampler", loader.text());
    let call = format!("{sampler}.set_epoch({epoch})");
    if shuffle.is_only_sampler && shuffle.epochs.scope() == batches.scope() {
        return editor.insert_before(&over_batches, &call);
    }
    let given = format!("getattr({}, \"sampler\", None)", loader.text());
    editor.insert_before(&over_batches, &format!("if hasattr({given}, \"set_epoch\"):\n\t{call}"))
}

/// `loader` in `enumerate(tqdm(loader))`. A variable that holds a progress bar has no sampler.
fn loader_in(iterable: &Site) -> Option<Site> {
    const WRAPPERS: [&str; 5] = ["tqdm", "enumerate", "iter", "track", "islice"];
    if let Some(call) = iterable.call() {
        let is_wrapper = WRAPPERS.contains(&call.name()) || call.name() == "log_every";
        let has_only_loader = call.positional.len() == 1 && call.keywords.is_empty();
        return if is_wrapper || has_only_loader { loader_in(call.positional.first()?) } else { None };
    }
    let is_wrapped = iterable.scope().bindings(iterable.text()).iter().any(|binding| {
        let made = binding.target.statement().map(|statement| statement.site.calls_within()).unwrap_or_default();
        made.iter().any(|call| WRAPPERS.contains(&call.name()))
    });
    let is_plain = matches!(
        iterable.expression()?,
        Expression::Name | Expression::Attribute { .. } | Expression::Subscript { .. }
    );
    (is_plain && !is_wrapped).then(|| iterable.clone())
}

/// How the function that runs over the batches spells the epoch: as the loop's variable, or the parameter that is given it.
fn counter_at(shuffle: &RepeatedShuffle) -> Option<String> {
    let RepeatedShuffle { epochs, batches, callers, .. } = shuffle;
    let counts = epochs.calls_within().iter().all(|call| matches!(call.name(), "range" | "trange" | "tqdm"));
    let counter = epochs.iterations().into_iter().find(|it| it.iterable == *epochs && counts)?.target;
    if epochs.calls_within().is_empty() || counter.text() == "_" {
        return None;
    }
    if epochs.scope() == batches.scope() {
        return Some(counter.text().to_owned());
    }
    let function = batches.functions().pop()?;
    let call = callers
        .iter()
        .filter_map(Site::call)
        .find(|call| call.site.scope() == epochs.scope() && call.name() == function.name.text())?;
    let mut parameters = function.passed().iter().map(|parameter| parameter.name.text()).enumerate();
    let (_, name) =
        parameters.find(|(at, name)| call.argument(*at, name).is_some_and(|it| it.text() == counter.text()))?;
    Some(name.to_owned())
}
