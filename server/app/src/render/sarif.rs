//! The report as SARIF 2.1.0, for code-scanning services and SARIF viewers.

use std::collections::BTreeMap;
use std::path::Path;

use firstfault_engine::report::{self as engine, Severity};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::json::{Edit, Fix, Incident, Location, Report};
use super::wording;

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const BASE_ID: &str = "WORKING_DIRECTORY";
const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn log(report: &engine::Report, is_complete: bool, working_directory: &Path) -> Value {
    let report = Report::new(report, working_directory);
    let categories: BTreeMap<_, _> = report.incidents.iter().map(|each| (&each.rule, each.category)).collect();
    let rules = categories.into_iter().map(|(id, category)| {
        json!({"id": id, "help": message(&format!("Run `firstfault explain {id}`.")), "properties": {"tags": [category]}})
    });
    let notifications = report.notices.iter().map(|notice| {
        json!({"message": message(&notice.message), "locations": [{"physicalLocation": {"artifactLocation": artifact(&notice.path)}}]})
    });
    let base = working_directory.join("").to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "firstfault", "version": env!("CARGO_PKG_VERSION"), "rules": Value::from_iter(rules)}},
            "invocations": [{"executionSuccessful": is_complete, "toolExecutionNotifications": Value::from_iter(notifications)}],
            "originalUriBaseIds": {BASE_ID: artifact(&base)},
            "columnKind": "unicodeCodePoints",
            "results": Value::from_iter(report.incidents.iter().map(result)),
        }],
    })
}

fn result(incident: &Incident) -> Value {
    // The source comes first, as it is what a code-scanning service can show.
    let mut places: Vec<Value> = incident.locations.iter().map(source_place).collect();
    places.extend(incident.root.iter().map(|root| {
        place(&root.path, json!({"startLine": root.line, "endLine": root.end_line}), &wording::excerpt(&root.text))
    }));
    places.extend(incident.collateral.iter().map(|collateral| {
        place(&collateral.path, json!({"startLine": collateral.line}), &format!("collateral: {}", collateral.rule))
    }));
    for (id, place) in places.iter_mut().enumerate() {
        place["id"] = id.into();
    }
    let (primary, related) = places.split_at(places.len().min(1));

    let culprit = incident.root.as_ref().and_then(|root| wording::culprit(root, incident.world_size));
    let mut paragraphs = vec![incident.title.clone(), incident.cause.clone()];
    paragraphs.extend(culprit.map(|culprit| format!("First fault: {culprit}")));
    // A SARIF fix must change a file, so advice goes in the message.
    let (advice, fixes): (Vec<&Fix>, Vec<&Fix>) = incident.fixes.iter().partition(|fix| fix.edits.is_empty());
    paragraphs.extend(advice.into_iter().map(description));
    paragraphs.retain(|paragraph| !paragraph.is_empty());

    json!({
        "ruleId": incident.rule,
        "level": if incident.severity == Severity::Info { "note" } else { wording::severity(incident.severity) },
        "message": message(&paragraphs.join("\n\n")),
        "locations": primary,
        "relatedLocations": related,
        "fixes": Value::from_iter(fixes.into_iter().map(fix)),
        "properties": {
            "confidence": incident.confidence,
            "restartHelps": incident.restart_helps,
            "ranks": incident.root.as_ref().map(|root| &root.ranks),
            "evidence": incident.evidence,
            "verify": incident.verify,
        },
    })
}

fn fix(fix: &Fix) -> Value {
    let mut replacements: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for Edit { path, start, end, text } in &fix.edits {
        let replacement = json!({"deletedRegion": region(*start, *end), "insertedContent": {"text": text}});
        replacements.entry(path).or_default().push(replacement);
    }
    let changes =
        replacements.into_iter().map(|(path, all)| json!({"artifactLocation": artifact(path), "replacements": all}));
    json!({
        "description": message(&description(fix)),
        "artifactChanges": Value::from_iter(changes),
        "properties": {"safety": fix.safety, "needsNewSave": fix.needs_new_save},
    })
}

fn description(fix: &Fix) -> String {
    if fix.detail.is_empty() { fix.title.clone() } else { format!("{}: {}", fix.title, fix.detail) }
}

fn source_place(at: &Location) -> Value {
    place(&at.path, region([at.line, at.column], [at.end_line, at.end_column]), &at.label)
}

fn place(path: &str, region: Value, label: &str) -> Value {
    json!({"physicalLocation": {"artifactLocation": artifact(path), "region": region}, "message": message(label)})
}

fn region(start: [u32; 2], end: [u32; 2]) -> Value {
    json!({"startLine": start[0], "startColumn": start[1], "endLine": end[0], "endColumn": end[1]})
}

fn artifact(path: &str) -> Value {
    let escaped = utf8_percent_encode(path, ESCAPED_IN_URI).to_string();
    if Path::new(path).is_absolute() {
        json!({"uri": format!("file:///{}", escaped.trim_start_matches('/'))})
    } else {
        json!({"uri": escaped, "uriBaseId": BASE_ID})
    }
}

/// In SARIF's plain text, braces are placeholders and `[text](target)` is a link.
fn message(text: &str) -> Value {
    let text = text.replace('{', "{{").replace('}', "}}");
    json!({"text": if text.contains("](") { text.replace('[', "\\[").replace(']', "\\]") } else { text }})
}
