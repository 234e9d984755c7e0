//! The user's line calls one of the project's own functions with arguments that its `def` does not take.
//! A keyword that is only misspelt gets its edit from `library_names`.

use std::sync::LazyLock;

use firstfault_python::{CallSyntax, Function};

use regex::Regex;

use super::Symptom::{Rule, Unexplained};
use super::{Check, Stage};
use crate::catalogue::RuleId;

use crate::investigation::{Diagnosis, Failure, only, pattern, place};
use crate::knowledge::spelling::{Resemblance, and_nearest, nearest};

pub const CHECK: Check = Check {
    // Beside `library_names`, which would look for the keyword in a release's notes.
    stage: Stage::Running,
    explains: &[Unexplained, Rule(RuleId::KeywordNotAccepted)],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

static MISFIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^TypeError: (?:[\w.<>]*?(?<class>\w+)\.)?(?<name>\w+)\(\) (?<fault>got an unexpected keyword argument '(?<keyword>\w+)'|missing \d+ required .*|takes .* given|got multiple values .*)",
    )
});

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    let groups = MISFIT.captures(failure.headline())?;
    let (class, name) = (groups.name("class").map(|it| it.as_str()), &groups["name"]);
    let keyword = groups.name("keyword").map(|it| it.as_str());
    // Only a module's `__call__` and its wrappers may stand between the line and the function.
    if !failure.is_raised_by_own_line() && name != "forward" {
        return None;
    }
    let calls = failure.own_line()?.site.calls();
    let is_it = |function: &Function| {
        let is_called = |call: &CallSyntax| match name {
            "__init__" => function.class.as_deref() == Some(call.name()),
            _ => failure.function_called(call).is_some_and(|it| it.site == function.site),
        };
        // Before Python 3.10 the message names no class.
        (class.is_some() && function.class.as_deref() == class) || (class.is_none() && calls.iter().any(is_called))
    };
    let function = only(failure.functions_named(name).into_iter().filter(is_it))?;
    let parameters: Vec<&str> = function.passed().iter().map(|it| it.name.text()).collect();
    let shown = function.class.iter().map(String::as_str).chain([name]).collect::<Vec<_>>().join(".");
    let takes = if parameters.is_empty() { "no arguments".to_owned() } else { format!("`{}`", parameters.join(", ")) };
    let diagnosis = Diagnosis::new(RuleId::CallDoesNotFit, &function.name)
        .with_value("function", &shown)
        .related(Some(&function.name), "defined here");
    let defined = format!("`{shown}` is the project's own, and at {} it takes {takes}.", place(&function.name));
    let Some(keyword) = keyword else {
        if !failure.is_raised_by_own_line()
            && failure.fault.frames.iter().rev().take_while(|it| it.is_library()).count() > 2
        {
            return None;
        }
        return Some(
            diagnosis.caused_by(format!("{defined} Python says of this call: {}.", &groups["fault"])).unproven(),
        );
    };
    if parameters.contains(&keyword) || function.takes_any_keyword {
        return None;
    }
    let call = only(calls.iter().filter(|call| call.keyword(keyword).is_some()))?;
    let is_free = |name: &&str| call.keyword(name).is_none();
    let near = nearest(keyword, parameters.iter().copied().skip(call.positional.len()).filter(is_free));
    if near.is_some_and(|(_, resemblance)| resemblance == Resemblance::Typo) {
        return None;
    }
    let nearest = and_nearest(near);
    let cause = format!("{defined} It has no parameter `{keyword}`.{nearest}");
    Some(diagnosis.caused_by(cause))
}
