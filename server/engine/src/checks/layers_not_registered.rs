//! An optimizer with nothing to train, in a program that keeps its layers in a plain list.

use firstfault_python::{Expression, Site, StatementKind};

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Fix;
use crate::investigation::{Diagnosis, Failure, only, place};

pub const CHECK: Check = Check {
    stage: Stage::Marking,
    explains: &[Rule(RuleId::NothingToOptimise)],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    let holds_layers = |target: Site| {
        let StatementKind::Assignment { value, .. } = target.statement()?.kind else { return None };
        let is_plain =
            matches!(value.expression()?, Expression::Sequence(_) | Expression::Comprehension | Expression::Dict(_));
        let has_layer = value.calls_within().iter().any(|call| call.name().starts_with(char::is_uppercase));
        (is_plain && has_layer).then_some(target)
    };
    let files = failure.files().into_iter().filter(|module| module.text().contains("Module)"));
    let attributes =
        files.flat_map(|module| Site::whole(&module).targets()).filter(|it| it.text().starts_with("self."));
    let list = only(attributes.filter_map(holds_layers))?;
    let cause = format!(
        "`{}` is a plain container ({}), so `parameters()` does not see the layers in it.",
        list.text(),
        place(&list)
    );
    let diagnosis =
        Diagnosis::new(RuleId::NothingToOptimise, &list).caused_by(cause).related(Some(&list), "not registered");
    Some(
        diagnosis
            .with_fix(Fix::advice("Make something trainable", "Wrap it in `nn.ModuleList` or `nn.ModuleDict`."))
            .unproven(),
    )
}
