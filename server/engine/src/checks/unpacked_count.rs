//! A function or a data set that returns another number of values than a line unpacks.

use std::sync::LazyLock;

use firstfault_python::{Expression, Function, Site};
use regex::Regex;

use super::Symptom::Unexplained;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::investigation::{Diagnosis, Failure, last_name, only, pattern, place};

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[Unexplained],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

static COUNTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^ValueError: (?:too many|not enough) values to unpack \(expected (\d+)(?:, got (\d+))?")
});

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    let counts = COUNTS.captures(failure.headline()).filter(|_| failure.is_raised_by_own_line())?;
    let taken: usize = counts[1].parse().ok()?;
    let got: Option<usize> = counts.get(2).and_then(|got| got.as_str().parse().ok());
    let line = failure.own_line()?;
    let (function, is_called) = match line.unpacked() {
        Some(value) => match failure.origin(&value).call() {
            Some(call) if call.name() == "next" => (sample_maker(failure, call.positional.first())?, false),
            Some(call) => (failure.function_called(&call)?, true),
            None if value.text() == "batch" => (sample_maker(failure, None)?, false),
            None => return None,
        },
        None => {
            let iteration = only(line.site.iterations().into_iter().filter(|it| it.target.overlaps(&line.site)))?;
            // With `enumerate`, any other number than two at the top level is the mistake itself.
            let is_pair = matches!(iteration.target.expression()?, Expression::Sequence(names) if names.len() == 2);
            if iteration.iterable.text().contains("enumerate") && !is_pair {
                return None;
            }
            (sample_maker(failure, Some(&iteration.iterable))?, false)
        }
    };
    let misfit = |value: Site| match failure.origin(&value).expression()? {
        Expression::Sequence(items) if !items.iter().any(|it| it.text().starts_with('*')) => {
            got.map_or(items.len() > taken, |got| items.len() == got).then_some((value, items.len()))
        }
        _ => None,
    };
    let (returned, count) = only(function.returned().into_iter().filter_map(misfit))?;
    let name = function.class.iter().map(String::as_str).chain([function.name.text()]).collect::<Vec<_>>().join(".");
    let cause = format!("`{name}` returns {count} values at {}, and this line takes {taken}.", place(&returned));
    let diagnosis =
        Diagnosis::new(RuleId::UnpackedCountDiffers, &returned).with_value("count", count).with_value("taken", taken);
    Some(
        diagnosis
            .caused_by(cause)
            .related(Some(&returned), format!("{count} values"))
            .proven_if(is_called && !function.is_decorated),
    )
}

/// The collate function or the `__getitem__` behind a loader. If the trail is lost, the only one that there is.
fn sample_maker(failure: &Failure<'_>, iterable: Option<&Site>) -> Option<Function> {
    let mut loader = iterable.map(|it| failure.origin(it));
    for _ in 0..3 {
        if let Some(call) =
            loader.as_ref().and_then(Site::call).filter(|it| matches!(it.name(), "enumerate" | "tqdm" | "iter"))
        {
            loader = Some(failure.origin(call.positional.first()?));
        }
    }
    if let Some(call) = loader.as_ref().and_then(Site::call).filter(|call| call.name() == "DataLoader") {
        if let Some(collate) = call.keyword("collate_fn") {
            return only(failure.functions_named(collate.text()));
        }
        if let Some(class) = failure.class_of(call.argument(0, "dataset")?).filter(|class| class != "Subset") {
            return only(
                failure.functions_named("__getitem__").into_iter().filter(|it| it.class.as_ref() == Some(&class)),
            );
        }
    }
    let is_loader = loader.is_none_or(|it| last_name(&it.call().map_or(it, |call| call.callee)).contains("loader"));
    let is_collated = failure.files().iter().any(|module| module.text().contains("collate_fn"));
    if is_loader && !is_collated { only(failure.functions_named("__getitem__")) } else { None }
}
