//! Carries out the edits that a rule file declares: finds where the job got the name, and changes it there.

use std::rc::Rc;

use firstfault_python::definitions::imports_on;
use firstfault_python::{CallSyntax, Site};
use firstfault_text::{Span, require};

use crate::catalogue::{AdviceText, DeclaredEdit};
use crate::edits::written::{Place, Written, replacing};
use crate::edits::{Fix, Proposal};
use crate::inputs::Inputs;
use crate::investigation::{Failure, only};

/// The fix, and the place that it changes. `None` when the name is not found, which leaves the rule's advice as it is.
pub fn carry_out(advice: &AdviceText, failure: &Failure<'_>, inputs: Inputs<'_>) -> Option<(Fix, Span)> {
    let mut proposal = Proposal::new(&advice.title, &advice.detail);
    if advice.needs_new_save {
        proposal = proposal.needing_new_save();
    }
    let project = &inputs.sources.project;
    let is_sole =
        |places: &[Written]| require(places.len() == 1, "several places have it, and the job used one of them");
    match advice.edit.as_ref()? {
        DeclaredEdit::Rename { old, new } => {
            let places = places_of(old, failure, inputs);
            let first = places.first().filter(|_| is_name(new))?;
            Some((proposal.patch(is_sole(&places).and_then(|()| first.rename(new, project))), first.span.clone()))
        }
        DeclaredEdit::Remove(name) => {
            let places = places_of(name, failure, inputs);
            let first = places.first()?;
            Some((proposal.patch(is_sole(&places).and_then(|()| first.remove(project))), first.span.clone()))
        }
        DeclaredEdit::Set { call, keyword, value } => {
            let call = call_named(call, failure).filter(|_| is_name(keyword))?;
            let fix = proposal.edit(|editor| {
                require(call.keyword(keyword).is_none_or(|it| it.text() != value), "the code already does this")?;
                editor.set_keyword(&call, keyword, value)
            });
            Some((fix, call.callee.span()))
        }
        DeclaredEdit::Import { old, new } => {
            let imported = imports_on(&failure.own_line()?.site).into_iter().next()?;
            let module = imported.from.filter(|from| from.text() == old && is_name(new))?.span();
            Some((proposal.patch(Ok(replacing(module.clone(), new))), module))
        }
    }
}

/// A name may come from the log, and is written into code only if it is nothing more.
fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter))
}

/// The keywords on the failing line, or else the flags of the job script, or else the keys of the job's configuration.
fn places_of(name: &str, failure: &Failure<'_>, inputs: Inputs<'_>) -> Vec<Written> {
    let calls = failure.own_line().map(|line| line.site.calls()).unwrap_or_default();
    let mut places: Vec<Written> = calls.iter().flat_map(Written::keywords_of).filter(|it| it.name == name).collect();
    if let (true, Some(script)) = (places.is_empty(), failure.script()) {
        places = Written::flags_beside(name, script, inputs.sources).concat();
        places.retain(|flag| flag.name == name);
    }
    if places.is_empty() {
        let settings = failure.settings(name, |setting| &*setting.entry.key == name).into_iter();
        places.extend(settings.map(|setting| Written {
            name: name.to_owned(),
            span: setting.entry.key_span,
            place: Place::Key(Rc::new(setting.config), setting.map),
        }));
    }
    places
}

/// The call on the failing line, or else the only one in the files that the job ran.
fn call_named(name: &str, failure: &Failure<'_>) -> Option<CallSyntax> {
    let is_named = |call: &CallSyntax| call.name() == name || call.callee.text() == name;
    let on_line = only(failure.own_line()?.site.calls().into_iter().filter(is_named));
    on_line.or_else(|| only(failure.files().iter().flat_map(|file| Site::whole(file).calls()).filter(is_named)))
}
