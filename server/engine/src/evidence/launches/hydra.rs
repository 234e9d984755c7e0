//! The keys that Hydra composes for a program, from its primary file, the defaults lists and a launch's choices.
//!
//! Where Hydra would replace one option by another, both are kept. So a key that is not found here is in no composition.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firstfault_launch::config::{Config, Node, Value};
use firstfault_python::definitions::{Definition, Resolver};
use firstfault_python::{Module, Project, Site};
use firstfault_text::Span;

use super::parser::dataclass_keys;
use super::{Launches, join};

/// YAML's aliases can make a few lines stand for any number.
const MOST_KEYS: usize = 20_000;
const MOST_FILES: usize = 500;

/// `@hydra.main(config_path=..., config_name=...)`
#[derive(Debug)]
pub struct HydraMain {
    pub site: Site,
    pub folder: Option<PathBuf>,
    pub name: Option<String>,
    /// Hydra 1.0 puts a group's keys at the top level, and later releases under the group's name.
    may_be_old: bool,
    /// The keys of the dataclass that the script stores under that name, each with whether more may lie below it.
    stored: Option<Vec<(String, bool)>>,
}

#[derive(Default)]
pub struct Composition {
    /// Dotted, each with the places that set it.
    pub keys: BTreeMap<String, Vec<Span>>,
    /// Any key may exist under these. The empty one is the top level.
    open: BTreeSet<String>,
    /// The groups of the defaults lists, each with where it is named if it has to be chosen.
    pub groups: BTreeMap<String, Option<Span>>,
    /// The keys whose value is `???`.
    pub mandatory: Vec<String>,
    /// Files may also come from a search path, or from code.
    pub has_other_sources: bool,
}

impl HydraMain {
    pub(super) fn find(script: &Arc<Module>, resolver: &Resolver<&Project>) -> Option<Self> {
        if !script.text().contains("hydra") || script.text().contains("argv") {
            return None;
        }
        let calls = Site::whole(script).calls();
        let is_main = |call: &&firstfault_python::CallSyntax| {
            call.name() == "main"
                && matches!(resolver.written(&call.callee), Some(Definition::Outside(it)) if it == "hydra.main")
        };
        let [call] = calls.iter().filter(is_main).collect::<Vec<_>>()[..] else { return None };
        let text = |position: usize, name: &str| match call.argument(position, name).filter(|it| it.text() != "None") {
            Some(value) => value.string().map(Some),
            None => call.keyword("").is_none().then_some(None),
        };
        let (folder, name) = (text(0, "config_path")?, text(1, "config_name")?);
        let store = calls.iter().find(|it| {
            it.name() == "store"
                && it.keyword("group").is_none()
                && it.argument(0, "name").and_then(Site::string) == name
        });
        let stored = match store.and_then(|store| store.argument(1, "node")) {
            Some(node) => Some(dataclass_keys(node, resolver)?),
            None => None,
        };
        Some(Self {
            site: call.callee.clone(),
            folder: folder.and_then(|folder| Some(join(script.path().parent()?, Path::new(&folder)))),
            name,
            may_be_old: call.keyword("version_base").is_none(),
            stored,
        })
    }

    /// `choices` are the options that a launch picks, by group. `None` when the primary file is not in sight.
    pub fn compose(
        &self,
        folder: &Path,
        name: &str,
        choices: &[(String, String)],
        launches: &Launches<'_>,
    ) -> Option<Composition> {
        let mut composer = Composer {
            launches,
            folder,
            choices,
            may_be_old: self.may_be_old,
            found: Composition::default(),
            files: 0,
        };
        let stored = self.stored.as_ref().filter(|_| self.name.as_deref() == Some(name));
        for (key, is_open) in stored.into_iter().flatten() {
            composer.found.keys.entry(key.clone()).or_default();
            composer.found.open.extend(is_open.then(|| key.clone()));
        }
        match composer.file(name) {
            // A primary config in a subfolder is placed like any file of that group.
            Some(_) if let Some((group, _)) = name.rsplit_once('/') => composer.include(name, &group.replace('/', ".")),
            Some(primary) => composer.add(&primary, "", ""),
            None if stored?.iter().any(|(key, _)| key == "defaults") => return None,
            None => {}
        }
        // `+group=option` adds a group that no defaults list has.
        for (group, option) in choices {
            let (group, package) = group
                .split_once('@')
                .map_or((group.as_str(), group.replace('/', ".")), |(group, at)| (group, at.to_owned()));
            if composer.file(&format!("{group}/{option}")).is_some() {
                composer.include(&format!("{group}/{option}"), &package);
            }
        }
        Some(composer.found)
    }
}

impl Composition {
    pub fn is_open(&self) -> bool {
        self.open.contains("")
    }

    pub fn may_have(&self, key: &str) -> bool {
        let is_under = |open: &String| {
            open.is_empty()
                || key.strip_prefix(open.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.keys.contains_key(key) || self.open.iter().any(is_under)
    }
}

struct Composer<'a, 'w> {
    launches: &'a Launches<'w>,
    folder: &'a Path,
    choices: &'a [(String, String)],
    may_be_old: bool,
    found: Composition,
    files: usize,
}

fn dotted(package: &str, key: &str) -> String {
    [package, key].iter().filter(|part| !part.is_empty()).copied().collect::<Vec<_>>().join(".")
}

impl Composer<'_, '_> {
    fn file(&self, name: &str) -> Option<Arc<Config>> {
        let path = join(self.folder, Path::new(&format!("{}.yaml", name.trim_end_matches(".yaml"))));
        self.launches.config(&path).filter(|config| config.problem.is_none())
    }

    /// `name` is a path from the configuration's folder.
    fn include(&mut self, name: &str, package: &str) {
        self.files += 1;
        let Some(config) = self.file(name).filter(|_| self.files < MOST_FILES) else {
            self.found.has_other_sources = true;
            self.found.open.insert(package.to_owned());
            return;
        };
        let group = name.rsplit_once('/').map_or("", |(group, _)| group);
        let comments = config.file.text.lines().take_while(|line| line.starts_with('#') || line.trim().is_empty());
        let header = comments.filter_map(|line| line.trim_start_matches(['#', ' ']).strip_prefix("@package")).last();
        // A package that the defaults list gives outranks the header, so both are kept.
        let is_placed = package != group.replace('/', ".");
        match header.map(str::trim) {
            Some(header) if header.contains("_name_") => _ = self.found.open.insert(String::new()),
            Some(header) => {
                let own = header.replace("_group_", &group.replace('/', ".")).replace("_global_", "");
                self.add(&config, group, own.trim_matches('.'));
            }
            None if self.may_be_old => self.add_keys(&config.root, ""),
            None => {}
        }
        if header.is_none() || is_placed {
            self.add(&config, group, package);
        }
    }

    fn add(&mut self, config: &Config, group: &str, package: &str) {
        self.found.has_other_sources |= config.root.at(&["hydra", "searchpath"]).is_some();
        self.add_keys(&config.root, package);
        for default in config.root.at(&["defaults"]).map_or(&[][..], Node::items) {
            match (default.as_text(), default.entries().first()) {
                (Some("_self_"), _) => {}
                (Some(written), _) => {
                    let (name, package) = place(written, group, package, true);
                    self.include(&name, &package);
                }
                (None, Some(entry)) => {
                    let written = entry.key.rsplit(' ').next().unwrap_or_default();
                    let (name, package) = place(written, group, package, false);
                    self.add_group(&name, &package, &entry.node, entry.key.contains("optional "));
                }
                (None, None) => {}
            }
        }
    }

    fn add_group(&mut self, group: &str, package: &str, default: &Node, is_optional: bool) {
        if group.starts_with("hydra/") {
            return;
        }
        let is_mandatory = default.as_text() == Some("???");
        self.found.groups.insert(group.to_owned(), is_mandatory.then(|| default.span.clone()));
        let chosen = self.choices.iter().filter(|(name, _)| name.split('@').next() == Some(group));
        let mut options: Vec<String> = chosen.map(|(_, option)| option.clone()).collect();
        // A choice replaces the default, unless it is for the same group under another name.
        if options.is_empty() || package != group.replace('/', ".") {
            let listed = if default.items().is_empty() { std::slice::from_ref(default) } else { default.items() };
            let named = listed.iter().filter(|option| option.value != Value::Null && !is_mandatory);
            options.extend(named.map(|option| option.unquoted_span().text().to_owned()));
        }
        for option in options {
            let name = format!("{group}/{option}");
            if option.contains('$') {
                // Any of the group's files may be meant, and one of them may set keys anywhere.
                self.found.open.insert(String::new());
            } else if self.file(&name).is_some() {
                self.include(&name, package);
            } else if !is_optional {
                self.found.open.insert(package.to_owned());
            }
        }
    }

    fn add_keys(&mut self, map: &Node, package: &str) {
        if self.found.keys.len() > MOST_KEYS {
            self.found.open.insert(String::new());
            return;
        }
        let parents = package.match_indices('.').map(|(end, _)| &package[..end]).chain([package]);
        parents.for_each(|parent| _ = self.found.keys.entry(parent.to_owned()).or_default());
        if !map.items().is_empty() {
            self.found.open.insert(package.to_owned());
        }
        for entry in map.entries().iter().filter(|entry| &*entry.key != "defaults") {
            let key = dotted(package, &entry.key);
            self.found.keys.entry(key.clone()).or_default().push(entry.key_span.clone());
            match &entry.node.value {
                Value::Text(text) if &**text == "???" => {
                    self.found.mandatory.push(key.clone());
                    self.found.open.insert(key);
                }
                Value::Text(text) if text.contains("${") => _ = self.found.open.insert(key),
                Value::Null | Value::List(_) => _ = self.found.open.insert(key),
                Value::Map(_) => self.add_keys(&entry.node, &key),
                _ => {}
            }
        }
    }
}

/// For an entry of a defaults list, such as `/db@source`: its path from the configuration's folder, and its package.
fn place(written: &str, group: &str, package: &str, is_file: bool) -> (String, String) {
    let (path, at) = written.split_once('@').map_or((written, None), |(path, at)| (path, Some(at)));
    let whole = if path.starts_with('/') || group.is_empty() { path.to_owned() } else { format!("{group}/{path}") };
    let folder = if is_file { path.rsplit_once('/').map_or("", |(folder, _)| folder) } else { path };
    let package = match at {
        Some(at) if at.starts_with("_global_") => at["_global_".len()..].trim_start_matches('.').to_owned(),
        Some("_here_") => package.to_owned(),
        Some(at) => dotted(package, at),
        None => dotted(package, &folder.trim_start_matches('/').replace('/', ".")),
    };
    (whole.trim_start_matches('/').to_owned(), package)
}
