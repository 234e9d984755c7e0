//! An entry of a checkpoint that is saved from one object and restored into another. One file's syntax shows it.

use firstfault_python::{Expression, Site, StatementKind};

use super::Check;
use crate::catalogue::RuleId;
use crate::investigation::{Diagnosis, Investigation};
use crate::terms::LocationRole;

pub const CHECK: Check = Check { detect, ..Check::NOTHING };

/// `"key": subject.state_dict()`, or `subject.load_state_dict(state["key"])`, and the like for a plain attribute.
struct Entry {
    key: String,
    subject: Site,
    site: Site,
}

fn detect(investigation: &Investigation<'_>) -> Vec<Diagnosis> {
    investigation.read_files_with(&["load_state_dict("], in_file)
}

fn in_file(file: &Site) -> Vec<Diagnosis> {
    let (expressions, mut found) = (file.expressions(), Vec::new());
    let restored: Vec<Entry> = expressions.iter().filter_map(|(site, kind)| restored_entry(site, kind)).collect();
    for (_, kind) in &expressions {
        let Expression::Dict(entries) = kind else { continue };
        let saved: Vec<Entry> = entries.iter().filter_map(|(key, value)| saved_entry(key.as_ref()?, value)).collect();
        found.extend(saved.iter().filter_map(|entry| mixed_up(entry, &saved, &restored)));
    }
    found
}

fn mixed_up(entry: &Entry, saved: &[Entry], restored: &[Entry]) -> Option<Diagnosis> {
    let is_near =
        |other: &&Entry| !other.subject.text().starts_with("self.") || class_of(&other.site) == class_of(&entry.site);
    let into = |key: &str| -> Vec<&Entry> { restored.iter().filter(|it| it.key == key).filter(is_near).collect() };
    let [target] = into(&entry.key)[..] else { return None };
    let (from, to) = (entry.subject.text(), target.subject.text());
    // A copy may be meant: the best weights so far, or an average that starts from the model.
    if from == to
        || ["best", "ema", "teacher", "target"].iter().any(|word| entry.key.contains(word) || to.contains(word))
    {
        return None;
    }
    let others = || saved.iter().filter(|other| other.key != entry.key);
    let goes_back = |other: &Entry| into(&other.key).iter().any(|it| it.subject.text() == other.subject.text());
    let is_saved_twice = others().any(|other| other.subject.text() == from && goes_back(other))
        && saved.iter().all(|other| other.subject.text() != to);
    let is_read_twice = others().any(|other| other.subject.text() == to && into(&other.key).is_empty())
        && restored.iter().all(|other| other.key == entry.key || other.subject.text() != to);
    if !is_saved_twice && !is_read_twice {
        return None;
    }
    let diagnosis = Diagnosis::new(RuleId::StateMixedUp, &entry.site)
        .with_value("key", &entry.key)
        .with_value("from", from)
        .with_value("to", to)
        .marking(LocationRole::Save, &entry.subject, "saved from this");
    Some(diagnosis.marking(LocationRole::Load, &target.subject, "restored into this"))
}

fn saved_entry(key: &Site, value: &Site) -> Option<Entry> {
    let subject = match value.call() {
        Some(call) if call.name() == "state_dict" => call.receiver?,
        _ if is_in_method(value, "state_dict") => {
            let mut fields = value.expressions().into_iter().map(|(site, _)| site).filter(is_field);
            let (field, None) = (fields.next()?, fields.next()) else { return None };
            field
        }
        _ => return None,
    };
    Some(Entry { key: key.string()?, subject, site: value.clone() })
}

fn restored_entry(site: &Site, kind: &Expression) -> Option<Entry> {
    let Expression::Subscript { index, .. } = kind else { return None };
    let key = index.text().starts_with(['"', '\'']).then(|| index.string())??;
    let applied =
        site.calls().into_iter().find(|call| call.name() == "load_state_dict" && call.positional.first() == Some(site));
    let subject = match (applied, site.statement()?.kind) {
        (Some(call), _) => call.receiver?,
        (_, StatementKind::Assignment { target, .. }) if is_field(&target) && is_in_method(site, "load_state_dict") => {
            target
        }
        _ => return None,
    };
    Some(Entry { key, subject, site: site.clone() })
}

/// `self.name`
fn is_field(site: &Site) -> bool {
    site.text().strip_prefix("self.").is_some_and(|name| name.chars().all(|it| it.is_alphanumeric() || it == '_'))
}

fn is_in_method(site: &Site, name: &str) -> bool {
    site.text().contains(['[', '.']) && site.functions().last().is_some_and(|function| function.name.text() == name)
}

fn class_of(site: &Site) -> Option<String> {
    site.functions().pop()?.class
}
