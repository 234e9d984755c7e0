//! Which release of a library added or removed a name, and what replaced it.
//!
//! `scripts/api-history` generates one packed table for each package, which is unpacked when it is first asked about.
//! [`Record::of`] gives the members that a module, class or call has had, each with the [`Releases`] that have it.

mod releases;
mod replacements;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use releases::{Gap, Package, Release, Releases};
pub use replacements::Replacement;
use table::Owner;

/// A class's bases are followed this deep.
const MOST_ANCESTORS: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Its members are the names that can be imported from it.
    Module,
    Class,
    /// A function or method, whose members are its keywords. A constructor is `Class.__init__`.
    Call,
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The releases that have the module, class or call itself.
    pub exists: Releases,
    /// With those that it inherits, perhaps from another package.
    pub members: BTreeMap<&'static str, Member>,
    /// The releases in which it takes any keyword.
    pub open: Releases,
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub releases: Releases,
    /// The paths of the modules, classes or calls that declare it.
    homes: Vec<&'static str>,
    /// The new name that a `deprecate_kwarg` decorator gave.
    renamed: Option<&'static str>,
}

impl Record {
    /// `None` if the tables know nothing by that path. A class or call may be named through any module that has it.
    pub fn of(kind: Kind, path: &str) -> Option<Self> {
        let (package, owner) = locate(kind, path)?;
        let mut record = Self { exists: Releases::only(package, owner.releases), ..Self::default() };
        record.add(package, owner, owner.releases, 0);
        Some(record)
    }

    /// The releases that have it, without the cost of listing its members.
    pub fn existence(kind: Kind, path: &str) -> Releases {
        locate(kind, path).map(|(package, owner)| Releases::only(package, owner.releases)).unwrap_or_default()
    }

    pub fn merge(&mut self, other: Self) {
        self.exists.add(other.exists);
        self.open.add(other.open);
        for (name, theirs) in other.members {
            let ours = self.members.entry(name).or_default();
            ours.releases.add(theirs.releases);
            ours.homes.extend(theirs.homes);
            ours.renamed = ours.renamed.or(theirs.renamed);
        }
    }

    pub fn releases_with(&self, name: &str) -> Releases {
        self.members.get(name).map(|member| member.releases).unwrap_or_default()
    }

    /// What to use in place of a member that is gone.
    pub fn replacement(&self, name: &str) -> Option<Replacement> {
        let member = self.members.get(name)?;
        let curated = |key: &str| member.homes.iter().find_map(|home| replacements::find(home, key));
        let declared = || member.renamed.map(|new| Replacement { renamed: Some(new.into()), ..Replacement::default() });
        curated(name).or_else(declared).or_else(|| curated("*"))
    }

    fn add(&mut self, package: Package, owner: &'static Owner, within: u128, depth: usize) {
        for line in owner.lines() {
            let mask = line.releases & within;
            if mask == 0 {
                continue;
            }
            if line.name == "**" {
                self.open.add(Releases::only(package, mask));
            } else if let Some(base) = line.name.strip_prefix('^') {
                match locate(owner.kind, base).filter(|_| depth < MOST_ANCESTORS) {
                    Some((theirs, base)) => {
                        self.add(theirs, base, if theirs == package { mask } else { !0 }, depth + 1)
                    }
                    None => self.open.add(Releases::only(package, mask)),
                }
            } else {
                let member = self.members.entry(line.name).or_default();
                member.releases.add(Releases::only(package, mask));
                member.homes.push(owner.path);
                member.renamed = member.renamed.or(line.renamed);
            }
        }
    }
}

/// The path under which the tables have it: `pytorch_lightning` is the same code as `lightning.pytorch`.
fn in_tables(path: &str) -> String {
    match path.strip_prefix("pytorch_lightning") {
        Some(rest) => format!("lightning.pytorch{rest}"),
        None => path.to_owned(),
    }
}

fn locate(kind: Kind, path: &str) -> Option<(Package, &'static Owner)> {
    let package = Package::of(path)?;
    let (table, path) = (package.table(), in_tables(path));
    if let Some(exact) = table.get(kind, &path) {
        return Some((package, exact));
    }
    if kind == Kind::Module {
        return None;
    }
    let parts: Vec<&str> = path.split('.').collect();
    let is_method = kind == Kind::Call && parts.len() > 2 && is_class(parts[parts.len() - 2]);
    let name = parts[parts.len() - 1 - usize::from(is_method)..].join(".");
    let shared = |owner: &Owner| owner.path.split('.').zip(&parts).take_while(|(a, b)| a == *b).count();
    let nearest = table.named(kind, &name).min_by_key(|owner| (std::cmp::Reverse(shared(owner)), owner.path.len()))?;
    Some((package, nearest))
}

/// By the convention for the last part of a dotted name.
pub fn is_class(path: &str) -> bool {
    path.rsplit('.').next().unwrap_or(path).trim_start_matches('_').starts_with(char::is_uppercase)
}

/// The paths of a package's classes or calls that an error message would call by this name, such as `Trainer.train`.
pub fn paths_named(package: Package, kind: Kind, name: &str) -> Vec<&'static str> {
    let mut paths: Vec<_> = package.table().named(kind, name).map(|owner| owner.path).collect();
    paths.sort_by_key(|path| path.len());
    paths
}

/// A keyword that the calls under a path took through `**kwargs`: the releases that did, and what replaced it.
pub fn unsigned_keyword(call: &str, name: &str) -> Option<(Releases, Replacement)> {
    let (package, replacement) = (Package::of(call)?, replacements::find(call, name)?);
    let removed = Releases::since(package, replacement.removed.as_deref()?);
    Some((Releases::only(package, package.table().all()).without(removed), replacement))
}

/// The module from which to import a name in all the releases among `possible`, if only one module defines it.
pub fn home_of(package: Package, name: &str, possible: Releases) -> Option<&'static str> {
    let wanted = possible.mask(package);
    let holders = package.table().modules_with(name);
    let mut definers = holders.iter().filter(|(_, line)| !line.is_imported && line.releases & wanted != 0);
    let ((definer, _), None) = (definers.next()?, definers.next()) else { return None };
    let is_above =
        |module: &str| definer.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let lasting = holders.iter().filter(|(module, line)| is_above(module) && line.releases & wanted == wanted);
    lasting.map(|(module, _)| *module).min_by_key(|module| module.len()).filter(|module| !module.contains("._"))
}
