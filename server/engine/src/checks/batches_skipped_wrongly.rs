//! A resume in the middle of an epoch that skips the wrong batches. One function's syntax shows it.

use firstfault_python::{BindingKind, CallSyntax, Expression, Site, Statement, StatementKind};
use firstfault_text::Because;

use super::Check;
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::investigation::{Diagnosis, Investigation};

pub const CHECK: Check = Check { detect, ..Check::NOTHING };

fn detect(investigation: &Investigation<'_>) -> Vec<Diagnosis> {
    let mut found = investigation.read_files_with(&["skip_first_batches"], by_helper);
    found.extend(investigation.read_files_with(&["backward("], by_hand));
    found
}

fn by_helper(file: &Site) -> Vec<Diagnosis> {
    let judge = |call: &CallSyntax| {
        helper_in_every_epoch(call).or_else(|| updates_taken_for_batches(call.argument(1, "num_batches")?))
    };
    file.calls_within().iter().filter(|call| call.name() == "skip_first_batches").filter_map(judge).collect()
}

fn by_hand(file: &Site) -> Vec<Diagnosis> {
    if !file.text().contains("continue") {
        return Vec::new();
    }
    let continues = |block: &&Statement| block.body.last().is_some_and(|last| last.text() == "continue");
    file.statements_within().iter().filter(continues).filter_map(skipped_by_hand).collect()
}

fn helper_in_every_epoch(call: &CallSyntax) -> Option<Diagnosis> {
    let (loader, count) = (call.argument(0, "dataloader")?, call.argument(1, "num_batches")?);
    let StatementKind::Assignment { target, .. } = call.site.statement()?.kind else { return None };
    // A part of the script that takes the batches of `target` in each epoch.
    let (batches, epochs) = call.site.scope().iterations().into_iter().find_map(|it| {
        let takes_them = it.iterable.expressions().iter().any(|(part, _)| part.text() == target.text());
        let epochs = loops_around(&it.iterable).into_iter().nth(1)?;
        (takes_them && it.iterable.range.start > call.site.range.end).then_some((it.iterable, epochs))
    })?;
    let is_inside = epochs.contains(&call.site);
    let is_repeated =
        is_inside && !changes_within(&epochs, tests_within(&epochs, &call.site).iter().chain([count]), None);
    // The loader that it returns skips at each pass, so it must not outlive one.
    let rebound = epochs.targets().into_iter().filter(|it| it.text() == target.text()).count();
    let has_choice = batches.expressions().iter().any(|(_, kind)| *kind == Expression::Choice);
    let is_always_taken = !has_choice && tests_within(&epochs, &batches).is_empty();
    let is_kept =
        is_always_taken && rebound == usize::from(is_inside) && (!is_inside || loader.text() == target.text());
    if !is_repeated && !is_kept {
        return None;
    }
    let fix = Proposal::new("Skip in the first epoch only", "Later epochs get all their batches.").edit(|editor| {
        let tests = tests_within(&epochs, &call.site);
        let test =
            tests.first().filter(|_| !is_kept).because("the loader needs a second name for the resumed epoch")?;
        let has_else = matches!(test.statement().map(|it| it.kind), Some(StatementKind::If { has_else: true, .. }));
        has_else.then_some(()).because("no other branch gives the later epochs their loader")?;
        editor.replace(
            test,
            format!(
                "{} and {}",
                test.as_condition(),
                is_first_epoch(&epochs).because("the loop does not name its first epoch")?
            ),
        );
        Ok(())
    });
    let diagnosis = Diagnosis::new(RuleId::BatchesSkippedInEveryEpoch, &call.site)
        .related(Some(&call.site), "skips in every epoch");
    Some(diagnosis.related(Some(&batches), "loses its first batches").with_fix(fix))
}

/// `if step < resume_step: continue`
fn skipped_by_hand(block: &Statement) -> Option<Diagnosis> {
    let StatementKind::If { test, .. } = &block.kind else { return None };
    let (position, count) = test.expressions().into_iter().find_map(|(_, kind)| match kind {
        Expression::Compare { operator: "<" | "<=", left, right } => Some((left, right)),
        _ => None,
    })?;
    let [batches, epochs, ..] = &loops_around(test)[..] else { return None };
    let is_for_resuming = ["resume", "start", "skip"].iter().any(|word| count.text().contains(word));
    if !is_for_resuming || !batches.text().contains("backward(") {
        return None;
    }
    if counts_updates(&position) && counts_batches(&count) {
        return Some(in_other_units(&position, "counts optimizer steps", Some(&count)));
    }
    let header =
        batches.iterations().into_iter().find(|it| it.target.statement().is_some_and(|it| it.site == *batches))?;
    let is_counted = header
        .iterable
        .call()
        .is_some_and(|call| call.name() == "enumerate" && call.positional.len() == 1 && call.keywords.is_empty());
    let index = header.target.names().into_iter().next()?.0;
    if !is_counted || index.text() != position.text() {
        return None;
    }
    if changes_within(epochs, tests_within(epochs, test).iter(), Some(index.text()))
        || count.text().contains('.') && !count.text().starts_with("args.")
    {
        return updates_taken_for_batches(&count);
    }
    let fix = Proposal::new("Skip in the first epoch only", "Later epochs get all their batches.").edit(|editor| {
        let first = is_first_epoch(epochs).because("the loop does not name its first epoch")?;
        editor.replace(test, format!("{first} and {}", test.as_condition()));
        Ok(())
    });
    Some(
        Diagnosis::new(RuleId::BatchesSkippedInEveryEpoch, test)
            .related(Some(test), "skips in every epoch")
            .with_fix(fix),
    )
}

/// A count of batches that is read from a name such as `step_300`, which the script numbers by optimizer steps.
fn updates_taken_for_batches(count: &Site) -> Option<Diagnosis> {
    let changes = assignments_of(count);
    let is_read_from_name =
        changes.iter().any(|it| it.text().contains("replace(\"step_\"") || it.text().contains("replace('step_'"));
    let is_named_by_updates = count.scope().expressions().into_iter().any(|(site, kind)| {
        kind == Expression::FString
            && site.text().contains("step_{")
            && site.names().iter().any(|(name, _)| counts_updates(name))
    });
    let is_converted = changes.iter().any(|it| it.text().contains("accum"));
    (is_read_from_name && is_named_by_updates && !is_converted)
        .then(|| in_other_units(count, "counts optimizer steps, and skips batches", None))
}

fn in_other_units(updates: &Site, label: &str, batches: Option<&Site>) -> Diagnosis {
    Diagnosis::new(RuleId::StepsTakenForBatches, updates)
        .related(Some(updates), label)
        .related(batches, "counts batches")
}

/// It goes up by one when accelerate has synchronised the gradients, which is once in each accumulation.
fn counts_updates(name: &Site) -> bool {
    let is_under_sync = |statement: &Site| {
        let mut blocks = statement.statements().into_iter();
        blocks.any(
            |block| matches!(block.kind, StatementKind::If { test, .. } if test.text().ends_with(".sync_gradients")),
        )
    };
    name.scope().text().contains(".accumulate(")
        && assignments_of(name).iter().any(|it| it.text().ends_with("+= 1") && is_under_sync(it))
}

/// It is multiplied by the number of batches in an optimizer step.
fn counts_batches(name: &Site) -> bool {
    name.scope().bindings(name.text()).iter().any(|binding| match &binding.kind {
        BindingKind::Value(value) => {
            matches!(value.expression(), Some(Expression::Binary { operator: "*", left, right }) if left.text().contains("accum") != right.text().contains("accum"))
        }
        _ => false,
    })
}

fn assignments_of(name: &Site) -> Vec<Site> {
    name.scope().bindings(name.text()).iter().filter_map(|binding| Some(binding.target.statement()?.site)).collect()
}

/// The loops of its own function around a site, innermost first.
fn loops_around(site: &Site) -> Vec<Site> {
    let blocks = site.statements().into_iter().take_while(|it| !matches!(it.kind, StatementKind::Definition { .. }));
    blocks.filter(|it| it.kind == StatementKind::Loop).map(|it| it.site).collect()
}

/// The tests between a loop and a site in it, innermost first. One with `elif` stands whole, for the tests that it hides.
fn tests_within(block: &Site, site: &Site) -> Vec<Site> {
    let inner = site.statements().into_iter().take_while(|it| it.site != *block);
    let tests = inner.filter_map(|it| match it.kind {
        StatementKind::If { test, .. } if test.contains(site) || it.body.iter().any(|it| it.contains(site)) => {
            Some(test)
        }
        StatementKind::If { .. } => Some(it.site),
        _ => None,
    });
    tests.collect()
}

/// Whether a loop may give any of these expressions another value in a later pass.
fn changes_within<'s>(block: &Site, mut expressions: impl Iterator<Item = &'s Site>, except: Option<&str>) -> bool {
    let targets = block.targets();
    expressions.any(|expression| {
        let is_assigned =
            |part: &Site| Some(part.text()) != except && targets.iter().any(|it| it.text() == part.text());
        // A method may change its object's attributes.
        let is_state = |(part, kind): &(Site, Expression)| {
            *kind == Expression::Call || part.text().starts_with("self.") || part.text().contains("state")
        };
        expression.expressions().iter().any(|it| is_assigned(&it.0) || is_state(it))
    })
}

/// `epoch == start`, for a loop `for epoch in range(start, ...)`.
fn is_first_epoch(epochs: &Site) -> Option<String> {
    let header =
        epochs.iterations().into_iter().find(|it| it.target.statement().is_some_and(|it| it.site == *epochs))?;
    let range = header.iterable.call().filter(|call| call.name() == "range" && call.positional.len() == 2)?;
    let start = &range.positional[0];
    let is_fixed = !changes_within(epochs, [start].into_iter(), None);
    (header.target.is_name() && is_fixed).then(|| format!("{} == {}", header.target.text(), start.text()))
}
