//! A relative path that leads nowhere from the job's folder, while the project has that file in another place.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};

use firstfault_checkpoint::EntryKind;

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::inputs::Inputs;
use crate::investigation::{Diagnosis, Failure, Setting, only};
use crate::terms::LocationRole::Related;

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[Rule(RuleId::FileNotFound)],
    detect: |investigation| investigation.at_failure(|failure| find(failure, investigation.inputs)),
    ..Check::NOTHING
};

/// The search stays cheap on a shared file system.
const MOST_FOLDERS: usize = 200;
const MOST_LOOKS_PER_FOLDER: usize = 50;
const SKIPPED: [&str; 5] = ["__pycache__", "node_modules", "site-packages", "venv", "wandb"];

fn find(failure: &Failure<'_>, inputs: Inputs<'_>) -> Option<Diagnosis> {
    let logged = failure.path().filter(|path| Path::new(path).is_relative())?;
    if failure.path_written().is_some() {
        return None;
    }
    let tail: PathBuf = Path::new(logged).components().filter(|part| matches!(part, Component::Normal(_))).collect();
    let script = failure.script()?;
    let root = inputs.roots.iter().find(|root| script.starts_with(root))?;
    // It may have been made since, or be missing only on the machine that ran the job.
    let started_in = failure.job.directory.as_deref().unwrap_or(root);
    if inputs.storage.kind(&started_in.join(logged)).is_ok() {
        return None;
    }
    let in_code = failure.literals(logged, |text| text == logged).into_iter().map(|site| site.span());
    let in_settings = failure.settings(logged, |it| it.entry.node.as_text() == Some(logged));
    let written = only(in_code.chain(in_settings.iter().map(Setting::span)));
    let namesakes = namesakes(root, &tail, inputs);
    let whole = only(namesakes.iter().filter(|path| path.ends_with(&tail)));
    // Many runs have a file of one name, so the name alone counts only for a path that is written out.
    let found = whole.or(only(&namesakes).filter(|_| written.is_some()))?;
    let diagnosis = Diagnosis::new(RuleId::PathIsElsewhere, failure.line()?)
        .with_value("found", found.strip_prefix(root).ok()?.display())
        .unproven();
    Some(match written {
        Some(span) => diagnosis.marking(Related, &span, "relative to the folder that the job starts in"),
        None => diagnosis,
    })
}

/// What has the path's last name, in the folders nearest the root.
fn namesakes(root: &Path, path: &Path, inputs: Inputs<'_>) -> Vec<PathBuf> {
    let (mut found, mut folders) = (Vec::new(), VecDeque::from([root.to_owned()]));
    for _ in 0..MOST_FOLDERS {
        let Some(folder) = folders.pop_front() else { break };
        let entries = inputs.storage.list(&folder).unwrap_or_default();
        found.extend(entries.iter().filter(|entry| entry.file_name() == path.file_name()).cloned());
        let may_be_folder = |entry: &PathBuf| {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            !name.contains('.') && !SKIPPED.contains(&&*name)
        };
        let looked_at = entries.into_iter().filter(may_be_folder).take(MOST_LOOKS_PER_FOLDER);
        folders.extend(looked_at.filter(|entry| matches!(inputs.storage.kind(entry), Ok(EntryKind::Directory))));
    }
    found
}
