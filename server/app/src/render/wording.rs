//! Phrases that the text and Markdown reports share.

pub use firstfault_engine::checkpoint::wording::count;
use firstfault_engine::report::{Category, Confidence, LocationRole, Safety, Severity};
use firstfault_engine::wording::{and_more, fold_ranks};

use super::json::{Fix, Incident, Location, Root};

const MOST_HOSTS: usize = 3;
/// How many characters are shown of each line of an error message.
const EXCERPT_WIDTHS: [usize; 4] = [300, 160, 160, 160];

/// `rank 2` or `ranks 0-3`; `None` when none is known.
pub fn ranks(ranks: &[u32]) -> Option<String> {
    (!ranks.is_empty()).then(|| format!("{} {}", if ranks.len() == 1 { "rank" } else { "ranks" }, fold_ranks(ranks)))
}

/// Such as `rank 2 of 8 on node-1`; `None` when the log shows neither rank nor host.
pub fn culprit(root: &Root, world_size: Option<u32>) -> Option<String> {
    let who = ranks(&root.ranks).map(|who| match world_size {
        Some(size) if size > 1 && size as usize == root.ranks.len() => format!("all {size} ranks"),
        Some(size) if size > 1 => format!("{who} of {size}"),
        _ => who,
    });
    let (shown, hidden) = root.hosts.split_at(root.hosts.len().min(MOST_HOSTS));
    let hosts = (!shown.is_empty()).then(|| format!("on {}", and_more(shown.join(", "), hidden.len())));
    match (who, hosts) {
        (Some(who), Some(hosts)) => Some(format!("{who} {hosts}")),
        (who, hosts) => who.or(hosts),
    }
}

/// What joins the culprit to the root's place. The message there is a peer's when the culprit printed nothing.
pub fn lead_in(root: &Root, incident: &Incident) -> &'static str {
    let mut on_that_line = incident.collateral.iter().filter(|each| each.path == root.path && each.line == root.line);
    let is_a_peers = !root.ranks.is_empty()
        && on_that_line.any(|each| each.ranks.iter().all(|rank| root.ranks.binary_search(rank).is_err()));
    if is_a_peers { "; the first sign of it is another rank's error, at" } else { ", at" }
}

/// The start of an error message, which can run to hundreds of keys.
pub fn excerpt(message: &str) -> String {
    let mut lines = message.lines().filter(|line| !line.trim().is_empty());
    let shorten = |(line, width): (&str, usize)| match line.char_indices().nth(width) {
        Some((end, _)) => format!("{} ...", &line[..end]),
        None => line.trim_end().to_owned(),
    };
    let kept = lines.by_ref().take(EXCERPT_WIDTHS.len()).zip(EXCERPT_WIDTHS);
    let mut shown: Vec<String> = kept.map(shorten).map(|line| line.replace('\t', "  ")).collect();
    match lines.count() {
        0 => {}
        hidden => shown.push(format!("... and {}", count(hidden, "more line"))),
    }
    shown.join("\n")
}

/// The line that raised needs no mark of its own when it is marked as the load or the save.
pub fn is_worth_marking(location: &Location, all: &[Location]) -> bool {
    let mut on_same_line = all.iter().filter(|other| other.path == location.path && other.line == location.line);
    location.role != LocationRole::Frame || on_same_line.all(|other| other.role == LocationRole::Frame)
}

pub fn severity(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Info => "info",
    }
}

/// The heading of the cause, which says how far to trust it.
pub fn cause_heading(confidence: Confidence) -> &'static str {
    match confidence {
        Confidence::Confirmed => "confirmed cause",
        Confidence::Likely => "likely cause",
        Confidence::Unknown => "cause unknown",
    }
}

/// `None` when it is unknown, or when no job ended.
pub fn restart(incident: &Incident) -> Option<&'static str> {
    let helps = incident.restart_helps.filter(|_| incident.root.is_some() && incident.severity == Severity::Error)?;
    Some(outlook(helps))
}

pub fn outlook(restart_helps: bool) -> &'static str {
    if restart_helps { "may succeed with nothing changed" } else { "will fail again until something is changed" }
}

/// What to know before choosing a fix, such as ` (needs a new save)`.
pub fn fix_terms(fix: &Fix, incident: &Incident) -> &'static str {
    // Without a failed load there may be no checkpoint yet.
    let has_checkpoint = incident.category == Category::Checkpoint && incident.root.is_some();
    let offers_choice = incident.fixes.iter().any(|other| other.needs_new_save);
    if fix.needs_new_save {
        " (needs a new save)"
    } else if fix.safety != Safety::Advice && has_checkpoint && offers_choice {
        " (works on the checkpoint you have)"
    } else {
        ""
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_fold_into_ranges() {
        assert_eq!(fold_ranks(&[0, 1, 2, 5, 7, 8]), "0-2, 5, 7-8");
        assert_eq!(fold_ranks(&[]), "");
        let one_per_node: Vec<u32> = (0..100).map(|node| node * 8).collect();
        assert!(fold_ranks(&one_per_node).ends_with("80, 88 and 88 more"));
    }

    #[test]
    fn a_long_message_is_cut_and_says_so() {
        assert_eq!(excerpt("a\n\nb\nc\nd\ne\nf"), "a\nb\nc\nd\n... and 2 more lines");
        assert_eq!(excerpt(&"é".repeat(400)), format!("{} ...", "é".repeat(300)));
    }
}
