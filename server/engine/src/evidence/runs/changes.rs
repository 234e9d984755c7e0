//! The differences between a run that passed and one that failed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firstfault_logs::Frame;
use schemars::JsonSchema;
use serde::Serialize;
use similar::{Algorithm, DiffTag};

use super::{FileState, Packages, Setup};
use crate::evidence::libraries::LibraryFrame;

const SHORT_COMMIT: usize = 10;
/// Lines that are less alike than this are a removal and an addition.
const LEAST_LIKENESS: f64 = 0.5;
/// A larger rewritten stretch has its lines paired by position alone.
const MOST_PAIRS_TRIED: usize = 400;

/// A failed job beside the last run of its program that passed.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// The record's log, or the W&B run's folder.
    pub good_run: PathBuf,
    /// Most suspect first.
    pub changes: Vec<Change>,
    /// The parts that both runs recorded.
    pub compared: Vec<ChangeKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    File,
    Argument,
    Setting,
    Package,
    Variable,
    Commit,
}

/// `before` is `None` for what is new, and `after` for what is gone. Both are for a file whose lines are unknown.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub kind: ChangeKind,
    /// A file's path in its project, or the name of an option, key, package or variable.
    pub name: String,
    pub path: Option<PathBuf>,
    /// In the file as the failed run had it.
    pub line: Option<u32>,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// From a run's start to its end.
type Period = RangeInclusive<Option<SystemTime>>;
type Named = BTreeMap<String, String>;

impl Comparison {
    /// `frames` are the failure's.
    pub(crate) fn of(good_run: PathBuf, good: &Setup, failed: &Setup, good_period: &Period, frames: &[Frame]) -> Self {
        let mut comparison = Self { good_run, changes: Vec::new(), compared: Vec::new() };
        if !good.files.is_empty() && !failed.files.is_empty() {
            comparison.add_files(good, failed, good_period);
        }
        if let (Some(before), Some(after)) = (&good.settings, &failed.settings) {
            comparison.add(ChangeKind::Setting, before, after);
        }
        if let (Some(before), Some(after)) = (&good.packages, &failed.packages)
            && are_the_jobs_own(before, after, frames)
        {
            comparison.add(ChangeKind::Package, &before.versions, &after.versions);
        }
        if let (Some(before), Some(after)) = (&good.variables, &failed.variables) {
            comparison.add(ChangeKind::Variable, before, after);
        }
        if let (Some(before), Some(after)) = (&good.commit, &failed.commit) {
            let named = |commit: &str| Named::from([("commit".into(), commit.chars().take(SHORT_COMMIT).collect())]);
            comparison.add(ChangeKind::Commit, &named(before), &named(after));
        }
        comparison
    }

    /// Each is the words after the program, and the launcher's options.
    pub(crate) fn add_arguments(&mut self, before: &[String], after: &[String]) {
        self.add(ChangeKind::Argument, &options(before), &options(after));
    }

    fn add(&mut self, kind: ChangeKind, before: &Named, after: &Named) {
        self.compared.push(kind);
        for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let (before, after) = (before.get(name).cloned(), after.get(name).cloned());
            if before != after {
                self.changes.push(Change { kind, name: name.clone(), path: None, line: None, before, after });
            }
        }
    }

    fn add_files(&mut self, good: &Setup, failed: &Setup, good_period: &Period) {
        self.compared.push(ChangeKind::File);
        for name in good.files.keys().chain(failed.files.keys()).collect::<BTreeSet<_>>() {
            let change = |line, before: Option<&str>, after: Option<&str>| Change {
                kind: ChangeKind::File,
                name: name.clone(),
                path: Some(failed.root.join(name)),
                line,
                before: before.map(str::to_owned),
                after: after.map(str::to_owned),
            };
            match (good.files.get(name), failed.files.get(name)) {
                (Some(before), Some(after)) if before.fingerprint == after.fingerprint => {}
                (before, Some(after)) if is_result(name, after, good_period) => {
                    self.changes.extend(before.map(|_| change(None, None, None)));
                }
                (Some(FileState { text: Some(before), .. }), Some(FileState { text: Some(after), .. }))
                    if before != after =>
                {
                    let lines = changed_lines(before, after).into_iter();
                    self.changes.extend(lines.map(|(line, before, after)| change(Some(line), before, after)));
                }
                (Some(_), Some(_)) => self.changes.push(change(None, None, None)),
                (None, Some(_)) if good.has_all_files => self.changes.push(change(None, None, Some(""))),
                (Some(_), None) if failed.has_all_files => self.changes.push(change(None, Some(""), None)),
                _ => {}
            }
        }
    }
}

/// JSON that was written during the good run is probably its output, whose lines would drown the real changes.
fn is_result(name: &str, file: &FileState, good_period: &Period) -> bool {
    name.ends_with(".json") && good_period.contains(&file.modified)
}

/// Two guesses are only worth comparing at one place, and a traceback shows which packages really ran.
fn are_the_jobs_own(good: &Packages, failed: &Packages, frames: &[Frame]) -> bool {
    let real = |frame: &&Frame| LibraryFrame::of(frame).is_some();
    let is_listed = |frame: &Frame| failed.stores.iter().any(|store| Path::new(&frame.path).starts_with(store));
    let mut in_libraries = frames.iter().filter(real).peekable();
    let is_contradicted = failed.is_guessed && in_libraries.peek().is_some() && !in_libraries.any(is_listed);
    !is_contradicted && (good.stores == failed.stores || !(good.is_guessed || failed.is_guessed))
}

/// `--lr 3`, `--lr=3` and Hydra's `lr=3` by their names. A switch has an empty value, and a lone word is named by its place.
fn options(words: &[String]) -> Named {
    let (mut named, mut option) = (Named::new(), None);
    let mut places = 1..;
    for word in words {
        let is_option = word.starts_with('-') && word.parse::<f64>().is_err();
        let (name, value) = match (word.split_once('='), option) {
            // A value may hold `=`, as base64 does. Taken for a name, it would not be redacted.
            (Some((key, value)), Some(option))
                if !is_option && (value.bytes().all(|byte| byte == b'=') || key.contains([':', ' '])) =>
            {
                (option, word.as_str())
            }
            (Some(pair), _) => pair,
            (None, Some(option)) if !is_option => (option, word.as_str()),
            (None, _) if is_option => (word.as_str(), ""),
            (None, _) => {
                named.insert(format!("argument #{}", places.next().unwrap_or(0)), word.clone());
                continue;
            }
        };
        option = (name.starts_with('-') && !word.contains('=')).then_some(name);
        let known = named.entry(name.to_owned()).or_default();
        *known = format!("{known} {value}").trim().to_owned();
    }
    named
}

type ChangedLine<'a> = (u32, Option<&'a str>, Option<&'a str>);

/// Blank lines and comments change nothing, and are left out.
fn changed_lines<'a>(before: &'a str, after: &'a str) -> Vec<ChangedLine<'a>> {
    let meaningful = |text: &'a str| -> (Vec<u32>, Vec<&'a str>) {
        let is_comment = |line: &str| line.starts_with('#') && !line.starts_with("#SBATCH") && !line.starts_with("# @");
        let numbered = (1..).zip(text.lines().map(str::trim_end));
        numbered.filter(|(_, line)| !line.is_empty() && !is_comment(line.trim_start())).unzip()
    };
    let ((_, old), (numbers, new)) = (meaningful(before), meaningful(after));
    let number = |index: usize| numbers.get(index).or(numbers.last()).copied().unwrap_or(1);
    let mut changed = Vec::new();
    for operation in similar::capture_diff_slices(Algorithm::Myers, &old, &new) {
        let (tag, gone, added) = operation.as_tag_tuple();
        if tag == DiffTag::Equal {
            continue;
        }
        let is_in_place = gone.len() == added.len() || gone.len() * added.len() > MOST_PAIRS_TRIED;
        let mut unpaired = old[gone].to_vec();
        for index in added.clone() {
            let partner =
                if is_in_place { (!unpaired.is_empty()).then_some(0) } else { most_alike(new[index], &unpaired) };
            changed.push((number(index), partner.map(|at| unpaired.remove(at)), Some(new[index])));
        }
        changed.extend(unpaired.into_iter().map(|line| (number(added.start), Some(line), None)));
    }
    changed
}

fn most_alike(line: &str, others: &[&str]) -> Option<usize> {
    let scored = others.iter().map(|other| strsim::sorensen_dice(line, other)).enumerate();
    scored.filter(|(_, score)| *score >= LEAST_LIKENESS).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_line_is_paired_with_its_old_form_among_added_ones() {
        let (before, after) =
            ("width: 64\nheads: 4\nseed: 1\n", "# wider\r\nwidth: 64\r\n\r\nbias: no\r\nheads: 7\r\nseed: 1\r\n");
        assert_eq!(
            changed_lines(before, after),
            [(4, None, Some("bias: no")), (5, Some("heads: 4"), Some("heads: 7"))]
        );
        assert_eq!(changed_lines("a\nb\n", "a\n"), [(1, Some("b"), None)]);
    }

    #[test]
    fn options_are_named_however_they_are_spelt() {
        let named = |line: &str| options(&Vec::from_iter(line.split(' ').map(str::to_owned)));
        assert_eq!(named("--lr=3 --shift -1 --fp16 a.b=2"), named("a.b=2 --fp16 --shift=-1 --lr 3"));
        assert_eq!(Vec::from_iter(named("fit --gpus 0 1").values()), ["0 1", "fit"]);
    }

    #[test]
    fn a_value_with_an_equals_sign_stays_a_value() {
        let named = options(&["--api-key", "c2VjcmV0MQ==", "--amp", "lr=3"].map(str::to_owned));
        assert_eq!(Vec::from_iter(named.keys()), ["--amp", "--api-key", "lr"]);
    }
}
