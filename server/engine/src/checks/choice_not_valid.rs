//! A value that is none of those that a library allows: where it is written, and the one that was meant.

use firstfault_text::{Span, require};

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::{Fix, Proposal};
use crate::investigation::{Diagnosis, Failure, only};
use crate::knowledge::spelling::{Resemblance, nearest};
use crate::terms::LocationRole::Related;

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[Rule(RuleId::ChoiceNotValid)],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    let (given, choices) = (failure.value("given")?, failure.value("choices").unwrap_or_default());
    let choices = choices.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_-".contains(letter));
    let near = nearest(given, choices);
    let line = failure.line()?;
    let in_code = failure.literals(given, |text| text == given);
    let statement = failure.own_line()?.expressions.first()?.0.statement()?.site;
    let on_line = only(in_code.iter().filter(|it| statement.contains(it))).map(|it| it.span());
    let in_files = failure.settings(given, |it| it.entry.node.as_text() == Some(given));
    let all: Vec<Span> =
        in_code.iter().map(|it| it.span()).chain(in_files.iter().map(|it| it.entry.node.span.clone())).collect();
    let written = on_line.or_else(|| only(all));

    let title = "Use the nearest choice";
    let fix = near.map(|(near, resemblance)| match &written {
        Some(span) => Proposal::new(title, format!("Write `{near}` for `{given}`.")).edit(|editor| {
            require(resemblance <= Resemblance::Abbreviation, "the nearest choice may mean something else")?;
            editor.replace_text(span, span.text().replacen(given, near, 1));
            Ok(())
        }),
        None => Fix::advice(title, format!("Write `{near}` for `{given}`, where the job is started.")),
    });
    let diagnosis = Diagnosis::new(RuleId::ChoiceNotValid, line).with_fix(fix).unproven();
    Some(match &written {
        Some(span) => diagnosis.marking(Related, span, "not one of the choices"),
        None => diagnosis,
    })
}
