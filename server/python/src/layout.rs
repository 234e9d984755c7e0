//! A file's line ends and indentation.

use std::sync::Arc;

use ruff_text_size::Ranged;

use crate::module::Module;
use crate::site::Site;

/// Indenting its lines would change such a string.
pub(crate) fn has_long_string(code: &str) -> bool {
    code.contains("\"\"\"") || code.contains("'''")
}

pub(crate) fn newline(module: &Module) -> &'static str {
    if module.text().split_inclusive('\n').next().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" }
}

pub(crate) fn line_end(text: &str, offset: usize) -> usize {
    text[offset..].find(['\r', '\n']).map_or(text.len(), |length| offset + length)
}

pub(crate) fn leading_space(text: &str, offset: usize) -> &str {
    let line = &text[text[..offset].rfind('\n').map_or(0, |newline| newline + 1)..offset];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// `None` when the statement shares its line, as after `if x:` or `;`.
pub(crate) fn indent_of(statement: &Site) -> Option<&str> {
    let text: &str = statement.module.text();
    let indent = leading_space(text, statement.range.start);
    let before = &text[..statement.range.start - indent.len()];
    let is_alone = !text[statement.range.end..].trim_start_matches(' ').starts_with(';');
    (is_alone && (before.is_empty() || before.ends_with('\n')) && text[before.len()..].starts_with(indent))
        .then_some(indent)
}

pub(crate) fn indent_unit(module: &Arc<Module>) -> &str {
    let whole = Site::new(module, 0..module.text().len());
    let starts: Vec<usize> = whole.walk().statements.iter().map(|statement| statement.start().into()).collect();
    // A file with no block may still have continuation lines.
    let line_ends = module.text().match_indices('\n').map(|(newline, _)| newline);
    starts
        .into_iter()
        .chain(line_ends)
        .map(|start| leading_space(module.text(), start))
        .find(|indent| !indent.is_empty())
        .unwrap_or("    ")
}

/// Code as it should stand in the place of a statement. Source text quoted in it keeps the indentation that it has.
pub(crate) fn lay_out(statement: &Site, code: &str) -> Option<String> {
    let (indent, unit) = (indent_of(statement)?, indent_unit(&statement.module));
    let mut brackets = 0;
    let mut laid_out = String::new();
    for (index, line) in code.lines().enumerate() {
        if index > 0 {
            laid_out.push_str(newline(&statement.module));
        }
        if brackets > 0 {
            laid_out.push_str(line);
        } else {
            let level = line.len() - line.trim_start_matches('\t').len();
            laid_out.extend([if index > 0 { indent } else { "" }, &unit.repeat(level), &line[level..]]);
        }
        brackets += line.matches(['(', '[', '{']).count() as isize - line.matches([')', ']', '}']).count() as isize;
    }
    Some(laid_out)
}
