//! The workspace's job scripts, and the programs and settings that they start.
//!
//! [`Launches`] is the way in. A [`JobScript`] has a [`Launch`] for each command that starts a program. [`Files`] finds
//! what their paths name, a [`Program`] says what a Python script takes, and [`Layout`] how many copies of it run where.

mod cache;
mod files;
pub mod hydra;
mod launch;
mod layout;
pub mod parser;
mod program;
pub mod reads;
mod setting;

use std::cell::OnceCell;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use aho_corasick::AhoCorasick;
use firstfault_launch::config::Config;
use firstfault_launch::shell::{Script, Word};
use firstfault_python::Module;
use firstfault_text::SourceText;
use rayon::prelude::*;

use super::libraries::{Environment, Search};
use super::source::{Sources, is_copy_of_run};
use crate::inputs::Inputs;
use crate::terms::Notice;
pub(crate) use cache::{ByText, LaunchCache};
pub use files::{Files, is_relative, join};
pub use launch::{JobScript, Launch, Runner, Starts};
pub use layout::{Allocation, Count, Layout, is_loopback};
pub use program::Program;
pub use setting::Setting;

pub struct Launches<'a> {
    pub inputs: Inputs<'a>,
    /// Those that the user asked about come first.
    pub scripts: Vec<Arc<JobScript>>,
    pub files: Files<'a>,
    submitters: OnceCell<Vec<&'a str>>,
    environment: OnceCell<Option<Environment<'a>>>,
}

/// Whether a file is a shell script that asks Slurm for something or may start Python. No other is parsed.
pub fn is_job_script(path: &Path, text: &str) -> bool {
    static SIGNS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        AhoCorasick::new(["#SBATCH", "python", ".py", "torchrun", "accelerate", "deepspeed"]).expect("a few literals")
    });
    Script::is_script(path) && !is_copy_of_run(path) && SIGNS.is_match(text)
}

fn job_scripts(sources: &Sources, cache: &LaunchCache, is_wanted: impl Fn(&Path) -> bool) -> Vec<Arc<JobScript>> {
    let files: Vec<_> = sources.configs.iter().filter(|(path, _)| Script::is_script(path) && is_wanted(path)).collect();
    files.into_par_iter().filter_map(|(path, text)| job_script(path, text, cache)).collect()
}

pub(super) fn job_script(path: &Path, text: &Arc<str>, cache: &LaunchCache) -> Option<Arc<JobScript>> {
    cache.scripts.get(path, text, || is_job_script(path, text).then(|| Arc::new(JobScript::read(&source(path, text)))))
}

fn source(path: &Path, text: &Arc<str>) -> SourceText {
    SourceText { path: path.to_owned(), text: text.clone() }
}

/// The job scripts that were asked about and could not be read to their end.
pub(crate) fn notices(inputs: Inputs<'_>) -> Vec<Notice> {
    let notice = |script: Arc<JobScript>| {
        let problem = script.shell.problem.as_ref()?;
        let message = format!("checked only up to line {}, where {}", problem.span.line(), problem.reason);
        let is_reached = problem.span.range.start == script.shell.understood_up_to();
        (is_reached && !script.shell.commands.is_empty())
            .then(|| Notice { path: script.shell.file.path.clone(), message })
    };
    let scripts = job_scripts(inputs.sources, &inputs.cache.launches, |path| inputs.is_checked(path));
    scripts.into_iter().filter_map(notice).collect()
}

impl<'a> Launches<'a> {
    pub fn of(inputs: Inputs<'a>) -> Self {
        let mut scripts = job_scripts(inputs.sources, &inputs.cache.launches, |_| true);
        scripts.sort_by_key(|script| !inputs.is_checked(&script.shell.file.path));
        Self { inputs, scripts, files: Files::new(inputs), submitters: OnceCell::new(), environment: OnceCell::new() }
    }

    /// The texts of the shell scripts that call `sbatch`.
    pub fn submitters(&self) -> &[&'a str] {
        self.submitters.get_or_init(|| {
            let scripts = self.inputs.sources.configs.iter().filter(|(path, _)| Script::is_script(path));
            let calls = |line: &str| line.contains("sbatch ") && !line.trim_start().starts_with('#');
            scripts
                .map(|(_, text)| &**text)
                .filter(|text| text.contains("sbatch ") && text.lines().any(calls))
                .collect()
        })
    }

    /// A YAML or JSON file of the workspace.
    pub fn config(&self, path: &Path) -> Option<Arc<Config>> {
        let text = self.inputs.sources.configs.get(path)?;
        self.inputs.cache.launches.configs.get(path, text, || Config::read(&source(path, text)).map(Arc::new))
    }

    /// The YAML and JSON files whose text passes the test, and that can be read whole.
    pub fn configs_where(&self, test: impl Fn(&Path, &str) -> bool) -> Vec<Arc<Config>> {
        let all = self.inputs.sources.configs.iter().filter(|(path, _)| !Script::is_script(path));
        let wanted = all.filter(|(path, text)| test(path, text) && !is_copy_of_run(path));
        wanted.filter_map(|(path, _)| self.config(path)).filter(|config| config.problem.is_none()).collect()
    }

    /// The one YAML or JSON file that a word of a launch can name.
    pub fn config_named(&self, word: &Word, launch: &Launch) -> Option<Arc<Config>> {
        firstfault_launch::config::Format::of(Path::new(word.text()))?;
        match &self.files.named(word.text(), launch)[..] {
            [only] => self.config(only),
            _ => None,
        }
    }

    pub fn program(&self, module: &Arc<Module>) -> Arc<Program> {
        self.inputs.cache.launches.program(module, &self.inputs.sources.project)
    }

    /// The scripts that a launch may start. There are several when that depends on the folder that it starts in.
    pub fn programs_of(&self, launch: &Launch) -> Vec<Arc<Program>> {
        let paths = launch.python_files().into_iter().flat_map(|written| self.files.named(&written, launch));
        paths.filter_map(|path| Some(self.program(self.inputs.sources.project.get(&path)?))).collect()
    }

    /// The project's own environment, if it has this package.
    pub fn environment(&self, package: &str) -> Option<&Environment<'a>> {
        let Inputs { storage, environments, roots, .. } = self.inputs;
        let search = Search { storage, hints: environments, roots, frames: &[] };
        let environment = self.environment.get_or_init(|| Environment::of_project(search)).as_ref()?;
        environment.serves_project(package, roots).then_some(environment)
    }
}
