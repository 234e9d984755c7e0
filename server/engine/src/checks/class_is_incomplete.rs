//! A module or data set of the project's that lacks what PyTorch calls: `super().__init__()`, `forward` or `__getitem__`.

use firstfault_python::{Function, Site, StatementKind};
use firstfault_text::require;

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::investigation::{Diagnosis, Failure, only, place};
use crate::knowledge::spelling::{Resemblance, resemblance};

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[Rule(RuleId::ModuleNotInitialised), Rule(RuleId::MethodNotDefined)],
    detect: |investigation| investigation.at_failure(|failure| not_initialised(failure).or_else(|| misplaced(failure))),
    ..Check::NOTHING
};

fn not_initialised(failure: &Failure<'_>) -> Option<Diagnosis> {
    let line = failure.line().filter(|_| failure.is(RuleId::ModuleNotInitialised))?;
    let constructor = line.functions().pop().filter(|it| it.name.text() == "__init__")?;
    let [definition, class, ..] = &constructor.site.statements()[..] else { return None };
    let fix =
        Proposal::new("Call `super().__init__()` first", "It sets up the tables in which a module keeps its layers.")
            .edit(|editor| {
                let text = constructor.site.text();
                require(
                    !text.contains(".__init__") && !text.contains("super("),
                    "the constructor calls its base later, or without brackets",
                )?;
                let header = class.site.span().first_line();
                require(header.text().contains("Module)"), "the base class may take arguments")?;
                let is_docstring = |statement: &&Site| statement.string().is_some();
                editor.insert_before(
                    definition.body.iter().find(|it| !is_docstring(it)).unwrap_or(line),
                    "super().__init__()",
                )
            });
    Some(
        Diagnosis::new(RuleId::ModuleNotInitialised, line)
            .related(Some(&constructor.name), "must begin with the call")
            .with_fix(fix)
            .unproven(),
    )
}

/// The method is there, but misspelt or indented into another.
fn misplaced(failure: &Failure<'_>) -> Option<Diagnosis> {
    let (wanted, class) = (failure.value("method")?, failure.value("class"));
    let class_around = |function: &Function| {
        function.site.statements().into_iter().find_map(|statement| match statement.kind {
            StatementKind::Definition { name, is_class: true } => Some(name),
            _ => None,
        })
    };
    let is_meant = |function: &Function| {
        let name = function.name.text();
        let is_slip = if name == wanted {
            function.class.is_none()
        } else {
            resemblance(name, wanted) == Some(Resemblance::Typo)
        };
        is_slip && class_around(function).is_some_and(|around| class.is_none_or(|class| class == around))
    };
    let files = failure.files();
    let function = only(files.iter().flat_map(|module| Site::whole(module).functions()).filter(is_meant))?;
    let (name, at) = (function.name.text(), place(&function.name));
    let diagnosis = Diagnosis::new(RuleId::MethodNotDefined, &function.name)
        .related(Some(&function.name), "never called")
        .unproven();
    if name == wanted {
        return Some(
            diagnosis.caused_by(format!(
                "`{wanted}` is indented into another method ({at}), so the class does not have it."
            )),
        );
    }
    let fix = Proposal::new("Rename the method", format!("Write `{wanted}` for `{name}`.")).edit(|editor| {
        let use_of_it = format!(".{name}");
        require(!files.iter().any(|module| module.text().contains(&use_of_it)), "other code uses that name")?;
        editor.replace(&function.name, wanted);
        Ok(())
    });
    Some(
        diagnosis
            .caused_by(format!("PyTorch calls `{wanted}`, and the class spells it `{name}` ({at})."))
            .with_fix(fix),
    )
}
