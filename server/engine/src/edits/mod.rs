//! Building blocks of fixes. An edit is right on every path through its line, or it is withheld with the reason.

pub mod dcp;
pub mod export;
pub mod full_state;
pub mod guards;
pub mod hoist;
pub mod rank_zero;
pub mod rename;
pub mod safetensors;
pub mod syntax;
pub mod written;

use std::collections::HashMap;
use std::sync::Arc;

use firstfault_python::{Editor, Module, Site};
use firstfault_text::{Edit, Patch, Withheld};

use crate::terms::Safety;

#[derive(Clone, Debug, PartialEq)]
pub struct Fix {
    pub title: String,
    pub detail: String,
    pub safety: Safety,
    pub needs_new_save: bool,
    /// Empty for advice. Edits to one file never overlap and are sorted.
    pub edits: Vec<Edit>,
    /// Why this is advice, where it could have been an edit.
    pub withheld: Option<String>,
    /// The edits point at a file that does not exist until this has run.
    pub export: Option<export::Export>,
}

/// A fix that needs review and works on the existing checkpoint, unless its methods say otherwise.
pub struct Proposal(Fix);

impl Fix {
    pub fn advice(title: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            detail: detail.into(),
            safety: Safety::Advice,
            needs_new_save: false,
            edits: Vec::new(),
            withheld: None,
            export: None,
        }
    }

    /// This fix if it has edits, or else the other if that has.
    pub(crate) fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        if self.withheld.is_none() {
            return self;
        }
        let other = other();
        if other.withheld.is_none() { other } else { self }
    }
}

impl Proposal {
    pub fn new(title: impl Into<String>, detail: impl Into<String>) -> Self {
        Self(Fix { safety: Safety::Review, ..Fix::advice(title, detail) })
    }

    pub fn safe_if(mut self, is_safe: bool) -> Self {
        if is_safe {
            self.0.safety = Safety::Safe;
        }
        self
    }

    pub fn needing_new_save(mut self) -> Self {
        self.0.needs_new_save = true;
        self
    }

    /// Like [`Self::edit`], for a fix that is one patch.
    pub fn patch(self, patch: Result<Patch, Withheld>) -> Fix {
        self.edit(|editor| apply(editor, patch))
    }

    /// The fix with all its edits, or with none and the reason.
    pub fn edit(self, rewrite: impl FnOnce(&mut Editor) -> Result<(), Withheld>) -> Fix {
        let mut editor = Editor::default();
        match rewrite(&mut editor).and_then(|()| editor.finish()) {
            Ok(edits) => Fix { edits, ..self.0 },
            Err(Withheld(reason)) => Fix { safety: Safety::Advice, withheld: Some(reason), ..self.0 },
        }
    }
}

/// Adds a patch that is already made, in any language.
pub fn apply(editor: &mut Editor, patch: Result<Patch, Withheld>) -> Result<(), Withheld> {
    let mut modules = HashMap::new();
    for Edit { file, range, text } in patch?.finish()? {
        if file.path.extension().is_some_and(|extension| extension == "py") {
            let module =
                modules.entry(file.path.clone()).or_insert_with(|| Arc::new(Module::new(file.path, file.text)));
            editor.replace(&Site::new(module, range), text);
        } else {
            editor.replace_text(&file.span(range), text);
        }
    }
    Ok(())
}
