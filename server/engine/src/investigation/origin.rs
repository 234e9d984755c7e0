//! Follows a value back from the failing line, through assignments, attributes of `self` and the traceback's calls.
//! Where several values could reach a place, the trail ends there.

use std::sync::Arc;

use firstfault_python::{BindingKind, CallSyntax, Expression, Function, Module, NameBinding, Site, StatementKind};

use super::Failure;

const MOST_STEPS: usize = 12;
/// What programs call the object that holds their settings.
const SETTINGS_NAMES: [&str; 9] = ["cfg", "conf", "config", "configs", "hparams", "hp", "params", "settings", "opt"];
const OPTIONS_NAMES: [&str; 5] = ["args", "opt", "opts", "options", "flags"];

/// An `add_argument` call.
pub struct DeclaredOption {
    pub call: CallSyntax,
    /// Such as `--data-dir`.
    pub flag: String,
    /// Such as `data_dir`.
    pub attribute: String,
}

impl Failure<'_> {
    /// The earliest expression that is known to have the same value.
    pub fn origin(&self, site: &Site) -> Site {
        let trail = std::iter::successors(Some(site.clone()), |site| self.step_back(site));
        trail.take(MOST_STEPS).last().unwrap_or_else(|| site.clone())
    }

    fn step_back(&self, site: &Site) -> Option<Site> {
        let binding = match site.expression()? {
            Expression::Name => reaching(site)?,
            Expression::Attribute { .. } => only(bindings_of(site))?,
            _ => return None,
        };
        match binding.kind {
            BindingKind::Value(value) => Some(value),
            BindingKind::Parameter => self.argument_for(&binding.target),
            BindingKind::Other => None,
        }
    }

    /// What the function's caller passed for a parameter, or else its default.
    fn argument_for(&self, parameter: &Site) -> Option<Site> {
        let function = parameter.functions().pop()?;
        let lines: Vec<&Site> = self.confirmed_lines().collect();
        let entry = lines.windows(2).find(|pair| function.site.overlaps(pair[0]) && !function.site.overlaps(pair[1]));
        let is_constructor = function.name.text() == "__init__";
        let name = if is_constructor { function.class.as_deref()? } else { function.name.text() };
        let calls = match entry {
            Some(pair) if name == "forward" => {
                let calls = pair[1].calls().into_iter();
                calls.filter(|call| call.name() == name || built_as(&call.callee) == function.class).collect()
            }
            Some(pair) => pair[1].calls().into_iter().filter(|call| call.name() == name).collect(),
            // An object was built before the traceback began. If only one place builds it, that was the one.
            None if is_constructor => self.calls_named(name),
            None => return None,
        };
        let call = only(calls)?;
        let position = function.passed().iter().position(|it| it.name == *parameter)?;
        let declared = &function.passed()[position];
        let passed = call.argument(if declared.is_keyword_only { usize::MAX } else { position }, parameter.text());
        let is_spread = call.keyword("").is_some() || call.positional.iter().any(|it| it.text().starts_with('*'));
        passed.cloned().or_else(|| declared.default.clone().filter(|_| !is_spread))
    }

    /// The keys under which the value is read from a configuration: `optim`, `lr` for `cfg["optim"].lr`. Empty for the
    /// configuration itself.
    pub fn setting_keys(&self, site: &Site) -> Option<Vec<String>> {
        let (mut keys, mut site) = (Vec::new(), site.clone());
        for _ in 0..MOST_STEPS {
            site = self.origin(&site);
            let (owner, key) = match site.expression()? {
                Expression::Subscript { value, index } => (value, index.string()?),
                Expression::Attribute { owner, name } if owner.text() != "self" => (owner, name),
                Expression::Call => match site.call()? {
                    call if call.name() == "get" => (call.receiver.clone()?, call.positional.first()?.string()?),
                    call => return reads_settings(&call).then_some(keys),
                },
                _ => return SETTINGS_NAMES.contains(&last_name(&site).as_str()).then_some(keys),
            };
            keys.insert(0, key);
            site = owner;
        }
        None
    }

    /// The command-line option that the value is.
    pub fn option_behind(&self, site: &Site) -> Option<DeclaredOption> {
        let Expression::Attribute { owner, name } = self.origin(site).expression()? else { return None };
        let parsed = self.origin(&owner);
        let is_parsed = parsed.call().is_some_and(|call| call.name().contains("parse") || call.name().contains("args"));
        if !is_parsed && !OPTIONS_NAMES.contains(&last_name(&parsed).as_str()) {
            return None;
        }
        only(self.declared_options().into_iter().filter(|option| option.attribute == name))
    }

    /// Those of the script that failed, and of the files that it imports.
    pub fn declared_options(&self) -> Vec<DeclaredOption> {
        let declaring = self.files().into_iter().filter(|module| module.text().contains("add_argument"));
        let calls = declaring.flat_map(|module| Site::whole(&module).calls());
        let declared = |call: CallSyntax| {
            let flags: Vec<String> = call.positional.iter().filter_map(Site::string).collect();
            let flag = flags.iter().find(|flag| flag.starts_with("--")).or(flags.first())?.clone();
            let by_flag = || flag.trim_start_matches('-').replace('-', "_");
            let attribute = call.keyword("dest").and_then(Site::string).unwrap_or_else(by_flag);
            Some(DeclaredOption { call, flag, attribute })
        };
        calls.filter(|call| call.name() == "add_argument").filter_map(declared).collect()
    }

    /// The files in the traceback, and the project's files that they import by name.
    pub fn files(&self) -> Vec<Arc<Module>> {
        let mut files: Vec<Arc<Module>> = self.lines().map(|line| line.module.clone()).collect();
        let imported: Vec<Arc<Module>> =
            files.iter().flat_map(|module| self.inputs.sources.project.imported_by(module)).collect();
        files.extend(imported);
        files.sort_by(|a, b| a.path().cmp(b.path()));
        files.dedup_by(|a, b| a.path() == b.path());
        files
    }

    /// The functions of that name in [`Self::files`].
    pub fn functions_named(&self, name: &str) -> Vec<Function> {
        let header = format!("def {name}");
        let defining = self.files().into_iter().filter(|module| module.text().contains(&header));
        defining.flat_map(|module| Site::whole(&module).functions()).filter(|it| it.name.text() == name).collect()
    }

    /// The calls of that last name in [`Self::files`].
    pub fn calls_named(&self, name: &str) -> Vec<CallSyntax> {
        let opening = format!("{name}(");
        let calling = self.files().into_iter().filter(|module| module.text().contains(&opening));
        calling.flat_map(|module| Site::whole(&module).calls()).filter(|call| call.name() == name).collect()
    }

    /// The project's function that a call surely runs: a plain one, a method of `self`, or that of an object whose
    /// constructor is in sight. Calling such an object runs its `forward`.
    pub fn function_called(&self, call: &CallSyntax) -> Option<Function> {
        let method = |class: Option<String>, name: &str| {
            class.as_ref()?;
            only(self.functions_named(name).into_iter().filter(|it| it.class == class))
        };
        let found = match (self.class_of(&call.callee), &call.receiver) {
            (Some(class), _) => method(Some(class), "forward"),
            (None, Some(receiver)) if receiver.text() == "self" => {
                method(call.site.functions().into_iter().find_map(|it| it.class), call.name())
            }
            (None, Some(receiver)) => method(self.class_of(receiver), call.name()).or_else(|| {
                let is_module = bindings_of(receiver).iter().any(NameBinding::is_import);
                let is_in_it =
                    |it: &Function| it.site.module.path().file_stem().is_some_and(|stem| stem == receiver.text());
                let functions = self.functions_named(call.name()).into_iter();
                only(functions.filter(|it| is_module && it.class.is_none() && is_in_it(it)))
            }),
            (None, None) => only(self.functions_named(call.name()).into_iter().filter(|it| it.class.is_none())),
        };
        found.filter(|function| !function.is_generator())
    }

    /// The path of the file that the user's line writes, if the line opens no other.
    pub fn path_written(&self) -> Option<Site> {
        let opens_file = |call: &CallSyntax| matches!(call.name(), "open" | "save" | "savez" | "savefig" | "load");
        let call = only(self.own_line()?.site.calls().into_iter().filter(opens_file))?;
        let is_for_writing = |mode: &Site| mode.string().is_some_and(|mode| mode.contains(['w', 'a', 'x']));
        match call.callee.text() {
            "open" if call.argument(1, "mode").is_some_and(is_for_writing) => call.argument(0, "file").cloned(),
            "torch.save" => call.argument(1, "f").cloned(),
            "np.save" | "np.savez" | "plt.savefig" => call.positional.first().cloned(),
            _ => None,
        }
    }

    /// The name of the constructor that made the value.
    pub fn class_of(&self, site: &Site) -> Option<String> {
        let mut call = self.origin(site).call()?;
        for _ in 0..MOST_STEPS {
            if !matches!(call.name(), "to" | "cuda" | "eval" | "train" | "float" | "half") {
                break;
            }
            call = self.origin(call.receiver.as_ref()?).call()?;
        }
        call.name().starts_with(char::is_uppercase).then(|| call.name().to_owned())
    }
}

/// The class of an object that its own scope or class builds. Unlike `class_of`, this never asks for a caller.
fn built_as(site: &Site) -> Option<String> {
    let is_built = |call: &CallSyntax| call.name().starts_with(char::is_uppercase);
    let BindingKind::Value(value) = only(bindings_of(site))?.kind else { return None };
    value.calls_within().into_iter().find(is_built).map(|call| call.name().to_owned())
}

/// Every place that binds a name, or an attribute of `self`, as seen from where it is used.
pub fn bindings_of(site: &Site) -> Vec<NameBinding> {
    if matches!(site.expression(), Some(Expression::Attribute { owner, .. }) if owner.text() == "self") {
        let is_class = |kind: &StatementKind| matches!(kind, StatementKind::Definition { is_class: true, .. });
        let class = site.statements().into_iter().find(|statement| is_class(&statement.kind));
        return class.map(|class| class.site.bindings(site.text())).unwrap_or_default();
    }
    if !site.is_name() {
        return Vec::new();
    }
    let scopes = site.functions().into_iter().rev().map(|it| it.site).chain([Site::whole(&site.module)]);
    scopes.map(|scope| scope.bindings(site.text())).find(|found| !found.is_empty()).unwrap_or_default()
}

/// The binding that a name has on every way to where it is used.
fn reaching(name: &Site) -> Option<NameBinding> {
    let has_own_names = |(around, kind): &(Site, Expression)| match kind {
        Expression::Lambda => true,
        Expression::Comprehension => around.targets().iter().any(|target| target.text() == name.text()),
        _ => false,
    };
    if name.enclosing().iter().any(has_own_names) {
        return None;
    }
    let all = bindings_of(name);
    let is_itself = |it: &NameBinding| matches!(&it.kind, BindingKind::Value(value) if value.contains(name));
    if all.len() == 1 || all.first()?.target.scope() != name.scope() {
        return only(all).filter(|it| !is_itself(it));
    }
    let last = all.iter().rfind(|it| it.target.range.end <= name.range.start && !is_itself(it))?;
    let is_always_passed = last.target.statements().iter().skip(1).all(|block| {
        let is_in_body = |site: &Site| block.body.iter().any(|statement| statement.contains(site));
        matches!(block.kind, StatementKind::With { .. }) || (is_in_body(&last.target) && is_in_body(name))
    });
    let is_rebound_by_loop = name.statements().iter().any(|block| {
        let binds = |it: &NameBinding| block.site.contains(&it.target);
        block.kind == StatementKind::Loop && !binds(last) && all.iter().any(binds)
    });
    ((is_always_passed || last.kind == BindingKind::Parameter) && !is_rebound_by_loop).then(|| last.clone())
}

fn reads_settings(call: &CallSyntax) -> bool {
    let callee = call.callee.text().to_lowercase();
    callee == "json.load"
        || ["yaml", "toml", "omegaconf", "safe_load", "config", "cfg"].iter().any(|it| callee.contains(it))
}

/// `lr` for `lr`, `self.lr` and `group["lr"]`, in lower case.
pub fn last_name(site: &Site) -> String {
    let mut words = site.text().rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.find(|word| !word.is_empty()).unwrap_or_default().trim_start_matches('_').to_lowercase()
}

/// The item, if there is exactly one.
pub fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}
