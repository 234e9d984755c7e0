//! The facts of the whole workspace, and which save wrote the file that a load reads.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firstfault_python::{MAX_CALL_DEPTH, MAX_VALUES, Module, Project, Site};
use rayon::prelude::*;

use super::extract::Extracted;
use super::facts::{CallContext, Content, Form, Format, Load, OptionTest, Save, SourceFacts};
use super::nearby::NearbySaves;
use super::path_pattern::{Likeness, PathPattern, Spelled};
use super::tracing::{Traced, trace_scripts};
use super::trainers::TrainerSave;
use super::trainers::configs::Configs;
use super::{Sources, configured, launches, options, pairing_by_keys};
use crate::inputs::Cache;
use crate::terms::Notice;

pub struct SourceIndex {
    pub facts: SourceFacts,
    /// For each load, the indexes of the saves that the source alone shows it to read.
    pairs: Vec<Vec<usize>>,
    /// The path of each save.
    saved_paths: Vec<Spelled>,
    nearby: NearbySaves,
    by_file: HashMap<PathBuf, InFile>,
    /// For each save, the indexes of the loads that are paired with it.
    readers: Vec<Vec<usize>>,
    /// The loads that apply what they read, and that no pairing ties to one file.
    open_loads: Vec<usize>,
    scripts: Vec<Arc<Traced>>,
}

/// The indexes of the saves and loads that have a part in one file: the call, or where the weights are taken or applied.
#[derive(Default)]
struct InFile {
    saves: Vec<usize>,
    loads: Vec<usize>,
}

fn by_file(facts: &SourceFacts) -> HashMap<PathBuf, InFile> {
    let mut files: HashMap<PathBuf, InFile> = HashMap::new();
    for (index, save) in facts.saves.iter().enumerate() {
        let taken = save.content.weights().into_iter().map(|(_, weights)| &weights.taken);
        for path in taken.chain([&save.call]).map(|site| site.module.path()).collect::<HashSet<_>>() {
            files.entry(path.to_owned()).or_default().saves.push(index);
        }
    }
    for (index, load) in facts.loads.iter().enumerate() {
        let applied = load.applies.iter().map(|apply| &apply.call);
        for path in applied.chain([&load.call]).map(|site| site.module.path()).collect::<HashSet<_>>() {
            files.entry(path.to_owned()).or_default().loads.push(index);
        }
    }
    files
}

impl SourceIndex {
    pub fn of(sources: &Sources, watched: &[&str], cache: &Cache) -> Self {
        let mut facts = SourceFacts::default();
        let mut conversions = Vec::new();
        let configs = LazyCell::new(|| Configs::of(sources, &cache.launches));
        let scripts = trace_scripts(sources, watched, &cache.traces);
        for traced in &scripts {
            let Extracted { facts: own, conversions: converted } = &traced.extracted;
            let script = traced.modules[0].path();
            let has_paths = !own.saves.is_empty() || !own.loads.is_empty() || !own.trainer_saves.is_empty();
            let options =
                if has_paths { launches::options_for(script, sources, &cache.launches) } else { Default::default() };
            let values = if has_paths {
                configured::paths_for(&traced.modules[0], &options, sources)
            } else {
                Default::default()
            };
            let settled = |path: &PathPattern| path.configured_by(&values).under(&options);
            facts.saves.extend(own.saves.iter().map(|save| Save { path: settled(&save.path), ..save.clone() }));
            facts.loads.extend(own.loads.iter().map(|load| Load { path: settled(&load.path), ..load.clone() }));
            facts.watched_calls.extend(own.watched_calls.iter().cloned());
            facts.mistakes.extend(own.mistakes.iter().cloned());
            facts.lone_collectives.extend(own.lone_collectives.iter().cloned());
            facts.trainer_saves.extend(own.trainer_saves.iter().map(|save| save.as_launched(&options, &configs)));
            facts.size_wrapped_models.extend(own.size_wrapped_models.iter().cloned());
            conversions
                .extend(converted.iter().map(|it| (it.call.clone(), it.from.under(&options), it.to.under(&options))));
        }
        facts.lone_collectives.extend(facts.trainer_saves.iter().filter_map(TrainerSave::lone_collective));
        for (call, from, to) in conversions {
            // What is converted is a DCP checkpoint whatever its path, so a project's only one needs no likeness.
            let is_dcp = |save: &&Save| save.format == Format::Dcp;
            let mut all = facts.saves.iter().filter(is_dcp);
            let has_only_one = all.next().is_some_and(|first| all.all(|other| other.call == first.call));
            let least = if has_only_one { Likeness::Possible } else { Likeness::Probable };
            let converted =
                facts.saves.iter().filter(is_dcp).filter(|save| save.path.likeness(&from) >= least).map(|save| Save {
                    format: Format::Torch,
                    path: to.clone(),
                    content: consolidated(save.content.clone()),
                    conversion: Some(call.clone()),
                    ..save.clone()
                });
            facts.saves.extend(converted.collect::<Vec<_>>());
        }
        let saved_paths = facts.saves.iter().map(|save| save.path.spelled()).collect();
        let (nearby, by_file) = (NearbySaves::of(&facts.saves), by_file(&facts));
        let (pairs, readers, open_loads) = (Vec::new(), vec![Vec::new(); facts.saves.len()], Vec::new());
        let mut index = Self { facts, pairs, saved_paths, nearby, by_file, readers, open_loads, scripts };
        let position = |save| index.facts.saves.element_offset(save);
        let pairs = index
            .facts
            .loads
            .par_iter()
            .map(|load| index.certain_saves_for(load).into_iter().filter_map(position).collect());
        index.pairs = pairs.collect();
        for (load, saves) in index.pairs.iter().enumerate() {
            saves.iter().for_each(|save| index.readers[*save].push(load));
        }
        index.open_loads = index.find_open_loads();
        index
    }

    fn find_open_loads(&self) -> Vec<usize> {
        let loads = &self.facts.loads;
        let place = |index: usize| (loads[index].call.module.path(), loads[index].call.range.clone());
        let paired: HashSet<_> = (0..loads.len()).filter(|index| !self.pairs[*index].is_empty()).map(place).collect();
        let is_open = |index: &usize| {
            let load = &loads[*index];
            (!load.applies.is_empty() || load.format == Format::Dcp)
                && (load.path.is_one_option() || !paired.contains(&place(*index)))
        };
        (0..loads.len()).filter(is_open).collect()
    }

    /// The loads that use what they read, and may be given a file that they are not paired with.
    pub fn open_loads(&self) -> impl Iterator<Item = &Load> {
        self.open_loads.iter().map(|index| &self.facts.loads[*index])
    }

    /// The saves whose call is in the file of a site, or that take their weights there.
    pub fn saves_in_file_of<'a>(&'a self, site: &Site) -> impl Iterator<Item = &'a Save> + use<'a> {
        let indexes = self.by_file.get(site.module.path()).into_iter().flat_map(|file| &file.saves);
        indexes.map(|index| &self.facts.saves[*index])
    }

    /// The loads whose call is in the file of a site, or that apply their weights there.
    pub fn loads_in_file_of<'a>(&'a self, site: &Site) -> impl Iterator<Item = &'a Load> + use<'a> {
        let indexes = self.by_file.get(site.module.path()).into_iter().flat_map(|file| &file.loads);
        indexes.map(|index| &self.facts.loads[*index])
    }

    /// The saves that the source alone shows one of this index's loads to read.
    pub fn paired_with(&self, load: &Load) -> Vec<&Save> {
        let indexes = self.facts.loads.element_offset(load).into_iter().flat_map(|load| &self.pairs[load]);
        indexes.map(|index| &self.facts.saves[*index]).collect()
    }

    /// The saves near a load whose files it could read.
    pub fn readable_by(&self, load: &Load) -> Vec<&Save> {
        let (sought, nearby) = (Sought::new(load.format, &load.path), self.nearby.to(&load.context.script));
        let saves = nearby.into_iter().map(|index| (&self.facts.saves[index], &self.saved_paths[index]));
        let fitting = saves.filter(|(save, saved)| sought.likeness(save.format, saved) >= Likeness::Possible);
        fitting.map(|(save, _)| save).filter(|save| may_be_meant(load, save)).collect()
    }

    /// Each load, with the saves that the source alone shows it to read.
    pub fn pairs(&self) -> impl Iterator<Item = (&Load, Vec<&Save>)> {
        self.facts
            .loads
            .iter()
            .zip(&self.pairs)
            .map(|(load, saves)| (load, saves.iter().map(|index| &self.facts.saves[*index]).collect()))
    }

    /// The files of the project that a script uses when it runs.
    pub fn files_run_by(&self, project: &Project, is_script: impl Fn(&Path) -> bool) -> HashSet<PathBuf> {
        let (mut files, mut untraced): (HashSet<PathBuf>, Vec<Arc<Module>>) = Default::default();
        for traced in self.scripts.iter().filter(|traced| is_script(traced.modules[0].path())) {
            files.extend(traced.modules.iter().map(|module| module.path().to_owned()));
            untraced.extend((!traced.leads_to_training).then(|| traced.modules[0].clone()));
        }
        while let Some(module) = untraced.pop() {
            untraced.extend(project.imported_by(&module).into_iter().filter(|it| files.insert(it.path().to_owned())));
        }
        files
    }

    /// The values, other than the defaults, that options must have on every known way to a save or a load.
    pub fn options_needed_for(&self, call: &Site) -> Vec<OptionTest> {
        let saves = self.saves_in_file_of(call).map(|save| (&save.call, &save.context));
        let loads = self.loads_in_file_of(call).map(|load| (&load.call, &load.context));
        let ways: Vec<&CallContext> = saves
            .chain(loads)
            .filter(|(other, context)| *other == call && !context.has_unknown_callers)
            .map(|(_, context)| context)
            .collect();
        let on_first = ways.first().into_iter().flat_map(|way| &way.options);
        let on_all = on_first.filter(|test| test.holds && ways.iter().all(|way| way.options.contains(test)));
        options::changed(&on_all.cloned().collect::<Vec<_>>())
    }

    /// Whether a call is known to be a library's save or load, and so no function of the project's.
    pub fn is_library_call(&self, call: &Site) -> bool {
        self.saves_in_file_of(call).any(|save| save.call == *call)
            || self.loads_in_file_of(call).any(|load| load.call == *call)
    }

    /// Whether a load could read a save's file, with other options or on another day.
    pub fn may_read(&self, load: &Load, save: &Save) -> bool {
        let likeness = Sought::new(load.format, &load.path).likeness(save.format, &save.path.spelled());
        likeness >= Likeness::Possible && may_be_meant(load, save)
    }

    /// Whether nothing but their keys ties a load to a save.
    pub fn is_paired_by_keys(load: &Load, save: &Save) -> bool {
        load.path.likeness(&save.path) < Likeness::Probable
            && load.format == Format::Torch
            && save.format == Format::Torch
    }

    /// Whether a save is seen to write each entry that a load applies.
    pub fn has_the_entries(save: &Save, load: &Load) -> bool {
        pairing_by_keys::has_the_entries(save, load)
    }

    /// One for each script under these paths that was too large to follow to its end.
    pub fn budget_notices(&self, checked_paths: &[PathBuf]) -> Vec<Notice> {
        let scripts = self.scripts.iter().filter(|traced| traced.is_cut_short).map(|traced| traced.modules[0].path());
        let checked = scripts.filter(|script| checked_paths.iter().any(|checked| script.starts_with(checked)));
        let message = format!(
            "analysed in part: following it takes more than {MAX_VALUES} steps or about {MAX_CALL_DEPTH} nested calls, so \
             the source checks may miss a bug in what it runs"
        );
        checked.map(|script| Notice { path: script.to_owned(), message: message.clone() }).collect()
    }

    /// The loads that are sure to read a save's file, one for each call in the source.
    pub fn readers_of(&self, save: Option<&Save>) -> Vec<&Load> {
        let Some(save) = save else { return Vec::new() };
        let mut indexes: Vec<usize> = Vec::new();
        for way in self.saves_in_file_of(&save.call).filter(|way| way.call == save.call) {
            let paired = self.facts.saves.element_offset(way).into_iter().flat_map(|way| &self.readers[way]);
            indexes.extend(paired.filter(|load| !Self::is_paired_by_keys(&self.facts.loads[**load], way)));
        }
        indexes.sort_unstable();
        let mut readers: Vec<&Load> = Vec::new();
        for load in indexes.into_iter().map(|index| &self.facts.loads[index]) {
            if readers.iter().all(|reader| reader.call != load.call) {
                readers.push(load);
            }
        }
        readers
    }

    /// The saves that fit a load best, and how well. `logged_path` is the file that the load is known to have opened.
    pub fn saves_for(&self, load: &Load, logged_path: Option<&str>) -> (Vec<&Save>, Likeness) {
        self.best_saves(load, logged_path, Likeness::Possible)
    }

    fn best_saves(&self, load: &Load, logged_path: Option<&str>, least: Likeness) -> (Vec<&Save>, Likeness) {
        let logged = logged_path.map(|path| Sought::new(load.format, &PathPattern::literal(path)));
        let written = Sought::new(load.format, &load.path);
        let rated: Vec<(&Save, Likeness)> = (self.nearby.to(&load.context.script).into_iter())
            .map(|index| (&self.facts.saves[index], &self.saved_paths[index]))
            .map(|(save, saved)| {
                let by_log = logged.as_ref().map_or(Likeness::Different, |path| path.likeness(save.format, saved));
                (save, written.likeness(save.format, saved).max(by_log))
            })
            .filter(|(save, likeness)| *likeness >= least && !save.context.excludes(&load.context))
            .collect();
        let rank = |(save, likeness): &(&Save, Likeness)| {
            // Where the paths say little, the keys say more. A script that restores its training means its own files.
            let has_entries = *likeness < Likeness::Same && pairing_by_keys::has_the_entries(save, load);
            let is_own = save.context.script == load.context.script && pairing_by_keys::restores_training(load);
            (
                *likeness,
                has_entries,
                is_for_same_class(save, load),
                nearness(save, load),
                has_same_form(save, load),
                is_own,
            )
        };
        let Some(best) = rated.iter().map(rank).max() else { return (Vec::new(), Likeness::Different) };
        let mut saves: Vec<&Save> = rated.iter().filter(|rated| rank(rated) == best).map(|(save, _)| *save).collect();
        // What the script itself has just written replaces whatever was there.
        let precedes = |save: &&&Save| {
            let (saved, loaded) = (&save.context, &load.context);
            saved.script == loaded.script
                && saved.time < loaded.time
                && saved.is_unconditional
                && save.path.concrete().is_some()
        };
        if let Some(latest) = saves.iter().filter(precedes).max_by_key(|save| save.context.time) {
            saves = vec![*latest];
        }
        (saves, best.0)
    }

    fn certain_saves_for(&self, load: &Load) -> Vec<&Save> {
        match self.best_saves(load, None, Likeness::Probable) {
            (saves, Likeness::Same) if saves.iter().all(|save| is_one_project(save, load)) => saves,
            (saves, Likeness::Probable)
                if saves.iter().all(|save| is_for_same_class(save, load) || is_in_one_module(save, load)) =>
            {
                saves
            }
            _ if load.applies.is_empty() => Vec::new(),
            _ => {
                let mut candidates = self.readable_by(load);
                candidates.retain(|save| !save.context.excludes(&load.context));
                pairing_by_keys::saves_that_fit(load, candidates)
            }
        }
    }
}

/// The path that a load reads, which may be a file inside the folder that the save wrote.
struct Sought {
    format: Format,
    path: Spelled,
    folder: Option<Spelled>,
    is_part_of_dcp: bool,
}

impl Sought {
    fn new(format: Format, path: &PathPattern) -> Self {
        let is_part_of_dcp = path.ends_with(".distcp") || path.ends_with(".metadata");
        Self { format, path: path.spelled(), folder: path.parent().map(|folder| folder.spelled()), is_part_of_dcp }
    }

    fn likeness(&self, format: Format, saved: &Spelled) -> Likeness {
        let is_member = match (format, self.format) {
            (Format::Dcp, Format::Torch | Format::Dcp) => self.is_part_of_dcp,
            (Format::Dcp, Format::Pretrained) => false,
            (Format::Pretrained, Format::Safetensors | Format::Torch) => true,
            (saved, loaded) if saved == loaded => false,
            _ => return Likeness::Different,
        };
        saved.likeness(self.folder.as_ref().filter(|_| is_member).unwrap_or(&self.path))
    }
}

/// Whether a load could be meant for a save, whatever their paths.
fn may_be_meant(load: &Load, save: &Save) -> bool {
    let is_for_other_class = || {
        load.model().and_then(|model| model.class()).is_some()
            && save.content.weights().iter().any(|(_, weights)| weights.model.class().is_some())
            && !is_for_same_class(save, load)
    };
    load.format == save.format && !is_for_other_class() && is_one_project(save, load)
}

fn is_for_same_class(save: &Save, load: &Load) -> bool {
    load.model()
        .is_some_and(|model| save.content.keyed_weights().iter().any(|(_, saved)| saved.model.is_same_class_as(model)))
}

/// A program with a save and a load for each state-dict type means each load for its own save.
fn has_same_form(save: &Save, load: &Load) -> bool {
    let form = |content: &Content| content.weights().first().map(|(_, weights)| weights.setting.form);
    form(&load.request).is_some_and(|requested| form(&save.content) == Some(requested))
}

fn is_in_one_module(save: &Save, load: &Load) -> bool {
    save.call.is_in_file_of(&load.call) && save.format == load.format
}

/// How many folders the two scripts share.
fn nearness(save: &Save, load: &Load) -> usize {
    let [saver, loader] =
        [&save.context, &load.context].map(|context| context.script.parent().unwrap_or(Path::new("")));
    saver.components().zip(loader.components()).take_while(|(a, b)| a == b).count()
}

/// In a repository of many examples, two that each write `model.pt` have nothing to do with each other.
fn is_one_project(save: &Save, load: &Load) -> bool {
    let [saver, loader] = [&save.context, &load.context].map(|context| context.script.components().count() - 1);
    nearness(save, load) == saver.min(loader) || is_for_same_class(save, load)
}

/// The content after `dcp_to_torch_save` has joined the shards.
fn consolidated(content: Content) -> Content {
    match content {
        Content::Dict { entries, is_whole } => Content::Dict {
            entries: entries.into_iter().map(|(key, entry)| (key, consolidated(entry))).collect(),
            is_whole,
        },
        Content::Weights(mut weights) if matches!(weights.setting.form, Form::Sharded | Form::DTensors) => {
            weights.setting.form = Form::Full;
            Content::Weights(weights)
        }
        other => other,
    }
}
