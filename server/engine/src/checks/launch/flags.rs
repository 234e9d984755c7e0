//! A program's own flags: unknown, missing, or with a value that its parser refuses.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use firstfault_launch::shell::{self, Word};
use firstfault_python::definitions::Members;
use firstfault_text::{Patch, Withheld};

use super::{Related, finding, listed};
use crate::catalogue::RuleId;
use crate::checks::library_names;
use crate::edits::Proposal;
use crate::edits::written::{Place, Written};
use crate::evidence::launches::parser::{Flag, Given, Meaning, Parser, SettingsFile, Style, Takes, ValueKind};
use crate::evidence::launches::{Launches, Layout, Program, is_relative};
use crate::evidence::libraries::{Api, Standing};
use crate::investigation::Diagnosis;
use crate::knowledge::api_history::Kind;
use crate::knowledge::spelling::slip_for;

/// What each program and each library class accepts, worked out once.
pub struct Apis<'a, 'w> {
    launches: &'a Launches<'w>,
    known: RefCell<HashMap<PathBuf, Rc<Api<'a>>>>,
}

impl<'a, 'w> Apis<'a, 'w> {
    pub fn new(launches: &'a Launches<'w>) -> Self {
        Self { launches, known: RefCell::default() }
    }

    pub fn of_parser(&self, parser: &Parser, program: &Program) -> Rc<Api<'a>> {
        self.get(program.script().path().to_owned(), || parser.members.clone())
    }

    pub fn of_class(&self, path: &str) -> Rc<Api<'a>> {
        self.get(path.into(), || Members { outside: vec![format!("{path}.__init__")], ..Members::default() })
    }

    fn get(&self, key: PathBuf, members: impl FnOnce() -> Members) -> Rc<Api<'a>> {
        let read = || {
            let members = members();
            let package = members.outside.first().and_then(|path| path.split('.').next());
            let environment = package.and_then(|package| self.launches.environment(package));
            Rc::new(Api::new(Kind::Call, members, environment))
        };
        self.known.borrow_mut().entry(key).or_insert_with(read).clone()
    }
}

struct Line<'a> {
    layout: &'a Layout<'a>,
    program: &'a Program,
    parser: &'a Parser,
    api: &'a Api<'a>,
    given: Vec<Given<'a>>,
}

pub fn find(layout: &Layout<'_>, program: &Program, apis: &Apis<'_, '_>, launches: &Launches<'_>) -> Vec<Diagnosis> {
    let (Some(parser), launch) = (&program.parser, layout.launch) else { return Vec::new() };
    if matches!(parser.file, Some(SettingsFile::Whole { .. }))
        && !launch.arguments.iter().any(|it| it.text().starts_with("--"))
    {
        return Vec::new();
    }
    let api = apis.of_parser(parser, program);
    let line = Line { layout, program, parser, api: &api, given: parser.divide(&launch.arguments) };
    let unknown: Vec<&Word> = line.given.iter().filter_map(|given| line.unknown_name(given)).collect();
    // A script that is found by its name alone may be a namesake of the one that runs.
    let is_sure_of_script = !launch.is_elsewhere && is_relative(launch.target.text());
    if !is_sure_of_script && unknown.len() * 3 >= line.given.len() && !unknown.is_empty() {
        return Vec::new();
    }
    let mut found = folded(unknown.iter().map(|name| line.unknown(name, launches)).collect());
    found.extend(line.given.iter().filter_map(|given| line.refused_value(given)));
    found.extend(line.rank_flag(launches));
    if found.is_empty() {
        found.extend(line.stray_word());
    }
    if is_sure_of_script || line.given.len() > 2 {
        found.extend(line.missing(&found, launches));
    }
    found
}

/// Flags that resemble none of the program's are one finding, as a script that has fallen behind has many.
fn folded(mut found: Vec<Diagnosis>) -> Vec<Diagnosis> {
    let is_foreign = |it: &mut Diagnosis| it.rule == RuleId::FlagUnknown && !it.values.contains_key("other");
    let foreign: Vec<Diagnosis> = found.extract_if(.., is_foreign).collect();
    found.extend(foreign.into_iter().reduce(|mut first, next| {
        first.marks.extend(next.marks);
        first
    }));
    found
}

/// For an option of sbatch or a launcher.
pub fn misspelt_option(subject: &str, name: &Word, meant: &str, patch: Result<Patch, Withheld>) -> Diagnosis {
    let fix = Proposal::new("Rename the flag", format!("Write `{meant}` in place of `{}`.", name.text()));
    let diagnosis =
        finding(RuleId::FlagUnknown, &name.span(), format!("did you mean {meant}?")).with_fix(fix.patch(patch));
    diagnosis.with_value("program", subject).with_value("name", name.text()).with_value("other", meant)
}

impl Line<'_> {
    fn bare(&self, name: &Word) -> String {
        self.parser.normalised(name.text()).trim_start_matches('-').to_owned()
    }

    fn unknown_name<'g>(&self, given: &'g Given<'_>) -> Option<&'g Word> {
        let name = given.name.as_ref().filter(|_| matches!(given.meaning, Meaning::Undeclared))?;
        let bare = self.bare(name);
        if self.parser.members.is_open || self.parser.takes_remainder || "help".starts_with(&bare) {
            return None;
        }
        let may_be_taken = |name: &str| self.api.standing(name) != Standing::Rejected;
        let is_of_a_class = self.parser.style == Style::HuggingFace
            && name.text().starts_with("--")
            && (may_be_taken(&bare)
                || bare.strip_prefix("no_").is_some_and(may_be_taken)
                || self.api.names().iter().any(|known| known.starts_with(&bare)));
        // Code that is not followed may still take the flag out, or add it.
        let is_mentioned = self.parser.style != Style::Argparse && self.program.quotes(name.text());
        (!is_of_a_class && !is_mentioned).then_some(name)
    }

    fn unknown(&self, name: &Word, launches: &Launches<'_>) -> Diagnosis {
        let (bare, launch, subject) = (self.bare(name), self.layout.launch, self.program.name());
        let script = Rc::new(self.layout.job.shell.clone());
        let written = |name: &Word| Written {
            name: self.bare(name),
            span: name.span(),
            place: Place::Flag(script.clone(), launch.command.clone()),
        };
        let all = self.given.iter().filter_map(|given| given.name.as_ref()).map(written).collect();
        let is_long = name.text().starts_with("--");
        let explained = library_names::rejected(&subject, "--", &bare, all, self.api, &launches.inputs.sources.project);
        let diagnosis = explained.filter(|_| is_long).unwrap_or_else(|| {
            let names = self.api.names();
            let meant = names.get(bare.as_str()).copied().or_else(|| super::nearest(&bare, names.iter().copied()));
            let meant = meant.or_else(|| self.parser.shortened(&bare)).map(|meant| format!("--{meant}"));
            let is_launchers = launch.launcher().is_some_and(|it| {
                crate::knowledge::launchers::options_of(it.name).any(|option| option == bare.replace('-', "_"))
            });
            let label = match &meant {
                _ if is_launchers => "the launcher's options go before the script's name".to_owned(),
                Some(meant) => format!("did you mean {meant}?"),
                None => format!("unknown to {subject}"),
            };
            let diagnosis = finding(RuleId::FlagUnknown, &name.span(), label).with_value("program", &subject);
            let diagnosis = diagnosis.with_value("name", name.text());
            meant.filter(|_| !is_launchers).into_iter().fold(diagnosis, |it, meant| it.with_value("other", meant))
        });
        let other = diagnosis.values.get("other").cloned();
        let declared =
            self.parser.flags.iter().find(|flag| other.as_ref().is_some_and(|it| flag.spellings.contains(it)));
        diagnosis.related(declared.map(|flag| &flag.site), "the script's flag")
    }

    fn refused_value(&self, given: &Given<'_>) -> Option<Diagnosis> {
        let (name, Meaning::Declared(flag)) = (given.name.as_ref()?, &given.meaning) else { return None };
        let refuse = |place: &Word, rule: RuleId, label: String, why: String| {
            let diagnosis = finding(rule, &place.span(), label).related(Some(&flag.site), "declared here");
            diagnosis.with_value("name", name.text()).with_value("value", place.text()).caused_by(why)
        };
        let program = self.program.name();
        let Some(first) = given.values.first() else {
            // An empty variable is a blank that its user is meant to fill in.
            let span = name.span();
            let is_blank = span.file.text[span.range.end..].trim_start_matches(' ').starts_with('$');
            return (flag.takes == Takes::One && !is_blank && !self.layout.launch.command.may_have_more).then(|| {
                let why = format!("`{}` of {program} takes a value, and none follows it.", name.text());
                let mut diagnosis = refuse(name, RuleId::FlagValueRefused, "no value follows".into(), why);
                diagnosis.values.remove("value");
                diagnosis
            });
        };
        let takes_no_positional =
            self.parser.positionals.as_ref().is_some_and(Vec::is_empty) && !self.parser.members.is_open;
        if flag.takes == Takes::Nothing && (given.has_attached_value || takes_no_positional) && first.is_literal() {
            let why =
                format!("`{}` of {program} is a switch, which takes no value: it is on when it is given.", name.text());
            return Some(refuse(first, RuleId::FlagValueRefused, "a switch takes no value".into(), why));
        }
        let is_sole_taker = flag.takes == Takes::Many && takes_no_positional;
        let own = if is_sole_taker { &given.values[..] } else { &given.values[..1] };
        let values =
            own.iter().filter(|value| value.is_literal() && !matches!(flag.takes, Takes::Nothing | Takes::Unknown));
        values.into_iter().find_map(|value| {
            let (text, digits) = (value.text(), value.text().trim().replace('_', ""));
            let kind = match flag.kind {
                ValueKind::Integer if digits.parse::<i128>().is_err() => Some("a whole number"),
                ValueKind::Float if digits.parse::<f64>().is_err() => Some("a number"),
                _ => None,
            };
            if let Some(kind) = kind {
                let why = format!("`{}` of {program} takes {kind}, and `{text}` cannot be read as one.", name.text());
                return Some(refuse(value, RuleId::FlagValueRefused, format!("not {kind}"), why));
            }
            if flag.kind == ValueKind::Truthy && ["false", "0", "no"].contains(&text.to_lowercase().as_str()) {
                let why = format!(
                    "`{}` has `type=bool`, and `bool(\"{text}\")` is true, as for any text that is not empty.",
                    name.text()
                );
                return Some(refuse(value, RuleId::FlagReadAsTrue, "read as True".into(), why));
            }
            if flag.choices.is_empty() || flag.choices.iter().any(|choice| choice == text) {
                return None;
            }
            let why = format!("`{}` of {program} must be one of {}.", name.text(), listed(&flag.choices));
            let choices = || flag.choices.iter().map(String::as_str);
            let label = super::nearest(text, choices())
                .map_or("not among its choices".into(), |it| format!("did you mean {it}?"));
            let fix = slip_for(text, choices()).map(|meant| {
                let patch = self.layout.job.shell.replace_word(&self.layout.launch.command, value, meant);
                Proposal::new("Correct the value", format!("Write `{meant}` in place of `{text}`.")).patch(patch)
            });
            Some(refuse(value, RuleId::FlagValueRefused, label, why).with_fix(fix))
        })
    }

    /// A word that is no flag's value, where the parser has no place left for one.
    fn stray_word(&self) -> Option<Diagnosis> {
        let places = self.parser.positionals.as_ref().filter(|_| !self.parser.members.is_open)?.len();
        // `[your data]` is a placeholder.
        let is_plain = |word: &Word| word.is_literal() && !word.text().starts_with('[');
        let sure = self.given.iter().filter(|given| given.values.iter().all(is_plain));
        let stray = sure.flat_map(|given| given.spare().unwrap_or_default()).nth(places)?;
        let diagnosis = finding(RuleId::FlagUnknown, &stray.span(), "no flag takes this word");
        Some(diagnosis.with_value("program", self.program.name()).with_value("name", stray.text()))
    }

    fn missing(&self, found: &[Diagnosis], launches: &Launches<'_>) -> Option<Diagnosis> {
        let launch = self.layout.launch;
        let is_cut = launch.command.may_have_more || launch.arguments.iter().any(|word| word.text() == "--");
        if is_cut || self.parser.takes_remainder || self.given.iter().any(Given::may_hide_flags) {
            return None;
        }
        let from_file = match self.parser.file.and(shell::option(&launch.arguments, &["--config"])) {
            Some(file) => Some(launches.config_named(&file, launch)?),
            None => None,
        };
        let is_given = |flag: &Flag| {
            let names_it = |spelling: &String| {
                let mut names = self.given.iter().filter_map(|given| Some((given.name.as_ref()?, &given.meaning)));
                names.any(|(name, meaning)| match meaning {
                    Meaning::Declared(declared) => std::ptr::eq(*declared, flag),
                    _ => {
                        spelling.starts_with(&self.parser.normalised(name.text()))
                            || name.text().starts_with(spelling.as_str()) && spelling.len() == 2
                    }
                }) || found.iter().any(|it| it.values.get("other") == Some(spelling))
            };
            let bare = flag.name().trim_start_matches('-');
            flag.spellings.iter().any(names_it)
                || bare.replace('-', "_") == "local_rank"
                || from_file.as_ref().is_some_and(|file| file.root.entry(bare).is_some())
        };
        let required = self.parser.flags.iter().filter(|flag| flag.is_required && !is_given(flag));
        let mut absent: Vec<_> = required.map(|flag| (flag.name().to_owned(), &flag.site)).collect();
        let spare: Option<usize> = self.given.iter().map(|given| Some(given.spare()?.len())).sum();
        let is_greedy =
            self.given.iter().any(|it| matches!(it.meaning, Meaning::Declared(flag) if flag.takes == Takes::Many));
        if let (Some(places), Some(spare), false) = (&self.parser.positionals, spare, is_greedy) {
            absent.extend(places.iter().skip(spare).filter_map(|site| Some((site.string()?, site))));
        }
        absent.dedup_by(|a, b| a.0 == b.0);
        let names = listed(&absent.iter().map(|(name, _)| name).collect::<Vec<_>>());
        let (_, first) = absent.first()?;
        let diagnosis =
            finding(RuleId::FlagMissing, &launch.target.span(), format!("started without {}", names.replace('`', "")));
        Some(
            diagnosis
                .related(Some(first), "required here")
                .with_value("program", self.program.name())
                .with_value("names", names),
        )
    }

    /// Which spelling `torch.distributed.launch` passes depends on the release, so either will do unless that is known.
    fn rank_flag(&self, launches: &Launches<'_>) -> Option<Diagnosis> {
        let (added, launcher) = (self.layout.launch.added_flag()?, self.layout.launcher?);
        if self.parser.style != Style::Argparse || self.parser.members.is_open || self.parser.takes_remainder {
            return None;
        }
        let takes = |flag: &str| self.parser.flags.iter().flat_map(|it| &it.spellings).any(|it| it.starts_with(flag));
        let is_recent = || {
            let torch = launches.environment("torch").and_then(|environment| environment.distribution("torch"));
            torch.is_some_and(|torch| !torch.version.starts_with("1."))
        };
        if takes(added) || (launcher.name == "torchrun" && takes("--local_rank") && !is_recent()) {
            return None;
        }
        let program = self.program.name();
        let why = format!("{} gives each process `{added}`, which {program} does not declare.", launcher.word.text());
        let diagnosis = finding(RuleId::FlagUnknown, &launcher.word.span(), format!("adds {added}")).caused_by(why);
        Some(
            diagnosis
                .marking(Related, &self.layout.launch.target.span(), "does not take it")
                .with_value("program", program)
                .with_value("name", added),
        )
    }
}
