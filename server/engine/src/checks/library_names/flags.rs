//! Flags that `argparse` does not recognise, and flags and keys that `HfArgumentParser` does not use.

use std::sync::{Arc, LazyLock};

use firstfault_python::definitions::{Definition, Members};
use firstfault_python::{CallSyntax, Expression, Module, Site};
use regex::Regex;

use super::origins;
use super::verdict::{self, Filling, Request};
use super::{Scene, arguments};
use crate::catalogue::RuleId;
use crate::evidence::libraries::{Api, Lack, LibraryFrame};
use crate::investigation::Diagnosis;
use crate::knowledge::api_history::Kind;

const PARSERS: [&str; 2] = ["HfArgumentParser", "TrlParser"];
/// What is assumed where the parser's classes are not in sight.
const TRAINING_ARGUMENTS: &str = "transformers.TrainingArguments.__init__";
const TRL_MODEL_ARGUMENTS: &str = "trl.ModelConfig.__init__";

static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"(?<script>[\w.-]+\.py): error: unrecognized arguments|Some (?:(?<keys>keys)|specified arguments) are not used by the HfArgumentParser";
    Regex::new(&format!("(?:{forms}): (?<names>.+)")).expect("a valid pattern")
});

pub fn explain(scene: &Scene<'_>) -> Option<Diagnosis> {
    let message = MESSAGE.captures(scene.message)?;
    let dashes = if message.name("keys").is_some() { "" } else { "--" };
    let words = message["names"].split([' ', ',', '[', ']', '\'']).filter(|word| !word.is_empty());
    let mut failed: Vec<String> =
        words.filter_map(|word| Some(word.strip_prefix(dashes)?.split('=').next()?.to_owned())).collect();
    // The launcher adds this one, so it is in none of the user's files.
    if failed.iter().any(|name| name.replace('-', "_") == "local_rank") {
        return None;
    }
    failed.retain(|name| !name.is_empty());
    let name = failed.first()?;

    let script = match message.name("script") {
        Some(script) => Some(script_named(script.as_str(), scene)?),
        None => scene.lines.last().map(|line| line.module.clone()),
    };
    let modules = script.iter().chain(scene.lines.iter().map(|line| &line.module));
    let parser = Parser::in_modules(modules.collect(), message.name("script").is_none(), scene);
    let environment = scene.environment_for(&parser.members.outside);
    let mut api = Api::new(Kind::Call, parser.members.clone(), environment.as_ref());
    // The script has gained the flag since, or is not the one that ran.
    if failed.iter().all(|name| parser.members.names.contains(name)) {
        return None;
    }
    failed.iter().for_each(|name| api.saw_rejected(name));

    let in_job_script =
        script.as_ref().filter(|_| !dashes.is_empty()).map(|it| origins::in_job_scripts(name, it.path(), scene));
    // trl turns the keys of a configuration file into flags.
    let mut given = match in_job_script.filter(|given| !given.names.is_empty()) {
        Some(given) => given,
        None if parser.members.outside.is_empty() && message.name("script").is_some() => origins::Given::default(),
        None => origins::in_configs(name, &[], &api, scene),
    };
    given.is_all_tried = true;

    let subject = message.name("script").map_or("HfArgumentParser", |script| script.as_str());
    let request = Request { subject, name, prefix: dashes };
    let mut diagnosis = match parser.shortened(name).filter(|_| api.lack(name) == Lack::Foreign) {
        Some((meant, _)) => like_shorter_flag(request, meant, &given),
        None => arguments::explain(request, &failed, &given, &api, scene.rule, &scene.sources.project)?,
    };
    // A flag that is not in sight may be nearer still.
    let is_proven = diagnosis.is_proven() && !parser.members.is_open;
    diagnosis = diagnosis.proven_if(is_proven);
    let meant = parser.flags.iter().find(|(flag, _)| diagnosis.values.get("other") == Some(&request.spell(flag)));
    diagnosis.mark(meant.map(|(_, site)| (site.span(), "the script's flag".to_owned())));
    Some(diagnosis)
}

/// `--resume_from_checkpoint` where the script has `--resume`. They may differ in what they take, so nothing is edited.
fn like_shorter_flag(request: Request<'_>, meant: &str, given: &origins::Given) -> Diagnosis {
    let mut diagnosis = verdict::diagnosis(RuleId::NameMisspelt, false);
    let (old, new) = (request.spell(request.name), request.spell(meant));
    diagnosis.set("subject", request.subject);
    diagnosis.set("name", &old);
    diagnosis.set("other", &new);
    diagnosis.mark(given.find(request.name).map(|written| (written.span.clone(), format!("did you mean {new}?"))));
    let detail = format!("Write `{new}` in place of `{old}` where the job is launched, if it takes the same value.");
    diagnosis.fixes.push(verdict::fix("Use the script's own flag", detail, None));
    diagnosis
}

/// The only script of that name, or the only one of them that parses arguments.
pub fn script_named(name: &str, scene: &Scene<'_>) -> Option<Arc<Module>> {
    let named = scene.sources.project.modules().filter(|module| module.path().ends_with(name));
    let mut parsing = named.filter(|module| module.text().contains("parse"));
    let only = parsing.next()?;
    parsing.next().is_none().then(|| only.clone())
}

/// What a program's parsers accept.
#[derive(Default)]
struct Parser {
    members: Members,
    /// Those of `add_argument`, without their dashes.
    flags: Vec<(String, Site)>,
}

impl Parser {
    fn in_modules(mut modules: Vec<&Arc<Module>>, is_hugging_face: bool, scene: &Scene<'_>) -> Self {
        let mut parser = Self::default();
        modules.sort_by_key(|module| module.path());
        modules.dedup_by_key(|module| module.path());
        let mut has_dataclasses = false;
        for call in modules.into_iter().flat_map(|module| Site::whole(module).calls()) {
            let callee = call.callee.text().rsplit('.').next().unwrap_or_default();
            if callee == "add_argument" {
                parser.add_flags(&call);
            } else if PARSERS.contains(&callee) {
                has_dataclasses = true;
                call.argument(0, "dataclass_types").inspect(|classes| parser.add_dataclasses(classes, scene));
            } else if is_given_parser(&call) {
                parser.members.is_open = true;
            }
        }
        if is_hugging_face && !has_dataclasses {
            parser.members.outside.push(TRAINING_ARGUMENTS.to_owned());
            let is_trls = scene.frames.iter().filter_map(LibraryFrame::of).any(|frame| frame.package() == "trl");
            parser.members.outside.extend(is_trls.then(|| TRL_MODEL_ARGUMENTS.to_owned()));
        }
        parser.members.is_open |= !has_dataclasses && (is_hugging_face || parser.flags.is_empty());
        parser
    }

    fn add_flags(&mut self, call: &CallSyntax) {
        for argument in &call.positional {
            let Some(spelling) = argument.string() else {
                self.members.is_open = true;
                continue;
            };
            if let Some(name) = spelling.strip_prefix("--") {
                self.members.names.insert(name.to_owned());
                self.flags.push((name.to_owned(), argument.clone()));
            }
        }
    }

    fn add_dataclasses(&mut self, classes: &Site, scene: &Scene<'_>) {
        let classes = match scene.resolver.written(classes) {
            Some(Definition::Variable(Some(value))) => value,
            _ => classes.clone(),
        };
        let classes = if let Some(Expression::Sequence(each)) = classes.expression() { each } else { vec![classes] };
        for class in classes {
            match scene.resolver.written(&class) {
                Some(Definition::Outside(path)) => self.members.outside.push(format!("{path}.__init__")),
                Some(class) => {
                    let members = scene.resolver.keywords(&class);
                    self.members.names.extend(members.names);
                    self.members.outside.extend(members.outside);
                    self.members.is_open |= members.is_open;
                }
                None => self.members.is_open = true,
            }
        }
    }

    /// The one flag that this one merely lengthens, or is the end of.
    fn shortened(&self, name: &str) -> Option<(&str, &Site)> {
        let meant = crate::knowledge::spelling::shortened(name, self.flags.iter().map(|(flag, _)| flag.as_str()))?;
        self.flags.iter().find(|(flag, _)| flag == meant).map(|(_, site)| (meant, site))
    }
}

/// Such as `deepspeed.add_config_arguments(parser)`, which adds flags that are not in sight.
fn is_given_parser(call: &CallSyntax) -> bool {
    call.keyword("parents").is_some() || call.positional.iter().any(|it| it.is_name() && it.text().ends_with("parser"))
}
