//! What a program's command line takes, by argparse, `HfArgumentParser` or tyro.
//!
//! [`entry`] finds the call that parses it. From there [`argparse`] follows the parser back to where it is made, and to
//! every place that adds to it, and [`dataclasses`] reads the classes that declare flags. A parser that passes through
//! code which cannot be read is open: it may have flags that are not in sight.

mod argparse;
mod dataclasses;
mod entry;
mod given;

use std::sync::Arc;

use firstfault_python::definitions::{Members, Resolver};
use firstfault_python::{Expression, Module, Project, Site};

pub(super) use dataclasses::dataclass_keys;
pub use given::{Given, Meaning};

#[derive(Debug, Default)]
pub struct Parser {
    pub style: Style,
    pub flags: Vec<Flag>,
    /// The long flags without their dashes, and the library classes that add their own.
    pub members: Members,
    /// Flags that begin with one of these are not in sight.
    pub open_prefixes: Vec<String>,
    /// `None` when their number is not fixed.
    pub positionals: Option<Vec<Site>>,
    /// A positional argument takes all that follows it.
    pub takes_remainder: bool,
    pub allows_prefixes: bool,
    pub file: Option<SettingsFile>,
    /// Those that it was read from.
    pub(super) modules: Vec<Arc<Module>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Argparse,
    HuggingFace,
    Tyro,
}

/// A YAML or JSON file whose keys stand for flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingsFile {
    /// TRL's `--config`, whose values are converted as those of flags are.
    Defaults { rejects_unknown_keys: bool },
    /// The only argument, in place of all flags.
    Whole { rejects_unknown_keys: bool },
}

#[derive(Clone, Debug)]
pub struct Flag {
    /// With their dashes.
    pub spellings: Vec<String>,
    pub site: Site,
    pub takes: Takes,
    pub kind: ValueKind,
    /// Empty when any value will do, or they are not in sight.
    pub choices: Vec<String>,
    pub is_required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    One,
    AtMostOne,
    Many,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Text,
    Integer,
    Float,
    /// `type=bool`, for which any text but the empty one is true.
    Truthy,
    Other,
}

impl Parser {
    /// `modules` are the script and those that it imports. `None` unless one parser is sure to see the whole command line.
    pub fn of(modules: &[Arc<Module>], resolver: &Resolver<&Project>) -> Option<Self> {
        let entry = entry::find(modules, resolver)?;
        let mut parser = match entry.call.name() {
            "cli" => dataclasses::of_tyro(&entry.call, resolver)?,
            _ => argparse::read(&entry, resolver)?,
        };
        let callers = entry.callers.iter().chain([&entry.call]).map(|call| &call.site);
        let sites = parser.flags.iter().map(|flag| &flag.site).chain(callers);
        parser.modules.extend(sites.map(|site| site.module.clone()).collect::<Vec<_>>());
        parser.modules.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let rewrites = |module: &Arc<Module>| entry::rewrites_command_line(module);
        (!rewrites(&modules[0]) && !parser.modules.iter().any(rewrites)).then_some(parser)
    }

    /// The one flag that this one merely lengthens, or is the end of.
    pub fn shortened(&self, name: &str) -> Option<&str> {
        crate::knowledge::spelling::shortened(name, self.flags.iter().filter_map(|flag| flag.name().strip_prefix("--")))
    }

    fn add(&mut self, flag: Flag) {
        let long = flag.spellings.iter().filter_map(|spelling| spelling.strip_prefix("--"));
        self.members.names.extend(long.map(str::to_owned));
        self.flags.push(flag);
    }

    /// For a parser of which not all is certain to apply: one of several, or one with subcommands.
    fn loosen(&mut self) {
        self.positionals = None;
        self.flags.iter_mut().for_each(|flag| flag.is_required = false);
    }
}

impl Flag {
    fn new(spelling: String, site: &Site, takes: Takes) -> Self {
        let (kind, choices) = (ValueKind::Other, Vec::new());
        Self { spellings: vec![spelling], site: site.clone(), takes, kind, choices, is_required: false }
    }

    pub fn name(&self) -> &str {
        self.spellings.iter().find(|spelling| spelling.starts_with("--")).unwrap_or(&self.spellings[0])
    }
}

/// The strings and whole numbers of a list that is written out, or none if it has anything else.
fn literals(list: &Site) -> Vec<String> {
    let items = match list.expression() {
        Some(Expression::Sequence(items)) => items,
        _ => return Vec::new(),
    };
    let literal = |item: &Site| item.string().or_else(|| Some(item.text().parse::<i64>().ok()?.to_string()));
    items.iter().filter(|item| item.text() != "None").map(literal).collect::<Option<_>>().unwrap_or_default()
}
