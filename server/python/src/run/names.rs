//! Scopes and imports. A module is run when something first uses it, not when it is imported.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use ruff_python_ast::{StmtImport, StmtImportFrom};
use ruff_text_size::TextRange;
use rustc_hash::FxHashMap;

use super::{Frame, Machine, Scope, ScopeId};
use crate::module::Module;
use crate::trace::{SiteRef, Value, ValueId};

impl<'p> Machine<'p> {
    pub(super) fn new_scope(&mut self, parent: Option<ScopeId>) -> ScopeId {
        let born = self.unknown(self.span(TextRange::default()));
        self.scopes.push(Scope {
            names: FxHashMap::default(),
            outer_names: Vec::new(),
            wildcards: Vec::new(),
            parent,
            born,
        });
        ScopeId(self.scopes.len() - 1)
    }

    pub(super) fn run_module(&mut self, module: &'p Arc<Module>) -> ScopeId {
        if let Some(scope) = self.module_scopes.get(module.path()) {
            return *scope;
        }
        let scope = self.new_scope(None);
        self.module_scopes.insert(module.path(), scope);
        self.trace.modules.push(module);
        self.in_frame(Frame::new(module, scope), |machine| {
            machine.context = Rc::default();
            let span = machine.span(TextRange::default());
            let name = if Arc::ptr_eq(module, machine.script) { "__main__" } else { "imported" };
            for (variable, text) in [("__name__", name), ("__file__", &module.path().to_string_lossy())] {
                let value = machine.literal(text, span);
                machine.bind(variable, value);
            }
            machine.importing.push(module);
            machine.run_block(module.body());
            machine.importing.pop();
        });
        scope
    }

    pub(super) fn bind(&mut self, name: &'p str, value: ValueId) {
        let mut scope = self.frame.scope;
        if self.scopes[scope.0].outer_names.contains(&name) {
            while let Some(parent) = self.scopes[scope.0].parent {
                scope = parent;
                if self.scopes[scope.0].names.contains_key(name) {
                    break;
                }
            }
        }
        let old = self.scopes[scope.0].names.get(name).copied().map(|old| self.resolve(old));
        let value = if old.is_some() { self.resolve(value) } else { value };
        let value = self.after_write(old, value, self.scopes[scope.0].born);
        self.scopes[scope.0].names.insert(name, value);
    }

    pub(super) fn look_up(&mut self, name: &'p str, span: SiteRef<'p>) -> ValueId {
        let mut next = Some(self.frame.scope);
        while let Some(scope) = next {
            if let Some(value) = self.read_scope(scope, name, span) {
                return value;
            }
            next = self.scopes[scope.0].parent;
        }
        self.make(Value::External(name.into()), span)
    }

    pub(super) fn read_scope(&mut self, scope: ScopeId, name: &'p str, span: SiteRef<'p>) -> Option<ValueId> {
        if let Some(&value) = self.scopes[scope.0].names.get(name) {
            let value = self.resolve(value);
            return Some(self.narrow(value));
        }
        // Modules may import each other, and many ways may lead to one of them.
        let is_outermost = self.searched.is_empty();
        if self.scopes[scope.0].wildcards.is_empty() || !self.searched.insert((scope, name)) {
            return None;
        }
        let wildcards = std::mem::take(&mut self.scopes[scope.0].wildcards);
        let found = wildcards.iter().find_map(|&import| {
            let module = self.resolve(import);
            let Value::Module(path) = self.value(module) else { return None };
            // Running a module is dear, and one that never spells the name cannot define it.
            let text = self.project.module_at(&path)?.text();
            if !text.contains(name) && !text.contains("import *") && !self.project.is_importable(&path.join(name)) {
                return None;
            }
            self.module_member(&path, name, span)
        });
        self.scopes[scope.0].wildcards = wildcards;
        if is_outermost {
            self.searched.clear();
        } else if found.is_some() {
            self.searched.remove(&(scope, name));
        }
        found
    }

    pub(super) fn import(&mut self, statement: &'p StmtImport) {
        for alias in &statement.names {
            let first = alias.name.as_str().split('.').next().unwrap_or_default();
            let (name, dotted) =
                alias.asname.as_ref().map_or((first, first), |name| (name.as_str(), alias.name.as_str()));
            let value = self.make(Value::Import { level: 0, dotted: dotted.into() }, self.span(alias));
            self.scopes[self.frame.scope.0].names.insert(name, value);
        }
    }

    pub(super) fn import_from(&mut self, statement: &'p StmtImportFrom) {
        let module = statement.module.as_ref().map_or("", |module| module.as_str());
        for alias in &statement.names {
            let is_wildcard = alias.name.as_str() == "*";
            let dotted = if is_wildcard { module.to_owned() } else { format!("{module}.{}", alias.name) };
            let value = self.make(Value::Import { level: statement.level, dotted: dotted.into() }, self.span(alias));
            let scope = &mut self.scopes[self.frame.scope.0];
            if is_wildcard {
                scope.wildcards.push(value);
            } else {
                scope.names.insert(alias.asname.as_ref().unwrap_or(&alias.name).as_str(), value);
            }
        }
    }

    fn resolve(&mut self, id: ValueId) -> ValueId {
        let Value::Import { level, dotted } = self.value(id) else { return id };
        if let Some(resolved) = self.resolved_imports.get(&id) {
            return *resolved;
        }
        let span = self.trace.origin(id);
        // Stands while the import is being resolved, which ends import cycles.
        let unresolved = self.make(Value::External(dotted.trim_start_matches('.').into()), span);
        self.resolved_imports.insert(id, unresolved);
        let resolved = self.follow_import(level, &dotted, span).unwrap_or(unresolved);
        self.resolved_imports.insert(id, resolved);
        resolved
    }

    fn follow_import(&mut self, level: u32, dotted: &str, span: SiteRef<'p>) -> Option<ValueId> {
        let mut names = dotted.split('.').filter(|name| !name.is_empty()).peekable();
        let importer = span.module.path();
        let mut path = if level > 0 {
            importer.ancestors().nth(level as usize)?.to_owned()
        } else {
            let top = names.next().filter(|top| !self.interest.libraries.contains(top))?;
            let in_package = self.script.path().parent().is_some_and(|folder| self.project.is_package(folder));
            let script = (!in_package || self.script.text().contains("__main__")).then(|| self.script.path());
            self.project.find_top_level(top, importer, script)?
        };
        while let Some(name) = names.next() {
            if names.peek().is_none() {
                // The name is borrowed again from the source, which outlives the run.
                let name = span.module.text()[span.range].split_whitespace().next()?.rsplit('.').next()?;
                if name != "*" {
                    return self.module_member(&path, name, span);
                }
            }
            path.push(name);
        }
        Some(self.make(Value::Module(path.into()), span))
    }

    /// What a dotted name from outside the source stands for, as `import` would find it from the script.
    pub(super) fn find_dotted(&mut self, dotted: &'p str, span: SiteRef<'p>) -> Option<ValueId> {
        let (modules, name) = dotted.rsplit_once('.')?;
        let (top, inner) = modules.split_once('.').unwrap_or((modules, ""));
        let (script, is_library) = (self.script.path(), self.interest.libraries.contains(&top));
        match self.project.find_top_level(top, script, Some(script)) {
            Some(mut path) if !is_library => {
                path.extend(inner.split('.').filter(|part| !part.is_empty()));
                self.module_member(&path, name, span)
            }
            _ => Some(self.make(Value::External(dotted.into()), span)),
        }
    }

    pub(super) fn module_member(&mut self, path: &Path, name: &'p str, span: SiteRef<'p>) -> Option<ValueId> {
        let submodule = path.join(name);
        let is_submodule = self.project.is_importable(&submodule);
        let defined = self.project.module_at(path).filter(|_| !self.is_too_deep()).and_then(|module| {
            self.depth += super::calls::CALL_DEPTH;
            let scope = self.run_module(module);
            let member = self.read_scope(scope, name, span);
            self.depth -= super::calls::CALL_DEPTH;
            member
        });
        // In a package's `__init__`, `from . import name` meets itself, still unresolved.
        match defined {
            Some(member) if !is_submodule || self.trace.external(member).is_none() => Some(member),
            _ => is_submodule.then(|| self.make(Value::Module(submodule.into()), span)),
        }
    }
}
