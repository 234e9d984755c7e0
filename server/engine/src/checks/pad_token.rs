//! Where to give a tokenizer its padding token.

use firstfault_python::{Site, StatementKind};

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::investigation::{Diagnosis, Failure, only};

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[Rule(RuleId::PaddingTokenMissing)],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    let files = failure.files();
    // The other message of this rule is about the model's configuration.
    if !failure.headline().contains("Asking to pad") || files.iter().any(|it| it.text().contains("pad_token =")) {
        return None;
    }
    let calls = files.iter().filter(|it| it.text().contains("Tokenizer")).flat_map(|it| Site::whole(it).calls());
    let call = only(calls.filter(|call| call.name() == "from_pretrained" && call.callee.text().contains("Tokenizer")))?;
    let statement = call.site.statement()?;
    let StatementKind::Assignment { target, value } = &statement.kind else { return None };
    if *value != call.site {
        return None;
    }
    let name = target.text();
    let detail = "It keeps the vocabulary's size. A collator that masks padding by its id then masks the real end of each \
                  text too, so if the model must learn to stop, use an unused special token.";
    let fix = Proposal::new("Pad with the end-of-text token", detail).edit(|editor| {
        editor.insert_after(
            &statement.site,
            &format!("if {name}.pad_token is None:\n\t{name}.pad_token = {name}.eos_token"),
        )
    });
    Some(failure.cured_at(RuleId::PaddingTokenMissing, &call.site, "this tokenizer has no pad_token", fix))
}
