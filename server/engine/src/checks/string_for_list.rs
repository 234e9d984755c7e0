//! A setting that is one string, where the code that freezes parameters loops over a list of them.

use firstfault_python::Site;

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::investigation::{Diagnosis, Failure, only, place};
use crate::terms::LocationRole::Related;

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[Rule(RuleId::DdpNothingToTrain), Rule(RuleId::NothingToOptimise), Rule(RuleId::LossHasNoGradient)],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    let files = failure.files().into_iter().filter(|module| module.text().contains("requires_grad"));
    let freezing = files
        .flat_map(|module| Site::whole(&module).iterations())
        .filter(|it| it.iterable.statement().is_some_and(|statement| statement.site.text().contains("requires_grad")));
    let (iterable, setting) = only(freezing.filter_map(|iteration| {
        let keys = failure.setting_keys(&iteration.iterable)?;
        let strings =
            failure.settings(keys.last()?, |it| it.keys.ends_with(&keys) && it.entry.node.as_text().is_some());
        Some((iteration.iterable, only(strings)?))
    }))?;
    let (node, key) = (&setting.entry.node, setting.dotted());
    let written = node.span.text();
    let cause = format!(
        "`{key}` is the string `{written}` at {}, and {} loops over it as a list. Each letter is then taken for a name, \
         so the wrong parameters are frozen.",
        setting.span().place(),
        place(&iterable),
    );
    let fix = Proposal::new("Make it a list", format!("Write `[{written}]`."))
        .patch(setting.config.replace_scalar(node, &format!("[{written}]")));
    let rule = failure.fault.explanation.rule.builtin_id?;
    let diagnosis =
        Diagnosis::new(rule, &setting.span()).caused_by(cause).related(Some(&iterable), "gives single letters");
    Some(diagnosis.marking(Related, &setting.span(), "a string, and not a list").with_fix(fix).unproven())
}
