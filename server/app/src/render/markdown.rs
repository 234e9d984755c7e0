//! A short report to paste in an issue or a chat, with credentials and home folders redacted.

use std::path::Path;

use firstfault_engine::report as engine;

use super::json::{self, Incident};
use super::redaction::redact;
use super::{printable, wording};

/// Later incidents get one line each.
const MOST_IN_FULL: usize = 3;
const MOST_LISTED: usize = 20;

pub fn report(report: &engine::Report, working_directory: &Path) -> String {
    let report = json::Report::new(report, working_directory);
    let (full, brief) = report.incidents.split_at(report.incidents.len().min(MOST_IN_FULL));
    let mut blocks: Vec<String> = full.iter().flat_map(incident_blocks).collect();
    if full.is_empty() {
        blocks.push("No faults found.".to_owned());
    }
    blocks.extend(list("Also found", brief.iter().map(|each| format!("{}: {}", code(&each.rule), prose(&each.title)))));
    blocks.extend(list(
        "Notices",
        report.notices.iter().map(|each| format!("{}: {}", code(&each.path), prose(&each.message))),
    ));
    blocks.push(format!("_firstfault {}_", env!("CARGO_PKG_VERSION")));
    blocks.join("\n\n") + "\n"
}

/// One line of Markdown that shows the text as it is. Only `` `code` `` keeps its meaning.
pub fn escape(text: &str) -> String {
    let line = one_line(text);
    let pieces: Vec<&str> = line.split('`').collect();
    // An empty piece between two backticks would join them into a longer delimiter.
    let is_paired = pieces.len() % 2 == 1 && !line.contains("``");
    if !is_paired {
        return escape_all(&line);
    }
    let piece = |(index, piece): (usize, &&str)| if index % 2 == 1 { format!("`{piece}`") } else { escape_all(piece) };
    pieces.iter().enumerate().map(piece).collect()
}

fn escape_all(text: &str) -> String {
    let mut escaped = String::new();
    for (at, character) in text.char_indices() {
        if "\\`*_[]<>#|~&$@".contains(character) || (at == 0 && "-+=".contains(character)) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

fn one_line(text: &str) -> String {
    printable(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn incident_blocks(incident: &Incident) -> Vec<String> {
    let mut blocks = vec![format!("### {}: {}", wording::severity(incident.severity), prose(&incident.title))];
    if let Some(root) = &incident.root {
        let lead_in = prose(&wording::lead_in(root, incident.world_size));
        blocks.push(format!("**First fault:** {lead_in} {}", place(&root.path, root.line)));
        // Redacted first: a secret that was cut short would no longer be recognised.
        blocks.push(fenced("text", &wording::excerpt(&redact(&root.text))));
    }
    blocks.extend(wording::raised(incident).map(|raised| format!("**Raised:** {}", prose(&raised))));
    if !incident.cause.is_empty() {
        let heading = wording::capitalise(wording::cause_heading(incident.confidence));
        blocks.push(format!("**{heading}:** {}", prose(&incident.cause)));
    }
    let location = |at: &json::Location| format!("{} {}", place(&at.path, at.line.into()), prose(&at.label));
    let marked =
        Vec::from_iter(incident.locations.iter().filter(|at| wording::is_worth_marking(at, &incident.locations)));
    blocks.extend(list("Source", marked.into_iter().map(location)));
    let collateral = |each: &json::Collateral| {
        let who = wording::on_ranks(&each.ranks);
        format!("{}{who}, at {}", code(&each.rule), place(&each.path, each.line))
    };
    blocks.extend(list("Collateral", incident.collateral.iter().map(collateral)));
    if let Some(since) = &incident.since_last_good {
        blocks
            .extend(list(&prose(&wording::capitalise(&since.heading())), since.lines().iter().map(|line| code(line))));
    }
    blocks.extend(list("Evidence", incident.evidence.iter().map(|fact| prose(fact))));
    let fix = |fix: &json::Fix| {
        let detail = if fix.detail.is_empty() { String::new() } else { format!(": {}", prose(&fix.detail)) };
        format!("{}{}{detail}", prose(&fix.title), wording::fix_terms(fix, incident))
    };
    blocks.extend(list("What to do", incident.fixes.iter().map(fix)));
    blocks.extend(wording::restart(incident).map(|outlook| format!("**Restart:** {outlook}")));
    blocks.extend(incident.verify.iter().map(|command| format!("**Verify:**\n\n{}", fenced("sh", &redact(command)))));
    blocks.push(format!("**Rule:** {}", code(&incident.rule)));
    blocks
}

fn list(heading: &str, items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let more = (items.len() > MOST_LISTED).then(|| format!("and {} more", items.len() - MOST_LISTED));
    let lines: Vec<String> = items.take(MOST_LISTED).chain(more).map(|item| format!("- {}", item.trim_end())).collect();
    (!lines.is_empty()).then(|| format!("**{heading}:**\n\n{}", lines.join("\n")))
}

fn prose(text: &str) -> String {
    escape(&redact(text))
}

fn place(path: &str, line: u64) -> String {
    code(&format!("{path}:{line}"))
}

fn code(text: &str) -> String {
    let text = one_line(&redact(text));
    let (delimiter, padding) = (backticks_beyond(&text, 1), if text.contains('`') { " " } else { "" });
    format!("{delimiter}{padding}{text}{padding}{delimiter}")
}

pub fn fenced(language: &str, text: &str) -> String {
    let fence = backticks_beyond(text, 3);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// A run of backticks that nothing in the text can close.
fn backticks_beyond(text: &str, least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text() {
        assert_eq!(escape("![x](y) <b>\n# _z_"), r"!\[x\](y) \<b\> \# \_z\_");
        assert_eq!(escape("call `dcp.load(<x>)` on_it"), r"call `dcp.load(<x>)` on\_it");
        assert_eq!(escape("a ` <b>"), r"a \` \<b\>");
        assert_eq!(escape("`a``<b>`"), r"\`a\`\`\<b\>\`");
    }

    #[test]
    fn text_cannot_close_its_fence() {
        assert_eq!(fenced("text", "```\n# x"), "````text\n```\n# x\n````");
        assert_eq!(code("a`b"), "`` a`b ``");
    }
}
