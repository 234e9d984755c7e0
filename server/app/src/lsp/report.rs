//! The report that the client draws its status bar, its list of failures and its panel from.

use std::path::Path;

use firstfault_engine::display_line;
use firstfault_engine::report::{self as engine, Severity};

use super::contents::Contents;
use super::documents::Place;
use super::jobs;
use super::protocol::{
    Alert, AlertKind, Collateral, Diagnosis, Fix, Incident, Notice, Report, Root, SourceLocation, TerminalLink,
    TimelineEvent, Witness,
};
use super::view::{Shown, View, collateral_title, job_id, testimony, width};
use crate::follow;
use crate::render::changes::SinceLastGood;
use crate::render::wording;

/// A shorter message, such as `Killed`, could be part of any line.
const SHORTEST_LINK: usize = 8;
const FOLLOWS: &str = "Follows from the first fault";

pub fn report(view: &View<'_>) -> Report {
    let (jobs, healthy_jobs) = jobs::listed(view);
    let (incidents, notices) = findings(view, Path::new(""));
    Report {
        jobs,
        healthy_jobs,
        incidents,
        notices,
        followed_logs: view.follower.log_count(),
        running_commands: view.runs.len(),
        hidden_jobs: view.analysis.hidden_jobs,
        unsaved_fixes: view.unsaved_fixes.iter().map(|file| view.documents.uri(&Place::File(file.clone()))).collect(),
    }
}

pub fn diagnosis(view: &View<'_>, scope: &Path, contents: &Contents) -> Diagnosis {
    let checks_source = view.session.settings.checks_source();
    let (incidents, mut notices) = findings(view, scope);
    if let Some(message) = contents.problem(checks_source, view.follower.home()) {
        notices.insert(0, Notice { uri: view.documents.uri(&Place::File(scope.to_owned())), message });
    }
    Diagnosis { incidents, notices, checked: contents.checked(checks_source), job: jobs::with_log(view, scope) }
}

/// What was found in the logs and sources under `scope`.
fn findings(view: &View<'_>, scope: &Path) -> (Vec<Incident>, Vec<Notice>) {
    let is_in_scope = |shown: &&Shown<'_>| {
        let sources = shown.incident.locations.iter().map(|location| &location.file.path);
        scope.as_os_str().is_empty()
            || shown.job.iter().flat_map(|job| &job.logs).chain(sources).any(|path| path.starts_with(scope))
    };
    let notices = view.analysis.report.notices.iter().filter(|notice| notice.path.starts_with(scope));
    let notice = |notice: &engine::Notice| Notice {
        uri: view.documents.uri(&view.log_place(&notice.path)),
        message: notice.message.clone(),
    };
    let incidents = view.incidents.iter().filter(is_in_scope).map(|shown| incident(view, shown));
    (incidents.collect(), notices.map(notice).collect())
}

fn incident(view: &View<'_>, shown: &Shown<'_>) -> Incident {
    let incident = shown.incident.clone();
    let in_log = |path: &Path, line| view.location(view.log_span(path, line, ""));
    let root = |root: engine::Root| Root {
        location: view.location(view.root_span(&root)),
        text: root.text,
        ranks: root.ranks,
        hosts: root.hosts,
        witness: root
            .witness
            .zip(testimony(shown.incident))
            .map(|(witness, summary)| Witness { ranks: witness.ranks, summary }),
    };
    let collateral = |each: engine::Collateral| Collateral {
        location: in_log(&each.path, each.line),
        title: collateral_title(shown.incident, &each).to_owned(),
        rule: each.rule,
        ranks: each.ranks,
    };
    let event = |each: engine::TimelineEvent| TimelineEvent {
        location: in_log(&each.path, each.line),
        text: each.text,
        ranks: each.ranks,
    };
    let location = |each: engine::Location| SourceLocation {
        location: view.location(view.source_span(&each)),
        role: each.role,
        label: each.label,
    };
    let fix = |fix: engine::Fix| Fix {
        id: shown.fix_id(&fix),
        title: fix.title,
        detail: fix.detail,
        safety: fix.safety,
        needs_new_save: fix.needs_new_save,
    };
    let since = incident.since_last_good.as_ref().map(|since| SinceLastGood::new(since, view.follower.home()));
    let changes =
        since.iter().flat_map(|since| since.lines().into_iter().map(|line| format!("{}: {line}", since.heading())));
    Incident {
        id: shown.id.clone(),
        job: incident.job.as_deref().map(job_id),
        group: shown.group.clone(),
        rule: incident.rule,
        category: incident.category,
        severity: incident.severity,
        confidence: incident.confidence,
        restart_helps: incident.restart_helps,
        title: incident.title,
        cause: incident.cause,
        root: incident.root.map(root),
        collateral: incident.collateral.into_iter().map(collateral).collect(),
        world_size: incident.world_size,
        timeline: incident.timeline.into_iter().map(event).collect(),
        locations: incident.locations.into_iter().map(location).collect(),
        evidence: changes.chain(incident.evidence).collect(),
        fixes: incident.fixes.into_iter().map(fix).collect(),
        verify: incident.verify,
    }
}

/// `None` when there is nothing to tell, as for a job that was dismissed or whose source is fixed already.
pub fn alert(view: &View<'_>, alert: &follow::Alert) -> Option<Alert> {
    match alert {
        follow::Alert::Failed { job, rule } => {
            let of_job = || view.incidents.iter().filter(|shown| shown.incident.job.as_ref() == Some(job));
            let shown = of_job()
                .find(|shown| rule.as_ref() == Some(&shown.incident.rule))
                .or_else(|| of_job().find(|shown| shown.incident.severity == Severity::Error))?;
            let (name, title) = (jobs::name(shown.job?), &shown.incident.title);
            let on = wording::on_ranks(shown.incident.root.as_ref().map_or(&[], |root| &root.ranks));
            let message = match rule {
                Some(_) if jobs::is_running(view, shown.job?) => format!("{name}: {title}. It is still running."),
                Some(_) => format!("{name}: {title}"),
                None => format!("{name} failed{on}: {title}"),
            };
            Some(Alert { kind: AlertKind::Failed, job: job_id(job), incident: Some(shown.id.clone()), message })
        }
        follow::Alert::Silent { job, quiet_for } => {
            let summary = view.analysis.job(job)?;
            let name = jobs::name(summary);
            // The client has a button for it.
            let message = match jobs::terminal_run(view, summary) {
                Some(_) => format!("{} Its stacks show where it waits.", follow::Alert::silence(&name, *quiet_for)),
                None => follow::Alert::silence_message(&name, *quiet_for),
            };
            Some(Alert { kind: AlertKind::Silent, job: job_id(job), incident: None, message })
        }
        follow::Alert::Resumed => None,
    }
}

/// The part of a terminal's line that is an incident's first fault, or an error that followed from it.
pub fn terminal_link(view: &View<'_>, line: &str) -> Option<TerminalLink> {
    let link = |shown: &Shown<'_>, message: &str, tooltip: &str| {
        let message = Some(message.trim()).filter(|message| message.len() >= SHORTEST_LINK)?;
        let start = width(&line[..line.find(message)?], view.session.unit);
        let tooltip = format!("{tooltip}: {}", shown.incident.title);
        Some(TerminalLink { start, length: width(message, view.session.unit), incident: shown.id.clone(), tooltip })
    };
    let to_root = |shown: &Shown<'_>| {
        let root = shown.incident.root.as_ref()?;
        link(shown, root.text.lines().next()?, if root.witness.is_some() { FOLLOWS } else { "First fault" })
    };
    let to_collateral = |shown: &Shown<'_>| {
        let lines = shown
            .incident
            .collateral
            .iter()
            .filter_map(|each| view.analysis.lines.get(&(each.path.clone(), each.line)));
        lines.into_iter().find_map(|logged| link(shown, &display_line(logged.text.as_bytes()), FOLLOWS))
    };
    view.incidents.iter().find_map(to_root).or_else(|| view.incidents.iter().find_map(to_collateral))
}
