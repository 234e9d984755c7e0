//! Shows where a culprit with no error was stuck, if faulthandler's timer printed its stack.

use std::collections::BTreeMap;

use firstfault_logs::Kind;

use super::case::Case;
use super::event::Event;
use super::inference::minority;
use super::verdict::{Root, Verdict};
use super::wording::who;

pub(super) fn locate<'a>(case: &'a Case<'a>, verdict: &Verdict<'a>) -> Option<Verdict<'a>> {
    if !matches!(verdict.diagnosis, Some(("rank-silent" | "rank-exited", _))) {
        return None;
    }
    let stacks = case.last_events().filter(|event| event.finding.kind == Kind::StallStack);
    let stacks: BTreeMap<u32, &Event<'_>> = stacks.filter_map(|event| Some((*event.ranks.first()?, event))).collect();
    let (ranks, evidence) = if verdict.ranks.len() == 1 {
        (verdict.ranks.clone(), Vec::new())
    } else {
        // The timer runs out on the ranks that wait for the culprit, too.
        let innermost = stacks.iter().filter_map(|(rank, event)| Some((*rank, event.finding.frames.last()?)));
        let (odd, _) = minority(&innermost.map(|(rank, frame)| (rank, (&frame.function, frame.line))).collect())?;
        let why = format!("the other ranks' stacks end in one place, and not that of {}: an inference", who(&odd));
        (odd, vec![why])
    };
    let root = Root::Error(stacks.get(ranks.first()?)?);
    Some(Verdict { diagnosis: Some(("rank-stalled", Default::default())), ranks, evidence, ..Verdict::new(root) })
}
