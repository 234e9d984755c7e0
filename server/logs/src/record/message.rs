//! Decides where a message ends. Nothing marks that, so a following line is judged by its looks.

use super::shape::split_exception;
use super::{Exception, Kind};
use crate::MOST_BYTES_KEPT;
use crate::line::Line;
use crate::text::indent;

/// Types whose messages are one line in practice.
const ONE_LINE_TYPES: [&str; 11] = [
    "KeyError",
    "IndexError",
    "FileNotFoundError",
    "IsADirectoryError",
    "PermissionError",
    "AttributeError",
    "NameError",
    "ZeroDivisionError",
    "EOFError",
    "ModuleNotFoundError",
    "KeyboardInterrupt",
];
/// How the tools that write around a program start their lines.
const OTHER_WRITERS: [&str; 10] = [
    "srun:",
    "slurmstepd",
    "wandb:",
    "pdsh@",
    "mpirun ",
    "prterun ",
    "=====",
    "-----",
    "Set the environment",
    "Exception ",
];
const MOST_UNINDENTED_LINES: u32 = 16;
const KEPT_AFTER_CUT: usize = 1 << 20;

/// The state of a message that may go on.
#[derive(Clone, Debug)]
pub(super) struct Message {
    indent: usize,
    /// Whether every line of this writer has a time or a level, so that one does not mark a new entry.
    stamped: bool,
    levelled: bool,
    one_line: bool,
    blank_lines: u32,
    unindented_lines: u32,
}

impl Message {
    pub(super) fn new(line: &Line<'_>, text: &str, kind: Kind) -> Self {
        let name = split_exception(text.trim_start()).map(|(name, _)| name);
        let is_free_text = kind == Kind::Line && name.is_none();
        Self {
            indent: indent(text),
            stamped: line.stamp.is_some() && !is_free_text,
            levelled: line.prefix_level.is_some() && kind == Kind::Traceback,
            one_line: is_free_text || name.is_some_and(|name| ONE_LINE_TYPES.contains(&name)),
            blank_lines: 0,
            unindented_lines: 0,
        }
    }

    pub(super) fn note_blank(&mut self) {
        self.blank_lines += 1;
    }

    /// Appends the line if it continues the message, and returns whether it does.
    pub(super) fn extend(&mut self, exception: &mut Exception, line: &Line<'_>, text: &str) -> bool {
        if !self.continues(&exception.text, line, text) {
            return false;
        }
        self.unindented_lines += u32::from(indent(text) <= self.indent && !is_table_row(text));
        self.append(exception, line, text);
        true
    }

    pub(super) fn append(&mut self, exception: &mut Exception, line: &Line<'_>, text: &str) {
        exception.text.push_str(if std::mem::take(&mut self.blank_lines) > 0 { "\n\n" } else { "\n" });
        exception.text.push_str(text.get(self.indent.min(indent(text))..).unwrap_or(text).trim_end());
        exception.end_line = line.at.line;
    }

    /// Whether the line starts in the message's column, and is no other output.
    pub(super) fn is_aligned_with(&self, line: &Line<'_>, text: &str) -> bool {
        self.blank_lines == 0 && indent(text) == self.indent && !self.is_new_entry(line, text)
    }

    fn is_new_entry(&self, line: &Line<'_>, text: &str) -> bool {
        line.reports_step
            || text.contains("%|")
            || text.starts_with('[') && line.named_rank().is_some()
            || line.stamp.is_some() && !self.stamped
            || !self.levelled && line.level().is_some()
    }

    fn continues(&self, so_far: &str, line: &Line<'_>, text: &str) -> bool {
        if line.hooked {
            return !self.one_line || indent(text) > self.indent;
        }
        if self.is_new_entry(line, text) {
            return false;
        }
        if indent(text) > self.indent || is_table_row(text) {
            return self.blank_lines == 0 || !self.one_line;
        }
        let text = text.trim_start();
        if self.one_line || OTHER_WRITERS.iter().any(|start| text.starts_with(start)) || text.contains("Warning: ") {
            return false;
        }
        let is_introduced = so_far.ends_with(':') && so_far.contains(' ');
        let is_prose = split_exception(text).is_none() && (self.blank_lines == 0 || so_far.contains('\n'));
        is_introduced || text.ends_with("from user code:") || is_prose && self.unindented_lines < MOST_UNINDENTED_LINES
    }
}

fn is_table_row(text: &str) -> bool {
    text.contains("--+-") || text.contains(" | ") && text.trim_end().ends_with('|') || text.contains(" | MISMATCH")
}

/// Drops the middle of an overlong text, and returns whether it did.
pub(super) fn cut(text: &mut String) -> bool {
    let is_overlong = text.len() > MOST_BYTES_KEPT;
    if is_overlong {
        let end = text.floor_char_boundary(text.len() - KEPT_AFTER_CUT);
        text.replace_range(text.floor_char_boundary(MOST_BYTES_KEPT - 2 * KEPT_AFTER_CUT)..end, "\n…\n");
    }
    is_overlong
}
