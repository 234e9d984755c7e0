//! The configuration files that the failed job may have read.

use std::path::Path;

use firstfault_launch::config::{Config, Entry, Format, Node};
use firstfault_python::{Expression, Site};
use firstfault_text::{SourceText, Span};

use super::Failure;
use crate::evidence::source::is_copy_of_run;

/// What speaks for a file being the job's, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Possible,
    NamedInSource,
    NamedAtLaunch,
}

/// One key of one file.
#[derive(Clone)]
pub struct Setting {
    pub config: Config,
    /// The keys that lead to it, and then its own.
    pub keys: Vec<String>,
    pub map: Node,
    pub entry: Entry,
    pub used: Use,
}

impl Setting {
    pub fn dotted(&self) -> String {
        self.keys.join(".")
    }

    /// The key and its value.
    pub fn span(&self) -> Span {
        let (key, value) = (&self.entry.key_span.range, &self.entry.node.span.range);
        let quote = usize::from(self.config.file.text[..key.start].ends_with(['"', '\'']));
        self.config.file.span(key.start - quote..key.end.max(value.end))
    }
}

impl Failure<'_> {
    /// The keys that pass the test, in the files that have the word. Of these, the ones that are likeliest to be the job's.
    pub fn settings(&self, word: &str, test: impl Fn(&Setting) -> bool) -> Vec<Setting> {
        let (launch, files) = (self.launch_words(), self.files());
        let is_launched = |path: &Path| {
            let is_by_stem = |word: &String| path.file_stem().is_some_and(|stem| stem == word.as_str());
            launch.iter().any(|word| names_file(word, path) || is_by_stem(word))
        };
        let all =
            self.inputs.sources.configs.iter().filter(|(path, _)| Format::of(path).is_some() && !is_copy_of_run(path));
        let launched: Vec<&Path> = all.clone().map(|(path, _)| path.as_path()).filter(|it| is_launched(it)).collect();
        let mut found = Vec::new();
        for (path, text) in all.filter(|(_, text)| text.contains(word)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_alternative = |other: &&Path| {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                other.parent() == path.parent()
                    && self.inputs.sources.text(other).is_some_and(|it| !it.contains(&*stem))
            };
            let used = if launched.contains(&path.as_path()) {
                Use::NamedAtLaunch
            } else if launched.iter().any(is_alternative) {
                continue;
            } else if files.iter().any(|module| module.text().contains(&*name)) {
                Use::NamedInSource
            } else {
                Use::Possible
            };
            let Some(config) = Config::read(&SourceText { path: path.clone(), text: text.clone() }) else { continue };
            let settings = config.keys().into_iter().map(|located| Setting {
                config: config.clone(),
                keys: located.parents.iter().copied().chain([&*located.entry.key]).map(str::to_owned).collect(),
                map: located.map.clone(),
                entry: located.entry.clone(),
                used,
            });
            found.extend(settings.filter(&test));
        }
        let best = found.iter().map(|setting| setting.used).max();
        found.retain(|setting| Some(setting.used) == best);
        found
    }

    /// The string literals in [`Self::files`] that pass the test.
    pub fn literals(&self, word: &str, test: impl Fn(&str) -> bool) -> Vec<Site> {
        let files = self.files().into_iter().filter(|module| module.text().contains(word));
        let parts = files.flat_map(|module| Site::whole(&module).expressions());
        parts.filter(|(_, kind)| matches!(kind, Expression::String(text) if test(text))).map(|(site, _)| site).collect()
    }

    /// The words of the job's command, with `--key=value` as two. wandb keeps them beside its copy of the log.
    pub fn launch_words(&self) -> Vec<String> {
        let recorded = || {
            let text = self.inputs.sources.text(&self.job.name.with_file_name("wandb-metadata.json"))?;
            serde_json::from_value(serde_json::from_str::<serde_json::Value>(text).ok()?.get("args")?.clone()).ok()
        };
        let words: Vec<String> =
            self.job.command.as_deref().and_then(shlex::split).or_else(recorded).unwrap_or_default();
        words.iter().flat_map(|word| word.split('=')).map(str::to_owned).collect()
    }
}

fn names_file(word: &str, path: &Path) -> bool {
    let word = word.trim_start_matches("./");
    let is_other_machine = word.starts_with('/') && Path::new(word).iter().rev().take(2).eq(path.iter().rev().take(2));
    !word.is_empty() && (path.ends_with(word) || is_other_machine)
}

/// Such as `a.yaml:3, b.yaml:3`, for settings of which the job read one.
pub fn places(settings: &[Setting]) -> String {
    const MOST: usize = 4;
    let shown: Vec<String> = settings.iter().take(MOST).map(|setting| setting.span().place()).collect();
    crate::wording::and_more(shown.join(", "), settings.len() - shown.len())
}
