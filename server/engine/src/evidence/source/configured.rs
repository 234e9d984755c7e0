//! What YAML and JSON files give a script: the classes that Hydra's `_target_` names, and the paths of checkpoints.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use firstfault_launch::config::{Config, Format, Node};
use firstfault_python::{Module, Target};
use firstfault_text::SourceText;
use regex::Regex;

use super::launches::Options;
use super::{Sources, is_copy_of_run};

const TARGET: &str = "_target_";
/// How deep defaults lists and interpolations are followed.
const MAX_DEPTH: usize = 6;
/// A key with one of these in it names a place. A bare `path` or `dir` could be any section's.
const PLACE_WORDS: [&str; 8] = ["_dir", "_path", "_file", "_folder", "ckpt", "checkpoint", "resume", "output"];

static HYDRA_ARGUMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"config_(path|name)\s*=\s*["']([^"']*)["']"#).expect("a valid pattern"));
static FILE_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"["']([\w./-]+\.(?:ya?ml|json))["']"#).expect("a valid pattern"));
static INTERPOLATION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{([\w.]+)\}").expect("a valid pattern"));

/// Each `_target_`, with its file, by the key of its section. An override can select any file of a config group, so a
/// defaults list rules none of them out.
#[derive(Default, Hash)]
pub(super) struct Targets(BTreeMap<String, Vec<(PathBuf, Target)>>);

impl Targets {
    pub(super) fn of(sources: &Sources) -> Self {
        let mut targets = Self::default();
        let files = sources.configs.iter().filter(|(path, text)| text.contains(TARGET) && !is_copy_of_run(path));
        for config in files.filter_map(|(path, _)| read(path, sources)) {
            let path = &config.file.path;
            for key in
                config.keys().iter().filter(|key| &*key.entry.key == TARGET && key.map.entry("_partial_").is_none())
            {
                let group = path.parent().and_then(Path::file_name).and_then(|name| name.to_str());
                let (Some(section), Some(dotted)) = (key.parents.last().copied().or(group), key.entry.node.as_text())
                else {
                    continue;
                };
                let file = path.file_stem().filter(|_| key.parents.is_empty()).and_then(|name| name.to_str());
                let target = Target { choice: file.unwrap_or(dotted).to_owned(), dotted: dotted.to_owned() };
                targets.0.entry(section.to_owned()).or_default().push((path.clone(), target));
            }
        }
        targets
    }

    /// Those of the files that lie nearest the script.
    pub(super) fn built_by(&self, function: &str, section: &str, script: &Path) -> Vec<&Target> {
        let all = self.0.get(section).filter(|_| matches!(function, "hydra.utils.instantiate" | "hydra.utils.call"));
        let nearness = |file: &Path| file.iter().zip(script).take_while(|(a, b)| a == b).count();
        let nearest = all.into_iter().flatten().map(|(file, _)| nearness(file)).max();
        let mut targets: Vec<&Target> = Vec::new();
        for (_, target) in all.into_iter().flatten().filter(|(file, _)| Some(nearness(file)) == nearest) {
            if targets.iter().all(|known| known.dotted != target.dotted) {
                targets.push(target);
            }
        }
        targets
    }
}

/// The paths in the one configuration that a script is known to read, by their last keys.
/// `launched` are the arguments that the workspace's shell scripts give it.
pub(super) fn paths_for(script: &Module, launched: &Options, sources: &Sources) -> Options {
    let overrides: Vec<(&str, &str)> = (launched.iter().filter(|(name, _)| name.starts_with("argv")))
        .filter_map(|(_, argument)| argument.trim_start_matches('+').split_once('='))
        .collect();
    let mut values = BTreeMap::new();
    if script.text().contains("hydra.main") {
        let Some(primary) = hydra_primary(script, launched) else { return Options::new() };
        Composer { sources, overrides: &overrides }.compose(&primary, "", 0, &mut values);
        values.extend(overrides.iter().map(|(key, value)| (key.to_string(), value.to_string())));
    } else if let Some(config) = sole_file(script, launched, sources) {
        flatten(&config.root, "", &mut values);
    }
    let mut by_name: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (key, value) in &values {
        by_name.entry(key.rsplit('.').next().unwrap_or(key)).or_default().push(interpolated(value, &values));
    }
    by_name.retain(|name, all| {
        PLACE_WORDS.iter().any(|word| name.contains(word))
            && all.iter().all(|value| *value == all[0] && !value.is_empty() && !value.contains(['$', '?']))
    });
    by_name.into_iter().map(|(name, mut all)| (name.to_owned(), all.remove(0))).collect()
}

fn hydra_primary(script: &Module, launched: &Options) -> Option<PathBuf> {
    let arguments = script.text().split_once("hydra.main")?.1.split("def ").next()?;
    let given = |name: &str| {
        let mut found = HYDRA_ARGUMENT.captures_iter(arguments);
        found.find(|found| &found[1] == name).map(|found| found[2].to_owned())
    };
    let name = launched.get("config_name").cloned().or_else(|| given("name"))?;
    let folder = script.path().parent()?.join(given("path").unwrap_or_default());
    Some(crate::evidence::launches::join(Path::new(""), &folder.join(name)))
}

/// The file that the launches give, or else the only one that the script names.
fn sole_file(script: &Module, launched: &Options, sources: &Sources) -> Option<Config> {
    let given = launched.iter().filter(|(name, _)| name.contains("conf") || name.contains("cfg"));
    let mut names: Vec<&str> = given.map(|(_, value)| value.as_str()).collect();
    if names.is_empty() {
        names.extend(FILE_NAME.captures_iter(script.text()).filter_map(|found| Some(found.get(1)?.as_str())));
        names.dedup();
    }
    let [name] = names[..] else { return None };
    Format::of(Path::new(name))?;
    script.path().ancestors().skip(1).find_map(|folder| read(&folder.join(name), sources))
}

struct Composer<'a> {
    sources: &'a Sources,
    overrides: &'a [(&'a str, &'a str)],
}

impl Composer<'_> {
    /// Adds a file's values under `package`, in the order of its defaults list. Its own come last unless `_self_` is listed.
    fn compose(&self, file: &Path, package: &str, depth: usize, values: &mut BTreeMap<String, String>) {
        let config = read(file, self.sources).or_else(|| read(&file.with_added_extension("yaml"), self.sources));
        let (Some(config), Some(folder), true) = (config, file.parent(), depth < MAX_DEPTH) else { return };
        let package = if config.file.text.contains("@package _global_") { "" } else { package };
        let defaults = config.root.at(&["defaults"]).map_or(&[][..], Node::items);
        for default in defaults.iter().take(32) {
            match (default.as_text(), default.entries()) {
                (Some("_self_"), _) => flatten(&config.root, package, values),
                (Some(name), _) if Some(name) != file.file_stem().and_then(|own| own.to_str()) => {
                    self.compose(&folder.join(name), package, depth + 1, values);
                }
                (_, [entry]) => {
                    let group = entry.key.trim_start_matches("optional ");
                    let chosen = self.overrides.iter().find(|(key, _)| *key == group).map(|(_, value)| *value);
                    let Some(name) = chosen.or(entry.node.as_text()).filter(|_| !group.starts_with('/')) else {
                        continue;
                    };
                    let inner = format!("{package}{}.", group.replace('/', "."));
                    self.compose(&folder.join(group).join(name), &inner, depth + 1, values);
                }
                _ => {}
            }
        }
        if defaults.iter().all(|default| default.as_text() != Some("_self_")) {
            flatten(&config.root, package, values);
        }
    }
}

fn read(path: &Path, sources: &Sources) -> Option<Config> {
    let (path, text) = sources.configs.get_key_value(path)?;
    Config::read(&SourceText { path: path.clone(), text: text.clone() })
}

/// Each scalar by its dotted key. One that is no text is empty.
fn flatten(node: &Node, package: &str, values: &mut BTreeMap<String, String>) {
    // Aliases can make a small file stand for any number of keys.
    const MAX_KEYS: usize = 4096;
    for entry in node.entries().iter().filter(|entry| &*entry.key != "hydra") {
        let key = format!("{package}{}", entry.key);
        if values.len() > MAX_KEYS {
            return;
        } else if entry.node.entries().is_empty() {
            values.insert(key, entry.node.as_text().unwrap_or_default().to_owned());
        } else {
            flatten(&entry.node, &format!("{key}."), values);
        }
    }
}

fn interpolated(value: &str, values: &BTreeMap<String, String>) -> String {
    const MAX_LENGTH: usize = 1024;
    let mut value = value.to_owned();
    for _ in 0..MAX_DEPTH {
        if !value.contains("${") || value.len() > MAX_LENGTH {
            break;
        }
        let filled = INTERPOLATION.replace_all(&value, |found: &regex::Captures| {
            values.get(&found[1]).filter(|value| !value.is_empty()).map_or("$", String::as_str).to_owned()
        });
        value = filled.into_owned();
    }
    value
}
