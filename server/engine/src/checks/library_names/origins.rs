//! Finds the keywords that a call was given: in the call, in a dictionary, in a configuration file or in a job script.

use std::path::Path;
use std::rc::Rc;

use firstfault_launch::config::{Config, Format, Located};
use firstfault_python::{CallSyntax, Expression, Site};
use firstfault_text::SourceText;

use super::Scene;
use crate::edits::written::{Place, Written};
use crate::evidence::launches::reads::{MOST_STEPS, step_back};
use crate::evidence::libraries::{Api, Standing};
use crate::evidence::source::is_copy_of_run;

/// The names that were given together, in their order.
#[derive(Default)]
pub struct Given {
    pub names: Vec<Written>,
    /// Other files have the failing name as well, and nothing shows which of them the job used.
    pub rivals: Vec<Written>,
    /// The error lists every name that is rejected, so none is left to fail next.
    pub is_all_tried: bool,
}

impl Given {
    pub fn find(&self, name: &str) -> Option<&Written> {
        self.names.iter().find(|written| written.name == name)
    }

    /// Of several files that could be the job's, takes those that its command or its code names.
    fn choose(mut candidates: Vec<Vec<Written>>, name: &str, scene: &Scene<'_>) -> Self {
        let file_name = |names: &Vec<Written>| Some(names.first()?.span.file.path.file_name()?.to_str()?.to_owned());
        let code = scene.lines.iter().map(|line| &**line.module.text());
        for text in scene.command.into_iter().chain(code) {
            let is_named = |names: &Vec<Written>| {
                let mut words = text.split(|it: char| !it.is_alphanumeric() && !"._-".contains(it));
                file_name(names).is_some_and(|file| words.any(|word| word == file))
            };
            if candidates.iter().any(is_named) {
                candidates.retain(is_named);
            }
        }
        let mut candidates = candidates.into_iter();
        let names = candidates.next().unwrap_or_default();
        Self {
            names,
            rivals: candidates.flatten().filter(|written| written.name == name).collect(),
            is_all_tried: false,
        }
    }
}

/// What a call was given, with the `**` argument that holds the failing name, if that can be found.
pub fn given_to(call: &CallSyntax, name: &str, api: &Api<'_>, scene: &Scene<'_>) -> Given {
    let mut given = Given { names: Written::keywords_of(call), ..Given::default() };
    for (_, spread) in call.keywords.iter().filter(|(keyword, _)| keyword.is_empty()) {
        let found = match follow(spread, Vec::new(), scene) {
            Source::Items(names) => Given { names, ..Given::default() },
            Source::Keys(_) if given.find(name).is_some() => continue,
            Source::Keys(keys) => in_configs(name, &keys, api, scene),
        };
        let place = given
            .names
            .iter()
            .position(|it| matches!(&it.place, Place::Keyword(whole) if whole.range.start > spread.range.start));
        let place = place.unwrap_or(given.names.len());
        given.names.splice(place..place, found.names);
        given.rivals.extend(found.rivals);
    }
    given
}

enum Source {
    Items(Vec<Written>),
    /// Something that is not in the code, and the keys that are taken from it.
    Keys(Vec<String>),
}

fn follow(start: &Site, mut keys: Vec<String>, scene: &Scene<'_>) -> Source {
    let mut site = start.clone();
    for _ in 0..MOST_STEPS {
        if let Some(items) = items_of(&site) {
            let Some(key) = keys.first() else {
                return Source::Items(items.into_iter().map(|(item, _)| item).collect());
            };
            let Some((_, inner)) = items.into_iter().find(|(item, _)| item.name == *key) else { break };
            keys.remove(0);
            site = inner;
            continue;
        }
        let Some((inner, key)) = step_back(&site, &scene.resolver) else { break };
        keys.splice(0..0, key);
        site = inner;
    }
    Source::Keys(keys)
}

/// The items of `{"a": 1}` or `dict(a=1)`, each with its value.
fn items_of(site: &Site) -> Option<Vec<(Written, Site)>> {
    if let Expression::Dict(items) = site.expression()? {
        let item = |(key, value): (Option<Site>, Site)| {
            let key = key?;
            let name = key.string()?;
            let start = key.range.start + key.text().find(&name)?;
            let span = key.module.file().span(start..start + name.len());
            let whole = Site::new(&key.module, key.range.start..value.range.end);
            Some((Written { name, span, place: Place::Item(whole) }, value))
        };
        return Some(items.into_iter().filter_map(item).collect());
    }
    let call = site.call().filter(|call| call.callee.text() == "dict" && call.positional.is_empty())?;
    let item = |(name, whole): (Site, Site)| {
        let value = call.keyword(name.text())?.clone();
        Some((Written { name: name.text().into(), span: name.span(), place: Place::Item(whole) }, value))
    };
    Some(call.named_arguments().into_iter().filter_map(item).collect())
}

fn files_with<'a>(name: &'a str, scene: &'a Scene<'_>) -> impl Iterator<Item = SourceText> + 'a {
    let files = scene.sources.configs.iter().filter(move |(path, text)| text.contains(name) && !is_copy_of_run(path));
    files.map(|(path, text)| SourceText { path: path.clone(), text: text.clone() })
}

/// The map that has the name under these keys. A file may be mounted under further keys, as Hydra's groups are, so
/// failing that, one whose other keys mostly suit the call.
pub fn in_configs(name: &str, keys: &[String], api: &Api<'_>, scene: &Scene<'_>) -> Given {
    let files = files_with(name, scene).filter(|file| Format::of(&file.path).is_some());
    let configs: Vec<Rc<Config>> = files.filter_map(|file| Config::read(&file).map(Rc::new)).collect();
    let maps_where = |fits: &dyn Fn(&Located<'_>) -> bool| {
        let mut maps = Vec::new();
        for config in &configs {
            for key in config.keys().iter().filter(|key| &*key.entry.key == name && fits(key)) {
                let place = Place::Key(config.clone(), key.map.clone());
                let entries = key.map.entries().iter();
                maps.push(
                    entries
                        .map(|it| Written { name: it.key.to_string(), span: it.key_span.clone(), place: place.clone() })
                        .collect(),
                );
            }
        }
        maps
    };
    let is_under_keys =
        |key: &Located<'_>| !keys.is_empty() && key.parents.iter().rev().take(keys.len()).eq(keys.iter().rev());
    let suits_call = |key: &Located<'_>| {
        let others = key.map.entries().iter().filter(|entry| &*entry.key != name);
        let known =
            others.clone().filter(|it| api.has_history_of(&it.key) || api.standing(&it.key) == Standing::Accepted);
        known.count() * 2 >= others.count().max(1)
    };
    let exact = maps_where(&is_under_keys);
    Given::choose(if exact.is_empty() { maps_where(&suits_call) } else { exact }, name, scene)
}

/// The flags of the job script's command that gives a Python script this one. Names are without their dashes.
pub fn in_job_scripts(name: &str, program: &Path, scene: &Scene<'_>) -> Given {
    Given::choose(Written::flags_beside(name, program, scene.sources), name, scene)
}
