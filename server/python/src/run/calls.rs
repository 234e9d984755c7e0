//! Functions: defining them, binding arguments, and deciding which calls to follow.

use std::rc::Rc;
use std::sync::Arc;

use ruff_python_ast::{self as ast, Expr, Stmt};
use ruff_text_size::{Ranged, TextRange};
use rustc_hash::FxHashSet;

use super::{Frame, Machine, ScopeId, THRIFTY_AFTER};
use crate::module::Module;
use crate::trace::{Call, Comparison, Event, Guard, InputKind, SiteRef, Value, ValueId};

/// What a call or an import adds to the depth of the walk.
pub(super) const CALL_DEPTH: usize = 8;
const MAX_DEPTH: usize = 240;
/// About how many calls and imports deep the walk goes. Blocks and expressions on the way count too.
pub const MAX_CALL_DEPTH: usize = 20;
/// Of a dictionary's later classes, only the constructors that hold something of interest are run.
const BUILT_IN_FULL: usize = 3;
/// How often one function is followed, when it holds something of interest and when it does not.
const MAX_FOLLOWED: (usize, usize) = (32, 16);

#[derive(Clone, Copy)]
pub(super) struct Function<'p> {
    module: &'p Arc<Module>,
    range: TextRange,
    parameters: Option<&'p ast::Parameters>,
    body: Body<'p>,
    decorators: &'p [ast::Decorator],
    pub(super) scope: ScopeId,
    /// The class that defines it.
    pub(super) owner: Option<ValueId>,
}

#[derive(Clone, Copy)]
enum Body<'p> {
    Block(&'p [Stmt]),
    Lambda(&'p Expr),
}

impl Function<'_> {
    pub(super) fn is_decorated(&self, suffix: &str) -> bool {
        self.decorators.iter().any(|decorator| self.module.text()[decorator.range()].ends_with(suffix))
    }
}

impl<'p> Machine<'p> {
    pub(super) fn is_too_deep(&self) -> bool {
        self.depth > MAX_DEPTH
    }

    pub(super) fn define_function(&mut self, definition: &'p ast::StmtFunctionDef) {
        let (name, body) = (definition.name.as_str(), Body::Block(&definition.body));
        let value =
            self.define(name, definition.range(), Some(&definition.parameters), body, &definition.decorator_list);
        // A property's setter reuses its name.
        if !self.functions[&value].is_decorated(".setter") {
            self.scopes[self.frame.scope.0].names.insert(name, value);
        }
    }

    pub(super) fn define_lambda(&mut self, lambda: &'p ast::ExprLambda) -> ValueId {
        self.define("lambda", lambda.range(), lambda.parameters.as_deref(), Body::Lambda(&lambda.body), &[])
    }

    fn define(
        &mut self,
        name: &'p str,
        range: TextRange,
        parameters: Option<&'p ast::Parameters>,
        body: Body<'p>,
        decorators: &'p [ast::Decorator],
    ) -> ValueId {
        let value = self.make(Value::Function { name }, self.span(range));
        let Frame { module, scope, .. } = self.frame;
        self.functions.insert(value, Function { module, range, parameters, body, decorators, scope, owner: None });
        value
    }

    /// A call whose arguments are not known.
    pub(super) fn bare_call(&self, callee: ValueId, span: SiteRef<'p>) -> Call<'p> {
        let context = self.context.clone();
        Call {
            callee,
            positional: Vec::new(),
            keywords: Vec::new(),
            has_unknown_arguments: true,
            is_expanded: false,
            span,
            context,
        }
    }

    pub(super) fn evaluate_call(&mut self, call: &'p ast::ExprCall) -> ValueId {
        let callee = self.evaluate(&call.func);
        let (mut positional, is_exact) = self.spread(&call.arguments.args);
        if !is_exact {
            positional
                .truncate(call.arguments.args.iter().take_while(|argument| !argument.is_starred_expr()).count() + 1);
        }
        let (mut keywords, mut has_unknown_arguments) = (Vec::new(), !is_exact);
        for keyword in &call.arguments.keywords {
            let value = self.evaluate(&keyword.value);
            let (entries, is_whole) = match &keyword.arg {
                Some(name) => (vec![(Rc::from(name.as_str()), value)], true),
                None => self.trace.entries(value, self.now()).unwrap_or_default(),
            };
            keywords.extend(entries);
            has_unknown_arguments |= !is_whole;
        }
        let (span, context) = (self.span(call), self.context.clone());
        self.call_value(
            callee,
            Call { callee, positional, keywords, has_unknown_arguments, is_expanded: false, span, context },
        )
    }

    pub(super) fn call_value(&mut self, callee: ValueId, mut call: Call<'p>) -> ValueId {
        call.callee = callee;
        call.context = self.context.clone();
        self.depth += 1;
        let followed = if self.is_too_deep() || self.is_spent() { self.give_up(callee) } else { self.follow(&call) };
        self.depth -= 1;
        followed.unwrap_or_else(|| {
            let span = call.span;
            let time = self.record(Event::Call(call));
            self.make(Value::Result(time), span)
        })
    }

    fn give_up(&mut self, callee: ValueId) -> Option<ValueId> {
        let function = if let Value::Method { function, .. } = self.value(callee) { function } else { callee };
        if !self.trace.is_cut_short && self.given_up.insert(function) {
            self.trace.is_cut_short = self.leads_to_interest(function);
        }
        None
    }

    /// Whether a function holds something of interest, or calls one of its module's that does, however indirectly.
    fn leads_to_interest(&self, function: ValueId) -> bool {
        let (mut pending, mut seen) = (vec![function], FxHashSet::from_iter([function]));
        while let Some(id) = pending.pop() {
            let Some(function) = self.functions.get(&id) else { continue };
            let text = &function.module.text()[function.range];
            if (self.interest.mentioned_in)(text) {
                return true;
            }
            let is_in_name = |character: char| character.is_alphanumeric() || character == '_';
            let called = text.split('(').filter_map(|before| before.rsplit(|it| !is_in_name(it)).next());
            let beside = called.filter_map(|name| self.scopes[function.scope.0].names.get(name).copied());
            pending.extend(beside.filter(|callee| seen.insert(*callee)));
        }
        false
    }

    fn has_code_of_ours(&self, choice: ValueId) -> bool {
        self.trace.sides(choice).into_iter().any(|side| {
            matches!(
                self.trace.value(side),
                Value::Function { .. } | Value::Method { .. } | Value::Class { .. } | Value::Partial(_)
            )
        })
    }

    fn is_late_choice(&self) -> bool {
        let is_by_key =
            |guard: &&Guard| matches!(self.trace.value(guard.condition), Value::Compare(Comparison::Key, ..));
        self.context.guards.iter().filter(is_by_key).filter(|guard| !guard.holds).count() >= BUILT_IN_FULL
    }

    fn follow(&mut self, call: &Call<'p>) -> Option<ValueId> {
        match self.value(call.callee) {
            Value::External(name) => self.call_builtin(&name, call).or_else(|| self.call_back(&name, call)),
            Value::Function { .. } => self.call_function(call.callee, call),
            Value::Class { .. } => Some(self.construct(call)),
            Value::Method { function, receiver } => {
                let positional = [&[receiver], &call.positional[..]].concat();
                self.call_function(function, &Call { positional, ..call.clone() })
            }
            Value::Instance { .. } => {
                let method = self.find_member(call.callee, "__call__", call.span)?;
                Some(self.call_value(method, call.clone()))
            }
            Value::Partial(time) => {
                let mut whole = self.trace.call(time)?.clone();
                let target = whole.positional.remove(0);
                whole.positional.extend(&call.positional);
                whole.keywords.splice(..0, call.keywords.iter().cloned());
                whole.has_unknown_arguments |= call.has_unknown_arguments;
                Some(self.call_value(target, Call { span: call.span, ..whole }))
            }
            Value::Either { .. } if !self.is_small_choice(call.callee) && !self.has_code_of_ours(call.callee) => None,
            Value::Either { condition, then, otherwise } => {
                Some(self.branch(condition, call.span, |machine, holds| {
                    machine.call_value(if holds { then } else { otherwise }, call.clone())
                }))
            }
            // An executor runs what it is given.
            Value::Attribute(_, "submit") => {
                let (task, arguments) = call.positional.split_first()?;
                Some(self.call_value(*task, Call { positional: arguments.to_vec(), ..call.clone() }))
            }
            Value::Attribute(receiver, method) => self
                .container_method(receiver, method, call)
                .or_else(|| self.text_method(receiver, method, call))
                .or_else(|| self.parser_method(method, call)),
            _ => None,
        }
    }

    fn call_function(&mut self, id: ValueId, call: &Call<'p>) -> Option<ValueId> {
        let function = *self.functions.get(&id)?;
        if let Some(wrapper) = self.decorate(id, function, call.span) {
            return Some(self.call_value(wrapper, call.clone()));
        }
        let is_recursive = self.context.callers.iter().filter(|caller| caller.range == call.span.range).count() > 2;
        let times = self.times_followed.entry((function.module.path(), function.range)).or_default();
        *times += 1;
        if is_recursive || *times > MAX_FOLLOWED.0 {
            return None;
        }
        let is_dear = *times > MAX_FOLLOWED.1
            || self.trace.values.len() > THRIFTY_AFTER
            || self.trace.name(id) == Some("__init__") && self.is_late_choice();
        if is_dear && !(self.interest.mentioned_in)(&function.module.text()[function.range]) {
            return None;
        }
        let scope = self.new_scope(Some(function.scope));
        let method_of = function.owner.zip(call.positional.first().copied());
        let outer_blocks = self.context.entered.len();
        self.depth += CALL_DEPTH;
        let frame = self.in_frame(Frame { method_of, ..Frame::new(function.module, scope) }, |machine| {
            machine.change_context(|context| context.callers.push(call.span));
            function.parameters.into_iter().for_each(|parameters| machine.bind_arguments(parameters, call));
            for decorator in function.decorators.iter().filter(|_| function.is_decorated("_only")) {
                // Decorators such as `rank_zero_only` make the body conditional.
                let condition = machine.evaluate(&decorator.expression);
                machine.assume(condition, true, machine.span(decorator));
            }
            match function.body {
                Body::Block(block) => _ = machine.run_block(block),
                Body::Lambda(expression) => machine.frame.returned = Some(machine.evaluate(expression)),
            }
        });
        self.depth -= CALL_DEPTH;
        Some(match (frame.yielded, frame.returned) {
            (Some((yielded, entered)), _) if function.is_decorated("contextmanager") => {
                self.make(Value::Manager { yielded, entered: entered[outer_blocks..].into() }, call.span)
            }
            (None, Some(returned)) => self.narrow(returned),
            _ => self.unknown(call.span),
        })
    }

    /// Applies the first decorator that is a function of the project's. Libraries' are taken to change nothing.
    fn decorate(&mut self, id: ValueId, function: Function<'p>, span: SiteRef<'p>) -> Option<ValueId> {
        let (index, decorator) = function.decorators.iter().enumerate().find_map(|(index, decorator)| {
            let Expr::Name(name) = &decorator.expression else { return None };
            let value = self.read_scope(function.scope, name.id.as_str(), span)?;
            self.functions.contains_key(&value).then_some((index, value))
        })?;
        let inner = self.make(self.value(id), self.trace.origin(id));
        self.functions.insert(inner, Function { decorators: &function.decorators[index + 1..], ..function });
        let call = Call { positional: vec![inner], has_unknown_arguments: false, ..self.bare_call(decorator, span) };
        let wrapper = self.call_value(decorator, call);
        Some(if self.functions.contains_key(&wrapper) { wrapper } else { inner })
    }

    fn bind_arguments(&mut self, parameters: &'p ast::Parameters, call: &Call<'p>) {
        let by_position = parameters.posonlyargs.len() + parameters.args.len();
        for (index, parameter) in parameters.iter_non_variadic_params().enumerate() {
            let (name, span) = (parameter.name().as_str(), self.span(parameter));
            let given = call.argument(if index < by_position { index } else { usize::MAX }, name);
            let value =
                given.unwrap_or_else(|| match parameter.default.as_ref().map(|default| self.evaluate(default)) {
                    Some(default) if !call.has_unknown_arguments && !self.is_called_by_a_library(call) => default,
                    default => self.make(Value::Input { kind: InputKind::Parameter, name: name.into(), default }, span),
                });
            self.bind(name, value);
        }
        if let Some(rest) = &parameters.vararg {
            let extra = call.positional.get(by_position..).unwrap_or_default();
            let value = self.make(Value::Sequence(extra.into()), call.span);
            self.altered.extend(call.has_unknown_arguments.then_some(value));
            self.bind(rest.name.as_str(), value);
        }
        if let Some(rest) = &parameters.kwarg {
            let extra = call.keywords.iter().filter(|(name, _)| parameters.find(name).is_none());
            let value = self.new_dict(extra.cloned(), call.span);
            if call.has_unknown_arguments {
                self.open(value);
            }
            self.bind(rest.name.as_str(), value);
        }
    }

    /// With a decorator such as `click.command()` or `hydra.main(...)`, a bare `main()` gets its arguments elsewhere.
    fn is_called_by_a_library(&self, call: &Call<'p>) -> bool {
        call.arguments().next().is_none()
            && self.functions.get(&call.callee).is_some_and(|function| function.is_decorated(")"))
    }
}
