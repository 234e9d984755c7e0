//! Where a None came from: an option that was left out, a setting, a default, or a function that returns nothing.

use firstfault_launch::config::Value;
use firstfault_python::{BindingKind, Expression, Site};
use firstfault_text::Span;

use super::Symptom::Unexplained;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Fix;
use crate::investigation::{Diagnosis, Failure, bindings_of, last_name, only};
use crate::terms::LocationRole::Related;

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[Unexplained],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

/// Methods that change their object and return nothing.
const IN_PLACE: [&str; 8] = ["append", "extend", "sort", "reverse", "shuffle", "backward", "zero_grad", "makedirs"];

struct Source {
    place: Span,
    label: &'static str,
    /// A clause that can follow "`x` is None:".
    reason: String,
    advice: String,
}

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    if !failure.headline().contains("NoneType") {
        return None;
    }
    let explained = suspects(failure)?.into_iter().filter_map(|it| Some((source(failure, &it)?, it)));
    let (Source { place, label, reason, advice }, suspect) = only(explained)?;
    let name = suspect.span().first_line();
    let diagnosis = Diagnosis::new(RuleId::ValueIsNone, &place)
        .with_value("name", name.text())
        .caused_by(format!("`{}` is None: {reason}.", name.text()))
        .with_fix(Fix::advice("Give it a value, or handle None", advice));
    Some(diagnosis.marking(Related, &place, label).unproven())
}

/// The expressions on the user's line of which one is the None.
fn suspects(failure: &Failure<'_>) -> Option<Vec<Site>> {
    let (line, operands) = (failure.own_line()?, failure.operands(Some("NoneType")));
    if failure.is_raised_by_own_line() && !operands.is_empty() {
        return Some(operands);
    }
    // Many arguments may rightly be None, so one must be singled out by its name or by the message.
    let needs_value = ["PathLike", "int() argument", "float() argument", "can only concatenate", "as an integer"];
    let is_any = needs_value.iter().any(|words| failure.headline().contains(words));
    let is_named = |name: &str| {
        operands.iter().any(|it| last_name(it) == name) || failure.headline().contains(&format!("'{name}'"))
    };
    let mut found = Vec::new();
    for call in line.site.calls() {
        let is_sole = call.positional.len() + call.keywords.len() == 1 && failure.is_raised_by_own_line();
        found.extend(call.positional.iter().filter(|it| is_any || is_sole || is_named(&last_name(it))).cloned());
        found.extend(call.keywords.iter().filter(|(name, _)| is_named(name)).map(|(_, value)| value.clone()));
    }
    Some(found)
}

fn source(failure: &Failure<'_>, suspect: &Site) -> Option<Source> {
    if let Some(option) = failure.option_behind(suspect) {
        let (call, flag) = (&option.call, &option.flag);
        let is_optional = flag.starts_with('-') && call.keyword("required").is_none_or(|it| it.text() == "False");
        let has_no_default =
            call.keyword("default").is_none_or(|it| it.text() == "None") && call.keyword("action").is_none();
        return (is_optional && has_no_default).then(|| Source {
            place: call.callee.span(),
            label: "defaults to None",
            reason: format!("the option `{flag}` was not given, and its default is None"),
            advice: format!("Pass `{flag}`. To be told at the start next time, declare it with `required=True`."),
        });
    }
    if let Some(keys) = failure.setting_keys(suspect).filter(|keys| !keys.is_empty()) {
        let is_null = |node: &Value| *node == Value::Null;
        let empty = failure.settings(keys.last()?, |it| it.keys.ends_with(&keys));
        if let Some(setting) = only(empty).filter(|it| is_null(&it.entry.node.value)) {
            return Some(Source {
                place: setting.span(),
                label: "has no value",
                reason: format!("{} leaves `{}` empty", setting.span().place(), setting.dotted()),
                advice: format!("Set `{}`. If its value is on the lines below, indent them.", setting.dotted()),
            });
        }
    }
    let origin = failure.origin(suspect);
    match origin.expression()? {
        Expression::Constant if origin.text() == "None" => Some(written_none(&origin, false)),
        Expression::Call => returned_none(failure, &origin),
        _ => only(bindings_of(&origin).into_iter().filter_map(|binding| match binding.kind {
            BindingKind::Value(value) if value.text() == "None" => Some(written_none(&value, true)),
            _ => None,
        })),
    }
}

fn written_none(none: &Site, is_set_elsewhere: bool) -> Source {
    let is_default = |it: &firstfault_python::Parameter| it.default.as_ref() == Some(none);
    let parameter = none.functions().pop().and_then(|function| function.parameters.into_iter().find(is_default));
    let place = none.span().place();
    let (reason, advice) = match parameter {
        Some(parameter) => (
            format!("the call leaves out `{}`, whose default at {place} is None", parameter.name.text()),
            format!("Pass `{}` in the call, or test for None before using it.", parameter.name.text()),
        ),
        None if is_set_elsewhere => (
            format!("it is set to None at {place}, and the code that replaces it seems not to have run"),
            "Look at the condition or the method under which it gets its value, and at whether that comes before this use.".to_owned(),
        ),
        None => (format!("it is set to None at {place}"), "Give it a value there, or test for None before using it.".to_owned()),
    };
    Source { place: none.span(), label: "None from here", reason, advice }
}

fn returned_none(failure: &Failure<'_>, origin: &Site) -> Option<Source> {
    let call = origin.call()?;
    let (name, callee) = (call.name(), call.callee.text());
    if let Some(function) = failure.function_called(&call) {
        return (function.returned().is_empty() && !function.is_decorated).then(|| Source {
            place: function.name.span(),
            label: "returns nothing",
            reason: format!("it is the result of `{}`, which has no `return` with a value", function.name.text()),
            advice: format!("End `{}` by returning its result.", function.name.text()),
        });
    }
    let sole_argument = only(&call.positional).filter(|_| call.keywords.is_empty()).map(Site::text);
    let (reason, advice) = match (name, sole_argument) {
        ("getenv" | "get", Some(variable)) if name == "getenv" || callee.ends_with("environ.get") => (
            format!("the environment variable {variable} is not set"),
            "Export it in the job's script, or give the call a default as its second argument.".to_owned(),
        ),
        ("get", Some(key)) => (
            format!("`{callee}` gives None when there is no key {key}"),
            "Add the key, or give the call a default as its second argument.".to_owned(),
        ),
        ("imread", _) if callee.starts_with("cv") => (
            format!("`{callee}` gives None for a file that is missing or that it cannot decode"),
            "Print the path when the result is None, and look at that file.".to_owned(),
        ),
        ("match" | "search" | "fullmatch", _) if callee.starts_with("re.") => (
            format!("`{callee}` gives None when the text does not fit the pattern"),
            "Print the text when the result is None, and skip it or widen the pattern.".to_owned(),
        ),
        _ if IN_PLACE.contains(&name) => (
            format!("`{name}` works in place and returns nothing"),
            format!("Call `{name}` on a line of its own, and do not keep its result."),
        ),
        _ => return None,
    };
    Some(Source { place: call.callee.span(), label: "gives None", reason, advice })
}
