//! A command over several lines that ends before its last.

use firstfault_launch::shell::{Break, BreakKind, Script};

use super::{Related, finding};
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::investigation::Diagnosis;

pub fn find(script: &Script) -> Vec<Diagnosis> {
    script.breaks.iter().map(diagnosis).collect()
}

fn diagnosis(broken: &Break) -> Diagnosis {
    let (what, label) = match broken.kind {
        BreakKind::SpaceAfterBackslash => ("a space after the backslash", "a space follows the backslash"),
        BreakKind::Comment => ("a comment", "the command ends here"),
        BreakKind::BlankLine => ("a blank line", "a blank line follows the backslash"),
        BreakKind::NoBackslash => ("a missing backslash", "no backslash follows"),
    };
    let detail = match broken.kind {
        BreakKind::Comment => "Between backticks, a comment can stand inside a continued command.",
        _ => "The line then ends in a backslash, and the next one follows at once.",
    };
    finding(RuleId::ContinuationBroken, &broken.span, label)
        .marking(Related, &broken.orphan, "runs as a command of its own")
        .with_value("what", what)
        .with_value("line", broken.orphan.line())
        .with_fix(Proposal::new("Continue the command", detail).patch(broken.mend()))
}
