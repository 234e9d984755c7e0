//! An attribute of one of the project's classes that is set too late, only sometimes, or under another name.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use firstfault_python::Site;
use regex::Regex;

use super::Symptom::Unexplained;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Fix;
use crate::investigation::{Diagnosis, Failure, only, pattern, place};
use crate::knowledge::spelling::{Resemblance, nearest};
use crate::wording::listed;

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[Unexplained],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

static LACKING: LazyLock<Regex> = LazyLock::new(|| pattern(r"AttributeError: '(\w+)' object has no attribute '(\w+)'"));

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    let (_, [class, name]) = LACKING.captures(failure.headline())?.extract();
    let line = failure.line().filter(|_| failure.is_raised_by_own_line())?;
    let constructors = failure.functions_named("__init__");
    let constructor = only(constructors.into_iter().filter(|it| it.class.as_deref() == Some(class)))?;
    let body = constructor.site.statements().into_iter().nth(1)?.site;
    let attribute = format!("self.{name}");
    let diagnosis = Diagnosis::new(RuleId::NameNotBound, line).with_value("name", name).unproven();
    let advice = |detail: String| Fix::advice("Assign it on every path", detail);

    let Some(first) = body.bindings(&attribute).into_iter().next().map(|binding| binding.target) else {
        let assigned: Vec<Site> = body.targets().into_iter().filter(|it| it.text().starts_with("self.")).collect();
        let near = nearest(name, assigned.iter().map(|it| &it.text()["self.".len()..]));
        let Some((near, _)) = near.filter(|(_, resemblance)| *resemblance <= Resemblance::ExtraWords) else {
            return has_only(diagnosis, class, name, &constructor.name, &assigned);
        };
        let site = assigned.iter().find(|it| it.text().strip_prefix("self.") == Some(near));
        let cause = format!("`{class}` never assigns `{attribute}`. The nearest that it does assign is `self.{near}`.");
        let fix = advice(format!("If `{near}` is meant, write that. If not, assign `{attribute}` in `__init__`."));
        return Some(diagnosis.caused_by(cause).related(site, "the nearest attribute").with_fix(fix));
    };
    let method = first.functions().pop()?;
    let is_conditional = first.statements().get(1)?.site != method.site;
    let reason = if method.site != constructor.site {
        format!("in `{}`, which seems not to have run yet", method.name.text())
    } else if constructor.site.overlaps(line) && line.range.start < first.range.start {
        "further down".to_owned()
    } else if is_conditional {
        "in a branch that did not run".to_owned()
    } else {
        return None;
    };
    let cause = format!("`{class}` first assigns `{attribute}` at {}, {reason}.", place(&first));
    let fix = advice(format!(
        "See that this assignment runs before the use, or give `{attribute}` a value early in `__init__`."
    ));
    Some(diagnosis.caused_by(cause).related(Some(&first), "first assigned here").with_fix(fix))
}

/// With no name that is near, those that the class does have are the best clue.
fn has_only(diagnosis: Diagnosis, class: &str, name: &str, constructor: &Site, assigned: &[Site]) -> Option<Diagnosis> {
    const MOST_LISTED: usize = 8;
    let plain = assigned.iter().map(Site::text).filter(|it| !it.contains('['));
    let names = Vec::from_iter(plain.map(|it| &it["self.".len()..]).collect::<BTreeSet<_>>());
    if names.is_empty() {
        return None;
    }
    let listed = listed(&names, MOST_LISTED);
    let cause = format!("`{class}` has no `{name}`. The attributes that it assigns are {listed}.");
    let advice = Fix::advice("Assign it on every path", format!("Use one of those, or give the class a `{name}`."));
    Some(diagnosis.caused_by(cause).related(Some(constructor), "its attributes are set here").with_fix(advice))
}
