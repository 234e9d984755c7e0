//! The keywords that a call accepts, and the attributes of a class or module, with those that are inherited.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Class, Definition, Function, Modules, ParameterKind, Resolver};
use crate::Site;

#[derive(Clone, Debug, Default)]
pub struct Members {
    pub names: BTreeSet<String>,
    /// The dotted names of what is outside these modules, and adds its own members to these.
    pub outside: Vec<String>,
    /// There may be more, as with `**kwargs`, `__getattr__` or a base class that could not be followed.
    pub is_open: bool,
    /// Those of the functions that were read, since a decorator can accept keywords of its own.
    pub decorators: Vec<Site>,
}

impl<M: Modules> Resolver<M> {
    /// The keywords with which a function or a class can be called.
    pub fn keywords(&self, callee: &Definition) -> Members {
        self.begin();
        let mut members = Members::default();
        match callee {
            Definition::Class(class) => self.add_method(class, "__init__", &mut members),
            Definition::Function(function, Some(class)) => self.add_method(class, function.name.text(), &mut members),
            Definition::Function(function, None) => members.is_open = members.add_parameters(function),
            Definition::Outside(path) => members.outside.push(path.clone()),
            Definition::Module(_) | Definition::Variable(_) => members.is_open = true,
        }
        members
    }

    pub fn attributes(&self, owner: &Definition) -> Members {
        self.begin();
        let mut members = Members::default();
        let owners = if let Definition::Class(class) = owner { self.lineage(class) } else { vec![owner.clone()] };
        for owner in owners {
            match owner {
                Definition::Class(class) => {
                    members.names.extend(class.attributes.iter().chain(class.methods.keys()).cloned())
                }
                Definition::Outside(path) => members.outside.push(path),
                Definition::Module(path) => {
                    let outline = self.modules().code(&path).map(|code| self.outline(&code)).unwrap_or_default();
                    members.names.extend(outline.bindings.keys().cloned());
                    // Its submodules are attributes too.
                    members.is_open = true;
                }
                Definition::Function(..) | Definition::Variable(_) => members.is_open = true,
            }
        }
        members.is_open |= members.names.contains("__getattr__");
        members
    }

    fn add_method(&self, class: &Rc<Class>, name: &str, members: &mut Members) {
        if self.step().is_none() {
            members.is_open = true;
            return;
        }
        let method = class.methods.get(name);
        match method {
            Some(method) if !members.add_parameters(method) => return,
            Some(method) if !method.passes_up => {
                members.is_open = true;
                return;
            }
            None if class.is_dataclass && name == "__init__" => members.names.extend(class.fields.iter().cloned()),
            _ => {}
        }
        for base in self.bases(class) {
            match base {
                Definition::Class(base) => self.add_method(&base, name, members),
                Definition::Outside(path) => members.outside.push(format!("{path}.{name}")),
                _ => members.is_open = true,
            }
        }
    }
}

impl Members {
    /// Returns whether the function takes further keywords.
    fn add_parameters(&mut self, function: &Function) -> bool {
        let named = function.parameters.iter().filter(|parameter| parameter.kind == ParameterKind::Named);
        self.names.extend(named.map(|it| it.name.clone()).filter(|name| name != "self" && name != "cls"));
        self.names.extend(function.popped.iter().cloned());
        self.decorators.extend(function.decorators.iter().cloned());
        function.takes_any_keyword()
    }
}
