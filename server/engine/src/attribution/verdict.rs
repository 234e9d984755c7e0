//! Picks the failure that came first, by cause and not by its place in the file.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use firstfault_logs::{Frame, Kind, Level};

use super::Ranks;
use super::case::Case;
use super::event::{Ending, Event, Grade};
use super::flight_recorder::Dumps;
use super::wording::{self, who};
use super::{elimination, inference, stall, stop};
use crate::report::Category;
use crate::rules::Captures;
use crate::scan::Launcher;

/// A handled error further than this before the first sign of failure is not its cause.
const NEAR_LINES: u64 = 300;

pub(super) struct Verdict<'a> {
    pub root: Root<'a>,
    /// The rule and its values, where they are not those of the root's own message.
    pub diagnosis: Option<(&'static str, Captures)>,
    pub ranks: Ranks,
    /// Where it happened, where the root's own frames do not say.
    pub frames: Option<Arc<[Frame]>>,
    pub evidence: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Root<'a> {
    Error(&'a Event<'a>),
    Exit(&'a Ending<'a>),
}

impl<'a> Verdict<'a> {
    pub fn new(root: Root<'a>) -> Self {
        Self { root, diagnosis: None, ranks: BTreeSet::new(), frames: None, evidence: Vec::new() }
    }
}

/// The kinds of an error in a process's own right, likeliest cause first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Ended,
    /// Other ranks printed steps after it, or a buffer did.
    EndedEarlier,
    LoggedAtTheEnd,
    /// A peer's death by a signal outranks this tier and those after it.
    UnknownAtTheEnd,
    AboutPeers,
    Suspect,
}

/// `None` if the attempt did not fail, or the logs show nothing of why.
pub(super) fn reach<'a>(case: &'a Case<'a>, dumps: &mut Dumps<'_>) -> Option<Verdict<'a>> {
    if !case.has_failed() {
        return None;
    }
    let signs = first_signs(case);
    let deaths = case.deaths();
    let bystanders = bystanders(case, &deaths);
    let may_be_cause = |event: &&Event<'_>| {
        event.grade != Grade::Logged || event.ranks.is_empty() || event.ranks.iter().any(|it| !bystanders.contains(it))
    };
    let ranked = case.events.iter().filter(may_be_cause).filter_map(|event| Some((tier(case, event, &signs)?, event)));
    let best = ranked.reduce(|best, next| if outranks(next, best) { next } else { best });

    let own = best.filter(|(tier, _)| *tier < Tier::Suspect).map(|(_, event)| event);
    if let Some(verdict) = stop::from_outside(case, own) {
        return Some(verdict);
    }
    let is_better_than =
        |limit: Tier| best.filter(|(tier, _)| *tier < limit).map(|(_, event)| own_error(case, event, &deaths));
    (is_better_than(Tier::UnknownAtTheEnd))
        .or_else(|| death(case, &deaths))
        .or_else(|| is_better_than(Tier::AboutPeers))
        .or_else(|| inference::accused(case))
        .or_else(|| best.map(|(_, event)| own_error(case, event, &deaths)))
        .or_else(|| wordless_exit(case))
        .or_else(|| inference::absent(case, dumps))
        .or_else(|| last_resort(case))
        .map(|verdict| stall::locate(case, &verdict).unwrap_or(verdict))
}

/// The ranks that ran on until the launcher ended them, after another had failed in its own right. They had got past
/// any error that they logged.
fn bystanders(case: &Case<'_>, deaths: &[&Ending<'_>]) -> Ranks {
    let raised = case.last_events().filter(|it| it.is_own() && !it.is_about_peers() && it.grade <= Grade::Logged);
    let raised: Ranks =
        raised.flat_map(|it| it.ranks.iter().copied()).filter(|it| !case.victims.contains(it)).collect();
    let ended_by_error =
        |ending: &Ending<'_>| ending.exit.code > 0 && ending.rank.is_some_and(|it| raised.contains(&it));
    if deaths.is_empty() && !case.endings.iter().any(ended_by_error) {
        return Ranks::new();
    }
    case.endings.iter().filter(|ending| ending.solicited).filter_map(|ending| ending.rank).collect()
}

/// For each log, the line of the first sure sign that the job is failing, or else its last line.
fn first_signs(case: &Case<'_>) -> Vec<u64> {
    let mut lines = vec![u64::MAX; case.parts.iter().map(|part| part.index + 1).max().unwrap_or(0)];
    let ends = case.parts.iter().map(|part| (part.index, part.end.line));
    let errors =
        case.last_events().filter(|event| event.blames_peer() || event.grade == Grade::Fatal).map(|it| it.place);
    let places = errors.chain(case.endings.iter().map(|ending| ending.place));
    for (log, line) in ends.chain(places.map(|place| (place.log, place.at.line))) {
        lines[log] = lines[log].min(line);
    }
    lines
}

fn tier(case: &Case<'_>, event: &Event<'_>, first_signs: &[u64]) -> Option<Tier> {
    if !event.is_own() || event.is_stop() {
        return None;
    }
    let finding = event.finding;
    let is_near = finding.end_line + NEAR_LINES >= first_signs[event.place.log];
    // A rank that goes on to wait for its peers has got past its own error.
    let waits_later = !event.ranks.is_empty() && event.ranks.iter().all(|rank| case.victims.contains(rank));
    let is_known = event.rule().is_some();
    let tier = match event.grade {
        Grade::Fatal | Grade::Uncaught if !event.went_on => Tier::Ended,
        Grade::Fatal => Tier::EndedEarlier,
        _ if event.went_on && (waits_later || finding.survived_before > 0) => return None,
        Grade::Uncaught if is_near && case.endings.iter().any(|ending| ending.exit.code > 0) => Tier::EndedEarlier,
        Grade::Uncaught => return (!event.ranks.is_empty()).then_some(Tier::Suspect),
        Grade::Logged if event.went_on => return (is_near && exited_with_error(case, event)).then_some(Tier::Suspect),
        // The job has got past this very error before.
        Grade::Logged if finding.survived_before > 0 => return exited_with_error(case, event).then_some(Tier::Suspect),
        Grade::Logged if is_known && (finding.kind == Kind::Line || is_near && !waits_later) => Tier::LoggedAtTheEnd,
        Grade::Logged if is_near && !waits_later => Tier::UnknownAtTheEnd,
        Grade::Clue if !event.went_on && finding.survived_before == 0 => {
            let is_serious = finding.level.is_none_or(|level| level == Level::Error) && is_near && !waits_later;
            return (is_known || is_serious).then_some(Tier::Suspect);
        }
        _ => return None,
    };
    Some(if event.is_about_peers() { Tier::AboutPeers } else { tier })
}

fn exited_with_error(case: &Case<'_>, event: &Event<'_>) -> bool {
    let is_its_exit = |ending: &Ending<'_>| ending.rank.is_some_and(|rank| event.ranks.contains(&rank));
    case.endings.iter().any(|ending| ending.exit.code > 0 && is_its_exit(ending))
}

fn outranks((tier, event): (Tier, &Event<'_>), (best_tier, best): (Tier, &Event<'_>)) -> bool {
    let doubt = |event: &Event<'_>| (event.finding.garbled && event.rule().is_none(), event.is_launchers());
    let order = (tier, doubt(event)).cmp(&(best_tier, doubt(best)));
    order.then(event.place.compare(&best.place).unwrap_or(Ordering::Equal)).is_lt()
}

fn own_error<'a>(case: &'a Case<'a>, event: &'a Event<'a>, deaths: &[&Ending<'_>]) -> Verdict<'a> {
    let alike = || {
        case.events
            .iter()
            .filter(|it| it.is_same_fault(event) && (!it.went_on || it.grade == event.grade && event.went_on))
    };
    let mut verdict = Verdict::new(Root::Error(event));
    verdict.ranks = alike().flat_map(|it| it.ranks.iter().copied()).collect();
    if event.finding.frames.is_empty() {
        verdict.frames = alike().map(|it| Arc::clone(&it.finding.frames)).find(|frames| !frames.is_empty());
    }
    if let Some(line) = explanation(case, event) {
        verdict.root = Root::Error(line);
        verdict.frames = Some(Arc::clone(&event.finding.frames));
        verdict.evidence.push(format!("it surfaced as `{}`", wording::gist(&event.finding.text)));
        if !line.ranks.is_empty() {
            let alike = case.last_events().filter(|it| it.is_same_fault(line));
            verdict.ranks = alike.flat_map(|it| it.ranks.iter().copied()).collect();
        }
    }
    let forward = case
        .events
        .iter()
        .rfind(|it| it.finding.kind == Kind::ForwardStack && !it.went_on && it.place.log == event.place.log);
    if let Some(forward) = forward.filter(|_| event.finding.frames.iter().any(|frame| frame.function == "backward")) {
        verdict.frames = Some(Arc::clone(&forward.finding.frames));
        verdict
            .evidence
            .push("the location is the forward call that anomaly detection traced the failed backward to".to_owned());
    }
    if event.finding.kind == Kind::Thread {
        verdict.evidence.push(
            "it ended only a thread or a child process, so the rest of the program was left waiting for it".to_owned(),
        );
    }
    if verdict.ranks.is_empty() && !event.is_launchers() {
        let copies = alike().filter(|it| it.grade == event.grade).map(|it| it.finding.repeats).sum();
        if let Some((ranks, why)) = elimination::writer_of(case, event, copies, deaths) {
            verdict.ranks = ranks;
            verdict.evidence.push(why);
        } else if copies > 1 && event.finding.kind != Kind::Line {
            verdict.evidence.push(format!("it was printed {copies} times, with no rank"));
        }
    }
    verdict
}

/// An exact line behind an error with many causes, such as NCCL's warning before its `ncclSystemError`.
fn explanation<'a>(case: &'a Case<'a>, event: &Event<'_>) -> Option<&'a Event<'a>> {
    if !event.rule().map_or(event.is_about_peers(), |rule| rule.general) {
        return None;
    }
    // An error in the program's own logic does not come from a line of another kind.
    let is_native = event.rule().is_none_or(|rule| {
        !matches!(
            rule.category,
            Category::Code | Category::Checkpoint | Category::Parallelism | Category::Numerics | Category::Environment
        )
    });
    case.last_events().find(|line| {
        let is_exact = line.rule().is_some_and(|rule| !rule.general && (is_native || event.is_in(rule.category)));
        // A job script may append the kernel's log.
        let is_before = line.is_in(Category::Hardware) || line.place.compare(&event.place).is_none_or(Ordering::is_lt);
        let is_same_process =
            line.ranks.is_empty() || event.ranks.is_empty() || line.ranks == event.ranks || event.is_about_peers();
        line.finding.kind == Kind::Line && line.is_own() && !line.is_stop() && is_exact && is_before && is_same_process
    })
}

fn death<'a>(case: &Case<'_>, deaths: &[&'a Ending<'a>]) -> Option<Verdict<'a>> {
    // A launcher that knows only the node's first failure is outranked by one that names the rank.
    let first = deaths.iter().min_by_key(|death| (death.exit.code == -15, !death.exit.blamed, death.rank.is_none()))?;
    let signal = first.exit.signal()?;
    let mut verdict = Verdict::new(Root::Exit(first));
    verdict.ranks =
        deaths.iter().filter(|death| death.exit.code == first.exit.code).filter_map(|death| death.rank).collect();
    let crash = case.last_events().find(|event| event.finding.kind == Kind::Crash);
    verdict.frames = crash.map(|event| Arc::clone(&event.finding.frames));
    if first.exit.launcher != Launcher::Shell {
        let launcher = first.exit.launcher.name();
        verdict
            .evidence
            .push(format!("{launcher} saw {} end with {signal}, which it had not sent", who(&verdict.ranks)));
    }
    if let Some((ranks, why)) = elimination::only_silent_rank(case).filter(|_| verdict.ranks.is_empty()) {
        verdict.ranks = ranks;
        verdict.evidence.push(why);
    }
    let rule = match signal.as_str() {
        "SIGKILL" => "rank-killed",
        "SIGBUS" => "bus-error",
        "SIGXCPU" => "cpu-time-limit",
        "SIGHUP" | "SIGINT" | "SIGQUIT" | "SIGTERM" | "SIGUSR1" | "SIGUSR2" => "rank-terminated",
        _ => "rank-crashed",
    };
    verdict.diagnosis = Some((rule, wording::captures([("signal", signal)])));
    Some(verdict)
}

/// A worker that exited with an error code and left no message, as after `sys.exit(1)`.
fn wordless_exit<'a>(case: &'a Case<'a>) -> Option<Verdict<'a>> {
    let blames_peer = case.last_events().any(Event::blames_peer);
    let is_wordless = |ending: &&Ending<'_>| match ending.rank {
        Some(rank) if blames_peer => {
            !case.victims.is_empty() && !case.victims.contains(&rank) && !case.has_nameless_victim()
        }
        _ => !blames_peer,
    };
    let failed = || case.endings.iter().filter(|ending| ending.exit.code > 0).filter(is_wordless);
    let first = failed().min_by_key(|ending| (!ending.exit.blamed, ending.rank.is_none()))?;
    let mut verdict = Verdict::new(Root::Exit(first));
    // With no worker's output at all, the first to exit may be a victim.
    if blames_peer {
        verdict.ranks = failed().filter_map(|ending| ending.rank).collect();
    } else if let Some(rank) = first.rank {
        verdict
            .evidence
            .push(format!("rank {rank} was the first to exit, which does not prove that it was the first to fail"));
    }
    verdict.diagnosis = Some(("rank-exited", wording::captures([("code", first.exit.code.to_string())])));
    Some(verdict)
}

/// Only the launcher's or a process's teardown is left.
fn last_resort<'a>(case: &'a Case<'a>) -> Option<Verdict<'a>> {
    let event = case.last_events().filter(|event| event.collateral().is_some()).min_by_key(|event| event.grade)?;
    Some(Verdict::new(Root::Error(event)))
}
