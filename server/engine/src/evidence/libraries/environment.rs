//! Finds the environment that ran a job, and says how sure that is.

use std::path::{Path, PathBuf};

use firstfault_checkpoint::{EntryKind, Storage};
use firstfault_logs::Frame;
use firstfault_python::definitions::{Definition, Modules, Resolver};

use super::files::Files;
use super::metadata::{self, Distribution, Requirement};

/// The folders of a workspace that hold its environment by convention.
const CONVENTIONAL: [&str; 5] = [".venv", "venv", "env", ".conda", ".pixi/envs/default"];
const STORES: [&str; 2] = ["site-packages", "dist-packages"];
/// How many of a traceback's innermost library frames are compared with the files.
const MOST_FRAMES: usize = 12;

/// Where the app thinks that Python is. Each path is an interpreter, an environment's folder, or a `site-packages`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EnvironmentHints {
    /// The user says that it has the job's versions.
    pub configured: Option<PathBuf>,
    /// The editor's choice, then those that are activated.
    pub active: Vec<PathBuf>,
    /// The folders of `PATH`, which come after the project's own environment.
    pub on_path: Vec<PathBuf>,
}

impl EnvironmentHints {
    /// The one that the user named, and then those in the workspace.
    pub(crate) fn of_project(&self, roots: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
        let conventional = roots.iter().flat_map(|root| CONVENTIONAL.map(|name| root.join(name)));
        self.configured.clone().into_iter().chain(conventional)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// The traceback names its files, and they have the lines that it echoes. Nothing less can confirm a cause.
    Ran,
    /// It may have run the job, or be a copy of the one that did.
    Plausible,
    /// No job is in question, and it is the one that the project uses here.
    Configured,
    /// Likewise, but it is only the one that is active, which may be meant for other work.
    Active,
}

/// A frame in an installed package.
#[derive(Clone, Debug)]
pub struct LibraryFrame<'a> {
    pub frame: &'a Frame,
    store: String,
    /// Such as `trl/trainer/utils.py`.
    pub file: String,
}

impl<'a> LibraryFrame<'a> {
    pub fn of(frame: &'a Frame) -> Option<Self> {
        let path = frame.path.replace('\\', "/");
        let end = STORES.iter().find_map(|store| Some(path.rfind(&format!("/{store}/"))? + store.len() + 1))?;
        Some(Self { frame, store: path[..end].to_owned(), file: path[end + 1..].to_owned() })
    }

    pub fn package(&self) -> &str {
        self.file.split(['/', '.']).next().unwrap_or_default()
    }

    pub fn module(&self) -> String {
        self.file.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', ".")
    }

    /// Whether the file has the echoed line at the frame's line number. `None` if nothing is echoed.
    fn matches(&self, files: &Files<'_>) -> Option<bool> {
        let echo = self.frame.source.as_deref()?.trim_end_matches(['…', '.']);
        let module = files.stores.iter().find_map(|store| files.module(store.join(&self.file)));
        let number = (self.frame.line as usize).checked_sub(1)?;
        Some(
            module
                .is_some_and(|module| module.text().lines().nth(number).is_some_and(|it| it.trim().starts_with(echo))),
        )
    }
}

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub storage: &'a dyn Storage,
    pub hints: &'a EnvironmentHints,
    pub roots: &'a [PathBuf],
    /// The traceback, outermost first.
    pub frames: &'a [Frame],
}

pub struct Environment<'a> {
    pub fit: Fit,
    pub(super) resolver: Resolver<Files<'a>>,
}

impl<'a> Environment<'a> {
    /// The first environment that has the package, and that the traceback does not contradict.
    pub fn find(search: Search<'a>, package: &str) -> Option<Self> {
        let Search { storage, hints, roots, frames } = search;
        let in_libraries: Vec<_> = frames.iter().rev().filter_map(LibraryFrame::of).take(MOST_FRAMES).collect();
        // How many echoed lines it has, unless it lacks one.
        let echoes_in = |files: &Files<'_>| {
            files.store_of(package)?;
            in_libraries
                .iter()
                .filter_map(|frame| frame.matches(files))
                .try_fold(0, |count, has| has.then_some(count + 1))
        };

        let mut named: Vec<PathBuf> = Vec::new();
        // To open a Windows share would be to use the network.
        for frame in in_libraries.iter().filter(|frame| !frame.store.starts_with("//")) {
            let store = PathBuf::from(&frame.store);
            if store.is_absolute() && !named.contains(&store) {
                named.push(store);
            }
        }
        let files = Files::new(storage, named);
        if let Some(echoes) = echoes_in(&files) {
            return Some(Self {
                fit: if echoes > 0 { Fit::Ran } else { Fit::Plausible },
                resolver: Resolver::new(files),
            });
        }

        let is_here = |frame: &Frame| {
            !frame.path.starts_with(['\\', '<']) && !frame.path.starts_with("//") && {
                let mut places = roots.iter().map(|root| root.join(&frame.path));
                places.any(|place| storage.kind(&place).is_ok())
            }
        };
        let ran_here = in_libraries.is_empty() && frames.first().is_some_and(is_here);
        let conventional: Vec<_> = roots.iter().flat_map(|root| CONVENTIONAL.map(|name| root.join(name))).collect();
        let mut candidates = hints.configured.iter().chain(&hints.active).chain(&conventional).chain(&hints.on_path);
        candidates.find_map(|hint| {
            let is_vouched_for = ran_here || Some(hint) == hints.configured.as_ref();
            if !is_vouched_for && in_libraries.is_empty() {
                return None;
            }
            let files = Files::new(storage, stores_of(hint, storage));
            (echoes_in(&files)? > 0 || is_vouched_for)
                .then(|| Self { fit: Fit::Plausible, resolver: Resolver::new(files) })
        })
    }

    /// The environment that a job would run in if it were started here now.
    pub fn of_project(search: Search<'a>) -> Option<Self> {
        let Search { storage, hints, roots, .. } = search;
        let active = |hint: &PathBuf| (hint.clone(), Fit::Active);
        let first_on_path = hints.on_path.iter().find(|folder| storage.kind(&folder.join("python")).is_ok());
        let candidates = (hints.of_project(roots).map(|hint| (hint, Fit::Configured)))
            .chain(hints.active.iter().chain(first_on_path).map(active));
        let (stores, fit) =
            candidates.map(|(hint, fit)| (stores_of(&hint, storage), fit)).find(|(it, _)| !it.is_empty())?;
        Some(Self { fit, resolver: Resolver::new(Files::new(storage, stores)) })
    }

    /// Whether it has the package. One that is merely active must not contradict the project's requirements.
    pub fn serves_project(&self, package: &str, roots: &[PathBuf]) -> bool {
        const LISTS: [&str; 5] =
            ["requirements.txt", "pyproject.toml", "setup.py", "environment.yml", "environment.yaml"];
        let files = self.resolver.modules();
        let Some(installed) = self.distribution(package) else {
            return self.fit != Fit::Active && self.store_of(package).is_some();
        };
        let mut lists =
            roots.iter().flat_map(|root| LISTS.map(|name| root.join(name))).filter_map(|path| files.text(&path));
        self.fit != Fit::Active || !lists.any(|list| metadata::rules_out(&list, package, &installed.version))
    }

    /// Whether code that the history does not see may keep a removed name working: a table of aliases in the module, a
    /// decorator of the function, or Lightning's `_graveyard`.
    pub fn may_shim(&self, owner: &str, name: &str) -> bool {
        let (files, quoted) = (self.resolver.modules(), format!("\"{name}\""));
        match self.definition(owner) {
            // NumPy lists its removed names only to word the error.
            Some(Definition::Module(path)) if owner != "numpy" => {
                let graveyards =
                    path.ancestors().take(owner.split('.').count()).map(|folder| folder.join("_graveyard"));
                let mut buried = graveyards.flat_map(|folder| files.storage.list(&folder).unwrap_or_default());
                files.code(&path).is_some_and(|code| code.text().contains(&quoted))
                    || buried.any(|file| files.text(&file).is_some_and(|text| text.contains(&quoted)))
            }
            Some(Definition::Function(function, _)) => function.decorators.iter().any(|decorator| {
                let written = self.resolver.written(decorator);
                matches!(written, Some(Definition::Function(it, _)) if it.whole.module.text().contains(&quoted))
            }),
            _ => false,
        }
    }

    pub fn distribution(&self, package: &str) -> Option<Distribution> {
        Distribution::of(self.resolver.modules(), package)
    }

    /// What `user` asks of `package`'s version, and whether the installed one meets it.
    pub fn requirement(&self, user: &str, package: &str) -> Option<Requirement> {
        self.distribution(user)?.requirement_on(self.resolver.modules(), package, &self.distribution(package)?.version)
    }

    /// The `site-packages` folder that has a package.
    pub fn store_of(&self, package: &str) -> Option<&Path> {
        self.resolver.modules().store_of(package)
    }

    pub fn definition(&self, dotted: &str) -> Option<Definition> {
        self.resolver.dotted(dotted, Path::new(""))
    }
}

/// The `site-packages` folders of an interpreter or an environment.
pub fn stores_of(hint: &Path, storage: &dyn Storage) -> Vec<PathBuf> {
    if STORES.iter().any(|store| hint.ends_with(store)) {
        return vec![hint.to_owned()];
    }
    let is_folder = |path: &Path| matches!(storage.kind(path), Ok(EntryKind::Directory));
    let folder = if is_folder(hint) { hint } else { hint.parent().unwrap_or(hint) };
    let prefix = if folder.ends_with("bin") || folder.ends_with("Scripts") { folder.parent() } else { Some(folder) };
    let Some(prefix) = prefix.filter(|_| storage.kind(hint).is_ok()) else { return Vec::new() };
    let is_python = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"));
    let versions = storage.list(&prefix.join("lib")).unwrap_or_default().into_iter().filter(is_python).rev();
    let stores = versions.chain([prefix.join("Lib")]).flat_map(|library| STORES.map(|store| library.join(store)));
    stores.filter(|store| is_folder(store)).collect()
}
