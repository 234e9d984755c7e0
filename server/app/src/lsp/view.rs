//! An analysis in the editor's terms: each incident with an id, and the places that it marks.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use firstfault_engine::display_line;
use firstfault_engine::report::{Collateral, Fix, Incident, Location as SourceLocation, LocationRole, Root};
use tower_lsp::lsp_types::{Location, Position, Range};

use super::documents::{self, Documents, Place};
use super::session::Session;
use crate::follow::{Analysis, Follower, JobSummary, LogLine};
use crate::render::position::{LineIndex, Unit};
use crate::render::{groups, json, wording};
use crate::workspace;

/// VS Code tells extensions nothing of a file over 50 MB, and the log may still be growing.
const LARGEST_OPENABLE_LOG: u64 = 40 << 20;
/// A message can list hundreds of keys. Only this many of its lines are underlined.
const MOST_UNDERLINED_LINES: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Root,
    Collateral,
    Source(LocationRole),
}

/// One underline.
pub struct Mark {
    pub role: Role,
    pub place: Place,
    pub range: Range,
    pub label: String,
}

impl Mark {
    /// Whole lines count, so that a fix is in reach wherever on the line the cursor is.
    pub fn touches(&self, place: &Place, range: Range) -> bool {
        self.place == *place && self.range.start.line <= range.end.line && range.start.line <= self.range.end.line
    }
}

pub struct Shown<'a> {
    pub id: String,
    /// The id of the first incident that is like this one.
    pub group: String,
    pub incident: &'a Incident,
    pub job: Option<&'a JobSummary>,
    /// Once a newer run has gone well, only what the source still proves is marked.
    pub marks: Vec<Mark>,
}

impl Shown<'_> {
    pub fn fix_id(&self, fix: &Fix) -> String {
        format!("{} | {}", self.id, fix.title)
    }
}

pub fn job_id(job: &Path) -> String {
    job.to_string_lossy().into_owned()
}

pub struct View<'a> {
    pub analysis: &'a Analysis,
    pub session: &'a Session,
    pub documents: &'a Documents,
    pub follower: &'a Follower,
    pub incidents: Vec<Shown<'a>>,
    /// The stream of each command that is running, by the client's id.
    pub runs: &'a HashMap<String, PathBuf>,
    pub diagnosed: &'a HashSet<PathBuf>,
    /// Files whose fix is only in the editor.
    pub unsaved_fixes: Vec<PathBuf>,
}

impl<'a> View<'a> {
    /// Jobs under a `diagnosed` path keep their marks, though a newer run has taken their place.
    pub fn new(
        session: &'a Session,
        documents: &'a Documents,
        follower: &'a Follower,
        runs: &'a HashMap<String, PathBuf>,
        diagnosed: &'a HashSet<PathBuf>,
    ) -> Self {
        let analysis = follower.analysis();
        let mut view = Self {
            analysis,
            session,
            documents,
            follower,
            incidents: Vec::new(),
            runs,
            diagnosed,
            unsaved_fixes: Vec::new(),
        };
        let mut namesakes = HashMap::new();
        for incident in &analysis.report.incidents {
            let home = incident.job.as_ref().or(incident.locations.first().map(|location| &location.file.path));
            let ordinal = *namesakes.entry((home, &incident.rule)).and_modify(|count| *count += 1).or_insert(1);
            let id = format!("{} | {} | {ordinal}", job_id(home.unwrap_or(&PathBuf::new())), incident.rule);
            let job = incident.job.as_deref().and_then(|name| analysis.job(name));
            let is_over = job.is_some_and(|job| job.superseded && !job.logs.iter().any(|log| diagnosed.contains(log)));
            let mut marks = view.marks(incident);
            marks.retain(|mark| !is_over || matches!(mark.role, Role::Source(_)));
            view.incidents.push(Shown { group: id.clone(), id, incident, job, marks });
        }
        for members in groups::alike(&analysis.report.incidents) {
            for &member in &members[1..] {
                view.incidents[member].group = view.incidents[members[0]].id.clone();
            }
        }
        view
    }

    /// Each incident that marks these lines, with the first such mark.
    pub fn at(&self, place: &Place, range: Range) -> impl Iterator<Item = (&Shown<'a>, &Mark)> {
        let touched = move |shown: &'_ Shown<'a>| shown.marks.iter().position(|mark| mark.touches(place, range));
        self.incidents.iter().filter_map(move |shown| Some((shown, &shown.marks[touched(shown)?])))
    }

    pub fn find_fix(&self, id: &str) -> Option<&'a Fix> {
        self.incidents.iter().find_map(|shown| shown.incident.fixes.iter().find(|fix| shown.fix_id(fix) == id))
    }

    pub fn location(&self, (place, range): (Place, Range)) -> Location {
        Location::new(self.documents.uri(&place), range)
    }

    fn marks(&self, incident: &Incident) -> Vec<Mark> {
        let mark = |role, (place, range), label| Mark { role, place, range, label };
        let on = wording::on_ranks;
        let root_label = |root: &Root| testimony(incident).unwrap_or_else(|| format!("first fault{}", on(&root.ranks)));
        let mut marks =
            Vec::from_iter(incident.root.iter().map(|root| mark(Role::Root, self.root_span(root), root_label(root))));
        // The failing line is often both the deepest frame and the load. It is underlined once, as the load.
        let is_repeat = |frame: &SourceLocation| {
            frame.role == LocationRole::Frame
                && incident.locations.iter().any(|other| {
                    other.role != LocationRole::Frame
                        && other.file.path == frame.file.path
                        && other.range.start < frame.range.end
                        && frame.range.start < other.range.end
                })
        };
        for location in incident.locations.iter().filter(|location| !is_repeat(location)) {
            marks.push(mark(Role::Source(location.role), self.source_span(location), location.label.clone()));
        }
        for collateral in &incident.collateral {
            let label = format!("collateral{}: {}", on(&collateral.ranks), collateral_title(incident, collateral));
            marks.push(mark(Role::Collateral, self.log_span(&collateral.path, collateral.line, ""), label));
        }
        marks
    }

    pub fn source_span(&self, location: &SourceLocation) -> (Place, Range) {
        let range = documents::range(&LineIndex::new(&location.file.text), &location.range, self.session.unit);
        (Place::File(location.file.path.clone()), range)
    }

    pub fn root_span(&self, root: &Root) -> (Place, Range) {
        let (place, mut range) = self.log_span(&root.path, root.line, root.text.lines().next().unwrap_or_default());
        if (root.line + 1..root.line + MOST_UNDERLINED_LINES).contains(&root.end_line) {
            range.end = self.log_span(&root.path, root.end_line, root.text.lines().last().unwrap_or_default()).1.end;
        }
        (place, range)
    }

    /// From where `message` starts on the line, or from its last redraw, to the end.
    pub fn log_span(&self, path: &Path, number: u64, message: &str) -> (Place, Range) {
        let place = self.log_place(path);
        let unread = LogLine { text: message.to_owned(), returns_before: 0 };
        let line = self.analysis.lines.get(&(path.to_owned(), number)).map_or(&unread, |line| line);
        let mut row = number.saturating_sub(1);
        let cleaned;
        let mut text = line.text.as_str();
        if matches!(place, Place::Served(_)) {
            cleaned = display_line(text.as_bytes());
            text = &cleaned;
        }
        let found = text.rfind(message).filter(|_| !message.is_empty());
        let redraw = text[..found.unwrap_or(text.len())].rfind('\r').map_or(0, |at| at + 1);
        let start = found.unwrap_or(redraw);
        let end = text[start..].find('\r').map_or(text.len(), |len| start + len);
        let mut row_start = 0;
        if self.session.carriage_return_ends_line && matches!(place, Place::File(_)) {
            row += line.returns_before + text[..redraw].matches('\r').count() as u64;
            row_start = redraw;
        }
        let at =
            |offset| Position::new(row.min(i32::MAX as u64) as u32, width(&text[row_start..offset], self.session.unit));
        (place, Range::new(at(start), at(end)))
    }

    pub fn log_place(&self, path: &Path) -> Place {
        let is_awkward = || {
            workspace::is_compressed(path)
                || path.ancestors().skip(1).any(Path::is_file)
                || path.parent().is_some_and(|folder| folder.ends_with(workspace::records::RUNS_FOLDER))
                || self.follower.log_text(path).is_some_and(|text| text.size() > LARGEST_OPENABLE_LOG)
        };
        let is_served = path.is_relative() || (self.session.has_extensions && is_awkward());
        if is_served { Place::Served(path.to_owned()) } else { Place::File(path.to_owned()) }
    }
}

/// Whose line the root quotes, when that is not the culprit's.
pub fn testimony(incident: &Incident) -> Option<String> {
    Some(wording::testimony(wording::ranks(&incident.root.as_ref()?.ranks), &json::Witness::of(incident)?))
}

/// The error in words, which the timeline has.
pub fn collateral_title<'a>(incident: &'a Incident, collateral: &'a Collateral) -> &'a str {
    // Effects come last, and the root may share a line with one.
    let event = incident.timeline.iter().rfind(|event| event.path == collateral.path && event.line == collateral.line);
    event.map_or(&collateral.rule, |event| &event.text)
}

pub fn width(text: &str, unit: Unit) -> u32 {
    if unit == Unit::Utf8 { text.len() as u32 } else { text.encode_utf16().count() as u32 }
}
