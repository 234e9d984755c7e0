//! Phrases that the text and Markdown reports share.

pub use firstfault_engine::checkpoint::wording::count;
use firstfault_engine::report::{Category, Confidence, LocationRole, Safety, Severity};
use firstfault_engine::wording::{and_more, fold_ranks};

use super::json::{Fix, Incident, Location, Root, Witness};

const MOST_HOSTS: usize = 3;
/// How many characters are shown of each line of an error message.
const EXCERPT_WIDTHS: [usize; 4] = [300, 160, 160, 160];

/// `rank 2` or `ranks 0-3`; `None` when none is known.
pub fn ranks(ranks: &[u32]) -> Option<String> {
    (!ranks.is_empty()).then(|| format!("{} {}", if ranks.len() == 1 { "rank" } else { "ranks" }, fold_ranks(ranks)))
}

/// Such as `1 log, 2 Python files and 1 job script`; `None` when there are none of any.
pub fn tallied<'a>(tallies: impl IntoIterator<Item = (usize, &'a str)>) -> Option<String> {
    let present = tallies.into_iter().filter(|&(number, _)| number > 0);
    let mut parts: Vec<String> = present.map(|(number, noun)| count(number, noun)).collect();
    let last = parts.pop()?;
    Some(if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) })
}

/// Such as `rank 2 of 8 on node-1`, and whose line is quoted if it is another's. `None` when the log does not say.
pub fn culprit(root: &Root, world_size: Option<u32>) -> Option<String> {
    let who = ranks(&root.ranks).map(|who| match world_size {
        Some(size) if size > 1 && size as usize == root.ranks.len() => format!("all {size} ranks"),
        Some(size) if size > 1 => format!("{who} of {size}"),
        _ => who,
    });
    let (shown, hidden) = root.hosts.split_at(root.hosts.len().min(MOST_HOSTS));
    let hosts = (!shown.is_empty()).then(|| format!("on {}", and_more(shown.join(", "), hidden.len())));
    let culprit = [who, hosts].into_iter().flatten().reduce(|who, hosts| format!("{who} {hosts}"));
    match &root.witness {
        Some(witness) => Some(testimony(culprit, witness)),
        None => culprit,
    }
}

/// Such as `rank 0 printed nothing; rank 1 timed out waiting`.
pub fn testimony(culprit: Option<String>, witness: &Witness) -> String {
    let culprit = culprit.unwrap_or_else(|| "the rank at fault".to_owned());
    let deed = if witness.culprit_silent { "printed nothing" } else { "went wrong first" };
    let who = ranks(&witness.ranks).unwrap_or_else(|| "another rank".to_owned());
    let fate = if witness.timed_out { "timed out waiting" } else { "lost the connection" };
    format!("{culprit} {deed}; {who} {fate}")
}

/// What comes before the root's place, such as `rank 2 of 8, at`.
pub fn lead_in(root: &Root, world_size: Option<u32>) -> String {
    culprit(root, world_size).map_or("at".to_owned(), |culprit| format!("{culprit}, at"))
}

/// Such as "in the forward pass, by torch at `return F.linear(x)`". The user's statement is quoted if no mark shows it.
pub fn raised(incident: &Incident) -> Option<String> {
    let raised = incident.raised.as_ref()?;
    // The first line of a `raise` or of a longer call says nothing that the message does not.
    let code = raised.library_statement.as_deref().and_then(|line| line.split("  #").next());
    let inner = code.filter(|line| !line.starts_with("raise") && !line.ends_with('('));
    let library = raised.library.as_ref().map(|library| match inner {
        Some(line) => format!("by {library} at `{line}`"),
        None => format!("by {library}"),
    });
    let own = raised.statement.as_ref().filter(|_| incident.locations.is_empty());
    let own = own.map(|line| format!("{} `{line}`", if library.is_some() { "from" } else { "at" }));
    [raised.when.map(str::to_owned), library, own].into_iter().flatten().reduce(|all, part| format!("{all}, {part}"))
}

pub fn capitalise(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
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

/// Such as ` on rank 3`, or nothing.
pub fn on_ranks(which: &[u32]) -> String {
    ranks(which).map(|ranks| format!(" on {ranks}")).unwrap_or_default()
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
