//! Reads one line for its numbers, in the light of the lines before it.

use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use super::headings::Headings;
use super::meaning::Glossary;
use super::pairs::pairs;
use super::reading::{self, Source, bar_count};
use super::table::Header;
use super::{Milestone, Report};
use crate::line::{Prefix, plain_text, unwrap_json};
use crate::text::head;

/// A line with more than this is a dump of something.
const LONGEST_LINE: usize = 8 << 10;

static OF_INTEREST: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)oss|OSS|trl|nll|NLL|lr\b|LR\b|ing.[Rr]ate|[Nn]orm\b|[Ss]av|[Rr]es[ut]|[Ll]oad|ontinu|[Rr]ew|pisod|rss|RSS|\b[GDl]_[A-Za-z]|poch|POCH|[Ss]tep[ =]|[Ss]tage|[Pp]hase|[Ff]old\b|[Tt]rial|urriculum";
    Regex::new(pattern).expect("a valid pattern")
});

/// What earlier lines have set up.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    header: Option<Arc<Header>>,
    /// A dictionary that is printed with one entry a line: where it opened, and its text so far.
    record: Option<(u64, String)>,
    bar_step: Option<u64>,
    headings: Headings,
    /// Within a traceback, how wide the prefix of its first line was.
    traceback_margin: Option<usize>,
}

impl Layout {
    pub(super) fn note_gap(&mut self) {
        (self.record, self.bar_step, self.traceback_margin) = (None, None, None);
        self.headings.note_gap();
    }
}

pub(super) fn read_segment(
    bytes: &[u8],
    line: u64,
    layout: &mut Layout,
    glossary: &mut Glossary,
    reports: &mut Vec<Report>,
) {
    let bytes = &bytes[..bytes.len().min(LONGEST_LINE)];
    match (bytes.trim_ascii(), layout.record.as_mut()) {
        (b"", _) => return,
        (b"{", _) => return layout.record = Some((line, "{".to_owned())),
        (b"}" | b"},", Some(_)) => {
            let (line, text) = layout.record.take().unwrap_or_default();
            return read_text(&(text + "}"), line, Prefix::default(), layout, glossary, reports);
        }
        (entry @ [b'"' | b'\'', ..], Some((_, text))) if text.len() < LONGEST_LINE => {
            return text.extend([&plain_text(entry), " "]);
        }
        _ => layout.record = None,
    }
    if bytes.ends_with(b"most recent call last):") {
        return layout.traceback_margin = Some(memchr::memmem::find(bytes, b"Traceback").unwrap_or(0));
    }
    // The source lines of a traceback are indented, and its message is not.
    layout.traceback_margin = layout.traceback_margin.filter(|&margin| {
        bytes.get(margin..margin + 2) == Some(b"  ") || Prefix::default().strip(&plain_text(bytes)).starts_with("  ")
    });
    if layout.traceback_margin.is_some() {
        return;
    }
    if layout.header.is_none() && !OF_INTEREST.is_match(bytes) {
        if bytes.trim_ascii_end().ends_with(b"]") {
            layout.bar_step = bar_count(&plain_text(bytes)).or(layout.bar_step);
        }
        return;
    }
    let text = plain_text(bytes);
    let mut prefix = Prefix::default();
    let text = prefix.strip(&text);
    let is_wrapped =
        text.starts_with("{\"") && ["\"log\":", "\"message\":", "\"msg\":"].iter().any(|key| text.contains(key));
    match is_wrapped.then(|| unwrap_json(text, &mut prefix)).flatten().filter(|inner| inner.contains("oss")) {
        Some(inner) => inner.split(['\n', '\r']).for_each(|text| {
            let (text, mut prefix) = (plain_text(text.as_bytes()), prefix.clone());
            let text = prefix.strip(&text);
            read_text(text, line, prefix, layout, glossary, reports);
        }),
        None => read_text(text, line, prefix, layout, glossary, reports),
    }
}

fn read_text(
    mut text: &str,
    line: u64,
    prefix: Prefix,
    layout: &mut Layout,
    glossary: &mut Glossary,
    reports: &mut Vec<Report>,
) {
    // What wandb prints at the end repeats the last values.
    if text.starts_with("wandb:") {
        return;
    }
    // A line that is printed while a bar is shown starts where the bar ends.
    if let Some(end) = ["it/s]", "s/it]"].iter().find_map(|end| Some(head(text, 400).find(end)? + end.len()))
        && end < text.trim_end().len()
        && !text[..end].contains("oss")
    {
        layout.bar_step = bar_count(&text[..end]);
        text = text[end..].trim_start();
    }
    reports.extend(layout.headings.read(text).then_some(Report::Stage));
    let source =
        Source { line, text, writer: prefix.writer, bar_step: layout.bar_step, heading: layout.headings.current() };
    if let Some(row) = layout.header.as_ref().and_then(|header| header.row(text)) {
        return reading::read(&row, source, glossary, reports);
    }
    reports.extend(Milestone::read(text, line).map(Report::Milestone));
    if text.contains("oss")
        && !text.contains([':', '='])
        && let Some(header) = Header::parse(text, glossary)
    {
        layout.header = Some(Arc::new(header));
    } else if !is_code(text) {
        let cells = upright_row(text);
        let found = pairs(cells.as_deref().unwrap_or(text));
        reading::read(&found, source, glossary, reports);
        layout.bar_step = bar_count(text).or(layout.bar_step);
        if matches!(reports.last(), Some(Report::Loss(reading)) if reading.line == line) {
            layout.headings.note_loss();
            // An earlier bar, such as that of loading the weights, counts for one loss at most.
            layout.bar_step = bar_count(text);
        }
    }
}

/// `| loss | 8.3 |`, from a table that has a row for each name.
fn upright_row(text: &str) -> Option<String> {
    let (name, value) = text.trim().strip_prefix('|')?.strip_suffix('|')?.split_once('|')?;
    (!value.contains('|') && !name.contains(|each: char| each.is_ascii_digit())).then(|| format!("{name}: {value}"))
}

/// Source that a script has copied into its log.
fn is_code(text: &str) -> bool {
    let code = text.trim_start();
    let is_statement = ["if ", "elif ", "def ", "return ", "print(", "assert ", "self.", "# "]
        .iter()
        .any(|start| code.starts_with(start));
    let is_assignment =
        || code.split_once(" = ").is_some_and(|(name, value)| !name.contains(' ') && !value.contains(['=', ':']));
    is_statement || code.len() < text.len() && is_assignment()
}
