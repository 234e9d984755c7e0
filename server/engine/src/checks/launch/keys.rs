//! Keys of a configuration that the class which receives them rejects, and numbers that reach it as strings.

use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use firstfault_launch::config::{Config, Entry, Format, Node};
use firstfault_python::{Expression, Site};
use regex::Regex;

use super::flags::Apis;
use super::{finding, trainer};
use crate::catalogue::RuleId;
use crate::checks::library_names;
use crate::edits::Proposal;
use crate::edits::written::{Place, Written};
use crate::evidence::launches::parser::SettingsFile;
use crate::evidence::launches::reads::Source;
use crate::evidence::launches::{Launch, Launches, Program, is_relative};
use crate::evidence::libraries::{Api, Standing};
use crate::investigation::Diagnosis;

/// Signs of code that gives the values of a file their types by itself.
const CONVERTERS: [&str; 9] = [
    "OmegaConf",
    "hydra",
    "ruamel",
    "add_implicit_resolver",
    "pydantic",
    "set_defaults",
    "literal_eval",
    "yacs",
    "dacite",
];
/// Keywords that take a number which is often written with an exponent.
const NUMBERS: [&str; 10] = [
    "lr",
    "learning_rate",
    "weight_decay",
    "eps",
    "adam_epsilon",
    "eta_min",
    "max_lr",
    "min_lr",
    "beta",
    "max_grad_norm",
];

/// The YAML and JSON files among a launch's arguments.
pub fn files_of(launch: &Launch, launches: &Launches<'_>) -> Vec<Arc<Config>> {
    let value = |word: &firstfault_launch::shell::Word| {
        word.slice(word.text().find('=').map_or(0, |sign| sign + 1)..word.text().len())
    };
    launch.arguments.iter().filter_map(|word| launches.config_named(&value(word), launch)).collect()
}

/// Whether a file is DeepSpeed's or accelerate's, and so holds no settings of the program's own.
pub fn is_of_a_tool(config: &Config) -> bool {
    super::deepspeed::is_config(config) || super::accelerate::is_config(config)
}

/// The map of a file whose keys stand for the program's flags.
pub fn flags_in<'c>(program: &Program, config: &'c Config) -> Option<(&'c Node, SettingsFile)> {
    let parser = program.parser.as_ref()?;
    let is_flag = |entry: &&Entry| parser.members.names.contains(&*entry.key) || trainer::is_setting(&entry.key);
    config.root.entries().iter().find(is_flag).filter(|_| !is_of_a_tool(config))?;
    Some((&config.root, parser.file?))
}

pub fn find(program: &Program, config: &Arc<Config>, apis: &Apis<'_, '_>, launches: &Launches<'_>) -> Vec<Diagnosis> {
    let mut found = Vec::new();
    if config.problem.is_some() || is_of_a_tool(config) {
        return found;
    }
    let file = File { program, config, launches };
    if let (Some((map, kind)), Some(parser)) = (flags_in(program, config), &program.parser) {
        let (SettingsFile::Defaults { rejects_unknown_keys } | SettingsFile::Whole { rejects_unknown_keys }) = kind;
        if rejects_unknown_keys {
            found.extend(file.rejected(map, &program.name(), &apis.of_parser(parser, program)));
        }
        if matches!(kind, SettingsFile::Whole { .. }) {
            found.extend(map.entries().iter().filter_map(|entry| file.read_as_text(entry, &entry.key, None)));
        }
    }
    for call in &program.settings_calls {
        for (keyword, value, source) in &call.keywords {
            let Source::File(keys) = source else { continue };
            if !keyword.is_empty() {
                let entry = keys.split_last().and_then(|(last, parents)| config.root.at(parents)?.entry(last));
                found.extend(entry.and_then(|entry| file.read_as_text(entry, keyword, Some(value))));
                continue;
            }
            let (Some(map), api) = (config.root.at(keys), apis.of_class(&call.path)) else { continue };
            let known = map.entries().iter().filter(|entry| api.has_history_of(&entry.key)).count();
            if known * 2 >= map.entries().len() {
                let rejected = file.rejected(map, call.class(), &api).into_iter();
                found.extend(rejected.map(|it| it.related(Some(&call.syntax.site), "passed here")));
                found
                    .extend(map.entries().iter().filter_map(|entry| file.read_as_text(entry, &entry.key, Some(value))));
            }
        }
    }
    found
}

/// Files that no job script names, with the script that names them, or whose reading they fit key for key.
pub fn in_unlaunched_files(launched: &[Arc<Config>], apis: &Apis<'_, '_>, launches: &Launches<'_>) -> Vec<Diagnosis> {
    static READS_YAML: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"yaml\.\w*load\(").expect("a valid pattern"));
    const TAKES_SETTINGS: [&str; 5] =
        ["parse_args_and_config(", "TrainingArguments(", "SFTConfig(", "DPOConfig(", "GRPOConfig("];
    let mut found = Vec::new();
    let is_script = |module: &&Arc<firstfault_python::Module>| {
        let reads_yaml = || module.has_word("yaml.") && READS_YAML.is_match(module.text());
        (module.has_word("optim") || module.has_word("Trainer"))
            && (TAKES_SETTINGS.iter().any(|word| module.has_word(word)) || reads_yaml())
    };
    for module in launches.inputs.sources.project.modules().filter(is_script) {
        let program = launches.program(module);
        if program.settings_calls.is_empty() {
            continue;
        }
        if launches.inputs.is_checked(module.path()) {
            found.extend(trainer::Settings::of(&program, &[], &[]).conflicts(None));
        }
        let sources = program.settings_calls.iter().flat_map(|call| &call.keywords);
        let read: Vec<&Vec<String>> = sources
            .filter_map(|(.., source)| if let Source::File(keys) = source { Some(keys) } else { None })
            .collect();
        if read.is_empty() {
            continue;
        }
        let strings = Site::whole(module)
            .expressions()
            .into_iter()
            .filter_map(|(_, kind)| if let Expression::String(text) = kind { Some(text) } else { None });
        let named: Vec<String> =
            strings.filter(|text| is_relative(text) && Format::of(text.as_ref()).is_some()).collect();
        let above = launches.files.folders_above(module.path());
        let is_named = |path: &std::path::Path| {
            named.iter().any(|name| above.iter().any(|it| crate::evidence::launches::join(it, name.as_ref()) == path))
        };
        let is_near = |path: &std::path::Path| {
            module.path().ancestors().nth(1).is_some_and(|folder| path.starts_with(folder))
                && Format::of(path) == Some(Format::Yaml)
        };
        let has_words = |text: &str| read.iter().flat_map(|keys| *keys).all(|key| text.contains(key.as_str()));
        for config in launches.configs_where(|path, text| is_named(path) || (is_near(path) && has_words(text))) {
            let fits = read.iter().map(|keys| keys.len()).sum::<usize>() >= 2
                && read.iter().all(|keys| config.root.at(keys).is_some());
            if (is_named(&config.file.path) || fits) && !launched.iter().any(|other| Arc::ptr_eq(other, &config)) {
                found.extend(find(&program, &config, apis, launches));
                found.extend(trainer::Settings::of(&program, &[], &[config]).conflicts(None));
            }
        }
    }
    found
}

struct File<'a, 'w> {
    program: &'a Program,
    config: &'a Arc<Config>,
    launches: &'a Launches<'w>,
}

impl File<'_, '_> {
    fn rejected(&self, map: &Node, subject: &str, api: &Api<'_>) -> Vec<Diagnosis> {
        // The program may take a key out before it passes the others on. `env` is TrlParser's own.
        let is_rejected = |entry: &&Entry| {
            api.standing(&entry.key) == Standing::Rejected && &*entry.key != "env" && !self.program.quotes(&entry.key)
        };
        let diagnose = |entry: &Entry| {
            let place = Place::Key(Rc::new(Config::clone(self.config)), map.clone());
            let written =
                |it: &Entry| Written { name: it.key.to_string(), span: it.key_span.clone(), place: place.clone() };
            let (all, project) = (map.entries().iter().map(written).collect(), &self.launches.inputs.sources.project);
            library_names::rejected(subject, "", &entry.key, all, api, project).unwrap_or_else(|| {
                unknown_key(self.config, map, entry, subject, super::nearest(&entry.key, api.names()), false)
            })
        };
        map.entries().iter().filter(is_rejected).map(diagnose).collect()
    }

    fn read_as_text(&self, entry: &Entry, keyword: &str, used: Option<&Site>) -> Option<Diagnosis> {
        static CONVERTS_ANY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\bfloat\(\s*(?:\w+(?:\[\w+\])?\s*\)|getattr)|type\(\w+\)\(|\.type\(\w+\)")
                .expect("a valid pattern")
        });
        let number = entry
            .node
            .respelled_as_number()
            .filter(|_| self.config.format == Format::Yaml && NUMBERS.contains(&keyword))?;
        let converts = |module: &Arc<firstfault_python::Module>| {
            let text = module.text();
            let handles_file = ["yaml", "__post_init__", "pydantic"].iter().any(|sign| text.contains(sign));
            (handles_file && (CONVERTS_ANY.is_match(text) || CONVERTERS.iter().any(|sign| text.contains(sign))))
                || text
                    .lines()
                    .any(|line| (line.contains("float(") || line.contains("eval(")) && line.contains(&*entry.key))
        };
        if self.program.modules.iter().any(converts) || !self.program.mentions("yaml") {
            return None;
        }
        let (key, written) = (&*entry.key, entry.node.span.text());
        let why = format!(
            "PyYAML reads `{key}: {written}` as a string: it takes an exponent for a number only with a dot and a sign, as in `{number}`."
        );
        let fix =
            Proposal::new("Spell it as a number", format!("Write `{number}`, which has the same value.")).safe_if(true);
        let place = crate::evidence::launches::Setting::of_entry(entry).span;
        let diagnosis =
            finding(RuleId::NumberReadAsText, &place, "read as a string").related(used, "used as a number here");
        Some(
            diagnosis
                .with_value("name", key)
                .caused_by(why)
                .with_fix(fix.patch(self.config.replace_scalar(&entry.node, &number))),
        )
    }
}

/// With `is_slip`, `meant` is sure enough to be written in.
pub fn unknown_key(
    config: &Config,
    map: &Node,
    entry: &Entry,
    subject: &str,
    meant: Option<&str>,
    is_slip: bool,
) -> Diagnosis {
    let label = meant.map_or(format!("unknown to {subject}"), |meant| format!("did you mean {meant}?"));
    let diagnosis = finding(RuleId::SettingUnknown, &entry.key_span, label)
        .with_value("subject", subject)
        .with_value("name", &entry.key);
    let Some(meant) = meant else { return diagnosis };
    let fix = Proposal::new("Rename the key", format!("Write `{meant}` in place of `{}`.", entry.key));
    diagnosis.with_value("other", meant).with_fix(is_slip.then(|| fix.patch(config.rename_key(map, &entry.key, meant))))
}
