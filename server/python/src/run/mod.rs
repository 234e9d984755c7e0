//! The symbolic run. It is bounded in steps and depth; a call that it cannot afford is recorded like a library's.

mod branches;
mod builtins;
mod callbacks;
mod calls;
mod classes;
mod configured;
mod containers;
mod expressions;
mod names;
mod options;
mod registries;
mod statements;
mod text;

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use ruff_python_ast::Stmt;
use ruff_text_size::{Ranged, TextRange};
use rustc_hash::{FxHashMap, FxHashSet};

pub use callbacks::Callback;
pub use calls::MAX_CALL_DEPTH;
pub use configured::{Configuration, Target};

use crate::module::Module;
use crate::project::Project;
use crate::trace::{Context, Entered, Event, SiteRef, Time, Trace, Value, ValueId};

/// Past this many values, only functions that hold something of interest are followed.
const THRIFTY_AFTER: usize = 60_000;
/// The run ends when it has made this many values, which is about one for each expression that it evaluates.
pub const MAX_VALUES: usize = 200_000;

/// What the caller of [`trace`] is looking for.
#[derive(Clone, Copy)]
pub struct Interest<'a> {
    /// Whether a piece of source may hold a call that matters. Such functions are run even if nothing calls them.
    pub mentioned_in: &'a (dyn Fn(&str) -> bool + Sync),
    /// Packages that stay external even when their source is in the project.
    pub libraries: &'a [&'a str],
    /// What the library function of this dotted name asks of the project's objects.
    pub callback_of: fn(&str) -> Option<Callback>,
}

/// Runs a module as the main script, then those of its functions of interest that nothing reached.
pub fn trace<'p>(project: &'p Project, script: &'p Arc<Module>, interest: Interest<'p>) -> Trace<'p> {
    trace_configured(project, script, interest, &|_, _| Vec::new())
}

/// Like [`trace`], and follows the calls that build what a configuration names.
pub fn trace_configured<'p>(
    project: &'p Project,
    script: &'p Arc<Module>,
    interest: Interest<'p>,
    configuration: Configuration<'p>,
) -> Trace<'p> {
    let mut machine = Machine::new(project, script, interest, configuration);
    let globals = machine.run_module(script);
    machine.change_context(|context| context.callers_unknown = true);
    machine.run_unreached(script.body(), globals);
    machine.trace.is_cut_short |= machine.is_spent();
    machine.trace
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ScopeId(usize);

struct Scope<'p> {
    names: FxHashMap<&'p str, ValueId>,
    /// Declared `global` or `nonlocal`.
    outer_names: Vec<&'p str>,
    /// Modules imported with `*`.
    wildcards: Vec<ValueId>,
    parent: Option<ScopeId>,
    born: ValueId,
}

/// The function, class body or module being run.
struct Frame<'p> {
    module: &'p Arc<Module>,
    scope: ScopeId,
    returned: Option<ValueId>,
    yielded: Option<(ValueId, Vec<Entered<'p>>)>,
    /// The class that defines the running method, and its `self`.
    method_of: Option<(ValueId, ValueId)>,
}

struct Machine<'p> {
    project: &'p Project,
    script: &'p Arc<Module>,
    interest: Interest<'p>,
    configuration: Configuration<'p>,
    trace: Trace<'p>,
    context: Rc<Context<'p>>,
    frame: Frame<'p>,
    /// How deep the walk has recursed, through expressions, calls and imports.
    depth: usize,
    scopes: Vec<Scope<'p>>,
    module_scopes: FxHashMap<&'p Path, ScopeId>,
    resolved_imports: FxHashMap<ValueId, ValueId>,
    /// The names that the search under way has sought through each scope's `import *`.
    searched: FxHashSet<(ScopeId, &'p str)>,
    functions: FxHashMap<ValueId, calls::Function<'p>>,
    classes: FxHashMap<ValueId, classes::Class<'p>>,
    times_followed: FxHashMap<(&'p Path, TextRange), usize>,
    /// What was called too deep in the walk to be followed.
    given_up: FxHashSet<ValueId>,
    attributes: FxHashMap<(ValueId, &'p str), ValueId>,
    items: FxHashMap<(ValueId, Rc<str>), ValueId>,
    /// Lists that were changed, and objects whose attributes were set by computed names.
    altered: FxHashSet<ValueId>,
    /// Altered lists whose elements still stand for all that they may hold, so that a loop can be unrolled over them.
    sampled: FxHashSet<ValueId>,
    option_defaults: FxHashMap<String, Option<ValueId>>,
    /// Empty dictionaries that an imported module made, with that module, until something is looked up in them.
    registries: FxHashMap<ValueId, &'p Arc<Module>>,
    /// The modules whose top level is being run, outermost first.
    importing: Vec<&'p Arc<Module>>,
}

impl<'p> Machine<'p> {
    fn new(
        project: &'p Project,
        script: &'p Arc<Module>,
        interest: Interest<'p>,
        configuration: Configuration<'p>,
    ) -> Self {
        Self {
            project,
            script,
            interest,
            configuration,
            trace: Trace::default(),
            context: Rc::default(),
            frame: Frame::new(script, ScopeId(0)),
            depth: 0,
            scopes: Vec::new(),
            module_scopes: FxHashMap::default(),
            resolved_imports: FxHashMap::default(),
            searched: FxHashSet::default(),
            functions: FxHashMap::default(),
            classes: FxHashMap::default(),
            times_followed: FxHashMap::default(),
            given_up: FxHashSet::default(),
            attributes: FxHashMap::default(),
            items: FxHashMap::default(),
            altered: FxHashSet::default(),
            sampled: FxHashSet::default(),
            option_defaults: FxHashMap::default(),
            registries: FxHashMap::default(),
            importing: Vec::new(),
        }
    }

    fn span(&self, node: impl Ranged) -> SiteRef<'p> {
        SiteRef { module: self.frame.module, range: node.range() }
    }

    fn make(&mut self, value: Value<'p>, span: SiteRef<'p>) -> ValueId {
        self.trace.values.push((value, span));
        ValueId(self.trace.values.len() - 1)
    }

    fn unknown(&mut self, span: SiteRef<'p>) -> ValueId {
        self.make(Value::Unknown, span)
    }

    fn value(&self, id: ValueId) -> Value<'p> {
        self.trace.value(id).clone()
    }

    fn now(&self) -> Time {
        self.trace.events.len()
    }

    fn record(&mut self, event: Event<'p>) -> Time {
        self.trace.events.push(event);
        self.now() - 1
    }

    fn is_spent(&self) -> bool {
        self.trace.values.len() > MAX_VALUES
    }

    fn change_context(&mut self, change: impl FnOnce(&mut Context<'p>)) {
        change(Rc::make_mut(&mut self.context));
    }

    /// Runs `body`, and forgets what it added to the context.
    fn scoped<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.context.clone();
        let result = body(self);
        self.context = before;
        result
    }

    fn in_frame(&mut self, frame: Frame<'p>, body: impl FnOnce(&mut Self)) -> Frame<'p> {
        let outer = std::mem::replace(&mut self.frame, frame);
        self.scoped(body);
        std::mem::replace(&mut self.frame, outer)
    }

    /// Functions that the module's text calls come last, since running the others may reach them with real arguments.
    fn run_unreached(&mut self, body: &'p [Stmt], globals: ScopeId) {
        let text: &str = self.script.text();
        if !(self.interest.mentioned_in)(text) {
            return;
        }
        let mut pending = Vec::new();
        for statement in body {
            match statement {
                Stmt::FunctionDef(function) => pending.push((None, function)),
                Stmt::ClassDef(class) => {
                    let methods = class.body.iter().filter_map(Stmt::as_function_def_stmt);
                    pending.extend(methods.map(|method| (Some(class.name.as_str()), method)));
                }
                _ => {}
            }
        }
        let holders: Vec<String> = pending
            .iter()
            .filter(|(_, function)| (self.interest.mentioned_in)(&text[function.range()]))
            .map(|(_, function)| format!("{}(", function.name))
            .collect();
        pending.retain(|(_, function)| holders.iter().any(|holder| text[function.range()].contains(holder)));
        pending.sort_by_cached_key(|(_, function)| text.matches(&format!("{}(", function.name)).nth(1).is_some());
        for (class, function) in pending {
            if self.times_followed.contains_key(&(self.script.path(), function.range())) {
                continue;
            }
            let span = self.span(&function.name);
            let Some(&owner) = self.scopes[globals.0].names.get(class.unwrap_or(function.name.as_str())) else {
                continue;
            };
            let callee = if class.is_some() {
                let instance = self.call_value(owner, self.bare_call(owner, span));
                self.attribute(instance, function.name.as_str(), span)
            } else {
                owner
            };
            let result = self.call_value(callee, self.bare_call(callee, span));
            self.record(Event::Escape(result));
        }
    }
}

impl<'p> Frame<'p> {
    fn new(module: &'p Arc<Module>, scope: ScopeId) -> Self {
        Self { module, scope, returned: None, yielded: None, method_of: None }
    }
}
