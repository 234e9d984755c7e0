//! A key, option or metric that does not exist, beside the nearest one that does.

use std::sync::LazyLock;

use firstfault_launch::shell::Script;
use firstfault_python::{Expression, Site};
use firstfault_text::{SourceText, require};
use regex::Regex;

use super::Symptom::{Rule, Unexplained};
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::{Fix, Proposal, apply};
use crate::inputs::Inputs;
use crate::investigation::{Diagnosis, Failure, Markable, Setting, Use, only, pattern, places};
use crate::knowledge::spelling::{Resemblance, and_nearest, nearest};
use crate::terms::LocationRole::Related;
use crate::wording::listed;

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[
        Unexplained,
        Rule(RuleId::ConfigKeyMissing),
        Rule(RuleId::OptionsRejected),
        Rule(RuleId::MonitoredMetricMissing),
    ],
    detect: |investigation| investigation.at_failure(|failure| find(failure, investigation.inputs)),
    ..Check::NOTHING
};

const CORRECT: &str = "Correct the name, or define it";
const MOST_LISTED: usize = 8;

static OVERRIDE: LazyLock<Regex> = LazyLock::new(|| pattern(r"Could not override '([\w.]+)'"));
static OPTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^AttributeError: 'Namespace' object has no attribute '(\w+)'"));
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^KeyError: '([^']+)'$|Key '(\w+)' (?:is )?not in |Missing key (\w+)|^AttributeError: '\w*(?:Dict|Config|Munch|Box)' object has no attribute '(\w+)'",
    )
});

fn find(failure: &Failure<'_>, inputs: Inputs<'_>) -> Option<Diagnosis> {
    let capture =
        |pattern: &Regex| Some(pattern.captures(failure.headline())?.iter().skip(1).flatten().next()?.as_str());
    if failure.is(RuleId::MonitoredMetricMissing) {
        return metric(failure);
    }
    if let Some(dotted) = capture(&OVERRIDE) {
        return hydra_override(failure, inputs, dotted);
    }
    if let Some(name) = capture(&OPTION) {
        return option(failure, name);
    }
    let key = capture(&KEY)?;
    let read_of_key = |(_, kind): (Site, Expression)| match kind {
        Expression::Subscript { value, index } if index.string().is_some_and(|it| it == key) => Some(value),
        Expression::Attribute { owner, name } if name == key => Some(owner),
        _ => None,
    };
    let named = only(failure.own_line()?.expressions.into_iter().filter_map(read_of_key));
    let container = named.or_else(|| only(failure.operands(None)).filter(|_| failure.is_raised_by_own_line()))?;
    in_dict(failure, &container, key).or_else(|| in_settings(failure, inputs, &container, key))
}

fn missing(place: &impl Markable, dotted: &str) -> Diagnosis {
    let last = dotted.rsplit('.').next().unwrap_or(dotted);
    Diagnosis::new(RuleId::KeyMissing, place).with_value("key", dotted).with_value("last_key", last)
}

fn in_dict(failure: &Failure<'_>, container: &Site, key: &str) -> Option<Diagnosis> {
    let origin = failure.origin(container);
    let returned = origin.call().and_then(|call| only(failure.function_called(&call)?.returned()));
    let dict = returned.map_or(origin, |value| failure.origin(&value));
    let Expression::Dict(entries) = dict.expression()? else { return None };
    let keys: Vec<(String, Site)> =
        entries.into_iter().map(|(key, _)| key.and_then(|key| Some((key.string()?, key)))).collect::<Option<_>>()?;
    let names: Vec<&str> = keys.iter().map(|(name, _)| name.as_str()).collect();
    if names.is_empty() || names.contains(&key) {
        return None;
    }
    let near = nearest(key, names.iter().copied());
    let (place, label) = match keys.iter().find(|(name, _)| near.is_some_and(|(near, _)| near == name)) {
        Some((_, site)) => (site, "the nearest key"),
        None => (&dict, "its keys are written here"),
    };
    let cause = format!(
        "`{}` is made with {}, and no `{key}`.{}",
        container.text(),
        listed(&names, MOST_LISTED),
        and_nearest(near)
    );
    let diagnosis = missing(container, key).caused_by(cause);
    Some(diagnosis.related(Some(place), label).unproven())
}

fn in_settings(failure: &Failure<'_>, inputs: Inputs<'_>, container: &Site, key: &str) -> Option<Diagnosis> {
    let parents = failure.setting_keys(container)?;
    let is_in_section = |it: &Setting| match it.keys.split_last() {
        Some((_, own)) => own.ends_with(&parents) && own.is_empty() == parents.is_empty(),
        None => false,
    };
    let is_near = |it: &Setting| {
        // In a file that may have nothing to do with the job, a shared word is not enough.
        let is_stray = it.used == Use::Possible && parents.is_empty();
        let least = if is_stray { Resemblance::Abbreviation } else { Resemblance::Loose };
        let near = nearest(key, it.map.entries().iter().map(|entry| &*entry.key));
        near.is_some_and(|(near, resemblance)| *near == *it.entry.key && resemblance <= least)
    };
    let lacks_it = |it: &Setting| is_in_section(it) && it.map.entry(key).is_none();
    let wanted = [&parents[..], &[key.to_owned()]].concat().join(".");
    let found = failure.settings(parents.last().map_or("", String::as_str), |it| lacks_it(it) && is_near(it));
    let Some(first) = found.first() else { return misplaced(failure, &wanted, key) };
    let near = &*first.entry.key;
    let diagnosis = missing(container, &wanted)
        .caused_by(format!(
            "The code reads `{wanted}`, and the configuration has `{}` ({}).",
            first.dotted(),
            places(&found)
        ))
        .unproven();
    if found.len() > 1 {
        return Some(diagnosis);
    }
    let is_same_thing = nearest(key, [near]).is_some_and(|(_, it)| it <= Resemblance::Abbreviation);
    let fix = is_same_thing.then(|| {
        Proposal::new("Rename the key in the configuration", format!("Write `{key}` for `{near}`.")).edit(|editor| {
            // As a string or an attribute in the code, or in an interpolation such as `${data.size}`.
            let in_code = pattern(&format!(r#"["'.]{}\b"#, regex::escape(near)));
            let is_read = inputs.sources.project.modules().any(|module| in_code.is_match(module.text()))
                || inputs.sources.mentions(&format!("{near}}}"));
            require(!is_read, &format!("`{near}` is read elsewhere, so it is this line that should change"))?;
            apply(editor, first.config.rename_key(&first.map, near, key))
        })
    });
    Some(diagnosis.marking(Related, &first.entry.key_span, "the nearest key").with_fix(fix))
}

/// The key is in the file, at another level.
fn misplaced(failure: &Failure<'_>, wanted: &str, key: &str) -> Option<Diagnosis> {
    let setting = only(failure.settings(key, |it| *it.entry.key == *key))?;
    // The code may have been handed one section, and Hydra puts a group's file under the group's name.
    let may_be_same = wanted.ends_with(&setting.dotted()) || (wanted != key && setting.dotted().ends_with(wanted));
    if may_be_same || setting.used == Use::Possible {
        return None;
    }
    let cause = format!("The code reads `{wanted}`, and {} has it as `{}`.", setting.span().place(), setting.dotted());
    let diagnosis = missing(&setting.span(), wanted).caused_by(cause);
    Some(diagnosis.marking(Related, &setting.entry.key_span, "at another level").unproven())
}

fn hydra_override(failure: &Failure<'_>, inputs: Inputs<'_>, dotted: &str) -> Option<Diagnosis> {
    let (section, key) = dotted.rsplit_once('.').unwrap_or(("", dotted));
    // A group's file has no key for the group itself.
    let is_in_section = |it: &Setting| {
        let (own, group) =
            (it.keys[..it.keys.len() - 1].join("."), it.config.file.path.parent().and_then(|it| it.file_name()));
        own == section || (own.is_empty() && group.is_some_and(|group| group == section))
    };
    let siblings = failure.settings("", is_in_section);
    let (near, _) = nearest(key, siblings.iter().map(|it| &*it.entry.key))?;
    let meant = format!("{}{near}", &dotted[..dotted.len() - key.len()]);
    let defined: Vec<Setting> = siblings.iter().filter(|it| *it.entry.key == *near).cloned().collect();
    let advice = format!(
        "Write `{meant}=` in the command. Hydra's suggestion, `+{dotted}=`, would start the job, but with a new key and \
         the old value of `{meant}`."
    );
    let diagnosis = Diagnosis::new(RuleId::ConfigKeyMissing, &defined[0].span())
        .with_value("key", dotted)
        .caused_by(format!(
            "The command overrides `{dotted}`, which the configuration does not have. It has `{meant}` ({}).",
            places(&defined)
        ))
        .with_fix(Fix::advice(CORRECT, advice))
        .unproven();
    let diagnosis = match &defined[..] {
        [setting] => diagnosis.marking(Related, &setting.entry.key_span, "the nearest key"),
        _ => diagnosis,
    };
    let scripts = inputs.sources.configs.iter().filter(|(path, _)| Script::is_script(path));
    let written = scripts.flat_map(|(path, text)| {
        let file = SourceText { path: path.clone(), text: text.clone() };
        let starts: Vec<usize> = text.match_indices(&format!(" {dotted}=")).map(|(at, _)| at + 1).collect();
        starts.into_iter().map(move |start| file.span(start..start + dotted.len()))
    });
    Some(match only(written) {
        Some(span) => diagnosis.marking(Related, &span, format!("should be {meant}")),
        None => diagnosis,
    })
}

fn option(failure: &Failure<'_>, name: &str) -> Option<Diagnosis> {
    let options = failure.declared_options();
    if options.is_empty() || options.iter().any(|option| option.attribute == name) {
        return None;
    }
    let near = nearest(name, options.iter().map(|option| option.attribute.as_str()));
    let declared = options.iter().find(|option| near.is_some_and(|(near, _)| near == option.attribute));
    let cause = format!("The code reads the option `{name}`, and no `add_argument` declares it.{}", and_nearest(near));
    let advice = format!("Read an option that exists, or add `parser.add_argument(\"--{name}\", ...)`.");
    let diagnosis = missing(failure.line()?, name).caused_by(cause);
    Some(
        diagnosis
            .related(declared.map(|it| &it.call.positional[0]), "the nearest option")
            .with_fix(Fix::advice(CORRECT, advice))
            .unproven(),
    )
}

/// The message lists the metrics that exist.
fn metric(failure: &Failure<'_>) -> Option<Diagnosis> {
    let metric = failure.value("metric")?;
    let (_, list) = failure.fault.root.text.split_once(metric)?;
    let (near, _) = nearest(metric, list.split(['\'', '`']).filter(|it| !it.contains([' ', ','])))?;
    // Trainer adds this prefix itself.
    let bare = metric.strip_prefix("eval_").unwrap_or(metric);
    let is_it = |text: &str| text == metric || text == bare;
    let in_code = failure.literals(bare, is_it).into_iter().map(|site| site.span());
    let in_files = failure.settings(bare, |it| it.entry.node.as_text().is_some_and(is_it));
    let written = only(in_code.chain(in_files.iter().map(Setting::span)));
    let advice = Fix::advice(
        "Watch a metric that exists",
        format!("Did you mean `{near}`? Of the logged metrics, it is the nearest to `{metric}`."),
    );
    let diagnosis = Diagnosis::new(RuleId::MonitoredMetricMissing, failure.line()?).with_fix(advice).unproven();
    Some(match written {
        Some(span) => diagnosis.marking(Related, &span, "never logged"),
        None => diagnosis,
    })
}
