//! Puts a verdict into words, with all that followed from it.

use std::collections::{BTreeMap, BTreeSet};

use firstfault_logs::Kind;

use super::Fault;
use super::Ranks;
use super::case::Case;
use super::event::{Ending, Event, Grade, Place};
use super::verdict::{Root, Verdict};
use super::wording::{self, gist, who};
use crate::report::{self, Collateral, Confidence, Incident, Severity, TimelineEvent};
use crate::rules::{Captures, Catalogue, CollateralKind, Role, Subject};
use crate::scan::subject_frames;

const UNKNOWN: &str = "unknown-exception";
const LAUNCHER: &str = "launcher-reported-failure";
const MOST_OTHER_ERRORS: usize = 3;

pub(super) fn failure(case: &Case<'_>, verdict: Verdict<'_>, catalogue: &Catalogue) -> Fault {
    let mut fault = describe(case, &verdict, catalogue);
    let warnings: Vec<&Event<'_>> = case.events.iter().filter(|event| is_warning(event)).collect();
    fault.warnings = warnings.iter().map(|event| event.finding.text.clone()).collect();

    let incident = &mut fault.incident;
    incident.severity = Severity::Error;
    incident.collateral = collateral(case, &verdict);
    incident.evidence.extend(verdict.evidence.iter().cloned());
    if let (Root::Error(event), None) = (verdict.root, &verdict.diagnosis) {
        incident.evidence.extend(event.finding.ends_as.as_deref().map(|last| {
            format!("the traceback ends with `{}`, which was raised while handling this error", gist(last))
        }));
    }
    incident.evidence.extend(disagreement(case, &verdict));
    incident.evidence.extend(other_errors(case, &verdict));
    incident.evidence.extend(warnings.first().map(|event| {
        format!("line {} had warned: {}", event.place.at.line, event.rule().map_or("", |rule| &rule.title))
    }));
    incident.timeline = timeline(case, incident, catalogue);
    fault
}

/// What a job that has not failed should still hear of: its warnings, and the tracebacks that it got past.
pub(super) fn survived(case: &Case<'_>, catalogue: &Catalogue) -> Vec<Fault> {
    let warnings = distinct(case.events.iter().filter(|event| is_warning(event)), usize::MAX);
    let is_handled =
        |event: &&Event<'_>| event.is_own() && matches!(event.finding.kind, Kind::Traceback | Kind::Thread);
    let handled = distinct(case.events.iter().filter(is_handled), MOST_OTHER_ERRORS);
    let fault = |alike: Vec<&Event<'_>>| {
        let verdict = Verdict { ranks: ranks_of(&alike), ..Verdict::new(Root::Error(alike[0])) };
        let mut fault = describe(case, &verdict, catalogue);
        if !is_warning(alike[0]) {
            let times: u64 =
                alike.iter().map(|it| u64::from(it.finding.repeats) + u64::from(it.finding.survived_before)).sum();
            let how_often = if times == 1 { "once".to_owned() } else { format!("{times} times") };
            // A traceback from a script's `main()` ended that script, and the steps after it are another command's.
            let top = alike[0].finding.frames.first().and_then(|frame| frame.source.as_deref());
            let ended_script = alike[0].grade <= Grade::Uncaught && top.is_some_and(|source| source.contains("main("));
            let may_stand = ended_script && !case.has_finished();
            fault.incident.severity = if may_stand { Severity::Warning } else { Severity::Info };
            fault.incident.evidence.push(format!("this place raised an error {how_often}, and the log goes on"));
        }
        fault
    };
    warnings.into_iter().chain(handled).map(fault).collect()
}

fn is_warning(event: &Event<'_>) -> bool {
    let is_mild = event.rule().is_some_and(|rule| rule.role == Role::Cause && rule.severity != Severity::Error);
    is_mild && event.grade > Grade::Uncaught
}

/// The first `most` faults among the events, each with its repeats.
fn distinct<'e, 'a>(events: impl Iterator<Item = &'e Event<'a>>, most: usize) -> Vec<Vec<&'e Event<'a>>> {
    let mut groups: Vec<Vec<&Event<'_>>> = Vec::new();
    for event in events {
        match groups.iter().position(|group| group[0].is_same_fault(event)) {
            Some(index) => groups[index].push(event),
            None if groups.len() < most => groups.push(vec![event]),
            None => {}
        }
    }
    groups
}

fn ranks_of(events: &[&Event<'_>]) -> Ranks {
    events.iter().flat_map(|event| event.ranks.iter().copied()).collect()
}

fn describe(case: &Case<'_>, verdict: &Verdict<'_>, catalogue: &Catalogue) -> Fault {
    let (place, end_line, message, own_frames, own_host) = match verdict.root {
        Root::Error(Event { place, finding, .. }) => {
            (place, finding.end_line, &finding.text, Some(&finding.frames), finding.writer.host.as_deref())
        }
        Root::Exit(ending) => {
            (&ending.place, ending.place.at.line, &ending.exit.text, None, ending.exit.host.as_deref())
        }
    };
    let (mut incident, captures) = match (&verdict.diagnosis, verdict.root) {
        (None, Root::Error(event)) => recognised(event, catalogue),
        (diagnosis, _) => {
            let (rule, mut captures) = diagnosis.clone().unwrap_or((UNKNOWN, Captures::new()));
            captures.extend((!verdict.ranks.is_empty()).then(|| ("who".to_owned(), who(&verdict.ranks))));
            (by_id(catalogue, rule, &captures), captures)
        }
    };

    let mut hosts: BTreeSet<&str> = verdict.ranks.iter().filter_map(|&rank| case.roster.host(rank)).collect();
    let is_culprits_line =
        !matches!(verdict.root, Root::Error(event) if event.collateral().is_some() || verdict.diagnosis.is_some());
    if hosts.is_empty() && is_culprits_line {
        hosts.extend(own_host);
    }
    if verdict.diagnosis.is_none() && !is_culprits_line {
        incident.confidence = Confidence::Unknown;
    }
    incident.world_size = case.roster.size();
    incident.root = Some(report::Root {
        path: place.path.into(),
        line: place.at.line,
        end_line,
        text: message.clone(),
        ranks: verdict.ranks.iter().copied().collect(),
        hosts: hosts.into_iter().map(str::to_owned).collect(),
    });
    let frames = verdict.frames.as_ref().or(own_frames).map(|frames| frames.to_vec()).unwrap_or_default();
    Fault { incident, message: message.clone(), captures, frames, warnings: Vec::new() }
}

fn recognised(event: &Event<'_>, catalogue: &Catalogue) -> (Incident, Captures) {
    let finding = event.finding;
    let frames = subject_frames(&finding.frames);
    let (text, raised) = finding.subject();
    if let Some(recognition) = finding.recognition(catalogue, &frames).filter(|found| found.rule.role != Role::Noise) {
        return (catalogue.describe(&recognition, Subject { text, frames: &frames, raised }), recognition.captures);
    }
    let name = event.exception_type().unwrap_or_default();
    let message = finding.text.split_once(name).map_or("", |(_, rest)| rest.trim_start_matches(':').trim_start());
    if finding.kind == Kind::Crash {
        let captures = wording::captures([("signal", format!("`{}`", gist(message)))]);
        return (by_id(catalogue, "rank-crashed", &captures), captures);
    }
    let values = [("type", name.to_owned()), ("message", gist(message))];
    let captures = wording::captures(values.into_iter().filter(|(_, value)| !value.is_empty()));
    (by_id(catalogue, UNKNOWN, &captures), captures)
}

fn by_id(catalogue: &Catalogue, id: &str, captures: &Captures) -> Incident {
    catalogue.get(id).expect("the rules that attribution raises are built in").incident(captures)
}

fn collateral(case: &Case<'_>, verdict: &Verdict<'_>) -> Vec<Collateral> {
    let is_root =
        |event: &Event<'_>| matches!(verdict.root, Root::Error(root) if root.is_same_fault(event) && root.is_own());
    let follows = |event: &&Event<'_>| {
        event.collateral().is_some_and(|kind| kind != CollateralKind::Launcher)
            || event.is_own() && event.is_about_peers() && !is_root(event)
    };
    let errors =
        case.last_events().filter(follows).filter_map(|it| Some((it.rule()?.id.as_str(), it.place, &it.ranks[..])));
    let is_quiet =
        |ending: &&Ending<'_>| ending.solicited && ending.rank.is_some_and(|rank| !case.victims.contains(&rank));
    let ended = case.endings.iter().filter(is_quiet).map(|it| (LAUNCHER, it.place, it.rank.as_slice()));

    let mut by_rule: BTreeMap<&str, (Place<'_>, Ranks)> = BTreeMap::new();
    for (rule, place, ranks) in errors.chain(ended) {
        let victims: Vec<u32> = ranks.iter().copied().filter(|rank| !verdict.ranks.contains(rank)).collect();
        if ranks.is_empty() || !victims.is_empty() {
            by_rule.entry(rule).or_insert((place, BTreeSet::new())).1.extend(victims);
        }
    }
    let mut folded: Vec<_> = by_rule.into_iter().collect();
    folded.sort_by_key(|(rule, (place, _))| (*rule == LAUNCHER, place.log, place.at.line));
    let collateral = |(rule, (place, ranks)): (&str, (Place<'_>, Ranks))| Collateral {
        rule: rule.to_owned(),
        ranks: ranks.into_iter().collect(),
        path: place.path.into(),
        line: place.at.line,
    };
    folded.into_iter().map(collateral).collect()
}

/// Says so, and why, when the launcher blames another rank.
fn disagreement(case: &Case<'_>, verdict: &Verdict<'_>) -> Option<String> {
    let exits = case
        .endings
        .iter()
        .filter(|ending| ending.exit.blamed)
        .filter_map(|it| Some((it.exit.launcher.name(), it.rank?)));
    let spawned = case.last_events().filter(|event| matches!(event.finding.owner, firstfault_logs::Owner::Spawned(_)));
    let blamed: Vec<(&str, u32)> =
        exits.chain(spawned.filter_map(|event| Some(("mp.spawn", *event.ranks.first()?)))).collect();
    let wrong: Ranks = blamed
        .iter()
        .map(|(_, rank)| *rank)
        .filter(|rank| case.victims.contains(rank) && !verdict.ranks.contains(rank))
        .collect();
    let timed_out = case.last_events().any(|it| {
        it.collateral() == Some(CollateralKind::PeerAbsent) && it.ranks.iter().any(|rank| wrong.contains(rank))
    });
    let symptom = if timed_out { "timed out waiting for a peer" } else { "lost a connection to a peer" };
    let (launcher, _) = blamed.first().filter(|_| !wrong.is_empty())?;
    Some(format!(
        "{launcher} blames {}, which only {symptom}: it names the first process to exit on each node",
        who(&wrong)
    ))
}

/// Other ranks' own fatal errors, which may follow from the root or be independent of it.
fn other_errors(case: &Case<'_>, verdict: &Verdict<'_>) -> Vec<String> {
    let is_other = |event: &&Event<'_>| {
        let is_root = matches!(verdict.root, Root::Error(root) if root.is_same_fault(event));
        let is_culprits = !event.ranks.is_empty() && event.ranks.iter().all(|rank| verdict.ranks.contains(rank));
        event.is_own()
            && event.grade <= Grade::Uncaught
            && !event.is_about_peers()
            && !event.is_stop()
            && !is_root
            && !is_culprits
    };
    let describe = |alike: Vec<&Event<'_>>| {
        let Event { place, finding, .. } = alike[0];
        let log = place.path.file_name().unwrap_or_default().to_string_lossy();
        format!("{} also failed, at {log}:{}: `{}`", who(&ranks_of(&alike)), place.at.line, gist(&finding.text))
    };
    distinct(case.last_events().filter(is_other), MOST_OTHER_ERRORS).into_iter().map(describe).collect()
}

fn timeline(case: &Case<'_>, incident: &Incident, catalogue: &Catalogue) -> Vec<TimelineEvent> {
    let Some(root) = &incident.root else { return Vec::new() };
    let outline =
        case.parts.iter().find(|part| part.member.log.path == root.path).map(|part| &part.member.findings().outline);
    let last_step =
        outline.and_then(|outline| outline.last_steps[1]).filter(|step| step.line < root.line).map(|step| {
            TimelineEvent {
                path: root.path.clone(),
                line: step.line,
                ranks: Vec::new(),
                text: "the last step that was reported".to_owned(),
            }
        });
    let cause = TimelineEvent {
        path: root.path.clone(),
        line: root.line,
        ranks: root.ranks.clone(),
        text: incident.title.clone(),
    };
    let effects = incident.collateral.iter().map(|Collateral { rule, ranks, path, line }| TimelineEvent {
        path: path.clone(),
        line: *line,
        ranks: ranks.clone(),
        text: catalogue.get(rule).map_or(rule, |rule| &rule.title).clone(),
    });
    last_step.into_iter().chain([cause]).chain(effects).collect()
}
