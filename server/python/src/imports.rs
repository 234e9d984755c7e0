//! What a file imports, as far as an edit needs to know.

use ruff_python_ast::{Expr, Stmt};
use ruff_text_size::Ranged;

use crate::site::Site;

/// Common modules of the standard library, whose imports stand before all others.
const STANDARD: &str = "__future__ argparse collections contextlib copy dataclasses datetime decimal fractions functools \
    glob itertools json logging math os pathlib pickle random re shutil sys tempfile time types typing";

/// One name that an import statement binds.
pub(crate) struct Binding {
    /// How the file spells it: `dist`, or `torch.distributed` after a plain `import torch.distributed`.
    pub(crate) spelling: String,
    pub(crate) dotted: String,
    pub(crate) alias: Site,
    pub(crate) statement: Site,
    /// The module of a `from` import.
    pub(crate) from: Option<String>,
}

/// The imports that are in force at a site: the file's top-level ones, and those of the blocks around it.
pub(crate) fn visible_at(site: &Site) -> Vec<Binding> {
    let around = site.walk().statements.into_iter().flat_map(|statement| match statement {
        Stmt::FunctionDef(function) => &function.body[..],
        Stmt::If(branch)
            if usize::from(branch.elif_else_clauses.first().map_or(branch.end(), Ranged::start)) > site.range.start =>
        {
            &branch.body[..]
        }
        _ => &[],
    });
    let is_earlier = |statement: &&Stmt| usize::from(statement.end()) <= site.range.start;
    let mut bindings = Vec::new();
    for statement in site.module.body().iter().chain(around).filter(is_earlier) {
        let (aliases, from) = match statement {
            Stmt::Import(import) => (&import.names, None),
            Stmt::ImportFrom(import) if import.level == 0 => {
                (&import.names, import.module.as_ref().map(ToString::to_string))
            }
            _ => continue,
        };
        bindings.extend(aliases.iter().map(|alias| Binding {
            spelling: alias.asname.as_ref().unwrap_or(&alias.name).to_string(),
            dotted: from.as_ref().map_or_else(|| alias.name.to_string(), |from| format!("{from}.{}", alias.name)),
            alias: Site::new(&site.module, alias.range().into()),
            statement: Site::new(&site.module, statement.range().into()),
            from: from.clone(),
        }));
    }
    bindings
}

/// The top-level statement after which a new import goes: the last of its kind from the same package, or failing
/// that the last import or the docstring. `None` means the top of the file.
pub(crate) fn place_for(site: &Site, package: &str, is_from: bool) -> Option<Site> {
    let body = site.module.body();
    let top_level: Vec<Binding> = visible_at(site)
        .into_iter()
        .filter(|binding| body.iter().any(|statement| usize::from(statement.start()) == binding.statement.range.start))
        .collect();
    let is_kin = |binding: &&Binding| binding.dotted.split('.').next() == Some(package);
    let is_alike = |binding: &&Binding| binding.from.is_some() == is_from;
    let is_docstring =
        |statement: &&Stmt| statement.as_expr_stmt().is_some_and(|it| matches!(*it.value, Expr::StringLiteral(_)));
    let mut bindings = top_level.iter();
    let neighbour = bindings.clone().filter(is_kin).rfind(is_alike).or_else(|| bindings.clone().rfind(is_kin));
    let is_standard = |name: &str| STANDARD.split(' ').any(|module| name.split('.').next() == Some(module));
    let neighbour =
        neighbour.or_else(|| bindings.rfind(|binding| !is_standard(package) || is_standard(&binding.dotted)));
    neighbour.map(|binding| binding.statement.clone()).or_else(|| {
        body.first().filter(is_docstring).map(|docstring| Site::new(&site.module, docstring.range().into()))
    })
}

impl Site {
    /// What this site's file imports under a name, as a module and perhaps its member.
    pub fn import_named(&self, spelling: &str) -> Option<(String, Option<String>)> {
        let end = self.module.text().len();
        let binding = visible_at(&Self::new(&self.module, end..end)).into_iter().find(|it| it.spelling == spelling)?;
        let member = binding.from.as_ref().and(binding.dotted.rsplit('.').next()).map(str::to_owned);
        Some((binding.from.unwrap_or(binding.dotted), member))
    }
}
