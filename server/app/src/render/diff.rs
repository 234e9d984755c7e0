//! What edits do to their files, as new text and as a unified diff.

use std::path::Path;

use firstfault_engine::report::{Edit, SourceText};

use super::display_path;

/// Each edited file with its new text, in the order of their paths. The edits must not overlap.
pub fn apply<'a>(edits: impl IntoIterator<Item = &'a Edit>) -> Vec<(SourceText, String)> {
    let mut edits = Vec::from_iter(edits);
    edits.sort_by_key(|edit| (&edit.file.path, edit.range.start, edit.range.end));
    let edited = |edits: &[&Edit]| {
        let file = edits[0].file.clone();
        let mut text = file.text.to_string();
        for edit in edits.iter().rev() {
            text.replace_range(edit.range.clone(), &edit.text);
        }
        (file, text)
    };
    edits.chunk_by(|a, b| a.file.path == b.file.path).map(edited).collect()
}

/// As `git apply` and `patch -p1` take it.
pub fn unified(file: &SourceText, new_text: &str, working_directory: &Path) -> String {
    let path = display_path(&file.path, working_directory);
    // A tab marks the end of a name that has spaces.
    let end = if path.contains(' ') { "\t" } else { "" };
    let diff = similar::TextDiff::from_lines(&*file.text, new_text);
    diff.unified_diff().header(&format!("a/{path}{end}"), &format!("b/{path}{end}")).to_string()
}
