//! Turns what a job's curves show into faults: joins the ranks, and sets each beside the checkpoints and a later crash.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use firstfault_logs::{Milestone, MilestoneKind};

use super::grouping::Member;
use super::rank_map::RankMap;
use super::wording::{captures, who};
use super::{Fault, Job, Outcome, RankSet, Root};
use crate::catalogue::{Catalogue, Explanation, RuleId};
use crate::curves::{Finding, LogCurves, Mark, MarkKind, RankPace, figure};
use crate::terms::{Category, Severity};
use crate::wording::and_more;

const MOST_CHECKPOINTS_NAMED: usize = 3;

/// The curves of one file.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub path: &'a Path,
    pub curves: &'a LogCurves,
    /// The log of the job that it is, with its index. A file beside the logs is none of them.
    pub member: Option<(usize, &'a Member<'a>)>,
}

/// Of each rank that prints a loss.
type Paces<'a> = BTreeMap<u32, (Source<'a>, &'a RankPace)>;

#[derive(Clone, Copy)]
struct Sighting<'a> {
    source: Source<'a>,
    finding: &'a Finding,
    rank: Option<u32>,
}

pub(super) fn add_curves(job: &mut Job, sources: &[Source<'_>], rank_map: &RankMap, catalogue: &Catalogue) {
    let rank_of =
        |source: Source<'_>, writer| source.member.and_then(|(index, it)| rank_map.of_writer(index, it, writer));
    let mut paces = Paces::new();
    let mut by_rule: Vec<Vec<Sighting<'_>>> = Vec::new();
    for &source in sources {
        paces.extend(
            source.curves.paces.iter().filter_map(|pace| Some((rank_of(source, &pace.writer)?, (source, pace)))),
        );
        for finding in &source.curves.findings {
            let sighting = Sighting { source, finding, rank: rank_of(source, &finding.writer) };
            match by_rule.iter_mut().find(|alike| alike[0].finding.rule == finding.rule) {
                Some(alike) => alike.push(sighting),
                None => by_rule.push(vec![sighting]),
            }
        }
    }
    let Some(main) =
        sources.iter().rev().max_by_key(|source| (!source.curves.findings.is_empty(), source.curves.readings))
    else {
        return;
    };
    let mut curves = main.curves.drawn(main.path);
    let mut faults = Vec::new();
    for mut alike in by_rule {
        alike.sort_by_key(|it| (it.finding.severity, it.finding.step, it.rank));
        let fault = fault(&alike, &paces, rank_map, catalogue);
        let Root { path, line, .. } = fault.root.clone();
        let label = fault.explanation.text().title;
        curves.marks.push(Mark { kind: MarkKind::Onset, step: alike[0].finding.step, path, line, label });
        faults.push(fault);
    }
    faults.extend(slow_rank(&paces, rank_map, catalogue));
    job.curves = Arc::new(curves);
    join(job, faults);
}

/// A crash stays the job's failure, and says what led up to it.
fn join(job: &mut Job, mut silent: Vec<Fault>) {
    let has_crashed = job.outcome == Outcome::Failed;
    if let Some(crash) = job.faults.first_mut().filter(|fault| has_crashed && fault.severity == Severity::Error) {
        for Fault { root, explanation, .. } in &silent {
            let log = root.path.file_name().unwrap_or_default().to_string_lossy();
            crash.explanation.evidence.push(format!("before this, {} ({log}:{})", explanation.text().title, root.line));
        }
        // Time limits and the like end a job that has gone wrong, and say nothing of how.
        let is_unrelated = matches!(crash.explanation.rule.category, Category::Scheduler | Category::Hardware);
        silent.retain(|fault| is_unrelated && fault.severity == Severity::Error);
    }
    let has_error = silent.iter().any(|fault| fault.severity == Severity::Error);
    if has_error && job.outcome != Outcome::Open {
        job.outcome = Outcome::Failed;
    }
    job.faults.extend(silent);
    job.faults.sort_by_key(|fault| fault.severity);
}

/// `alike` has the gravest and earliest first.
fn fault(alike: &[Sighting<'_>], paces: &Paces<'_>, rank_map: &RankMap, catalogue: &Catalogue) -> Fault {
    let Sighting { source, finding, .. } = alike[0];
    let mut fault = new_fault(finding, source.path, rank_map, catalogue);
    if finding.rule == RuleId::LossNotFinite {
        // A loss that is averaged over the ranks, or printed by one alone, says nothing about whose it was.
        let is_as_early = |it: &&Sighting<'_>| it.finding.step == finding.step;
        let first: RankSet = alike.iter().filter(is_as_early).filter_map(|it| it.rank).collect();
        // A rank that prints more often than the others shows a NaN first, wherever it began.
        let sound = paces.values().filter(|(_, pace)| pace.last_finite >= Some(finding.place)).count();
        if !first.is_empty() && 2 * first.len() <= paces.len() && 2 * sound >= paces.len() {
            let others = if alike.len() > first.len() {
                "the other ranks follow later"
            } else {
                "the other ranks' losses are finite"
            };
            fault.explanation.evidence.insert(0, format!("it is first seen on {}, and {others}", who(&first)));
            fault.root.ranks = first.into_iter().collect();
        }
    }
    if matches!(finding.rule, RuleId::LossNotFinite | RuleId::LossExploded) && finding.severity == Severity::Error {
        fault.explanation.evidence.extend(saves_around(&source.curves.milestones, finding.line));
        let saves = source.curves.milestones.iter().filter(|milestone| milestone.kind == MilestoneKind::Save);
        let last_saved = saves.filter_map(|save| save.path.clone()).next_back();
        fault.explanation.values.extend(last_saved.map(|path| ("saved".to_owned(), path)));
    }
    fault
}

fn new_fault(finding: &Finding, path: &Path, rank_map: &RankMap, catalogue: &Catalogue) -> Fault {
    let Finding { rule, severity, line, text, values, evidence, .. } = finding.clone();
    let text = text.to_string();
    Fault {
        matched: Some(rule),
        explanation: Explanation { evidence, ..Explanation::new(catalogue.rule(rule), values) },
        severity,
        root: Root {
            path: path.to_owned(),
            line,
            end_line: line,
            text,
            ranks: Vec::new(),
            hosts: Vec::new(),
            witness: None,
        },
        exception: None,
        collateral: Vec::new(),
        world_size: rank_map.size(),
        last_step: None,
        frames: Vec::new(),
    }
}

fn saves_around(milestones: &[Milestone], onset: u64) -> Vec<String> {
    let saves = milestones.iter().filter(|milestone| milestone.kind == MilestoneKind::Save);
    let (earlier, later): (Vec<_>, Vec<_>) = saves.partition(|save| save.line < onset);
    let name = |save: &Milestone| save.path.clone().unwrap_or_else(|| format!("the one at line {}", save.line));
    let mut names: Vec<String> = later.iter().map(|save| name(save)).collect();
    names.dedup();
    let hidden = names.len().saturating_sub(MOST_CHECKPOINTS_NAMED);
    let listed = and_more(names[..names.len() - hidden].join(", "), hidden);
    let spoiled = (!later.is_empty()).then(|| format!("saved after that, and not to be used: {listed}"));
    let is_overwritten = |save: &&&Milestone| save.path.is_some() && later.iter().any(|other| other.path == save.path);
    let good = match earlier.iter().rev().find(|save| !is_overwritten(save)) {
        Some(save) => Some(format!("the last checkpoint from before it: {}", name(save))),
        None => (!earlier.is_empty()).then(|| "every checkpoint from before it has been written over".to_owned()),
    };
    spoiled.into_iter().chain(good).collect()
}

/// In step with the others, a slow rank has the same step time as they do. Only its wait for data sets it apart.
fn slow_rank(paces: &Paces<'_>, rank_map: &RankMap, catalogue: &Catalogue) -> Option<Fault> {
    let slowest = |pick: fn(&RankPace) -> Option<f64>| {
        let mut times: Vec<(f64, u32)> =
            paces.iter().map(|(rank, (_, pace))| Some((pick(pace)?, *rank))).collect::<Option<_>>()?;
        times.sort_by(|a, b| b.0.total_cmp(&a.0));
        let [(time, rank), (next, _), ..] = times[..] else { return None };
        Some((rank, time, next))
    };
    let holds_up = |&(rank, time, next): &(u32, f64, f64)| {
        time >= 3.0 * next && paces[&rank].1.step_time.is_some_and(|step| time - next >= 0.3 * step)
    };
    let is_apart = |&(_, time, next): &(u32, f64, f64)| paces.len() >= 3 && next > 0.0 && time >= 1.5 * next;
    let ((rank, time, next), what, severity) = match slowest(|pace| pace.data_time).filter(holds_up) {
        Some(found) => (found, "waiting for data", Severity::Warning),
        None => (slowest(|pace| pace.step_time).filter(is_apart)?, "on a step", Severity::Info),
    };
    let (source, pace) = paces[&rank];
    let values = captures([
        ("rank", rank.to_string()),
        ("time", figure(time)),
        ("others", figure(next)),
        ("what", what.to_owned()),
    ]);
    let (writer, text) = (pace.writer.clone(), Arc::clone(&pace.text));
    let finding = Finding {
        rule: RuleId::RankIsSlow,
        severity,
        writer,
        line: pace.line,
        text,
        step: 0,
        place: (None, 0),
        values,
        evidence: Vec::new(),
    };
    let mut fault = new_fault(&finding, source.path, rank_map, catalogue);
    (fault.root.ranks, fault.root.hosts) = (vec![rank], rank_map.host(rank).map(str::to_owned).into_iter().collect());
    Some(fault)
}
