//! The report for a terminal, in the manner of a compiler's. It is styled; [`super::print`] drops the styles when
//! they are not wanted.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use anstyle::Style;
use firstfault_engine::report::{self as engine, Safety, Severity};

use super::changes::SinceLastGood;
use super::{curves, display_path, groups, is_unprintable, json, printable, wording};

/// Later incidents get one line each, so that the first stays within reach.
const MOST_IN_FULL: usize = 5;
const MOST_JOBS_NAMED: usize = 3;
const MOST_NOTICES: usize = 20;
const MOST_WIDTH: usize = 120;
const LEAST_PROSE_WIDTH: usize = 40;
pub(super) const BOLD: Style = Style::new().bold();

/// The incidents, without the notices. Like failures are shown once, and notes come last.
pub fn report(report: &engine::Report, working_directory: &Path) -> String {
    let mut groups = groups::alike(&report.incidents);
    groups.sort_by_key(|group| report.incidents[group[0]].severity == Severity::Info);
    let (mut full, mut brief) = (String::new(), String::new());
    let mut shown = HashSet::new();
    for (index, group) in groups.iter().enumerate() {
        let first = &report.incidents[group[0]];
        let jobs: Vec<&Path> = group.iter().filter_map(|each| report.incidents[*each].job.as_deref()).collect();
        if index >= MOST_IN_FULL || (index > 0 && first.severity == Severity::Info) {
            brief += &one_line(&json::Incident::new(first, working_directory), jobs.len());
        } else {
            let job = report.jobs.iter().find(|job| first.job.as_ref() == Some(&job.name));
            let loss = job.and_then(|job| curves::sparkline(&job.curves)).filter(|_| shown.insert(first.job.as_ref()));
            let loss = loss.map(|line| Note { wraps: false, ..Note::new("loss", line) });
            full += &(incident_with(first, loss, also_in(&jobs, working_directory), working_directory) + "\n");
        }
    }
    if report.incidents.is_empty() {
        let drawn = report.jobs.iter().filter_map(|job| Some((&job.name, curves::sparkline(&job.curves)?)));
        let line = |(name, line): (&PathBuf, String)| {
            labelled("loss", &format!("{line}, in {}", display_path(name, working_directory)))
        };
        return drawn.take(MOST_JOBS_NAMED).map(line).collect();
    }
    if brief.is_empty() { full } else { full + &brief + "\n" }
}

/// Names the jobs after the first.
fn also_in(jobs: &[&Path], working_directory: &Path) -> Option<Note> {
    let others = jobs.get(1..).filter(|others| !others.is_empty())?;
    let names = Vec::from_iter(others.iter().take(MOST_JOBS_NAMED).map(|job| display_path(job, working_directory)));
    let rest = match others.len() - names.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    Some(Note::new("alike", format!("{} jobs have this fault: this one, {}{rest}", jobs.len(), names.join(", "))))
}

pub fn incident(incident: &engine::Incident, working_directory: &Path) -> String {
    incident_with(incident, None, None, working_directory)
}

fn incident_with(
    incident: &engine::Incident,
    loss: Option<Note>,
    last_note: Option<Note>,
    working_directory: &Path,
) -> String {
    let public = json::Incident::new(incident, working_directory);
    let width = terminal_width();
    let mut group = Group::with_title(level(public.severity).primary_title(&public.title).id(&public.rule));
    if let (Some(root), []) = (&public.root, &incident.locations[..]) {
        group = group.element(Origin::path(printable(&root.path)).line(root.line as usize));
    }
    group = group.elements(snippets(&incident.locations, &public.locations));
    group = group.elements(notes(&public, loss).into_iter().chain(last_note).map(|note| {
        let text = note.wrapped(width);
        Level::NOTE.with_name(note.heading).message(text)
    }));

    let rendered = Renderer::styled().term_width(width.unwrap_or(MOST_WIDTH)).render(&[group]);
    // The renderer shows a source's ASCII control characters as pictures, but lets the others through.
    rendered.replace(|character: char| !character.is_ascii() && is_unprintable(character), "\u{fffd}") + "\n"
}

pub fn notices(notices: &[engine::Notice], working_directory: &Path) -> String {
    about_files("note", notices, working_directory)
}

/// Inputs that could not be read.
pub fn errors(errors: &[engine::Notice], working_directory: &Path) -> String {
    about_files("error", errors, working_directory)
}

fn about_files(label: &str, notices: &[engine::Notice], working_directory: &Path) -> String {
    let (shown, hidden) = notices.split_at(notices.len().min(MOST_NOTICES));
    let lines =
        shown.iter().map(|notice| format!("{}: {}", display_path(&notice.path, working_directory), notice.message));
    let more = (!hidden.is_empty()).then(|| format!("and {} more, which `--format json` lists", hidden.len()));
    lines.chain(more).map(|line| labelled(label, &line)).collect()
}

/// One line of our own, such as `error: ...`.
pub fn labelled(label: &str, message: &str) -> String {
    format!("{BOLD}{label}{BOLD:#}: {}\n", printable(message))
}

pub fn one_line(incident: &json::Incident, jobs: usize) -> String {
    let in_log = incident.root.as_ref().map(|root| format!("{}:{}: ", root.path, root.line));
    let place = in_log.or_else(|| incident.locations.first().map(|at| format!("{}:{}: ", at.path, at.line)));
    let label = format!("{}[{}]", wording::severity(incident.severity), incident.rule);
    let count = if jobs > 1 { format!(" ({jobs} jobs)") } else { String::new() };
    labelled(&label, &(place.unwrap_or_default() + &incident.title + &count))
}

fn level(severity: Severity) -> Level<'static> {
    match severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Info => Level::INFO,
    }
}

/// `None` for a pipe or a file, where whole lines are better for searching.
pub(super) fn terminal_width() -> Option<usize> {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = || console::Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    asked.or_else(measured).map(|width| width.clamp(LEAST_PROSE_WIDTH, MOST_WIDTH))
}

/// One for each file, in the order that the locations first mention it.
fn snippets<'a>(locations: &'a [engine::Location], public: &'a [json::Location]) -> Vec<Snippet<'a, Annotation<'a>>> {
    let mut files: Vec<(&str, &str, Vec<Annotation<'_>>)> = Vec::new();
    for (location, shown) in locations.iter().zip(public).filter(|(_, shown)| wording::is_worth_marking(shown, public))
    {
        let kind = if files.is_empty() { AnnotationKind::Primary } else { AnnotationKind::Context };
        let annotation = kind.span(first_line(location)).label(&shown.label);
        match files.iter_mut().find(|(path, ..)| *path == shown.path) {
            Some((.., annotations)) => annotations.push(annotation),
            None => files.push((&shown.path, &location.file.text, vec![annotation])),
        }
    }
    files
        .into_iter()
        .map(|(path, text, marks)| Snippet::source(text).path(printable(path)).annotations(marks))
        .collect()
}

fn first_line(location: &engine::Location) -> std::ops::Range<usize> {
    let text = &location.file.text;
    let start = text.floor_char_boundary(location.range.start);
    let marked = &text[start..text.floor_char_boundary(location.range.end).max(start)];
    start..start + marked.find(['\r', '\n']).unwrap_or(marked.len())
}

/// One `= heading: text` under the source.
struct Note {
    heading: String,
    text: String,
    /// A command must stay on one line to be copied.
    wraps: bool,
}

impl Note {
    fn new(heading: impl Into<String>, text: impl AsRef<str>) -> Self {
        Self { heading: heading.into(), text: printable(text.as_ref().trim_end()), wraps: true }
    }

    fn wrapped(&self, width: Option<usize>) -> String {
        let margin = "9999 = : ".len() + self.heading.len();
        match width.filter(|_| self.wraps) {
            Some(width) => {
                let options = textwrap::Options::new(width.saturating_sub(margin).max(LEAST_PROSE_WIDTH));
                textwrap::fill(
                    &self.text,
                    options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation),
                )
            }
            None => self.text.clone(),
        }
    }
}

fn notes(incident: &json::Incident, loss: Option<Note>) -> Vec<Note> {
    let mut notes = Vec::new();
    if let Some(root) = &incident.root {
        let (place, message) = (format!("{}:{}", root.path, root.line), wording::excerpt(&root.text));
        notes.push(Note::new(
            if incident.severity == Severity::Error { "first fault" } else { "in the log" },
            match wording::culprit(root, incident.world_size) {
                Some(culprit) => format!("{culprit}, at {place}\n{message}"),
                None if message.contains('\n') => format!("{place}\n{message}"),
                None => format!("{place}  {message}"),
            },
        ));
    }
    notes.extend(wording::raised(incident).map(|raised| Note::new("raised", wording::excerpt(&raised))));
    notes.extend(loss);
    if !incident.collateral.is_empty() {
        let lines: Vec<String> = incident.collateral.iter().map(collateral_line).collect();
        notes.push(Note::new("collateral", lines.join("\n")));
    }
    if !incident.cause.is_empty() {
        notes.push(Note::new(wording::cause_heading(incident.confidence), &incident.cause));
    }
    notes.extend(incident.since_last_good.iter().map(|since| Note { wraps: false, ..changes_note(since) }));
    notes.extend(incident.evidence.iter().map(|fact| Note::new("evidence", fact)));
    for (index, fix) in incident.fixes.iter().enumerate() {
        let kind = if fix.safety == Safety::Advice { "try" } else { "fix" };
        let heading = if incident.fixes.len() == 1 { kind.to_owned() } else { format!("{kind} {}", index + 1) };
        notes.push(Note::new(heading, format!("{}{}\n{}", fix.title, wording::fix_terms(fix, incident), fix.detail)));
    }
    notes.extend(wording::restart(incident).map(|outlook| Note::new("restart", outlook)));
    notes.extend(incident.verify.iter().map(|command| Note { wraps: false, ..Note::new("verify", command) }));
    notes
}

fn changes_note(since: &SinceLastGood) -> Note {
    match &since.lines()[..] {
        [only] => Note::new(since.heading(), only),
        // Under so long a heading, a list would have little room.
        lines => {
            Note::new("changed", format!("{}:\n{}", since.heading().trim_start_matches("changed "), lines.join("\n")))
        }
    }
}

fn collateral_line(collateral: &json::Collateral) -> String {
    let who = wording::on_ranks(&collateral.ranks);
    format!("{}{who}, at {}:{}", collateral.rule, collateral.path, collateral.line)
}
