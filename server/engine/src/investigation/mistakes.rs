//! The ways in to a training script's own mistakes, for the checks that can do without a log.

use std::any::TypeId;
use std::path::Path;
use std::sync::{Arc, PoisonError};

use firstfault_python::{Module, Site};

use super::{Diagnosis, Investigation};
use crate::evidence::source::facts::{Content, Load, Save};
use crate::evidence::source::mistakes::Mistake;

impl Investigation<'_> {
    /// Runs `diagnose` on each mistake that a script's trace shows, and notes the options that lead to it.
    pub fn mistakes(&self, diagnose: impl Fn(&Mistake) -> Option<Diagnosis>) -> Vec<Diagnosis> {
        let of_curve = self.failure.as_ref().filter(|failure| failure.is_of_curve());
        let script = of_curve.and_then(|failure| Path::new(failure.job.script.as_ref()?).file_name());
        let is_concerned = |mistake: &&Mistake| match of_curve {
            Some(_) => script.is_none_or(|script| mistake.script.file_name() == Some(script)),
            None => self.may_have_failed_at(&mistake.at),
        };
        let all = self.source().facts.mistakes.iter().filter(is_concerned);
        let found = all.filter_map(|mistake| Some(diagnose(mistake)?.reached_with(&mistake.options)));
        // A curve points to no line, and its log may be that of another script.
        found.map(|diagnosis| diagnosis.proven_if(of_curve.is_none() || script.is_some())).collect()
    }

    /// The saves of dictionaries that a load is paired with, or else those of its script that have most of what it reads.
    pub fn saves_laid_out_for(&self, load: &Load) -> Vec<&Save> {
        let mut keys: Vec<&String> = load.keys_read.iter().collect();
        keys.sort();
        keys.dedup();
        let shared = |save: &Save| match &save.content {
            Content::Dict { entries, .. } => entries.iter().filter(|(key, _)| keys.contains(&key)).count(),
            _ => 0,
        };
        if keys.is_empty() {
            return Vec::new();
        }
        let paired = self.source().paired_with(load);
        if !paired.is_empty() {
            return if paired.iter().all(|save| shared(save) > 0) { paired } else { Vec::new() };
        }
        let own = self.source().facts.saves.iter().filter(|save| save.context.script == load.context.script);
        own.filter(|save| shared(save) > 1 && 2 * shared(save) > keys.len()).collect()
    }

    /// With a log, whether this is the code that failed.
    pub fn may_have_failed_at(&self, site: &Site) -> bool {
        self.failure.as_ref().is_none_or(|failure| failure.line().is_some_and(|line| site.overlaps(line)))
    }

    /// For a check that reads syntax alone: the whole of each file that has one of these words. Only those are parsed.
    pub fn files_with(&self, words: &[&str]) -> impl Iterator<Item = Site> {
        let has_word = |module: &&Arc<Module>| words.iter().any(|word| module.has_word(word));
        self.inputs.sources.project.modules().filter(has_word).map(Site::whole)
    }

    /// What `read` finds in those files. It is kept until a file changes, so `read` must look at nothing else.
    pub fn read_files_with<T, F>(&self, words: &[&str], read: F) -> Vec<T>
    where
        T: Clone + Send + Sync + 'static,
        F: Fn(&Site) -> Vec<T> + 'static,
    {
        let readers = &self.inputs.cache.read_in_files;
        let known =
            Arc::clone(readers.lock().unwrap_or_else(PoisonError::into_inner).entry(TypeId::of::<F>()).or_default());
        let in_file = |file: Site| {
            let found = known.get(file.module.path(), file.module.text(), || Arc::new(read(&file)));
            found.downcast_ref::<Vec<T>>().expect("one reader gives one type").clone()
        };
        self.files_with(words).flat_map(in_file).collect()
    }

    /// Whether only one call, if any, names the function that a site is in. An edit there then has one path to suit.
    pub fn has_one_caller(&self, site: &Site) -> bool {
        let Some(function) = site.functions().pop() else { return true };
        let spelled = format!("{}(", function.name.text());
        let uses = self.inputs.sources.project.modules().map(|module| {
            let text = module.text();
            let is_its_own = module.path() == site.module.path() || !text.contains(&format!("def {spelled}"));
            if is_its_own { text.matches(&spelled).count() } else { 0 }
        });
        uses.sum::<usize>() <= 2
    }
}
