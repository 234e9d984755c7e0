//! A number that reaches arithmetic as a string: PyYAML's reading of `2e-4`, a stray letter, or an option with no `type`.

use std::sync::LazyLock;

use firstfault_launch::config::Format;
use firstfault_python::{Expression, Site};
use regex::Regex;

use super::Symptom::Unexplained;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::{Fix, Proposal};
use crate::investigation::{Diagnosis, Failure, Setting, Use, last_name, only, pattern, places};
use crate::knowledge::spelling::{Resemblance, resemblance};
use crate::terms::LocationRole::Related;

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[Unexplained],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

const CONVERT: &str = "Make it a number where it is read";

static STRING_FOR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^TypeError: .*(?:'str' and '(?:int|float|Tensor)'|'(?:int|float|Tensor)' and 'str'|can't multiply sequence by non-int|'str' object cannot be interpreted as an integer|must be (?:real number|Number|float|int), not str|can only concatenate str \(not .(?:int|float))",
    )
});

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    if !STRING_FOR_NUMBER.is_match(failure.headline()) {
        return None;
    }
    let mut suspects = failure.operands(Some("str"));
    if suspects.is_empty() {
        let is_variable = |kind: &Expression| {
            matches!(kind, Expression::Name | Expression::Attribute { .. } | Expression::Subscript { .. })
        };
        suspects.extend(failure.raising_line()?.expressions.into_iter().filter(|it| is_variable(&it.1)).map(|it| it.0));
    }
    in_settings(failure, &suspects).or_else(|| in_options(failure, &suspects))
}

/// Inside a library the trail is lost, and the name has to do: `lr` for `learning_rate`, `gamma` for `scheduler_gamma`.
fn is_named_like(key: &str, suspect: &Site) -> bool {
    let name = last_name(suspect);
    key == name || (name.len() > 1 && resemblance(key, &name).is_some_and(|it| it <= Resemblance::ExtraWords))
}

fn in_settings(failure: &Failure<'_>, suspects: &[Site]) -> Option<Diagnosis> {
    let traced: Vec<Vec<String>> = if failure.is_raised_by_own_line() {
        suspects.iter().filter_map(|it| failure.setting_keys(it)).filter(|keys| !keys.is_empty()).collect()
    } else {
        Vec::new()
    };
    let is_suspect = |setting: &Setting| match &traced[..] {
        [] => suspects.iter().any(|suspect| is_named_like(&setting.entry.key, suspect)),
        _ => traced.iter().any(|keys| setting.keys.ends_with(keys)),
    };
    // OmegaConf, and a loader with a resolver of its own, read `2e-4` as a number.
    let reads_floats = |text: &str| {
        ["hydra.main", "OmegaConf.load", "add_implicit_resolver", "ruamel"].iter().any(|it| text.contains(it))
    };
    let files = failure.files();
    let has_plain_loader = !files.iter().any(|module| reads_floats(module.text()));
    let is_miswritten = |setting: &Setting| match setting.entry.node.respelled_as_number() {
        Some(_) => has_plain_loader,
        None => setting.entry.node.as_text().is_some_and(begins_with_number),
    };
    let is_converted = |setting: &Setting| {
        let mut lines = files.iter().flat_map(|module| module.text().lines());
        traced.is_empty() && lines.any(|line| line.contains("float(") && line.contains(&*setting.entry.key))
    };
    let mut found = failure.settings("", |it| is_miswritten(it) && is_suspect(it) && !is_converted(it));
    if found.iter().any(|setting| suspects.iter().any(|it| last_name(it) == *setting.entry.key)) {
        found.retain(|setting| suspects.iter().any(|it| last_name(it) == *setting.entry.key));
    }
    let first = found.first()?;
    let (key, node) = (&*first.entry.key, &first.entry.node);
    let written = node.span.first_line();
    let written = written.text();
    let respelled = node.respelled_as_number();
    let cause = match &respelled {
        Some(number) => format!(
            "PyYAML reads `{key}: {written}` as a string: it takes an exponent for a number only with a dot and a \
             sign, as in `{number}`."
        ),
        None => format!(
            "The configuration gives `{key}` the value `{written}`, which is read as a string and not as a number."
        ),
    };
    let diagnosis = Diagnosis::new(RuleId::NumberReadAsText, &first.span()).with_value("name", key).caused_by(cause);
    if found.len() > 1 {
        let evidence =
            vec![format!("it is written so at {}, and the log does not say which the job read", places(&found))];
        return Some(Diagnosis { evidence, ..diagnosis.unproven() });
    }
    let fix = match respelled {
        Some(number) => Proposal::new("Spell it as a number", format!("Write `{number}`, which has the same value."))
            .safe_if(first.config.format == Format::Yaml)
            .patch(first.config.replace_scalar(node, &number)),
        None => {
            Fix::advice(CONVERT, format!("Leave only the number after `{key}:`, with no quotes or other characters."))
        }
    };
    // Another file may set the same key rightly, and the job may have read that one.
    let is_the_jobs =
        first.used == Use::NamedAtLaunch || failure.settings(key, |other| other.keys == first.keys).len() == 1;
    let is_namesake = |name: String| name == key || resemblance(key, &name) == Some(Resemblance::Abbreviation);
    let is_proven = is_the_jobs && (!traced.is_empty() || only(suspects).map(last_name).is_some_and(is_namesake));
    Some(diagnosis.marking(Related, &first.span(), "read as a string").with_fix(fix).proven_if(is_proven))
}

/// `0.5`, `0.5 z` and `0.5,`, but not `8bit`.
fn begins_with_number(text: &str) -> bool {
    let first = text.split([' ', ',', ';', '#']).next().unwrap_or(text);
    first.contains(|letter: char| letter.is_ascii_digit()) && first.parse::<f64>().is_ok()
}

fn in_options(failure: &Failure<'_>, suspects: &[Site]) -> Option<Diagnosis> {
    let is_traced = failure.is_raised_by_own_line();
    let mut options = if is_traced {
        suspects.iter().filter_map(|it| failure.option_behind(it)).collect()
    } else {
        failure.declared_options()
    };
    options.retain(|option| {
        let is_text = option.call.keyword("type").is_none() && option.call.keyword("action").is_none();
        is_text && (is_traced || suspects.iter().any(|it| is_named_like(&option.attribute, it)))
    });
    let option = only(options)?;
    let default = option.call.keyword("default").map(|default| default.text().replace('_', ""));
    let kind = match default {
        Some(default) if default.parse::<i64>().is_ok() => Some("int"),
        Some(default) if default.parse::<f64>().is_ok() => Some("float"),
        Some(default) if default != "None" => return None,
        _ => None,
    };
    // `--weight_decay` may default to 0 and be given 0.1.
    let needs_whole = failure.headline().contains("integer") || failure.headline().contains("must be int");
    let fix = kind.filter(|kind| *kind == "float" || needs_whole).map(|kind| {
        Proposal::new("Give the option a type", format!("With `type={kind}`, argparse converts it."))
            .edit(|editor| editor.set_keyword(&option.call, "type", kind))
    });
    let flag = &option.flag;
    let diagnosis = Diagnosis::new(RuleId::NumberReadAsText, &option.call.site)
        .with_value("name", flag)
        .caused_by(format!("`{flag}` is declared with no `type`, so a value from the command line stays a string."));
    Some(diagnosis.related(Some(&option.call.site), "declared with no type").with_fix(fix).unproven())
}
