//! Imports, attributes and keywords that the installed library no longer has, found with no log.
//!
//! The release history names the few suspects of a file, and the project's environment then confirms each.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, PoisonError};

use firstfault_python::definitions::{Definition, ImportedName, Resolver, imports_on};
use firstfault_python::{CallSyntax, Expression, Module, Project, Site, StatementKind};
use rayon::prelude::*;
use regex::Regex;

use super::verdict::{self, Filling, Request};
use super::{imports, names};
use crate::edits::written::Written;
use crate::evidence::libraries::{Api, Environment, Search, Standing};
use crate::inputs::Inputs;
use crate::investigation::{Certainty, Diagnosis};
use crate::knowledge::api_history::{self, Kind, Package};

/// A name that some release has removed.
#[derive(Debug)]
pub struct Suspect {
    /// The module, or the call.
    owner: String,
    name: String,
    usage: Usage,
}

#[derive(Debug)]
enum Usage {
    /// With the other names of its statement.
    Import(Vec<ImportedName>),
    Attribute(Site),
    Keyword(CallSyntax),
}

pub fn find(inputs: Inputs<'_>) -> Vec<Diagnosis> {
    let Inputs { storage, environments, roots, .. } = inputs;
    let Some(environment) = Environment::of_project(Search { storage, hints: environments, roots, frames: &[] }) else {
        return Vec::new();
    };
    let (project, mut found) = (&inputs.sources.project, Vec::new());
    let (mut releases, mut apis) = (HashMap::new(), HashMap::new());
    let cleared = || inputs.cache.cleared_suspects.lock().unwrap_or_else(PoisonError::into_inner);
    let modules = Vec::from_iter(project.modules().filter(|module| inputs.is_checked(module.path())));
    let cache = &inputs.cache.suspects;
    let suspects_in = |history: &mut History, module: &&Arc<Module>| {
        cache.get(module.path(), module.text(), || history.suspects_in(module).into())
    };
    // Each share looks the common names up anew, so there are few shares.
    let share = modules.len() / (4 * rayon::current_num_threads()) + 1;
    let suspects: Vec<_> = modules.par_iter().with_min_len(share).map_init(History::default, suspects_in).collect();
    for (module, suspects) in modules.into_iter().zip(suspects) {
        for suspect in suspects.iter() {
            let package = suspect.owner.split('.').next().unwrap_or_default();
            let release = || {
                let installed =
                    environment.distribution(package).filter(|_| environment.serves_project(package, roots))?;
                Some(format!("{} {}", environment.store_of(package)?.display(), installed.version))
            };
            let Some(release) = releases.entry(package.to_owned()).or_insert_with(release) else { continue };
            // Reading the library is dear, and its answer stands until another release is installed.
            let question = format!("{release} {:?} {} {}", suspect.kind(), suspect.owner, suspect.name);
            if cleared().contains(&question) || !suspect.is_the_librarys(module, project) {
                continue;
            }
            let api = apis.entry((suspect.kind() == Kind::Call, suspect.owner.clone()));
            let api = api.or_insert_with(|| Api::of_path(suspect.kind(), &suspect.owner, Some(&environment)));
            let is_gone = api.standing(&suspect.name) == Standing::Rejected && api.has_removed(&suspect.name);
            if is_gone && !environment.may_shim(&suspect.owner, &suspect.name) {
                found.extend(suspect.diagnosis(api, project));
            } else {
                cleared().insert(question);
            }
        }
    }
    found
}

/// What the history alone says of each module and call, looked up once.
#[derive(Default)]
struct History(HashMap<(bool, String), Api<'static>>);

impl History {
    fn has_removed(&mut self, kind: Kind, owner: &str, name: &str) -> bool {
        let api =
            self.0.entry((kind == Kind::Call, owner.to_owned())).or_insert_with(|| Api::of_path(kind, owner, None));
        // transformers 5 lists no `...Fast` class, and still hands out the plain one for each.
        let is_aliased = kind == Kind::Module && owner.starts_with("transformers") && name.ends_with("Fast");
        !is_aliased && api.has_removed(name)
    }

    /// The first part of a dotted path that has been removed from the module before it.
    fn removed_part<'p>(&mut self, path: &'p str) -> Option<(&'p str, &'p str)> {
        let mut parts = path
            .match_indices('.')
            .map(|(dot, _)| (&path[..dot], path[dot + 1..].split('.').next().unwrap_or_default()));
        parts.find(|(owner, name)| self.has_removed(Kind::Module, owner, name))
    }

    fn suspects_in(&mut self, module: &Arc<Module>) -> Vec<Suspect> {
        if !Package::all().any(|package| module.text().contains(package.name())) {
            return Vec::new();
        }
        let (whole, mut found, mut bound) = (Site::whole(module), Vec::new(), HashMap::new());
        let suspect = |(owner, name): (&str, &str), usage| Suspect { owner: owner.into(), name: name.into(), usage };
        for statement in imports_on(&whole).chunk_by(|a, b| a.statement == b.statement) {
            for imported in statement {
                let path = imported.from.iter().chain([&imported.name]).map(Site::text).collect::<Vec<_>>().join(".");
                if Package::of(&path).is_none() {
                    continue;
                }
                if let Some(removed) = self.removed_part(&path) {
                    found.push(suspect(removed, Usage::Import(statement.to_vec())));
                }
                // `import a.b` binds `a`.
                let alias = imported.whole.text().rsplit(char::is_whitespace).next().unwrap_or_default();
                let top = alias.split('.').next().unwrap_or_default();
                bound.insert(top.to_owned(), if top == alias { path } else { top.to_owned() });
            }
        }
        let path_of = |site: &Site| {
            let first = site.text().split('.').next()?;
            let is_dotted = site.text().chars().all(|letter| letter.is_alphanumeric() || "._".contains(letter));
            Some(format!("{}{}", bound.get(first).filter(|_| is_dotted)?, &site.text()[first.len()..]))
        };
        for (site, expression) in whole.expressions() {
            if let Expression::Attribute { owner, name } = expression
                && let Some(owner) = path_of(&owner).filter(|owner| self.has_removed(Kind::Module, owner, &name))
            {
                found.push(suspect((&owner, &name), Usage::Attribute(site)));
            }
        }
        for call in whole.calls().into_iter().filter(|call| !call.keywords.is_empty()) {
            let Some(path) = path_of(&call.callee) else { continue };
            let path = if api_history::is_class(&path) { format!("{path}.__init__") } else { path };
            for (name, _) in call.keywords.iter().filter(|(name, _)| self.has_removed(Kind::Call, &path, name)) {
                found.push(suspect((&path, name), Usage::Keyword(call.clone())));
            }
        }
        found.retain(|suspect| !is_guarded(suspect.site()));
        found
    }
}

/// Whether the code around a site is ready for other releases: it catches errors, or looks at what is installed.
fn is_guarded(site: &Site) -> bool {
    static TEST: LazyLock<Regex> = LazyLock::new(|| {
        let signs = r"(?i:version|_ver\b|available|at_least|greater|legacy)|hasattr|signature|find_spec|TYPE_CHECKING|\b_?[A-Z]+_[A-Z0-9_]+\s*:|\bis_(?:torch|transformers|new|old)";
        Regex::new(&format!(r"\b(?:if|elif|match)\b.*(?:{signs})|(?m:^\s*(?:if|elif) \($)")).expect("a valid pattern")
    });
    let around = site.statements();
    let catches = |text: &str| {
        text.starts_with("try")
            || (text.starts_with("with")
                && text.lines().take(1).any(|line| line.contains("suppress") || line.contains("raises")))
    };
    // In a function, an earlier test may have returned.
    let function = around.iter().find(|it| matches!(it.kind, StatementKind::Definition { is_class: false, .. }));
    let returns_early = function.is_some_and(|function| {
        let earlier = function.body.iter().filter(|statement| statement.range.end <= site.range.start);
        earlier.map(Site::text).any(|text| TEST.is_match(text) && (text.contains("return") || text.contains("raise")))
    });
    let tests = |statement: &firstfault_python::Statement| match statement.kind {
        StatementKind::Definition { .. } | StatementKind::Loop | StatementKind::With { .. } => false,
        StatementKind::If { ref test, .. } if test.text().contains("__main__") => false,
        _ => TEST.is_match(statement.site.text()),
    };
    returns_early || around.iter().any(|statement| catches(statement.site.text()) || tests(statement))
}

impl Suspect {
    fn kind(&self) -> Kind {
        if matches!(self.usage, Usage::Keyword(_)) { Kind::Call } else { Kind::Module }
    }

    fn site(&self) -> &Site {
        match &self.usage {
            Usage::Import(names) => &names[0].name,
            Usage::Attribute(site) => site,
            Usage::Keyword(call) => &call.callee,
        }
    }

    /// The project may have its own package of that name, bind the name anew, or put back what was removed.
    fn is_the_librarys(&self, module: &Module, project: &Project) -> bool {
        let resolver = Resolver::new(project);
        let definition = match self.usage {
            Usage::Import(_) => resolver.dotted(&self.owner, module.path()),
            _ => resolver.written(self.site()),
        };
        let restoring =
            format!("{}.{} = ", self.owner.rsplit('.').next().unwrap_or_default().replace("numpy", ""), self.name);
        matches!(definition, Some(Definition::Outside(path)) if Package::of(&path) == Package::of(&self.owner))
            && !project.modules().any(|module| module.has_word(&restoring))
    }

    fn diagnosis(&self, api: &Api<'_>, project: &Project) -> Option<Diagnosis> {
        let request = Request { subject: &self.owner, name: &self.name, prefix: "" };
        let mut diagnosis = verdict::for_user(request, api)?;
        match &self.usage {
            Usage::Keyword(call) => {
                return super::rejected(call.name(), "", &self.name, Written::keywords_of(call), api, project);
            }
            Usage::Import(names) => imports::mend(&mut diagnosis, request, names, api),
            Usage::Attribute(site) => {
                diagnosis.mark([(
                    names::last_name(site, &self.name).span(),
                    verdict::label(request, &api.lack(&self.name)),
                )]);
                diagnosis.fixes.extend(names::attribute_change(request, Some(site), api));
            }
        }
        if diagnosis.marks.is_empty() {
            diagnosis.mark([(
                self.site().statement()?.site.span().first_line(),
                verdict::label(request, &api.lack(&self.name)),
            )]);
        }
        // The other names of an import statement that are gone are marked too, and have findings of their own.
        diagnosis.marks.truncate(1);
        let anchor = diagnosis.marks[0].file.span(diagnosis.marks[0].range.clone());
        Some(Diagnosis { anchor, certainty: Certainty::Proven, ..diagnosis })
    }
}
