//! The workspace's modules, and where an import leads.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ruff_python_ast::Stmt;

use crate::module::Module;
use crate::site::Site;

#[derive(Clone, Debug, Default)]
pub struct Project {
    /// By [`key`].
    modules: BTreeMap<Arc<[u8]>, Arc<Module>>,
}

/// Each part of a path, with a NUL after it. Keys sort as their paths do, and are many times quicker to compare.
fn key(path: &Path) -> Vec<u8> {
    let mut key = Vec::with_capacity(path.as_os_str().len() + 2);
    for part in path {
        key.extend_from_slice(part.as_encoded_bytes());
        key.push(0);
    }
    key
}

impl Project {
    /// Keeps the parsed tree when the text is unchanged.
    pub fn set(&mut self, path: PathBuf, text: Arc<str>) {
        if self.get(&path).is_none_or(|module| *module.text() != text) {
            self.modules.insert(key(&path).into(), Arc::new(Module::new(path, text)));
        }
    }

    pub fn remove(&mut self, path: &Path) {
        self.modules.remove(&key(path)[..]);
    }

    pub fn get(&self, path: &Path) -> Option<&Arc<Module>> {
        self.modules.get(&key(path)[..])
    }

    pub fn modules(&self) -> impl ExactSizeIterator<Item = &Arc<Module>> {
        self.modules.values()
    }

    pub fn is_package(&self, folder: &Path) -> bool {
        self.get(&folder.join("__init__.py")).is_some()
    }

    /// The project's files that a file's import statements name.
    pub fn imported_by(&self, module: &Arc<Module>) -> Vec<Arc<Module>> {
        let mut paths = Vec::new();
        let absolute = |dotted: &str| {
            let mut names = dotted.split('.');
            Some(self.find_top_level(names.next()?, module.path(), None)?.iter().chain(names.map(OsStr::new)).collect())
        };
        for statement in Site::whole(module).walk().statements {
            match statement {
                Stmt::Import(import) => paths.extend(import.names.iter().filter_map(|it| absolute(it.name.as_str()))),
                Stmt::ImportFrom(import) => {
                    let dotted = import.module.as_ref().map_or("", |name| name.as_str());
                    let base: Option<PathBuf> = match import.level as usize {
                        0 => absolute(dotted),
                        level => module.path().ancestors().nth(level).map(|it| it.join(dotted.replace('.', "/"))),
                    };
                    paths
                        .extend(base.iter().flat_map(|base| import.names.iter().map(|it| base.join(it.name.as_str()))));
                    paths.extend(base);
                }
                _ => {}
            }
        }
        paths.iter().filter_map(|path| self.module_at(path)).cloned().collect()
    }

    /// The code behind an import path, which is a file's path without `.py`, or a folder.
    pub(crate) fn module_at(&self, import_path: &Path) -> Option<&Arc<Module>> {
        self.get(&import_path.with_extension("py")).or_else(|| self.get(&import_path.join("__init__.py")))
    }

    pub(crate) fn is_importable(&self, import_path: &Path) -> bool {
        let folder = key(import_path);
        let mut after = self.modules.range::<[u8], _>((Bound::Excluded(&folder[..]), Bound::Unbounded));
        after.next().is_some_and(|(key, _)| key.starts_with(&folder))
            || self.get(&import_path.with_extension("py")).is_some()
    }

    /// Where `import name` leads. `sys.path` is not known, so it is taken to hold the script's folder, the folders
    /// above the importer that are not packages, and their `src`.
    pub(crate) fn find_top_level(&self, name: &str, importer: &Path, script: Option<&Path>) -> Option<PathBuf> {
        let above = importer.ancestors().skip(1).filter(|folder| !self.is_package(folder));
        let folders = script.and_then(Path::parent).into_iter().chain(above);
        let mut places = folders.flat_map(|folder| [folder.join(name), folder.join("src").join(name)]);
        places.find(|at| self.is_importable(at)).or_else(|| {
            // A stray `__init__.py` at the top of a repository does not keep it off the path.
            let (first, last) = (self.modules.first_key_value()?.1.path(), self.modules.last_key_value()?.1.path());
            let top = first.ancestors().skip(1).find(|folder| last.starts_with(folder))?;
            Some(top.join(name)).filter(|at| self.is_importable(at) && self.get(&at.with_extension("py")).is_none())
        })
    }
}
