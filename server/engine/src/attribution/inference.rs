//! Finds a culprit that printed nothing, from what the other ranks say. No rank is better than a wrong one, so each
//! step holds back when the evidence allows a second reading.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use firstfault_logs::{Frame, Kind};

use super::Ranks;
use super::case::Case;
use super::event::{Event, Place};
use super::flight_recorder::Dumps;
use super::verdict::{Root, Verdict};
use super::wording::{self, who};

use crate::rules::CollateralKind;
use crate::scan::{Fact, Work};

/// A culprit, and the reason to think so.
pub(super) struct Suspicion {
    pub rule: &'static str,
    pub ranks: Ranks,
    pub why: String,
    /// The collective that was not joined, or that should not have been called.
    pub frames: Option<Arc<[Frame]>>,
}

impl Suspicion {
    pub fn new(rule: &'static str, ranks: Ranks, why: String) -> Option<Self> {
        (!ranks.is_empty()).then_some(Self { rule, ranks, why, frames: None })
    }

    fn verdict<'a>(self, case: &Case<'_>, symptom: &'a Event<'a>) -> Verdict<'a> {
        let waiting: Ranks = case.victims.difference(&self.ranks).copied().collect();
        let waiting = (!waiting.is_empty()).then(|| ("waiting", who(&waiting)));
        let mut evidence = vec![self.why];
        if !symptom.ranks.is_empty() && symptom.ranks.iter().all(|rank| !self.ranks.contains(rank)) {
            let writer = who(&symptom.ranks.iter().copied().collect());
            evidence
                .push(format!("the error that is shown is that of {writer}, which waited for {}", who(&self.ranks)));
        }
        Verdict {
            root: Root::Error(symptom),
            diagnosis: Some((self.rule, wording::captures(waiting))),
            ranks: self.ranks,
            frames: self.frames.or_else(|| collective_stack(case, symptom)),
            evidence,
        }
    }
}

/// PyTorch's own checks name the ranks that were missing or different.
pub(super) fn accused<'a>(case: &'a Case<'a>) -> Option<Verdict<'a>> {
    let mut calls = BTreeMap::new();
    let mut first_mismatch = None;
    for statement in case.statements() {
        let at_line = || event_at(case, statement.place);
        match statement.fact {
            Fact::Accusation(accusation) if case.roster.groups_are_world => {
                let ranks: Ranks = accusation.ranks.iter().copied().collect();
                let why = format!("{} says that {} did not arrive", accusation.accuser, who(&ranks));
                // PyTorch logs an accusation before it raises it.
                let copies = case.statements().filter(|other| matches!(other.fact, Fact::Accusation(_)));
                let raised = copies.filter_map(|it| event_at(case, it.place)).find(|it| it.finding.kind != Kind::Line);
                let symptom = raised.or_else(|| first_symptom(case)).or_else(at_line)?;
                return Some(Suspicion::new("rank-silent", ranks, why)?.verdict(case, symptom));
            }
            Fact::Fingerprint { rank, call, is_own } => {
                if *is_own || !calls.contains_key(rank) {
                    calls.insert(*rank, call.as_str());
                }
                first_mismatch = first_mismatch.or_else(at_line);
            }
            _ => {}
        }
    }
    let mut verdict = Verdict::new(Root::Error(first_mismatch?));
    let Some((odd, usual)) = minority(&calls) else {
        verdict
            .evidence
            .push("every rank raises this error, and no call is in the minority, so no rank is named".to_owned());
        return Some(verdict);
    };
    let own =
        case.last_events().find(|event| event.is_about_peers() && event.ranks.iter().any(|rank| odd.contains(rank)));
    let root = own.or(first_mismatch)?;
    verdict.root = Root::Error(root);
    verdict.diagnosis = root.rule().is_none().then(|| ("collective-desync", Default::default()));
    let [call, usual] =
        [calls[odd.first()?], usual].map(|call| call.split(", TensorDeviceTypes").next().unwrap_or(call));
    verdict.evidence.push(format!("{} called `{call}`, and the others `{usual}`", who(&odd)));
    verdict.ranks = odd;
    Some(verdict)
}

fn event_at<'a>(case: &'a Case<'a>, place: Place<'_>) -> Option<&'a Event<'a>> {
    let mut in_log = case.events.iter().filter(|event| event.place.log == place.log);
    in_log.find(|event| (event.place.at.line..=event.finding.end_line).contains(&place.at.line))
}

/// All errors blame a peer. Looks for the rank that they wait for.
pub(super) fn absent<'a>(case: &'a Case<'a>, dumps: &mut Dumps<'_>) -> Option<Verdict<'a>> {
    let symptom = first_symptom(case)?;
    let timed_out = symptom.collateral() == Some(CollateralKind::PeerAbsent);
    let silent = case.silent_ranks();
    let suspicion = (dumps.suspicion(case))
        .or_else(|| lagging_counters(case))
        .or_else(|| if timed_out { no_timeout(case, &silent) } else { left_early(case, &silent) })
        .or_else(|| different_collective(case, &silent))
        .or_else(|| different_call_site(case));
    if let Some(suspicion) = suspicion {
        let own = case
            .last_events()
            .filter(|event| event.blames_peer() && event.ranks.iter().any(|rank| suspicion.ranks.contains(rank)));
        let symptom = own
            .min_by_key(|event| vagueness(event))
            .filter(|_| suspicion.rule == "collective-desync")
            .unwrap_or(symptom);
        return Some(suspicion.verdict(case, symptom));
    }

    let mut verdict = Verdict::new(Root::Error(symptom));
    verdict.frames = collective_stack(case, symptom);
    verdict.evidence.push(match silent.len() {
        _ if case.victims.is_empty() => "the errors carry no rank, so the logs do not show which rank they waited for".to_owned(),
        0 => "every rank in these logs blames a peer, so the cause is in another node's log, or in the network".to_owned(),
        _ => format!(
            "{} printed no error: the culprit is likely among them, but a launcher also ends healthy ranks before they print",
            who(&silent.into_iter().collect()),
        ),
    });
    Some(verdict)
}

/// A timeout says more than the lost connections that follow it.
fn first_symptom<'a>(case: &'a Case<'a>) -> Option<&'a Event<'a>> {
    case.last_events().filter(|event| event.blames_peer()).min_by_key(|event| vagueness(event))
}

fn vagueness(event: &Event<'_>) -> impl Ord + use<> {
    (event.collateral() != Some(CollateralKind::PeerAbsent), event.rule().is_some_and(|rule| rule.general))
}

fn collective_stack(case: &Case<'_>, symptom: &Event<'_>) -> Option<Arc<[Frame]>> {
    if !symptom.finding.frames.is_empty() {
        return None;
    }
    let stacks = || case.last_events().filter(|event| !event.finding.frames.is_empty());
    let recorded = stacks().filter(|event| event.finding.kind == Kind::CollectiveStack);
    let stack = recorded
        .min_by_key(|event| event.ranks != symptom.ranks)
        .or_else(|| stacks().find(|event| event.blames_peer()));
    stack.map(|event| Arc::clone(&event.finding.frames))
}

/// A rank that has completed all it issued, while others of its group wait in a later collective, never issued that.
fn lagging_counters(case: &Case<'_>) -> Option<Suspicion> {
    let mut groups: BTreeMap<&str, BTreeMap<u32, (i64, i64)>> = BTreeMap::new();
    let mut waiting = Ranks::new();
    for statement in case.statements() {
        let global = |group_rank: u32| statement.rank.or(case.roster.groups_are_world.then_some(group_rank));
        match statement.fact {
            Fact::Counters { group, group_rank, enqueued, completed } => {
                let Some(rank) = global(*group_rank) else { continue };
                groups.entry(group).or_default().insert(rank, (*enqueued, *completed));
                waiting.extend((enqueued > completed).then_some(rank));
            }
            Fact::Waiting(work) => waiting.extend(global(work.group_rank)),
            _ => {}
        }
    }
    groups.into_values().find_map(|counters| {
        let awaited = counters
            .values()
            .filter(|(enqueued, completed)| enqueued > completed)
            .map(|(_, done)| (done + 1).max(1))
            .min()?;
        let is_behind = |rank: &u32| counters[rank].0 < awaited && !waiting.contains(rank);
        let behind: Ranks = counters.keys().copied().filter(is_behind).collect();
        let ahead: Ranks = counters.keys().copied().filter(|rank| counters[rank].0 >= awaited).collect();
        let last = counters[behind.first()?].0;
        // A few ranks that call a collective which most never reach are themselves the odd ones.
        if behind.len() > 2 * ahead.len() {
            let why = format!("only {} issued collective {awaited}: the other ranks stopped at {last}", who(&ahead));
            return Suspicion::new("collective-desync", ahead, why);
        }
        let why = format!(
            "{} issued collectives up to number {last}, and never number {awaited}, in which the others wait",
            who(&behind)
        );
        Suspicion::new("rank-silent", behind, why)
    })
}

/// Whether a rank's silence means anything. It does not in an excerpt that shows a rank or two.
fn may_eliminate(case: &Case<'_>) -> bool {
    let is_whole = case.roster.declared_size.is_some() || !case.endings.is_empty() || case.parts.len() > 1;
    case.victims.len() >= if is_whole { 1 } else { 3 } && !case.has_nameless_victim()
}

fn no_timeout(case: &Case<'_>, silent: &[u32]) -> Option<Suspicion> {
    if !may_eliminate(case) {
        return None;
    }
    // In a log of many nodes, all workers of one fall silent together when that node dies.
    let is_one_node = silent.len() <= 8
        && silent.len() >= 4
        && silent.len().is_power_of_two()
        && (silent[0] as usize).is_multiple_of(silent.len())
        && silent.windows(2).all(|pair| pair[0] + 1 == pair[1])
        && case.parts.len() <= 2
        && case.victims.len() >= 3 * silent.len();
    let ranks: Ranks = silent.iter().copied().filter(|_| silent.len() == 1 || is_one_node).collect();
    let why = format!(
        "{} timed out, and only {} did not: an inference, as it printed no error",
        who(&case.victims),
        who(&ranks)
    );
    Suspicion::new("rank-silent", ranks, why)
}

/// Peers lost their connection to a rank. One that the launcher had to end was still there.
fn left_early(case: &Case<'_>, silent: &[u32]) -> Option<Suspicion> {
    let ended: Ranks = case.endings.iter().filter_map(|ending| ending.rank).collect();
    let gone: Ranks = silent.iter().copied().filter(|rank| !ended.contains(rank)).collect();
    let is_whole = case.roster.declared_size.is_some() && silent.len() == 1;
    let ranks = if gone.is_empty() && is_whole { silent.iter().copied().collect() } else { gone };
    if ranks.len() != 1 || !may_eliminate(case) {
        return None;
    }
    let why = format!(
        "{} lost a connection, and {} printed no error: an inference that it was the one to leave",
        who(&case.victims),
        who(&ranks)
    );
    // A launcher that lists its failed workers leaves out only those that exited with code 0.
    Suspicion::new(if case.endings.is_empty() { "rank-vanished" } else { "rank-left-early" }, ranks, why)
}

/// NCCL ranks that all timed out, but not in the same collective.
fn different_collective(case: &Case<'_>, silent: &[u32]) -> Option<Suspicion> {
    let mut works: BTreeMap<u32, &Work> = BTreeMap::new();
    for statement in case.statements().filter(|_| case.roster.groups_are_world) {
        if let Fact::Waiting(work) = statement.fact {
            works.entry(work.group_rank).or_insert(work);
        }
    }
    // Sends and receives differ between ranks by design, and so may the sizes of most other collectives.
    if works.values().any(|work| matches!(work.operation.as_str(), "SEND" | "RECV" | "COALESCED")) {
        return None;
    }
    let describe = |work: &Work| {
        let size = work
            .sizes
            .filter(|_| !work.operation.contains("ALLTOALL"))
            .map(|(input, _)| format!(" of {input} elements"));
        format!("{} number {}{}", work.operation, work.sequence, size.unwrap_or_default())
    };
    let calls: BTreeMap<u32, String> = works.iter().map(|(rank, work)| (*rank, describe(work))).collect();
    let (odd, usual) = minority(&calls)?;
    // A rank can run ahead of the others when the culprit is one that has not spoken.
    let same_number = works.values().map(|work| work.sequence).collect::<BTreeSet<_>>().len() == 1;
    let why = format!("{} timed out in {}, and the others in {usual}", who(&odd), calls[odd.first()?]);
    Suspicion::new("collective-desync", odd, why).filter(|_| same_number || silent.is_empty())
}

/// Ranks that all timed out, but not on the same line of the program.
fn different_call_site(case: &Case<'_>) -> Option<Suspicion> {
    let mut events: BTreeMap<u32, &Event<'_>> = BTreeMap::new();
    for event in case.last_events().filter(|event| event.blames_peer() || event.finding.kind == Kind::CollectiveStack) {
        if let ([rank], Some(_)) = (&event.ranks[..], event.call_site()) {
            events.entry(*rank).or_insert(event);
        }
    }
    let site = |event: &Event<'_>| {
        event.call_site().map(|frame| format!("{}:{}", wording::file_name(&frame.path), frame.line))
    };
    let sites: BTreeMap<u32, String> = events.iter().filter_map(|(rank, event)| Some((*rank, site(event)?))).collect();
    let timed_out = |event: &&Event<'_>| event.collateral() != Some(CollateralKind::PeerGone);
    // Of two ranks, the one that gathers a state dict alone is at fault.
    let saving = events
        .iter()
        .filter(|(_, event)| event.finding.frames.iter().any(|frame| frame.function.contains("state_dict")));
    let saving: Ranks = saving.map(|(rank, _)| *rank).collect();
    let odd = minority(&sites).map(|(odd, _)| odd).or((saving.len() == 1 && sites.len() == 2).then_some(saving))?;
    let (own, usual) = (events[odd.first()?], sites.iter().find(|(rank, _)| !odd.contains(rank))?.1);
    if !events.values().any(timed_out) || !case.silent_ranks().is_empty() && events.len() < 4 {
        return None;
    }
    let why = format!(
        "{} waited at {}, and the others at {usual}: an inference that it took another path",
        who(&odd),
        site(own)?
    );
    Some(Suspicion { frames: Some(Arc::clone(&own.finding.frames)), ..Suspicion::new("collective-desync", odd, why)? })
}

/// The ranks that differ from a clear majority, and the majority's value.
pub(super) fn minority<T: Ord>(values: &BTreeMap<u32, T>) -> Option<(Ranks, &T)> {
    let mut counts: BTreeMap<&T, usize> = BTreeMap::new();
    for value in values.values() {
        *counts.entry(value).or_default() += 1;
    }
    let (usual, count) = counts.into_iter().max_by_key(|(_, count)| *count)?;
    let odd: Ranks = values.iter().filter(|(_, value)| *value != usual).map(|(rank, _)| *rank).collect();
    (!odd.is_empty() && count >= 2 * odd.len()).then_some((odd, usual))
}
