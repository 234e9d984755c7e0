//! Keeps what was read from each file until that file changes.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use firstfault_launch::config::Config;
use firstfault_python::{Module, Project};

use super::{JobScript, Program};

#[derive(Debug, Default)]
pub struct LaunchCache {
    pub(super) scripts: ByText<Option<Arc<JobScript>>>,
    pub(super) configs: ByText<Option<Arc<Config>>>,
    /// Each with the number of modules that the project had, as a new file can change where an import leads.
    programs: Mutex<HashMap<PathBuf, (usize, Arc<Program>)>>,
}

#[derive(Debug)]
pub struct ByText<T>(Mutex<HashMap<OsString, (Arc<str>, T)>>);

impl<T> Default for ByText<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> ByText<T> {
    pub fn get(&self, path: &Path, text: &Arc<str>, read: impl FnOnce() -> T) -> T {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, known)) = lock().get(path.as_os_str()).filter(|(seen, _)| Arc::ptr_eq(seen, text)) {
            return known.clone();
        }
        let fresh = read();
        lock().insert(path.into(), (text.clone(), fresh.clone()));
        fresh
    }
}

impl LaunchCache {
    pub(super) fn program(&self, module: &Arc<Module>, project: &Project) -> Arc<Program> {
        let lock = || self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        let is_current = |used: &Arc<Module>| project.get(used.path()).is_some_and(|now| Arc::ptr_eq(now, used));
        let count = project.modules().len();
        if let Some((_, known)) = lock().get(module.path()).filter(|(seen, _)| *seen == count)
            && known.modules.iter().all(is_current)
        {
            return known.clone();
        }
        let fresh = Arc::new(Program::read(module, project));
        lock().insert(module.path().to_owned(), (count, fresh.clone()));
        fresh
    }
}
