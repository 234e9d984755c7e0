//! A script, a configuration or a data file that a job names, and that the project does not have.

use std::path::{Path, PathBuf};

use firstfault_launch::config::Config;
use firstfault_launch::shell::Word;
use firstfault_text::{Because, Patch, Span, Withheld, require};

use super::finding;
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::evidence::launches::{Launch, Launches, Layout, Starts, is_relative, join};
use crate::investigation::{Diagnosis, only};
use crate::knowledge::spelling::{self, Resemblance};

const CONFIGS: [&str; 4] = ["yaml", "yml", "json", "toml"];
const DATA: [&str; 9] = ["jsonl", "json", "csv", "tsv", "txt", "parquet", "arrow", "npy", "bin"];
/// Parts of the names of flags that take a configuration, and of those that take a file to write.
const CONFIG_WORDS: [&str; 5] = ["config", "cfg", "deepspeed", "recipe", "yaml"];
const OUTPUT_WORDS: [&str; 9] = ["out", "save", "log", "result", "dump", "write", "export", "dest", "cache"];

fn has_extension(path: &str, extensions: &[&str]) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
}

fn names_output(name: &str) -> bool {
    OUTPUT_WORDS.iter().any(|word| name.to_lowercase().contains(word))
}

/// Each word that may be a path, with the flag or key before it.
fn values(words: &[Word]) -> impl Iterator<Item = (String, Word)> {
    words.iter().enumerate().map(|(index, word)| match word.text().split_once('=') {
        Some((name, _)) => (name.to_owned(), word.slice(name.len() + 1..word.text().len())),
        None => {
            let before = index.checked_sub(1).map(|before| words[before].text());
            (before.filter(|it| it.starts_with('-') && !it.contains('=')).unwrap_or_default().to_owned(), word.clone())
        }
    })
}

pub fn find(layout: &Layout<'_>, launches: &Launches<'_>) -> Vec<Diagnosis> {
    let (launch, files) = (layout.launch, &launches.files);
    let bases = files.bases(launch);
    // A `cd` into a folder that is not here, or a project that holds only the scripts for another.
    let is_entered = bases.iter().take(files.folders_above(launch.script()).len()).any(|base| files.exists(base));
    if launch.is_elsewhere || !is_entered || launches.inputs.sources.project.modules().len() == 0 {
        return Vec::new();
    }
    let is_ours = !launches.programs_of(launch).is_empty();
    let mut wanted = Vec::new();
    match launch.starts {
        Starts::PythonFile if launch.target.text().ends_with(".py") => wanted.push(launch.target.clone()),
        Starts::ShellScript if launch.runner("source").is_none() && launch.target.text().contains('.') => {
            wanted.push(launch.target.clone());
        }
        _ => {}
    }
    let options = launch.launcher().map_or(&[][..], |launcher| &launcher.options);
    let mut found = Vec::from_iter(missing_module(launch, launches));
    for (name, word) in values(options).chain(values(&launch.arguments)).filter(|(name, _)| !names_output(name)) {
        let is_named =
            CONFIG_WORDS.iter().any(|part| name.contains(part)) && !name.replace('_', "-").ends_with("config-name");
        let is_positional = matches!(name.as_str(), "" | "-c") && has_extension(word.text(), &CONFIGS[..2]);
        let is_config = has_extension(word.text(), &CONFIGS) || word.text().ends_with(".py");
        if is_config && (is_named || is_positional) && launch.starts != Starts::ShellScript {
            // A library's program may have configurations of its own.
            wanted.extend((is_ours || launch.starts == Starts::PythonFile || name == "--config_file").then_some(word));
        } else if let Some(meant) = misspelt(word.text(), &bases, launches)
            && !may_be_made(word.text().rsplit('/').next().unwrap_or_default(), layout, launches)
        {
            let patch = layout.job.shell.replace_word(&launch.command, &word, &meant);
            found.push(diagnosis(&word.span(), word.text(), Some((&meant, patch))));
        }
    }
    found.extend(wanted.iter().filter_map(|word| missing(word, layout, &bases, launches)));
    found
}

fn missing(word: &Word, layout: &Layout<'_>, bases: &[PathBuf], launches: &Launches<'_>) -> Option<Diagnosis> {
    let (written, files, launch) = (word.text(), &launches.files, layout.launch);
    let path = Path::new(written);
    if !is_relative(written) || bases.iter().any(|base| files.exists(&join(base, path))) {
        return None;
    }
    let name = path.file_name()?.to_str()?;
    let is_outside = bases.iter().all(|base| files.folders_above(&join(base, path)).is_empty());
    let is_elsewhere_here =
        !files.ending_in(written).is_empty() && !is_held_by_other_path(word, launch, bases, launches);
    // The job may start above the project, whose own folder is then the path's first part.
    let is_from_above = path.iter().count() > 2
        && written.split_once('/').is_some_and(|(_, rest)| bases.iter().any(|base| files.exists(&base.join(rest))));
    if is_outside
        || is_from_above
        || is_elsewhere_here
        || may_be_made(name, layout, launches)
        || files.may_be_left_out(path, launch.script())
    {
        return None;
    }
    let moved = || {
        let namesake = only(files.namesakes(path))?;
        Some(bases.iter().rev().find_map(|base| namesake.strip_prefix(base).ok())?.to_str()?.to_owned())
    };
    let meant = moved().or_else(|| sibling(written, bases, launches).map(|(meant, _)| meant));
    // A whole folder that is absent is another project, or something that a job writes.
    let folder = path.parent()?;
    let has_folder = folder
        .ancestors()
        .any(|it| (it == folder || it.file_name().is_some()) && bases.iter().any(|base| files.exists(&join(base, it))));
    if !has_folder && (meant.is_none() || path.components().count() > 2) {
        return None;
    }
    let is_sure = meant.as_deref().is_some_and(|meant| {
        moved().is_some() || sibling(written, bases, launches) == Some((meant.to_owned(), Resemblance::Typo))
    });
    let patch = |meant: &str| {
        is_sure.then_some(()).because("the two files may differ in more than their names")?;
        layout.job.shell.replace_word(&launch.command, word, meant)
    };
    Some(diagnosis(&word.span(), written, meant.as_deref().map(|meant| (meant, patch(meant)))))
}

/// Whether another of the command's paths shows that it runs in one of these folders, and not where this one would be found.
fn is_held_by_other_path(word: &Word, launch: &Launch, bases: &[PathBuf], launches: &Launches<'_>) -> bool {
    let files = &launches.files;
    let depth = Path::new(word.text().trim_start_matches("./")).components().count();
    let ending = files.ending_in(word.text());
    let rivals: Vec<&Path> = ending.iter().filter_map(|found| found.ancestors().nth(depth)).collect();
    let is_held = |other: &Word| {
        let is_at = |base: &Path| launches.inputs.sources.text(&join(base, Path::new(other.text()))).is_some();
        bases.iter().any(|base| is_at(base)) && !rivals.iter().any(|rival| is_at(rival))
    };
    // A program may look for its configuration in a folder of its own, so only the script itself is judged so.
    word.span() == launch.target.span() && values(&launch.arguments).any(|(_, other)| is_held(&other))
}

/// Whether the script does anything else with a file of this name, such as write it or test for it.
fn may_be_made(name: &str, layout: &Layout<'_>, launches: &Launches<'_>) -> bool {
    let shell = &layout.job.shell;
    let is_launch = |command: &&firstfault_launch::shell::ShellCommand| {
        layout.job.launches.iter().any(|it| it.command.span == command.span)
    };
    let mut others = shell.commands.iter().filter(|command| !is_launch(command) && !command.only_prints());
    let is_output = |launch: &Launch| {
        values(&launch.arguments)
            .any(|(flag, word)| (names_output(&flag) || flag == "-o") && word.text().ends_with(name))
    };
    let variables = shell.assignments.iter().filter(|it| it.value.text().ends_with(name)).map(|it| it.name.as_str());
    let spellings: Vec<&str> = variables.chain([name]).collect();
    let writes_or_tests = |line: &str| {
        let after = line.split_once('>').map(|(_, after)| after).or(line.split_once("[ ").map(|(_, after)| after));
        after.is_some_and(|after| spellings.iter().any(|spelling| after.contains(spelling)))
    };
    let mut earlier = layout.job.launches.iter().take_while(|it| !std::ptr::eq(*it, layout.launch));
    others.any(|command| command.words.iter().any(|word| word.text().contains(name)))
        || layout.job.launches.iter().any(is_output)
        || shell.file.text.lines().any(writes_or_tests)
        || earlier.any(|it| launches.programs_of(it).iter().any(|program| program.script().text().contains(name)))
}

/// `python -m package.name`, where the package is the project's and has no such module.
fn missing_module(launch: &Launch, launches: &Launches<'_>) -> Option<Diagnosis> {
    let (module, files) = (launch.target.text(), &launches.files);
    let (package, name) =
        module.rsplit_once('.').filter(|_| launch.starts == Starts::PythonModule && is_relative(module))?;
    let inits = files.named(&format!("{}/__init__.py", package.replace('.', "/")), launch);
    let folder = only(&inits)?.parent()?;
    let entries = launches.inputs.storage.list(folder).ok()?;
    let stems: Vec<&str> = entries.iter().filter_map(|entry| entry.file_name()?.to_str()?.split('.').next()).collect();
    let top = folder.ancestors().nth(package.matches('.').count() + 1)?;
    if stems.contains(&name)
        || launches.inputs.sources.project.is_package(top)
        || !launches.programs_of(launch).is_empty()
    {
        return None;
    }
    let meant = super::nearest(name, stems).map(|meant| format!("{package}.{meant}"));
    let withheld = Err(Withheld::new("the two modules may differ in more than their names"));
    Some(diagnosis(&launch.target.span(), module, meant.as_deref().map(|meant| (meant, withheld))))
}

/// The path of the file in the same folder whose name is most like this one's.
fn sibling(written: &str, bases: &[PathBuf], launches: &Launches<'_>) -> Option<(String, Resemblance)> {
    let (folder, name) = written.split_at(written.rfind('/').map_or(0, |slash| slash + 1));
    let (stem, extension) = name.rsplit_once('.')?;
    bases.iter().find_map(|base| {
        let entries = launches.inputs.storage.list(&join(base, Path::new(folder))).ok()?;
        let names = entries.iter().filter_map(|entry| entry.file_name()?.to_str());
        let stems: Vec<&str> = names.filter_map(|name| name.strip_suffix(extension)?.strip_suffix('.')).collect();
        let shortened = || {
            Some((
                *only(stems.iter().filter(|other| other.len() > 2 && stem.starts_with(**other)))?,
                Resemblance::Loose,
            ))
        };
        let (meant, resemblance) = spelling::nearest(stem, stems.iter().copied()).or_else(shortened)?;
        Some((format!("{folder}{meant}.{extension}"), resemblance))
    })
}

/// Data is often on the cluster alone, so its absence counts only beside a file that is one slip away.
fn misspelt(written: &str, bases: &[PathBuf], launches: &Launches<'_>) -> Option<String> {
    let is_there = |base: &PathBuf| launches.files.exists(&join(base, Path::new(written)));
    if !has_extension(written, &DATA) || !is_relative(written) || bases.iter().any(is_there) {
        return None;
    }
    let (meant, resemblance) = sibling(written, bases, launches)?;
    (resemblance == Resemblance::Typo).then_some(meant)
}

/// A DeepSpeed or FSDP file that one of a launch's own files names.
pub fn missing_in(config: &Config, launch: &Launch, launches: &Launches<'_>) -> Vec<Diagnosis> {
    const KEYS: [&str; 4] = ["deepspeed", "deepspeed_config", "deepspeed_config_file", "fsdp_config"];
    if launch.is_elsewhere || !KEYS.iter().any(|key| config.file.text.contains(key)) {
        return Vec::new();
    }
    let (files, bases) = (&launches.files, launches.files.bases(launch));
    let judge = |entry: &firstfault_launch::config::Entry| {
        let written = entry.node.as_text().filter(|it| KEYS.contains(&&*entry.key) && has_extension(it, &CONFIGS))?;
        let path = Path::new(written);
        let is_there = bases.iter().any(|base| files.exists(&join(base, path))) || !files.ending_in(written).is_empty();
        if is_there
            || !is_relative(written)
            || written.starts_with("..")
            || files.may_be_left_out(path, launch.script())
        {
            return None;
        }
        let meant = sibling(written, &bases, launches);
        let meant = meant.as_ref().map(|(meant, resemblance)| {
            let patch = config.replace_scalar(&entry.node, &entry.node.span.text().replace(written, meant));
            (
                meant.as_str(),
                require(*resemblance == Resemblance::Typo, "the two files may differ in more than their names")
                    .and(patch),
            )
        });
        Some(diagnosis(&entry.node.unquoted_span(), written, meant))
    };
    config.keys().iter().filter_map(|key| judge(key.entry)).collect()
}

pub fn misspelt_in(config: &Config, launches: &Launches<'_>) -> Vec<Diagnosis> {
    if !DATA.iter().any(|extension| config.file.text.contains(&format!(".{extension}"))) {
        return Vec::new();
    }
    let bases: Vec<PathBuf> = launches.files.folders_above(&config.file.path).into_iter().map(Path::to_owned).collect();
    let judge = |entry: &firstfault_launch::config::Entry| {
        let written = entry.node.as_text().filter(|_| !names_output(&entry.key))?;
        let meant = misspelt(written, &bases, launches)?;
        let patch = config.replace_scalar(&entry.node, &entry.node.span.text().replace(written, &meant));
        Some(diagnosis(&entry.node.unquoted_span(), written, Some((&meant, patch))))
    };
    config.keys().iter().filter_map(|key| judge(key.entry)).collect()
}

fn diagnosis(place: &Span, written: &str, meant: Option<(&str, Result<Patch, Withheld>)>) -> Diagnosis {
    let Some((meant, patch)) = meant else {
        return finding(RuleId::LaunchFileMissing, place, "not in the project").with_value("path", written);
    };
    let fix = Proposal::new("Name the file that is there", format!("Write `{meant}` in place of `{written}`."));
    let diagnosis = finding(RuleId::LaunchFileMissing, place, format!("did you mean {meant}?"));
    diagnosis.with_value("path", written).with_value("other", meant).with_fix(fix.patch(patch))
}
