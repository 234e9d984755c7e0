//! Traces each script of the workspace, and keeps what has not changed since the last time.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use aho_corasick::AhoCorasick;
use firstfault_python::{Interest, Module, Project};
use rayon::prelude::*;

use super::Sources;
use super::configured::Targets;
use super::extract::{self, Extracted};
use super::relevance;
use crate::knowledge::calls::{
    ALSO_ON_TENSORS, CALLS_WITHOUT_IMPORT, LIBRARIES, SIGNS_OF_RANKS, TELLING_WORDS, callback_of,
};

/// Each script's facts stand until a module that its trace used changes, files come or go, or what a registry or a
/// configuration can build changes.
#[derive(Debug, Default)]
pub struct TraceCache(Mutex<(u64, Vec<Arc<Traced>>)>);

#[derive(Debug)]
pub(super) struct Traced {
    /// The script comes first.
    pub modules: Vec<Arc<Module>>,
    pub extracted: Extracted,
    pub is_cut_short: bool,
    /// Otherwise its imports may not have been followed.
    pub leads_to_training: bool,
}

/// What makes a piece of code worth running.
struct Words {
    /// Each shows that a model is saved or loaded.
    of_a_model: AhoCorasick,
    /// With the calls that checks watch, which are common in any program.
    all: AhoCorasick,
    /// Without those that tensors have too.
    unambiguous: AhoCorasick,
}

impl Words {
    fn new(watched: &[&str]) -> Self {
        let with_calls = |left_out: &[&str]| {
            let calls = watched.iter().filter(|name| !left_out.contains(name)).map(|name| format!("{name}("));
            AhoCorasick::new(TELLING_WORDS.iter().map(|word| word.to_string()).chain(calls))
                .expect("a few short literals")
        };
        Self {
            of_a_model: AhoCorasick::new([TELLING_WORDS, CALLS_WITHOUT_IMPORT].concat()).expect("a few short literals"),
            all: with_calls(&[]),
            unambiguous: with_calls(&ALSO_ON_TENSORS),
        }
    }

    /// Whether a file is worth running even if it is no script.
    fn are_in_file(&self, text: &str) -> bool {
        let has_ranks = || SIGNS_OF_RANKS.iter().any(|sign| text.contains(sign));
        self.all.is_match(text) && (self.unambiguous.is_match(text) || has_ranks())
    }
}

pub(super) fn trace_scripts(sources: &Sources, watched: &[&str], cache: &TraceCache) -> Vec<Arc<Traced>> {
    let words = Words::new(watched);
    let project = &sources.project;
    let modules: Vec<_> = project.modules().collect();
    // Each module keeps what is read from its text here, so the steps below need not do that on one core.
    modules.par_iter().for_each(|module| _ = (module.imported_names(), module.registers_with()));
    let leads = relevance::leads_to_training(project);
    let mut hasher = DefaultHasher::new();
    project.modules().for_each(|module| module.path().as_os_str().hash(&mut hasher));
    project.modules().for_each(|module| module.registers_with().hash(&mut hasher));
    let targets = Targets::of(sources);
    targets.hash(&mut hasher);
    let layout = hasher.finish();
    let lock = || cache.0.lock().unwrap_or_else(PoisonError::into_inner);
    let known = Some(lock()).filter(|cache| cache.0 == layout).map(|cache| cache.1.clone()).unwrap_or_default();
    // The cache keeps the modules that it names alive, so an address stands for one version of one file.
    let current: HashSet<usize> = project.modules().map(|module| Arc::as_ptr(module).addr()).collect();
    let is_current =
        |traced: &&Arc<Traced>| traced.modules.iter().all(|used| current.contains(&Arc::as_ptr(used).addr()));
    let traced: Vec<Arc<Traced>> = (modules.into_par_iter().enumerate())
        .map(|(index, module)| {
            known
                .get(index)
                .filter(|traced| traced.leads_to_training == leads[index])
                .filter(is_current)
                .cloned()
                .unwrap_or_else(|| Arc::new(trace_script(project, module, leads[index], &words, watched, &targets)))
        })
        .collect();
    *lock() = (layout, traced.clone());
    traced
}

fn trace_script(
    project: &Project,
    module: &Arc<Module>,
    leads_to_training: bool,
    words: &Words,
    watched: &[&str],
    targets: &Targets,
) -> Traced {
    let text: &str = module.text();
    let is_script =
        || text.contains("__main__") || !module.path().parent().is_some_and(|folder| project.is_package(folder));
    let may_have_a_model = leads_to_training || words.of_a_model.is_match(text);
    let is_worth_tracing = (may_have_a_model && is_script()) || words.are_in_file(text);
    if !is_worth_tracing {
        let extracted = Extracted::default();
        return Traced { modules: vec![module.clone()], extracted, is_cut_short: false, leads_to_training };
    }
    // With no sign of a model, a watched call can still be wrong by itself, but what the file imports is beside the point.
    let alone = Project::default();
    let project = if may_have_a_model { project } else { &alone };
    let interest = Interest { mentioned_in: &|text| words.all.is_match(text), libraries: &LIBRARIES, callback_of };
    let configuration = |function: &str, section: &str| targets.built_by(function, section, module.path());
    let trace = firstfault_python::trace_configured(project, module, interest, &configuration);
    Traced {
        modules: trace.modules.iter().map(|&used| used.clone()).collect(),
        extracted: extract::extract(&trace, watched),
        is_cut_short: trace.is_cut_short && may_have_a_model,
        leads_to_training,
    }
}
