//! The versions of Python and PyTorch that fixes are written for.

use std::path::PathBuf;

use firstfault_checkpoint::Storage;
use firstfault_logs::Frame;

use super::libraries::{EnvironmentHints, stores_of};

#[derive(Clone, Copy, Debug, Default)]
pub struct Versions {
    pub python: Release,
    pub torch: Release,
}

/// A major and a minor number. When unknown, it is taken to be a current one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Release(Option<(u32, u32)>);

impl Versions {
    /// From the name of the `dist-info` folder in the first of the project's own environments that has one.
    pub fn installed_in(roots: &[PathBuf], hints: &EnvironmentHints, storage: &dyn Storage) -> Self {
        let stores = hints.of_project(roots).flat_map(|environment| stores_of(&environment, storage));
        let mut packages = stores.flat_map(|store| storage.list(&store).unwrap_or_default());
        let versions = |package: PathBuf| {
            let torch = Release::parse(package.file_name()?.to_str()?.strip_prefix("torch-")?)?;
            Some(Self { python: Release::of_python_in(package.to_str()?).unwrap_or_default(), torch })
        };
        packages.find_map(versions).unwrap_or_default()
    }

    /// What a log shows outranks what is installed here.
    pub fn as_logged(self, torch: Option<&str>, frames: &[Frame]) -> Self {
        Self {
            python: frames.iter().find_map(|frame| Release::of_python_in(&frame.path)).unwrap_or(self.python),
            torch: torch.and_then(Release::parse).unwrap_or(self.torch),
        }
    }
}

impl Release {
    /// From text such as `2.4.1+cu121`.
    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(|character: char| !character.is_ascii_digit()).map(str::parse);
        Some(Self(Some((numbers.next()?.ok()?, numbers.next()?.ok()?))))
    }

    /// From a path such as `/opt/lib/python3.11/os.py`.
    fn of_python_in(path: &str) -> Option<Self> {
        Self::parse(path.split_once("/lib/python")?.1)
    }

    pub fn is_at_least(self, major: u32, minor: u32) -> bool {
        self.0.is_none_or(|release| release >= (major, minor))
    }
}
