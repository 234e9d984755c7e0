//! Where the path of a missing file, or its beginning, is written: in the code, a setting or a job script.

use firstfault_launch::shell::Script;
use firstfault_text::{SourceText, Span};

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Fix;
use crate::inputs::Inputs;
use crate::investigation::{Diagnosis, Failure};
use crate::terms::LocationRole::Related;

pub const CHECK: Check = Check {
    stage: Stage::Marking,
    explains: &[Rule(RuleId::FileNotFound), Rule(RuleId::SampleFileMissing)],
    detect: |investigation| investigation.at_failure(|failure| find(failure, investigation.inputs)),
    ..Check::NOTHING
};

const SHORTEST: usize = 5;
const MOST_PLACES: usize = 2;

fn find(failure: &Failure<'_>, inputs: Inputs<'_>) -> Option<Diagnosis> {
    let path = failure.path()?;
    let begins_it = |text: &str| {
        let rest = path.strip_prefix(text).filter(|_| text.len() >= SHORTEST);
        // A folder far above the file, such as the project's own, begins many paths.
        let rest = rest.filter(|rest| rest.trim_start_matches('/').matches('/').count() <= 1);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || text.ends_with('/'))
    };
    let start: String = path.chars().take(SHORTEST).collect();
    let in_code = failure.literals(&start, begins_it).into_iter();
    let mut found: Vec<(usize, Span)> = in_code.filter_map(|it| Some((it.string()?.len(), it.span()))).collect();
    let settings = failure.settings(&start, |it| it.entry.node.as_text().is_some_and(begins_it));
    found.extend(settings.iter().filter_map(|it| Some((it.entry.node.as_text()?.len(), it.entry.node.span.clone()))));
    let script = failure.script()?.file_name()?.to_str()?;
    let starts_the_job = |text: &str| text.contains(script) && text.contains(&start);
    for (file, text) in
        inputs.sources.configs.iter().filter(|(file, text)| Script::is_script(file) && starts_the_job(text))
    {
        let file = SourceText { path: file.clone(), text: text.clone() };
        let words = text.split(|letter: char| letter.is_whitespace() || "=\"'".contains(letter));
        for word in words.filter(|word| begins_it(word)) {
            let at = word.as_ptr().addr() - text.as_ptr().addr();
            found.push((word.len(), file.span(at..at + word.len())));
        }
    }
    let longest = found.iter().map(|(length, _)| *length).max()?;
    let spans: Vec<Span> = found.into_iter().filter(|(length, _)| *length == longest).map(|(_, span)| span).collect();
    if spans.len() > MOST_PLACES {
        return None;
    }
    let places = spans.iter().map(Span::place).collect::<Vec<_>>().join(" and ");
    let advice = format!("It comes from {places}. Point that at where the file is, or put the file there.");
    let diagnosis = Diagnosis::new(failure.fault.explanation.rule.builtin_id?, &spans[0])
        .with_fix(Fix::advice("Correct the path where it is set", advice));
    let is_elsewhere = |span: &&Span| failure.line().is_none_or(|line| line.span().place() != span.place());
    Some(
        spans
            .iter()
            .filter(is_elsewhere)
            .fold(diagnosis, |all, span| all.marking(Related, span, "the path is set here"))
            .unproven(),
    )
}
