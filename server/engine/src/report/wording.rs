//! Puts a conclusion into words. This happens once, and nothing reads the words afterwards.

use super::verify::{program_of, with_program};
use super::{Collateral, Incident, TimelineEvent, checkpoint};
use crate::catalogue::{AdviceText, Catalogue};
use crate::conclusion::Conclusion;
use crate::wording::shell_word;

use crate::attribution::Fault;
use crate::edits::Fix;
use crate::evidence::source::facts::OptionTest;
use crate::investigation::{Certainty, Investigation};
use crate::terms::{Category, Severity};

pub fn incident(conclusion: Conclusion, investigation: &Investigation<'_>) -> Incident {
    let Conclusion { explanation, diagnosis, marks, rule_fixes, checkpoint: examined, absent_path, watershed } =
        conclusion;
    let (rule, text, failure) = (&explanation.rule, explanation.text(), investigation.failure.as_ref());
    let fault = failure.map(|failure| failure.fault);

    let mut cause = diagnosis.as_ref().and_then(|diagnosis| diagnosis.cause.clone()).unwrap_or(text.cause);
    if let (Some(Certainty::WithOptions(options)), None) = (diagnosis.as_ref().map(|it| &it.certainty), failure) {
        cause += &format!(" This happens with {}.", options.iter().map(option).collect::<Vec<_>>().join(" and "));
    }
    let mut evidence = text.evidence;
    let lost_line = failure.and_then(|failure| failure.lost_line.as_ref());
    evidence.extend(lost_line.map(|(file, line)| format!("{file} no longer has the line that failed: {line}")));
    let mut verify = text.verify;
    if let Some(watershed) = &watershed {
        verify = checkpoint::describe_watershed(watershed, &investigation.checkpoints(None), &mut evidence).or(verify);
    }
    if let Some(examined) = &examined {
        let checkpoints = investigation.checkpoints(None);
        checkpoint::describe(examined, rule, &checkpoints, &mut evidence);
        let path = shell_word(&checkpoints.show(&examined.stored.checkpoint.path));
        verify = path.map(|path| format!("firstfault inspect {path}")).or(verify);
    } else if let Some(path) =
        absent_path.filter(|path| !explanation.values.contains_key("path") && !path.starts_with('-'))
    {
        let mut values = explanation.values.clone();
        values.insert("path".to_owned(), path);
        verify = rule.text(&values).verify;
    }

    let program = failure.and_then(|failure| program_of(failure, investigation.inputs.working_directory));
    let verify = verify.map(|command| with_program(command, program));

    let mut incident = Incident {
        raised: None,
        rule: rule.id.clone(),
        category: rule.category,
        severity: fault.map_or(rule.severity, |fault| fault.severity),
        confidence: explanation.confidence,
        job: failure.map(|failure| failure.job.name.clone()),
        restart_helps: rule.restart_helps,
        timeline: fault.map(|fault| timeline(fault, &text.title, investigation.inputs.catalogue)).unwrap_or_default(),
        title: text.title,
        cause,
        root: fault.map(|fault| fault.root.clone()),
        collateral: fault.map(|fault| fault.collateral.clone()).unwrap_or_default(),
        world_size: fault.and_then(|fault| fault.world_size),
        locations: marks,
        evidence,
        verify,
        is_explained_by_source: diagnosis.is_some(),
        fixes: fixes(
            diagnosis.into_iter().flat_map(|it| it.fixes).chain(rule_fixes).collect(),
            text.fixes,
            rule.category,
        ),
        since_last_good: failure
            .filter(|failure| failure.fault.severity == Severity::Error)
            .and_then(|failure| failure.job.since_last_good.clone()),
        is_culprit_silent: rule.silent_culprit,
    };
    if let Some(failure) = failure {
        super::exception::describe(&mut incident, rule, failure);
    }
    incident
}

/// Such as `--mode fsdp`, or `kind = SHARDED_STATE_DICT`.
fn option(test: &OptionTest) -> String {
    match (&test.flag, &test.value) {
        (_, None) if !test.holds => format!("`{}` off", test.name),
        (flag, Some(value)) if !test.holds => format!("`{}` other than `{value}`", flag.as_ref().unwrap_or(&test.name)),
        (Some(flag), Some(value)) => format!("`{flag} {value}`"),
        (Some(flag), None) => format!("`{flag}`"),
        (_, Some(value)) => format!("`{} = {value}`", test.name),
        (_, None) => format!("`{}` set", test.name),
    }
}

/// A check's fixes, then the rule's advice under other titles, and then any other fix whose edit was withheld.
fn fixes(of_check: Vec<Fix>, advice: Vec<AdviceText>, category: Category) -> Vec<Fix> {
    let (mut withheld, mut fixes): (Vec<Fix>, Vec<Fix>) = of_check.into_iter().partition(|fix| fix.withheld.is_some());
    for AdviceText { title, detail, needs_new_save, .. } in advice {
        // The rule says how to do by hand what could not be edited.
        let reason = withheld.extract_if(.., |fix| fix.title == title).next().and_then(|fix| fix.withheld);
        if fixes.iter().all(|fix| fix.title != title) {
            fixes.push(Fix { needs_new_save, withheld: reason, ..Fix::advice(title, detail) });
        }
    }
    fixes.extend(withheld);
    for fix in &mut fixes {
        if let Some(reason) = &fix.withheld {
            fix.detail += &format!(" No edit is offered, as {reason}.");
        }
    }
    // Beside an edit, advice is only worth its space if it rescues a checkpoint that the edit would abandon.
    let has_edit = category == Category::Checkpoint && fixes.iter().any(|fix| !fix.edits.is_empty());
    let edit_rescues = fixes.iter().any(|fix| !fix.edits.is_empty() && !fix.needs_new_save);
    let is_plain_advice = |fix: &Fix| fix.edits.is_empty() && fix.withheld.is_none();
    fixes.retain(|fix| !is_plain_advice(fix) || !has_edit || !(fix.needs_new_save || edit_rescues));
    fixes
}

/// Causes before their effects. Empty for an error that the job survived.
fn timeline(fault: &Fault, title: &str, catalogue: &Catalogue) -> Vec<TimelineEvent> {
    let root = &fault.root;
    if fault.severity != Severity::Error && fault.collateral.is_empty() && fault.last_step.is_none() {
        return Vec::new();
    }
    let last_step = fault.last_step.map(|line| TimelineEvent {
        path: root.path.clone(),
        line,
        ranks: Vec::new(),
        text: "the last step that was reported".to_owned(),
    });
    let cause =
        TimelineEvent { path: root.path.clone(), line: root.line, ranks: root.ranks.clone(), text: title.to_owned() };
    let effects = fault.collateral.iter().map(|Collateral { rule, ranks, path, line }| TimelineEvent {
        path: path.clone(),
        line: *line,
        ranks: ranks.clone(),
        text: catalogue.get(rule).map_or(rule, |rule| &rule.title).clone(),
    });
    last_step.into_iter().chain([cause]).chain(effects).collect()
}
