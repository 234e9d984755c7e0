//! The names that one module, class or call accepts in the environment that ran a job.
//!
//! Without that environment, the failure itself narrows the releases down: one that rejects `overwrite_output_dir` is
//! transformers 5 or later, so it rejects `evaluation_strategy` too.

use std::collections::BTreeSet;

use firstfault_python::definitions::Members;

use super::environment::{Environment, Fit};
use crate::knowledge::api_history::{self, Gap, Kind, Package, Record, Release, Releases, Replacement};
use crate::knowledge::spelling::slip_for;

pub struct Api<'a> {
    kind: Kind,
    /// What the user's own code declares, and the library paths that it leads to.
    own: Members,
    record: Record,
    /// Whether the history has all of those paths.
    is_recorded: bool,
    environment: Option<&'a Environment<'a>>,
    installed: Option<Members>,
    /// The releases that may have run.
    possible: Releases,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Accepted,
    Rejected,
    /// Some of the releases that may have run have it, and some do not.
    Depends,
    Unknown,
}

/// Why a name is not there.
#[derive(Clone, Debug, PartialEq)]
pub enum Lack {
    /// With `or_too_old`, what ran may instead be older than that first release to have it.
    Removed {
        release: Release,
        or_too_old: Option<Release>,
        replacement: Replacement,
    },
    TooNew {
        release: Release,
        older_name: Option<String>,
    },
    Misspelt(String),
    /// Nothing like it is there, or ever was.
    Foreign,
}

impl<'a> Api<'a> {
    pub fn new(kind: Kind, own: Members, environment: Option<&'a Environment<'a>>) -> Self {
        let (mut record, mut is_recorded) = (Record::default(), true);
        for path in &own.outside {
            match Record::of(kind, path) {
                Some(found) => record.merge(found),
                None => is_recorded = false,
            }
        }
        let mut api =
            Self { kind, own, record, is_recorded, environment: None, installed: None, possible: Releases::ANY };
        api.read(environment);
        api
    }

    /// For what a library defines.
    pub fn of_path(kind: Kind, path: &str, environment: Option<&'a Environment<'a>>) -> Self {
        Self::new(kind, Members { outside: vec![path.to_owned()], ..Members::default() }, environment)
    }

    fn read(&mut self, environment: Option<&'a Environment<'a>>) {
        (self.environment, self.possible) = (environment, Releases::ANY);
        self.installed =
            environment.and_then(|environment| installed_members(self.kind, &self.own.outside, environment));
        let mut involved = self.record.exists;
        self.record.members.values().for_each(|member| involved.add(member.releases));
        for package in involved.packages() {
            if let Some(version) = self.version_of(package) {
                self.possible.narrow_to(Releases::at(package, &version));
            }
        }
        self.possible.narrow_to(self.record.exists);
    }

    /// Takes in that the job failed on this name. An environment that has the name is not the one that ran it.
    pub fn saw_rejected(&mut self, name: &str) {
        let having = self.releases_with(name);
        let is_installed = match &self.installed {
            Some(installed) => installed.names.contains(name),
            None => self.possible.are_all_in(having),
        };
        if is_installed {
            self.read(None);
        }
        self.possible.rule_out(having);
    }

    pub fn saw_accepted(&mut self, name: &str) {
        let having = self.releases_with(name);
        if having.packages().count() == 1 && !self.own.names.contains(name) {
            self.possible.narrow_to(having);
        }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The environment, unless the failure showed that it is another one.
    pub fn environment(&self) -> Option<&'a Environment<'a>> {
        self.environment
    }

    /// Whether the names come from the very code that ran.
    pub fn is_proven(&self) -> bool {
        let ran = self.environment.is_some_and(|environment| environment.fit == Fit::Ran);
        self.own.outside.is_empty() || (ran && self.installed.is_some())
    }

    /// The library paths that it stands for.
    pub fn paths(&self) -> &[String] {
        &self.own.outside
    }

    /// The name by which the package is installed, which for lightning may be either of two.
    pub fn installed_name(&self, package: Package) -> &str {
        let mut tops = self.own.outside.iter().filter_map(|path| path.split('.').next());
        tops.find(|top| Package::of(top) == Some(package)).unwrap_or(package.name())
    }

    pub fn version_of(&self, package: Package) -> Option<String> {
        Some(self.environment?.distribution(self.installed_name(package))?.version)
    }

    pub fn has_history_of(&self, name: &str) -> bool {
        !self.releases_with(name).is_empty()
    }

    fn unsigned(&self, name: &str) -> Option<(Releases, Replacement)> {
        let calls =
            self.own.outside.iter().filter(|_| self.kind == Kind::Call && !self.record.members.contains_key(name));
        calls.into_iter().find_map(|call| api_history::unsigned_keyword(call, name))
    }

    fn releases_with(&self, name: &str) -> Releases {
        let mut releases =
            self.unsigned(name).map_or_else(|| self.record.releases_with(name), |(releases, _)| releases);
        for module in self.own.outside.iter().filter(|_| self.kind == Kind::Module) {
            releases.add(Record::existence(Kind::Module, &format!("{module}.{name}")));
        }
        releases
    }

    pub fn standing(&self, name: &str) -> Standing {
        let (having, possible) = (self.releases_with(name), self.possible);
        if self.own.names.contains(name) {
            return Standing::Accepted;
        }
        let lacking = |is_open: bool| if is_open || self.own.is_open { Standing::Unknown } else { Standing::Rejected };
        match &self.installed {
            Some(installed) if installed.names.contains(name) => Standing::Accepted,
            // A lazy module's names, and those that pass through `**kwargs`, are better known to the history.
            Some(installed) if !installed.is_open => lacking(false),
            _ if possible.are_all_in(having) => Standing::Accepted,
            _ if possible.are_any_in(having) => Standing::Depends,
            _ if self.kind != Kind::Call && having.is_empty() => Standing::Unknown,
            _ => lacking(!self.is_recorded || possible.are_any_in(self.record.open)),
        }
    }

    /// Whether `new` does the job of `old`, whichever of the possible releases ran.
    pub fn can_rename(&self, old: &str, new: &str) -> bool {
        let mut possible = self.possible;
        // Nobody passes a name to a release from before it existed, and expects it to work.
        if let Lack::Removed { release, replacement, .. } = self.lack(old) {
            possible = possible.not_before(self.releases_with(old));
            if replacement.since.is_some_and(|since| !possible.are_all_in(Releases::since(release.package, &since))) {
                return false;
            }
            if self.unsigned(old).is_some() {
                return true;
            }
        }
        self.standing(new) == Standing::Accepted
            || (self.standing(new) == Standing::Depends && possible.are_all_in(self.releases_with(new)))
    }

    /// Whether [`Self::lack`] is a removal, which is quicker to say.
    pub fn has_removed(&self, name: &str) -> bool {
        matches!(self.possible.gap_to(self.releases_with(name)), Some(Gap::Removed { .. }))
    }

    pub fn lack(&self, name: &str) -> Lack {
        match self.possible.gap_to(self.releases_with(name)) {
            Some(Gap::Removed { release, or_too_old }) => {
                let replacement = self.record.replacement(name).or(self.unsigned(name).map(|(_, it)| it));
                Lack::Removed { release, or_too_old, replacement: replacement.unwrap_or_default() }
            }
            Some(Gap::Added(release)) => {
                let became_this = |old: &&&str| {
                    self.record
                        .replacement(old)
                        .is_some_and(|it| it.renamed.as_deref() == Some(name) && it.since.is_none())
                };
                Lack::TooNew {
                    release,
                    older_name: self.record.members.keys().find(became_this).map(|old| old.to_string()),
                }
            }
            None if self.has_history_of(name) => Lack::Foreign,
            None => slip_for(name, self.names()).map_or(Lack::Foreign, |meant| Lack::Misspelt(meant.to_owned())),
        }
    }

    /// The module of the same package that has a name now.
    pub fn new_home(&self, name: &str) -> Option<&str> {
        self.new_home_of(self.own.outside.first()?, name)
    }

    /// The same for a name of another module, such as a submodule that is gone.
    pub fn new_home_of(&self, module: &str, name: &str) -> Option<&str> {
        let had_it = Record::of(Kind::Module, module)?.releases_with(name);
        let home = api_history::home_of(Package::of(module)?, name, self.possible.not_before(had_it))?;
        // Each model's file has helpers of its own, which are not each other's.
        let is_namesake = module.split('.').count() > 3
            && home.split('.').count() > 3
            && module.rsplit('.').next() != home.rsplit('.').next();
        (!had_it.is_empty() && !is_namesake && home != module).then_some(home)
    }

    pub fn replacement(&self, name: &str) -> Option<Replacement> {
        self.record.replacement(name)
    }

    /// All that it may have.
    pub fn names(&self) -> BTreeSet<&str> {
        let is_whole = self.installed.as_ref().is_some_and(|installed| !installed.is_open);
        let recorded = self.record.members.iter().filter(|(_, it)| !is_whole && self.possible.are_any_in(it.releases));
        let declared = self.installed.iter().flat_map(|installed| &installed.names).chain(&self.own.names);
        declared.map(String::as_str).chain(recorded.map(|(name, _)| *name)).collect()
    }
}

fn installed_members(kind: Kind, paths: &[String], environment: &Environment<'_>) -> Option<Members> {
    let mut all = Members::default();
    for path in paths {
        let members = match kind {
            Kind::Call => environment.resolver.keywords(&environment.definition(path.trim_end_matches(".__init__"))?),
            Kind::Class | Kind::Module => environment.resolver.attributes(&environment.definition(path)?),
        };
        all.is_open |= members.is_open || !members.outside.is_empty();
        all.names.extend(members.names);
        for call in members.decorators.iter().filter_map(|decorator| decorator.call()) {
            let old_name = call.argument(0, "old_name").filter(|_| call.callee.text().ends_with("deprecate_kwarg"));
            all.names.extend(old_name.map(|old| old.text().trim_matches(['"', '\'']).to_owned()));
        }
    }
    Some(all)
}
