//! FSDP settings in YAML, JSON and shell files.

use std::path::{Path, PathBuf};

use firstfault_launch::config::{Config, Format};
use firstfault_launch::shell::{self, Assignment, Script, ShellCommand, Word};
use firstfault_text::{SourceText, Span, lines};

use super::embedded::{self, Embedded};
use super::{Choice, Setup, ShardLayout, Switch};
use crate::evidence::launches::LaunchCache;
use crate::evidence::source::facts::Form;
use crate::evidence::source::{Sources, is_copy_of_run, launches};

/// A key, flag or environment variable ends in this, in either case.
const TYPE: &str = "state_dict_type";
const LAUNCHER_TYPE: &str = "distributed_type";

/// What one file says of FSDP.
struct Settings {
    path: PathBuf,
    /// For a file that `accelerate config` wrote, whether it asks for FSDP.
    launches_fsdp: Option<bool>,
    choice: Option<Choice>,
}

/// The workspace's configuration and shell files.
pub struct Configs<'a> {
    sources: &'a Sources,
    cache: &'a LaunchCache,
    all: Vec<Settings>,
    /// The shell scripts inside YAML strings and here-documents.
    inner_scripts: Vec<Script>,
}

impl<'a> Configs<'a> {
    pub fn of(sources: &'a Sources, cache: &'a LaunchCache) -> Self {
        let files = sources.configs.iter().filter(|(path, _)| !is_copy_of_run(path));
        let mut configs = Self { sources, cache, all: Vec::new(), inner_scripts: Vec::new() };
        for (path, text) in files {
            let file = SourceText { path: path.clone(), text: text.clone() };
            configs.all.push(Settings::of(path, &file, Format::of(path)));
            let may_launch_fsdp = ["fsdp", "FSDP", "accelerate"].iter().any(|word| text.contains(word));
            let embedded = if may_launch_fsdp { embedded::in_file(&file) } else { Vec::new() };
            for Embedded { written_to, masked } in embedded {
                let mut settings = Settings::of(
                    written_to.as_ref().unwrap_or(path),
                    &masked,
                    written_to.as_deref().and_then(Format::of),
                );
                settings.choice = settings.choice.map(|choice| configs.unmasked(choice));
                configs.all.push(settings);
                configs.inner_scripts.extend(written_to.is_none().then(|| Script::parse(&masked)));
            }
        }
        configs
    }

    /// With its place in the whole file, where it was read from a part of it.
    fn unmasked(&self, mut choice: Choice) -> Choice {
        if let Some(text) = self.sources.configs.get(&choice.site.file.path) {
            choice.site.file.text = text.clone();
        }
        choice
    }

    pub fn sharded_choices(&self) -> Vec<Choice> {
        self.all.iter().filter_map(|file| file.choice.clone()).filter(Choice::is_sharded).collect()
    }

    /// `name` is a path as the file `user` spells it.
    pub(super) fn choice_in_file(&self, name: &str, user: &Path) -> Option<Choice> {
        self.named(name, user)?.choice.clone()
    }

    /// What the commands that launch a script set up. With no such command, what the files beside it do.
    pub(super) fn setup_for(&self, script: &Path) -> Setup {
        let mut launches: Vec<Option<Setup>> = Vec::new();
        let jobs = launches::scripts_naming(script, self.sources, self.cache);
        for shell in jobs.iter().map(|job| &job.shell).chain(&self.inner_scripts) {
            // The job script may change its folder first, so the name alone counts.
            let runs_it = |command: &&ShellCommand| {
                let mut named = command.words.iter().map(|word| Path::new(word.text()));
                named.any(|path| path.file_name() == script.file_name() && command.arguments_to(path).is_some())
            };
            launches.extend(shell.commands.iter().filter(runs_it).map(|command| self.launch(command, shell)));
        }
        if launches.iter().all(Option::is_none) {
            let setup = self.unlaunched(script);
            return Setup { is_certain: setup.is_certain && launches.is_empty(), ..setup };
        }
        let first = launches.iter().flatten().find(|setup| setup.is_fsdp).cloned().unwrap_or_default();
        let site = |setup: &Setup| setup.choice.as_ref().map(|choice| choice.site.clone());
        if launches.iter().flatten().any(|other| other.is_fsdp && site(other) != site(&first)) {
            return Setup { is_fsdp: true, ..Setup::default() };
        }
        let agrees = |other: &Option<Setup>| other.as_ref().is_some_and(|other| other.is_fsdp == first.is_fsdp);
        Setup { is_certain: launches.iter().all(agrees), ..first }
    }

    fn unlaunched(&self, script: &Path) -> Setup {
        let is_beside = |file: &Settings| script.parent().is_some_and(|folder| file.path.starts_with(folder));
        let launchers = self.all.iter().filter(|file| file.launches_fsdp.is_some()).count();
        match self.all.iter().filter(|file| file.launches_fsdp == Some(true)).collect::<Vec<_>>()[..] {
            [only] => Setup {
                is_fsdp: true,
                choice: only.choice.clone(),
                is_certain: launchers == 1 && is_beside(only),
                config_file: None,
            },
            ref several => Setup { is_fsdp: !several.is_empty(), ..Setup::default() },
        }
    }

    /// The file whose path ends most like `name`, which may begin on another machine, and then lies nearest its user.
    fn named(&self, name: &str, user: &Path) -> Option<&Settings> {
        let name = Path::new(name);
        self.all.iter().filter(|file| file.path.file_name() == name.file_name()).max_by_key(|file| {
            let tail = file.path.iter().rev().zip(name.iter().rev()).take_while(|(a, b)| a == b).count();
            (tail, file.path.iter().zip(user).take_while(|(a, b)| a == b).count())
        })
    }

    /// The YAML and JSON files that a word names, as in `--config_file=a.yaml` or `${CONFIG:-a.yaml}`.
    fn files_in(&self, word: &Word, user: &Path) -> Vec<&Settings> {
        let parts = word.text().split(|it: char| it.is_whitespace() || "=:{}\"'".contains(it));
        let names = parts.map(|part| part.trim_start_matches('-')).filter(|part| Format::of(Path::new(part)).is_some());
        names.filter_map(|name| self.named(name, user)).collect()
    }

    /// `None` when accelerate is launched with a configuration that is not in the workspace.
    fn launch(&self, command: &ShellCommand, shell: &Script) -> Option<Setup> {
        let files_in = |word: &Word| self.files_in(word, &shell.file.path);
        let is_launcher = |file: &&Settings| file.launches_fsdp.is_some();
        let mut words: Vec<&Word> = command.words.iter().collect();
        let mut files: Vec<&Settings> = command.words.iter().flat_map(files_in).collect();
        // The command may take its launcher or its file from a variable whose value depends on the run.
        if command.words.iter().any(|word| !word.is_known()) && !files.iter().any(is_launcher) {
            let values = shell.assignments.iter().map(|assignment| &assignment.value);
            files.extend(values.clone().flat_map(files_in).filter(is_launcher));
            words.extend(values);
        }
        let has_flag =
            shell::flags(&command.words).iter().any(|flag| ["--fsdp", "--use_fsdp"].contains(&flag.name.text()));
        let is_fsdp = match files.iter().filter_map(|file| file.launches_fsdp).collect::<Vec<_>>()[..] {
            _ if has_flag => true,
            [is_fsdp] => is_fsdp,
            [] if !words.iter().any(|word| word.text().contains("accelerate")) => false,
            _ => return None,
        };
        let in_files = || files.iter().find_map(|file| file.choice.clone());
        let choice = choice_in_command(command).or_else(in_files).or_else(|| choice_in_variables(&shell.assignments));
        Some(Setup {
            is_fsdp,
            choice: choice.filter(|_| is_fsdp).map(|choice| self.unmasked(choice)),
            is_certain: true,
            config_file: None,
        })
    }
}

impl Settings {
    /// With no `format`, the file is a shell script.
    fn of(path: &Path, file: &SourceText, format: Option<Format>) -> Self {
        let nothing = Self { path: path.to_owned(), launches_fsdp: None, choice: None };
        if ![TYPE, "STATE_DICT_TYPE", LAUNCHER_TYPE].iter().any(|word| file.text.contains(word)) {
            return nothing;
        }
        let Some(config) = format.map(|format| Config::parse(file, format)) else {
            let shell = Script::parse(file);
            let choice = shell.commands.iter().find_map(choice_in_command);
            return Self { choice: choice.or_else(|| choice_in_variables(&shell.assignments)), ..nothing };
        };
        let launches_fsdp = config.root.at(&[LAUNCHER_TYPE]).map(|kind| kind.as_text() == Some("FSDP"));
        let by_default = || default_of_fsdp_2(&config).filter(|_| launches_fsdp == Some(true));
        Self { launches_fsdp, choice: type_in(&config).and_then(choice_at).or_else(by_default), ..nothing }
    }
}

fn names_type(name: &str) -> bool {
    name.to_lowercase().ends_with(TYPE)
}

/// If the text is a type, as accelerate spells it (`SHARDED_STATE_DICT`) or as Lightning does (`sharded`).
fn choice_at(value: Span) -> Option<Choice> {
    let text = value.text().to_lowercase();
    let (form, layout) = match text.strip_suffix("_state_dict") {
        Some(form) => (form, ShardLayout::Accelerate),
        None => (text.as_str(), ShardLayout::Lightning { package: "lightning.pytorch" }),
    };
    ["sharded", "full", "local"].contains(&form).then(|| Choice::spelled_at(value, layout))
}

fn type_in(config: &Config) -> Option<Span> {
    config.keys().iter().find(|key| names_type(&key.entry.key)).map(|key| key.entry.node.unquoted_span())
}

fn choice_in_variables(assignments: &[Assignment]) -> Option<Choice> {
    let mut types = assignments.iter().filter(|assignment| names_type(&assignment.name));
    types.find_map(|assignment| choice_at(assignment.value.exact_span()?))
}

/// `--name value`, `name=value`, a variable before the command, or JSON that is given as an argument.
fn choice_in_command(command: &ShellCommand) -> Option<Choice> {
    let value_at = |(index, word): (usize, &Word)| match word.text().split_once('=') {
        _ if word.text().starts_with('{') => {
            let json = SourceText { path: "argument.json".into(), text: word.text().into() };
            Some(word.slice(type_in(&Config::parse(&json, Format::Json))?.range))
        }
        Some((name, _)) => names_type(name).then(|| word.slice(name.len() + 1..word.text().len())),
        None => command.words.get(index + 1).filter(|_| names_type(word.text())).cloned(),
    };
    let mut values = command.words.iter().enumerate().filter_map(value_at);
    values.find_map(|value| choice_at(value.exact_span()?)).or_else(|| choice_in_variables(&command.environment))
}

/// accelerate shards FSDP2's checkpoints unless it is told otherwise, and gathers FSDP1's.
fn default_of_fsdp_2(config: &Config) -> Option<Choice> {
    let (text, section) = (&config.file.text, config.root.at(&["fsdp_config"])?);
    let version = section.entry("fsdp_version").filter(|version| version.node.unquoted_span().text() == "2")?;
    if type_in(config).is_some() {
        return None;
    }
    let start = version.key_span.range.start;
    let site = config.file.span(start..lines::end_at(text, start));
    let (newline, indent) = (lines::newline(text), lines::indent_at(text, start));
    let with_type = format!("{}{newline}{indent}fsdp_state_dict_type: FULL_STATE_DICT", site.text());
    let is_block = !section.span.text().starts_with('{');
    Some(Choice {
        site,
        form: Form::Sharded,
        layout: ShardLayout::Accelerate,
        switch: is_block.then_some(Switch::Text(with_type)),
    })
}
