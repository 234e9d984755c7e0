//! Where the user wrote a name that a library was given, and how it is changed there.

use std::path::Path;
use std::rc::Rc;

use firstfault_launch::config::{Config, Node};
use firstfault_launch::shell::{self, Script, ShellCommand};
use firstfault_python::{CallSyntax, Expression, Project, Site};
use firstfault_text::{Patch, SourceText, Span, Withheld, lines, require};

use crate::evidence::source::{Sources, is_copy_of_run};

#[derive(Clone, Debug)]
pub struct Written {
    pub name: String,
    pub span: Span,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Place {
    /// `name=value` in the call itself, all of it.
    Keyword(Site),
    /// `"name": value` or `name=value`, in a dictionary that reaches the call through `**`.
    Item(Site),
    /// A key of this map.
    Key(Rc<Config>, Node),
    Flag(Rc<Script>, ShellCommand),
}

impl Written {
    pub fn keywords_of(call: &CallSyntax) -> Vec<Self> {
        let written = |(name, whole): (Site, Site)| Self {
            name: name.text().into(),
            span: name.span(),
            place: Place::Keyword(whole),
        };
        call.named_arguments().into_iter().map(written).collect()
    }

    /// All the flags of each command in a job script that gives the program this one. Names are without their dashes.
    pub fn flags_beside(name: &str, program: &Path, sources: &Sources) -> Vec<Vec<Self>> {
        let is_candidate =
            |path: &Path, text: &str| Script::is_script(path) && text.contains(name) && !is_copy_of_run(path);
        let mut launches = Vec::new();
        for (path, text) in sources.configs.iter().filter(|(path, text)| is_candidate(path, text)) {
            let script = Rc::new(Script::parse(&SourceText { path: path.clone(), text: text.clone() }));
            for command in &script.commands {
                let written = |flag: shell::Flag| Self {
                    name: flag.name.text().trim_start_matches('-').to_owned(),
                    span: flag.name.span(),
                    place: Place::Flag(script.clone(), command.clone()),
                };
                let flags = shell::flags(command.arguments_to(program).unwrap_or_default());
                launches.push(flags.into_iter().map(written).collect::<Vec<_>>());
            }
        }
        launches.retain(|flags| flags.iter().any(|flag| flag.name == name));
        launches
    }

    pub fn noun(&self) -> &'static str {
        match self.place {
            Place::Keyword(_) => "keyword",
            Place::Item(_) | Place::Key(..) => "key",
            Place::Flag(..) => "flag",
        }
    }

    pub fn rename(&self, new: &str, project: &Project) -> Result<Patch, Withheld> {
        // `args.batch_size` is how the code reads `--batch-size`.
        if new.replace('-', "_") != self.name {
            self.require_no_other_reader(project)?;
        }
        match &self.place {
            Place::Keyword(_) | Place::Item(_) => Ok(replacing(self.span.clone(), new)),
            Place::Key(config, map) => config.rename_key(map, &self.name, new),
            Place::Flag(script, command) => script.rename_flag(command, self.span.text(), &format!("--{new}")),
        }
    }

    pub fn remove(&self, project: &Project) -> Result<Patch, Withheld> {
        self.require_no_other_reader(project)?;
        match &self.place {
            Place::Keyword(whole) | Place::Item(whole) => {
                require(whole.calls_within().is_empty(), "its value comes from a call, which may do more")?;
                let file = whole.module.file();
                Ok(replacing(file.span(lines::list_item(&file.text, whole.range.clone())), ""))
            }
            Place::Key(config, map) => config.remove_key(map, &self.name),
            Place::Flag(script, command) => script.remove_flag(command, self.span.text()),
        }
    }

    /// A key or a flag may also be read by name, as in `config["training"]["max_seq_length"]` or `args.max_seq_length`.
    fn require_no_other_reader(&self, project: &Project) -> Result<(), Withheld> {
        if matches!(self.place, Place::Keyword(_)) {
            return Ok(());
        }
        if let Place::Key(config, _) = &self.place {
            let is_interpolated =
                ['.', '{'].iter().any(|lead| config.file.text.contains(&format!("{lead}{}}}", self.name)));
            require(!is_interpolated, &format!("another value of the file is made from `{}`", self.name))?;
        }
        let reads_it = |(site, expression): &(Site, Expression)| match expression {
            Expression::String(name) | Expression::Attribute { name, .. } => {
                *name == self.name
                    && !(site.module.path() == self.span.file.path && site.range.contains(&self.span.range.start))
            }
            _ => false,
        };
        let mut mentioning = project.modules().filter(|module| module.text().contains(&self.name));
        match mentioning.find_map(|module| Site::whole(module).expressions().into_iter().find(reads_it)) {
            Some((reader, _)) => Err(Withheld(format!("{} uses `{}` too", reader.span().place(), self.name))),
            None => Ok(()),
        }
    }
}

pub fn replacing(span: Span, text: &str) -> Patch {
    let mut patch = Patch::default();
    patch.replace(span, text);
    patch
}
