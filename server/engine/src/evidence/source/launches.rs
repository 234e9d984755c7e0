//! The commands with which the workspace's shell scripts start its Python scripts, and the arguments that they pass.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use firstfault_launch::shell::{self, Script, Word};
use rayon::prelude::*;

use super::Sources;
use crate::evidence::launches::{JobScript, LaunchCache, job_script};

/// Option values by the name that `argparse` gives them, and every argument again as `argv1`, `argv2` and so on.
pub type Options = BTreeMap<String, String>;

/// The job scripts that mention a Python script's name.
pub fn scripts_naming(script: &Path, sources: &Sources, cache: &LaunchCache) -> Vec<Arc<JobScript>> {
    let name = script.file_name().and_then(|name| name.to_str());
    let shells = sources.configs.iter().filter(|(path, _)| Script::is_script(path));
    let naming = shells.filter(move |(path, text)| {
        let Some(name) = name.filter(|name| text.contains(name)) else { return false };
        // A bare name means the script beside it, if there is one.
        let beside = path.with_file_name(name);
        let has_folder =
            || text.replace(&format!(" ./{name}"), "").contains(&format!("/{name}")) || text.contains("cd ");
        beside == script || sources.project.get(&beside).is_none() || has_folder()
    });
    Vec::from_iter(naming).into_par_iter().filter_map(|(path, text)| job_script(path, text, cache)).collect()
}

/// What all the launches that give an argument agree on. Where they differ, the value is a shell variable.
pub fn options_for(script: &Path, sources: &Sources, cache: &LaunchCache) -> Options {
    let mut options = Options::new();
    for command in scripts_naming(script, sources, cache).iter().flat_map(|job| &job.shell.commands) {
        for (name, value) in options_in(command.arguments_to(script).unwrap_or_default()) {
            let known = options.entry(name).or_insert_with(|| value.clone());
            if *known != value {
                *known = "$".into();
            }
        }
    }
    options
}

fn options_in(arguments: &[Word]) -> Options {
    let value = |word: &Word| if word.is_known() || word.text().contains('$') { word.text() } else { "$" }.to_owned();
    let numbered = (1..).zip(arguments).map(|(number, argument)| (format!("argv{number}"), value(argument)));
    let flags = shell::flags(arguments).into_iter();
    let named = flags.filter_map(|flag| Some((flag.name.text()[2..].replace('-', "_"), value(&flag.value?))));
    numbered.chain(named).collect()
}
