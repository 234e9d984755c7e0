//! The workspace's modules, and where an import leads.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::module::Module;

#[derive(Clone, Debug, Default)]
pub struct Project {
    modules: BTreeMap<PathBuf, Arc<Module>>,
}

impl Project {
    /// Keeps the parsed tree when the text is unchanged.
    pub fn set(&mut self, path: PathBuf, text: Arc<str>) {
        if self.modules.get(&path).is_none_or(|module| *module.text() != text) {
            self.modules.insert(path.clone(), Arc::new(Module::new(path, text)));
        }
    }

    pub fn remove(&mut self, path: &Path) {
        self.modules.remove(path);
    }

    pub fn get(&self, path: &Path) -> Option<&Arc<Module>> {
        self.modules.get(path)
    }

    pub fn modules(&self) -> impl ExactSizeIterator<Item = &Arc<Module>> {
        self.modules.values()
    }

    pub fn is_package(&self, folder: &Path) -> bool {
        self.modules.contains_key(&folder.join("__init__.py"))
    }

    /// The code behind an import path, which is a file's path without `.py`, or a folder.
    pub(crate) fn module_at(&self, import_path: &Path) -> Option<&Arc<Module>> {
        self.get(&import_path.with_extension("py")).or_else(|| self.get(&import_path.join("__init__.py")))
    }

    pub(crate) fn is_importable(&self, import_path: &Path) -> bool {
        let mut after = self.modules.range::<Path, _>((Bound::Excluded(import_path), Bound::Unbounded));
        self.module_at(import_path).is_some() || after.next().is_some_and(|(path, _)| path.starts_with(import_path))
    }

    /// Where `import name` leads. `sys.path` is not known, so it is taken to hold the script's folder, the folders
    /// above the importer that are not packages, and their `src`.
    pub(crate) fn find_top_level(&self, name: &str, importer: &Path, script: Option<&Path>) -> Option<PathBuf> {
        let above = importer.ancestors().skip(1).filter(|folder| !self.is_package(folder));
        let folders = script.and_then(Path::parent).into_iter().chain(above);
        folders.flat_map(|folder| [folder.join(name), folder.join("src").join(name)]).find(|at| self.is_importable(at))
    }
}
