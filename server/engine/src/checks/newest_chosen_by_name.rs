//! A resume from the checkpoint whose name sorts last, when the numbers in the names are not padded.
//!
//! The choice is read from one function's syntax, since it is mostly in a helper that is given any folder.

use std::sync::LazyLock;

use firstfault_python::{BindingKind, CallSyntax, Editor, Expression, Site, StatementKind};
use firstfault_text::{Withheld, require};
use regex::Regex;

use super::Check;
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::investigation::{Diagnosis, Investigation, Transfer, place};

pub const CHECK: Check = Check { detect, ..Check::NOTHING };

const LISTING: [&str; 5] = ["glob", "iglob", "rglob", "listdir", "iterdir"];
/// Calls that make a string of a string.
const ON_TEXT: [&str; 9] = ["split", "rsplit", "basename", "splitext", "replace", "strip", "str", "group", "search"];
const COUNTERS: [&str; 4] = ["step", "epoch", "iter", "milestone"];
const ABOUT_CHECKPOINTS: [&str; 4] = ["checkpoint", "ckpt", "resume", ".pt"];
/// What a listing asks of a name: a pattern's last part, a start, an end, or a piece.
static FILTER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([\w.-]*\*[\w.*-]*)["']|swith\(["']([\w.-]+)|["']([\w.-]+)["'] in "#).expect("a valid pattern")
});
/// A field of an f-string, of `format` or of `%`, with its padding.
static FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([^{}:]*)(:[^{}]*)?\}|%([0-9]*)[dis]").expect("a valid pattern"));

fn detect(investigation: &Investigation<'_>) -> Vec<Diagnosis> {
    let calls = investigation.read_files_with(&["glob(", "listdir(", "iterdir("], orderings).into_iter();
    let by_syntax = calls.filter_map(|call| diagnose(&call.site, &naming_for(&call, investigation)?));
    investigation.transfers(linked).into_iter().chain(by_syntax).collect()
}

fn orderings(file: &Site) -> Vec<CallSyntax> {
    if !has_any(file.text(), &ABOUT_CHECKPOINTS) || !has_any(file.text(), &["sort", "max("]) {
        return Vec::new();
    }
    file.calls_within().into_iter().filter(|call| matches!(call.name(), "max" | "sorted" | "sort")).collect()
}

/// Where a load is paired with its save, the counter may go by any name.
fn linked(transfer: &Transfer<'_>) -> Option<Diagnosis> {
    diagnose(transfer.load?.picked_by_name.as_ref()?, transfer.save?.unpadded_counter.as_ref()?)
}

fn diagnose(choice: &Site, naming: &Site) -> Option<Diagnosis> {
    let call = choice.call()?;
    let fix = Proposal::new("Compare the numbers", "Each number is padded for the comparison, so no file is renamed.")
        .edit(|editor| pad_numbers(editor, &call));
    let diagnosis = Diagnosis::new(RuleId::NewestCheckpointChosenByName, choice)
        .with_value("choice", place(choice))
        .with_value("naming", place(naming));
    Some(
        diagnosis.related(Some(choice), "compares the names as text").related(Some(naming), "not padded").with_fix(fix),
    )
}

fn pad_numbers(editor: &mut Editor, call: &CallSyntax) -> Result<(), Withheld> {
    let re = editor.module(&call.site, "re", None);
    let padded = |text: &str| format!("{re}.sub(r\"\\d+\", lambda digits: digits[0].zfill(20), {text})");
    let Some(key) = call.keyword("key") else {
        let is_bare_generator = call
            .positional
            .iter()
            .any(|it| it.expression() == Some(Expression::Comprehension) && !it.text().starts_with(['[', '(', '{']));
        require(!is_bare_generator, "the names come from a generator without brackets")?;
        return editor.set_keyword(call, "key", &format!("lambda name: {}", padded("str(name)")));
    };
    let Some((parameter, body)) = key.text().split_once(':') else { return Err(Withheld::new("the key is no lambda")) };
    editor.replace(key, format!("{parameter}: {}", padded(&format!("str({})", body.trim()))));
    Ok(())
}

/// The code that numbers checkpoints without padding, if this call picks the last of them in text order.
fn naming_for(call: &CallSyntax, investigation: &Investigation<'_>) -> Option<Site> {
    let files = match (call.callee.text(), call.name(), &call.positional[..]) {
        ("max" | "sorted", _, [files]) => files,
        (_, "sort", []) => call.receiver.as_ref()?,
        _ => return None,
    };
    let listing = listing_behind(files, 0);
    if listing.is_empty()
        || may_make_numbers(&listing)
        || !call.keyword("key").is_none_or(gives_text)
        || !takes_the_last(call, files)
    {
        return None;
    }
    let found = listing.iter().flat_map(|site| FILTER.captures_iter(site.text()));
    let pieces = found.filter_map(|it| it.iter().skip(1).flatten().next()).flat_map(|it| it.as_str().split('*'));
    let (endings, stems): (Vec<&str>, Vec<&str>) = pieces.filter(|it| it.len() > 2).partition(|it| it.starts_with('.'));
    let scope = call.site.scope();
    if !has_any(&scope.text().to_lowercase(), &ABOUT_CHECKPOINTS) {
        return None;
    }
    let fits = |name: &Site| {
        [&stems, &endings].iter().all(|wanted| wanted.is_empty() || has_any(name.text(), wanted))
            && !has_any(name.text(), &[".png", ".jpg", ".json", ".txt", ".npy", ".wav", ".mp4", ".log", ".csv"])
    };
    let mut names: Vec<_> =
        numbered_names(&Site::whole(&call.site.module)).into_iter().filter(|(it, _)| fits(it)).collect();
    // With nothing to tell its files by, a listing is only tied to the saves of its own file.
    if names.is_empty() && !(stems.is_empty() && endings.is_empty()) {
        let wanted = if stems.is_empty() { &endings } else { &stems };
        names = investigation
            .files_with(wanted)
            .flat_map(|file| numbered_names(&file))
            .filter(|(it, _)| fits(it))
            .collect();
    }
    names.iter().all(|(_, is_in_order)| !is_in_order).then(|| names.into_iter().next().map(|(name, _)| name))?
}

/// The expressions through which a folder's names reach this one. Empty if none do.
fn listing_behind(files: &Site, depth: usize) -> Vec<Site> {
    if files.calls_within().iter().any(|call| LISTING.contains(&call.name())) {
        return vec![files.clone()];
    }
    let lists: Vec<Site> = match files.expression() {
        _ if depth > 4 => Vec::new(),
        Some(Expression::Name) => {
            let earlier = files.scope().bindings(files.text()).into_iter().filter_map(|binding| match binding.kind {
                BindingKind::Value(value) if value.range.end < files.range.start => Some(value),
                _ => None,
            });
            earlier.collect()
        }
        Some(Expression::Comprehension) => {
            files.iterations().into_iter().map(|it| it.iterable).filter(|it| files.contains(it)).collect()
        }
        _ => files
            .call()
            .filter(|call| matches!(call.name(), "list" | "filter"))
            .and_then(|mut call| call.positional.pop())
            .into_iter()
            .collect(),
    };
    let behind: Vec<Site> = lists.iter().flat_map(|list| listing_behind(list, depth + 1)).collect();
    if behind.is_empty() { behind } else { [behind, lists, vec![files.clone()]].concat() }
}

/// Whether the listed names pass through any call that is not known to keep them as text.
fn may_make_numbers(listing: &[Site]) -> bool {
    const KEEPING: [&str; 14] = [
        "join",
        "Path",
        "list",
        "filter",
        "sorted",
        "startswith",
        "endswith",
        "isdir",
        "isfile",
        "is_dir",
        "is_file",
        "exists",
        "match",
        "fnmatch",
    ];
    let (lists, others): (Vec<_>, Vec<_>) =
        listing.iter().flat_map(Site::calls_within).partition(|call| LISTING.contains(&call.name()));
    let mut on_names = others.iter().filter(|call| !lists.iter().any(|list| list.site.contains(&call.site)));
    on_names.any(|call| !ON_TEXT.contains(&call.name()) && !KEEPING.contains(&call.name()))
}

fn gives_text(key: &Site) -> bool {
    let parts = key.expressions();
    key.expression() == Some(Expression::Lambda)
        && key.calls_within().iter().all(|call| ON_TEXT.contains(&call.name()))
        && match parts.get(1) {
            Some((_, Expression::Subscript { value, .. })) => value.call().is_some(),
            Some((_, Expression::Attribute { name, .. })) => name == "name" || name == "stem",
            Some((_, kind)) => matches!(kind, Expression::Name | Expression::Call),
            None => false,
        }
}

/// Whether the program takes the end of the order, or all but its end, and does not sort again first.
fn takes_the_last(call: &CallSyntax, files: &Site) -> bool {
    if call.name() == "max" {
        return true;
    }
    let is_reversed = call.keyword("reverse").is_some_and(|it| it.text() == "True");
    let is_end = |index: &Site| {
        if is_reversed { index.text() == "0" } else { index.text() == "-1" || index.text().starts_with(":-") }
    };
    let name = match (call.site.enclosing().into_iter().next(), call.site.statement().map(|it| it.kind)) {
        (Some((_, Expression::Subscript { index, .. })), _) => return is_end(&index),
        (None, Some(StatementKind::Assignment { target, .. })) => target,
        (None, _) if call.name() == "sort" => files.clone(),
        _ => return false,
    };
    let later = Site::new(&name.module, call.site.range.end..call.site.scope().range.end);
    let is_it = |site: &Site| site.text() == name.text();
    let sorts_again = later
        .calls_within()
        .iter()
        .any(|it| it.name().contains("sort") && it.receiver.iter().chain(&it.positional).any(is_it));
    !sorts_again
        && later
            .expressions()
            .iter()
            .any(|(_, kind)| matches!(kind, Expression::Subscript { value, index } if is_it(value) && is_end(index)))
}

/// The names with a counter in them that a file's saving functions build, and whether text order is right for each.
fn numbered_names(file: &Site) -> Vec<(Site, bool)> {
    if !file.text().contains("save") {
        return Vec::new();
    }
    let names = file.expressions().into_iter().filter_map(|(site, kind)| {
        let template = match kind {
            Expression::FString => site.clone(),
            Expression::Binary { operator: "%", left, .. } if left.text().starts_with(['"', '\'']) => left,
            Expression::Call if site.text().starts_with(['"', '\'']) => {
                site.call().filter(|it| it.name() == "format")?.receiver?
            }
            _ => return None,
        };
        let is_a_message = FIELD.replace_all(template.text(), "").contains(' ');
        let counter = site.names().into_iter().map(|(name, _)| name);
        let arguments =
            if template == site { site.text() } else { &site.module.text()[template.range.end..site.range.end] };
        let mut fields = FIELD.captures_iter(template.text());
        let is_counter = |field: &regex::Captures<'_>| {
            template != site || field.get(1).is_some_and(|it| has_any(it.as_str(), &COUNTERS))
        };
        let field = fields.find(is_counter).filter(|_| !is_a_message && has_any(arguments, &COUNTERS))?;
        let is_padded = field.get(2).or(field.get(3)).is_some_and(|it| it.as_str().contains(char::is_numeric))
            || site.text().contains("zfill");
        let stays_below_ten = counter.into_iter().any(|name| {
            let mut loops = site.iterations().into_iter().filter(|it| it.target.text() == name.text());
            loops.any(|it| {
                it.iterable
                    .call()
                    .and_then(|range| range.positional.last()?.text().parse::<u32>().ok())
                    .is_some_and(|end| end <= 10)
            })
        });
        site.scope()
            .calls_within()
            .iter()
            .any(|call| call.name().contains("save"))
            .then_some((site, is_padded || stays_below_ten))
    });
    names.collect()
}

fn has_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.contains(word))
}
