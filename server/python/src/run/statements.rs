//! Statements and control flow.

use ruff_python_ast::statement_visitor::{self, StatementVisitor};
use ruff_python_ast::{self as ast, ExceptHandler, Expr, Stmt};
use ruff_text_size::Ranged;

use super::Machine;
use crate::trace::{Entered, Event, Guard, InputKind, SiteRef, Value, ValueId};

/// A loop over a longer literal sequence is run once, like any other.
const MAX_UNROLLED: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    Continues,
    /// `return`, `break` or `continue`: what follows runs only when this branch is not taken.
    Leaves,
    Raises,
}

impl<'p> Machine<'p> {
    pub(super) fn run_block(&mut self, block: &'p [Stmt]) -> Flow {
        self.depth += 1;
        let mut flow = Flow::Continues;
        for statement in block {
            flow = if self.is_spent() { Flow::Raises } else { self.run_statement(statement) };
            if flow != Flow::Continues {
                break;
            }
        }
        self.depth -= 1;
        flow
    }

    fn run_statement(&mut self, statement: &'p Stmt) -> Flow {
        let span = self.span(statement);
        match statement {
            Stmt::Expr(ast::StmtExpr { value, .. }) => {
                let result = self.evaluate(value);
                let callee = self.trace.producer(result).and_then(|(_, call)| self.trace.external(call.callee));
                if matches!(callee, Some("sys.exit" | "exit" | "quit" | "os._exit")) {
                    return Flow::Leaves;
                }
            }
            Stmt::Assign(assign) => {
                let value = self.evaluate(&assign.value);
                assign.targets.iter().for_each(|target| self.assign(target, value));
            }
            Stmt::AnnAssign(ast::StmtAnnAssign { target, value: Some(value), .. }) => {
                let value = self.evaluate(value);
                self.assign(target, value);
            }
            Stmt::AugAssign(assign) => {
                let (left, right) = (self.evaluate(&assign.target), self.evaluate(&assign.value));
                let value = match self.value(left) {
                    Value::Text(_) => self.binary(assign.op, left, right, span),
                    _ => self.make(Value::Arithmetic(left, right), span),
                };
                self.assign(&assign.target, value);
            }
            Stmt::Delete(delete) => {
                for target in delete.targets.iter().filter_map(Expr::as_subscript_expr) {
                    let (container, key) = (self.evaluate(&target.value), self.evaluate(&target.slice));
                    self.set_item(container, key, None);
                }
            }
            Stmt::Return(ast::StmtReturn { value, .. }) => {
                let value = match value {
                    Some(value) => self.evaluate(value),
                    None => self.make(Value::None, span),
                };
                let born = self.scopes[self.frame.scope.0].born;
                self.frame.returned = Some(self.after_write(self.frame.returned, value, born));
                return Flow::Leaves;
            }
            Stmt::Assert(assert) => _ = self.evaluate(&assert.test),
            Stmt::Raise(_) => return Flow::Raises,
            Stmt::Break(_) | Stmt::Continue(_) => return Flow::Leaves,
            Stmt::If(branch) => return self.run_if(&branch.test, &branch.body, &branch.elif_else_clauses),
            Stmt::With(block) => return self.run_with(block),
            Stmt::Try(attempt) => return self.run_try(attempt),
            Stmt::For(repeat) => self.run_for(repeat),
            Stmt::While(repeat) => self.run_while(repeat),
            Stmt::Match(choice) => {
                let subject = self.evaluate(&choice.subject);
                self.scoped(|machine| machine.run_cases(subject, &choice.cases));
            }
            Stmt::Import(import) => self.import(import),
            Stmt::ImportFrom(import) => self.import_from(import),
            Stmt::Global(ast::StmtGlobal { names, .. }) | Stmt::Nonlocal(ast::StmtNonlocal { names, .. }) => {
                self.scopes[self.frame.scope.0].outer_names.extend(names.iter().map(ast::Identifier::as_str));
            }
            Stmt::FunctionDef(function) => self.define_function(function),
            Stmt::ClassDef(class) => self.define_class(class),
            _ => {}
        }
        Flow::Continues
    }

    pub(super) fn assign(&mut self, target: &'p Expr, value: ValueId) {
        let span = self.span(target);
        match target {
            Expr::Name(name) => self.bind(name.id.as_str(), value),
            Expr::Attribute(attribute) => {
                let (owner, name) = (self.evaluate(&attribute.value), attribute.attr.as_str());
                self.set_attribute(owner, name, value);
                self.record(Event::SetAttribute { target: owner, name, value, span });
            }
            Expr::Subscript(subscript) => {
                let (container, key) = (self.evaluate(&subscript.value), self.evaluate(&subscript.slice));
                self.set_item(container, key, Some(value));
            }
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                let has_rest = elts.iter().any(Expr::is_starred_expr);
                for (index, element) in (0..).zip(elts) {
                    let index = self.make(if has_rest { Value::Unknown } else { Value::Int(index) }, span);
                    let part = self.item(value, index, span);
                    self.assign(element, part);
                }
            }
            Expr::Starred(starred) => self.assign(&starred.value, value),
            _ => {}
        }
    }

    fn run_if(&mut self, test: &'p Expr, body: &'p [Stmt], clauses: &'p [ast::ElifElseClause]) -> Flow {
        let (condition, span) = (self.evaluate(test), self.span(test));
        let run_side = |machine: &mut Self, holds: bool| match clauses.split_first() {
            _ if holds => machine.run_block(body),
            Some((ast::ElifElseClause { test: Some(test), body, .. }, rest)) if !machine.is_too_deep() => {
                machine.depth += 1;
                let flow = machine.run_if(test, body, rest);
                machine.depth -= 1;
                flow
            }
            Some((clause, _)) => machine.run_block(&clause.body),
            None => Flow::Continues,
        };
        if let Some(truth) = self.truth(condition) {
            return run_side(self, truth);
        }
        let outer = self.context.guards.len();
        let [then, otherwise] = [true, false].map(|holds| {
            self.scoped(|machine| {
                machine.assume(condition, holds, span);
                (run_side(machine, holds), machine.context.guards[outer..].to_vec())
            })
        });
        match (then, otherwise) {
            ((Flow::Raises, _), (Flow::Raises, _)) => return Flow::Raises,
            ((Flow::Continues, then), (Flow::Continues, otherwise)) => {
                self.keep_partial_exit(&then);
                self.keep_partial_exit(&otherwise);
            }
            ((Flow::Continues, guards), (other, _)) | ((other, _), (Flow::Continues, guards)) => {
                let kept = &guards[usize::from(other == Flow::Raises)..];
                self.change_context(|context| context.guards.extend_from_slice(kept));
            }
            _ => return Flow::Leaves,
        }
        Flow::Continues
    }

    /// A case of one value is a test of the subject, and each later case knows that it failed.
    fn run_cases(&mut self, subject: ValueId, cases: &'p [ast::MatchCase]) {
        for case in cases {
            let span = self.span(&case.pattern);
            let condition = match &case.pattern {
                ast::Pattern::MatchValue(pattern) if case.guard.is_none() => {
                    let value = self.evaluate(&pattern.value);
                    self.compare(ast::CmpOp::Eq, subject, value, span)
                }
                pattern if pattern.is_irrefutable() && case.guard.is_none() => self.make(Value::Bool(true), span),
                _ => self.unknown(span),
            };
            match self.truth(condition) {
                Some(true) => {
                    self.run_block(&case.body);
                    return;
                }
                Some(false) => {}
                None => {
                    self.scoped(|machine| {
                        machine.assume(condition, true, span);
                        machine.run_block(&case.body);
                    });
                    self.assume(condition, false, span);
                }
            }
        }
    }

    /// After `if a: if b: return`, the rest runs unless both held. `guards` are the branch's own, then those it left.
    fn keep_partial_exit(&mut self, guards: &[Guard<'p>]) {
        let [branch, left, ..] = guards else { return };
        let parts = [(branch, branch.holds), (left, !left.holds)].map(|(guard, holds)| {
            if holds { guard.condition } else { self.make(Value::Not(guard.condition), guard.span) }
        });
        let exit = self.make(Value::All(parts.into()), left.span);
        self.assume(exit, false, left.span);
    }

    fn run_with(&mut self, block: &'p ast::StmtWith) -> Flow {
        let outer = self.context.entered.len();
        for item in &block.items {
            let (manager, span) = (self.evaluate(&item.context_expr), self.span(&item.context_expr));
            let (bound, entered) = match self.value(manager) {
                Value::Manager { yielded, entered } => (yielded, entered.to_vec()),
                _ => (manager, vec![Entered { manager, span }]),
            };
            self.change_context(|context| context.entered.extend(entered));
            if let Some(target) = &item.optional_vars {
                self.assign(target, bound);
            }
        }
        let flow = self.run_block(&block.body);
        self.change_context(|context| context.entered.truncate(outer));
        flow
    }

    fn run_try(&mut self, attempt: &'p ast::StmtTry) -> Flow {
        let text: &str = self.frame.module.text();
        // A fallback import would only blur what each name means.
        let handlers: Vec<_> = attempt
            .handlers
            .iter()
            .map(|ExceptHandler::ExceptHandler(handler)| handler)
            .filter(|handler| {
                let caught = handler.type_.as_ref().map_or("", |caught| &text[caught.range()]);
                !["ImportError", "ModuleNotFoundError", "KeyboardInterrupt"].iter().any(|name| caught.contains(name))
            })
            .collect();
        let recovers = handlers.iter().any(|handler| !handler.body.last().is_some_and(Stmt::is_raise_stmt));
        let only_expects_no_file = handlers
            .iter()
            .all(|handler| handler.type_.as_ref().is_some_and(|caught| &text[caught.range()] == "FileNotFoundError"));
        let outer = self.context.in_try;
        self.change_context(|context| context.in_try |= recovers && !only_expects_no_file);
        let mut flow = self.run_block(&attempt.body);
        self.change_context(|context| context.in_try = outer);
        handlers.iter().for_each(|handler| self.run_perhaps(&handler.body, self.span(handler)));
        if flow == Flow::Continues {
            flow = self.run_block(&attempt.orelse);
        }
        self.run_block(&attempt.finalbody);
        if recovers { Flow::Continues } else { flow }
    }

    fn run_perhaps(&mut self, block: &'p [Stmt], span: SiteRef<'p>) {
        self.scoped(|machine| {
            let condition = machine.unknown(span);
            machine.assume(condition, true, span);
            machine.run_block(block);
        });
    }

    fn run_for(&mut self, repeat: &'p ast::StmtFor) {
        let (iterable, span) = (self.evaluate(&repeat.iter), self.span(&*repeat.iter));
        let known = self.sequence(iterable).map(|all| (all, true)).or_else(|| self.dictionary_elements(iterable, span));
        let known = known.filter(|(elements, _)| (1..=MAX_UNROLLED).contains(&elements.len()));
        for &element in known.iter().flat_map(|(elements, _)| elements.iter()) {
            self.assign(&repeat.target, element);
            self.scoped(|machine| machine.run_block(&repeat.body));
        }
        if known.is_none_or(|(_, is_all)| !is_all) {
            self.run_once((iterable, span), &repeat.body, |machine| {
                let element = machine.make(Value::Element(iterable), span);
                machine.assign(&repeat.target, element);
            });
        }
    }

    fn run_while(&mut self, repeat: &'p ast::StmtWhile) {
        let mut assigned = AssignedNames::default();
        assigned.visit_body(&repeat.body);
        let span = self.span(&*repeat.test);
        let unknown = self.unknown(span);
        // How far `x = x.inner` descends is not known from one pass.
        for name in assigned.descending {
            let lost = self.unknown(span);
            self.bind(name, lost);
        }
        self.run_once((unknown, span), &repeat.body, |machine| _ = machine.evaluate(&repeat.test));
    }

    /// One pass stands for all, so constants that the body reassigns are forgotten first.
    fn run_once(&mut self, iterable: (ValueId, SiteRef<'p>), body: &'p [Stmt], start: impl FnOnce(&mut Self)) {
        let mut assigned = AssignedNames::default();
        assigned.visit_body(body);
        for name in assigned.all {
            let old = self.scopes[self.frame.scope.0].names.get(name).copied();
            if let Some(old) =
                old.filter(|old| matches!(self.value(*old), Value::None | Value::Bool(_) | Value::Int(_)))
            {
                let value = self.make(
                    Value::Input { kind: InputKind::Changing, name: name.into(), default: None },
                    self.trace.origin(old),
                );
                self.scopes[self.frame.scope.0].names.insert(name, value);
            }
        }
        self.scoped(|machine| {
            machine.change_context(|context| {
                context.in_loop = true;
                context.loops.push(iterable);
            });
            start(machine);
            machine.run_block(body);
        });
    }
}

#[derive(Default)]
struct AssignedNames<'p> {
    all: Vec<&'p str>,
    /// Those that are assigned a part of themselves.
    descending: Vec<&'p str>,
}

impl<'p> StatementVisitor<'p> for AssignedNames<'p> {
    fn visit_stmt(&mut self, statement: &'p Stmt) {
        let target = match statement {
            Stmt::Assign(assign) => assign.targets.first(),
            Stmt::AugAssign(assign) => Some(&*assign.target),
            _ => None,
        };
        let name_of = |expression: &'p Expr| expression.as_name_expr().map(|name| name.id.as_str());
        let name = target.and_then(name_of);
        self.all.extend(name);
        let whole = statement.as_assign_stmt().and_then(|assign| match &*assign.value {
            Expr::Attribute(part) => Some(&part.value),
            Expr::Subscript(part) => Some(&part.value),
            Expr::Call(call) => {
                let shortens =
                    |method: &&ast::ExprAttribute| ["removeprefix", "replace"].contains(&method.attr.as_str());
                call.func.as_attribute_expr().filter(shortens).map(|method| &method.value)
            }
            _ => None,
        });
        if whole.is_some_and(|whole| name_of(whole) == name) {
            self.descending.extend(name);
        }
        statement_visitor::walk_stmt(self, statement);
    }
}
