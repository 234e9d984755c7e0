//! A column that the code or a trainer reads, and that the data file lacks.

use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use firstfault_text::Span;
use regex::Regex;

use super::Symptom::Unexplained;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Fix;
use crate::inputs::Inputs;
use crate::investigation::{Diagnosis, Failure, only, pattern};
use crate::knowledge::phases::Phase;
use crate::knowledge::spelling::{and_nearest, nearest};
use crate::terms::LocationRole::Related;
use crate::wording::listed;

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[Unexplained],
    detect: |investigation| investigation.at_failure(|failure| find(failure, investigation.inputs)),
    ..Check::NOTHING
};

const MOST_BYTES: u64 = 256 << 10;
const MOST_FILES: usize = 20;
const MOST_LISTED: usize = 12;

static COLUMN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^KeyError: '([^']+)'$|Column '([^']+)' doesn't exist|Column (?:name )?\[?'?([^\s'\]]+)'?\]? not in the dataset"#,
    )
});

struct DataFile {
    /// Where the code or the configuration names it.
    named_at: Span,
    path: String,
    columns: Vec<String>,
}

fn find(failure: &Failure<'_>, inputs: Inputs<'_>) -> Option<Diagnosis> {
    let column = COLUMN.captures(failure.headline())?.iter().skip(1).flatten().next()?.as_str();
    let is_in_table = failure.passes_through("/pandas/") || failure.passes_through("-packages/datasets/");
    let is_for_trl = failure.passes_through("/trl/trainer/sft_trainer.py");
    let mentions = failure.literals(column, |text| text == column);
    let is_on_line = failure.line().is_some_and(|line| mentions.iter().any(|it| it.overlaps(line)));
    // Any other missing key may be a value from the data, such as a label.
    let is_column = match is_in_table {
        true => is_for_trl || !mentions.is_empty() || !failure.raised("KeyError"),
        false => is_on_line && failure.phase() == Some(Phase::LoadingData),
    };
    if !is_column || failure.load.is_some() {
        return None;
    }
    let mut files = data_files(failure, inputs);
    let has = |file: &DataFile, name: &str| file.columns.iter().any(|it| it == name);
    if files.iter().any(|file| has(file, column)) {
        return None;
    }
    // With these columns, the trainer does not look for its text field.
    files.retain(|file| !is_for_trl || !(has(file, "messages") || has(file, "prompt")));
    let first = files.first()?;
    if files.iter().any(|other| other.columns != first.columns) {
        return None;
    }
    let columns = listed(&first.columns, MOST_LISTED);
    let near = and_nearest(nearest(column, first.columns.iter().map(String::as_str)));
    let advice = is_for_trl.then(|| {
        let detail = "SFTTrainer reads `text`, `messages`, or `prompt` and `completion`. Rename the columns to those with \
                      `dataset.rename_columns`, or set `dataset_text_field`, or pass a `formatting_func`.";
        Fix::advice("Read a column that the file has", detail)
    });
    let diagnosis = Diagnosis::new(RuleId::DataColumnMissing, &first.named_at)
        .with_value("column", column)
        .with_value("path", &first.path)
        .caused_by(format!("`{}` has the columns {columns}, and no `{column}`.{near}", first.path))
        .with_fix(advice)
        .unproven();
    Some(match only(&files) {
        Some(file) => diagnosis.marking(Related, &file.named_at, format!("has no column {column}")),
        None => diagnosis,
    })
}

fn data_files(failure: &Failure<'_>, inputs: Inputs<'_>) -> Vec<DataFile> {
    let is_data = |text: &str| {
        [".jsonl", ".json", ".csv", ".tsv"].iter().any(|end| text.ends_with(end)) && !text.contains("config")
    };
    let in_code = failure.literals("", is_data).into_iter().filter_map(|site| Some((site.string()?, site.span())));
    let settings = failure.settings("", |it| it.entry.node.as_text().is_some_and(is_data));
    let in_settings = settings.iter().filter_map(|it| Some((it.entry.node.as_text()?.to_owned(), it.span())));
    let folders = [failure.job.directory.as_deref(), failure.script().and_then(Path::parent)];
    let bases: Vec<&Path> =
        folders.into_iter().flatten().chain(inputs.roots.iter().map(|root| root.as_path())).collect();
    let read = |(path, named_at): (String, Span)| {
        let mut head = Vec::new();
        let file = bases.iter().find_map(|base| inputs.storage.open(&base.join(&path)).ok())?;
        file.take(MOST_BYTES).read_to_end(&mut head).ok()?;
        let columns = columns(&path, String::from_utf8_lossy(&head).trim_start_matches('\u{feff}'))?;
        Some(DataFile { named_at, path, columns })
    };
    in_code.chain(in_settings).take(MOST_FILES).filter_map(read).collect()
}

/// The header of a table, or the keys of the first record.
fn columns(path: &str, head: &str) -> Option<Vec<String>> {
    if path.ends_with("sv") {
        let names = head.lines().next()?.split(if path.ends_with(".tsv") { '\t' } else { ',' });
        return Some(names.map(|name| name.trim_matches('"').to_owned()).collect());
    }
    let records = if path.ends_with(".json") { head.trim_start().strip_prefix('[')? } else { head };
    let mut values = serde_json::Deserializer::from_str(records).into_iter::<serde_json::Value>();
    Some(values.next()?.ok()?.as_object()?.keys().cloned().collect())
}
