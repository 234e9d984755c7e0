//! A piece of source, and the syntax around it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{self as ast, Expr, Stmt};
use ruff_text_size::Ranged;

use crate::module::Module;

#[derive(Clone)]
pub struct Site {
    pub module: Arc<Module>,
    pub range: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct CallSyntax {
    pub site: Site,
    pub callee: Site,
    /// The part before the last dot of the callee.
    pub receiver: Option<Site>,
    pub positional: Vec<Site>,
    /// The name and value of each keyword argument. `**` has an empty name.
    pub keywords: Vec<(String, Site)>,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub site: Site,
    pub kind: StatementKind,
    /// The statements of its first block.
    pub body: Vec<Site>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StatementKind {
    Expression { value: Site },
    Assignment { target: Site, value: Site },
    Return { value: Option<Site> },
    If { test: Site, has_else: bool },
    With { items: Vec<Site> },
    Loop,
    Definition { name: String },
    Other,
}

impl Site {
    pub fn new(module: &Arc<Module>, range: Range<usize>) -> Self {
        Self { module: module.clone(), range }
    }

    /// The text of a line without the space around it. Lines count from 1.
    pub fn of_line(module: &Arc<Module>, line: usize) -> Option<Self> {
        let text: &str = module.text();
        let whole = text.split('\n').nth(line.checked_sub(1)?)?;
        let start = whole.trim_start().as_ptr().addr() - text.as_ptr().addr();
        Some(Self::new(module, start..start + whole.trim().len()))
    }

    fn at(&self, node: impl Ranged) -> Self {
        Self::new(&self.module, node.range().into())
    }

    pub fn text(&self) -> &str {
        &self.module.text()[self.range.clone()]
    }

    pub fn line(&self) -> usize {
        self.module.line_of(self.range.start)
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.is_in_file_of(other) && self.range.start <= other.range.start && other.range.end <= self.range.end
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.is_in_file_of(other) && self.range.start < other.range.end && other.range.start < self.range.end
    }

    pub fn is_in_file_of(&self, other: &Self) -> bool {
        self.module.path() == other.module.path()
    }

    fn is_inside(&self, node: impl Ranged) -> bool {
        usize::from(node.start()) <= self.range.start && self.range.end <= node.end().into()
    }

    /// The call that spans exactly this site.
    pub fn call(&self) -> Option<CallSyntax> {
        self.calls().into_iter().find(|call| call.site == *self)
    }

    /// The calls that overlap this site, outermost first.
    pub fn calls(&self) -> Vec<CallSyntax> {
        let calls = self.walk().expressions.into_iter().filter_map(Expr::as_call_expr);
        calls.map(|call| self.call_syntax(call)).collect()
    }

    fn call_syntax(&self, call: &ast::ExprCall) -> CallSyntax {
        let name = |keyword: &ast::Keyword| keyword.arg.as_ref().map(ToString::to_string).unwrap_or_default();
        CallSyntax {
            site: self.at(call),
            callee: self.at(&*call.func),
            receiver: call.func.as_attribute_expr().map(|attribute| self.at(&*attribute.value)),
            positional: call.arguments.args.iter().map(|argument| self.at(argument)).collect(),
            keywords: call.arguments.keywords.iter().map(|keyword| (name(keyword), self.at(&keyword.value))).collect(),
        }
    }

    /// The f-string that this site lies in.
    pub fn enclosing_f_string(&self) -> Option<Self> {
        let mut strings = self.walk().expressions.into_iter().filter(|expression| expression.is_f_string_expr());
        strings.rfind(|string| self.is_inside(*string)).map(|string| self.at(string))
    }

    /// The text, in brackets unless `.name` or `[key]` can follow it as it stands.
    pub fn as_operand(&self) -> String {
        let exact = self.walk().expressions.into_iter().find(|expression| self.at(*expression) == *self);
        match exact {
            Some(
                Expr::Name(_)
                | Expr::Attribute(_)
                | Expr::Subscript(_)
                | Expr::Call(_)
                | Expr::Dict(_)
                | Expr::DictComp(_),
            ) => self.text().to_owned(),
            _ => format!("({})", self.text()),
        }
    }

    /// Each mention of a variable within this site, and whether it assigns to it.
    pub fn names(&self) -> Vec<(Self, bool)> {
        let names = self.walk().expressions.into_iter().filter_map(Expr::as_name_expr);
        names.map(|name| (self.at(name), name.ctx.is_store())).filter(|(name, _)| self.contains(name)).collect()
    }

    /// The statements that contain this site, innermost first.
    pub fn statements(&self) -> Vec<Statement> {
        let around = self.walk().statements.into_iter().rev().filter(|statement| self.is_inside(*statement));
        around.map(|statement| self.describe(statement)).collect()
    }

    pub fn statement(&self) -> Option<Statement> {
        self.statements().into_iter().next()
    }

    /// The function or class that this site lies in, or else the whole file.
    pub fn scope(&self) -> Self {
        let mut around = self.statements().into_iter();
        let definition = around.find(|statement| matches!(statement.kind, StatementKind::Definition { .. }));
        definition.map_or_else(|| Self::new(&self.module, 0..self.module.text().len()), |definition| definition.site)
    }

    fn describe(&self, statement: &Stmt) -> Statement {
        let (kind, body): (_, &[Stmt]) = match statement {
            Stmt::Expr(expression) => (StatementKind::Expression { value: self.at(&*expression.value) }, &[]),
            Stmt::Assign(ast::StmtAssign { targets, value, .. }) if targets.len() == 1 => {
                (StatementKind::Assignment { target: self.at(&targets[0]), value: self.at(&**value) }, &[])
            }
            Stmt::AnnAssign(ast::StmtAnnAssign { target, value: Some(value), .. }) => {
                (StatementKind::Assignment { target: self.at(&**target), value: self.at(&**value) }, &[])
            }
            Stmt::Return(exit) => {
                (StatementKind::Return { value: exit.value.as_deref().map(|value| self.at(value)) }, &[])
            }
            Stmt::If(branch) => {
                let has_else = !branch.elif_else_clauses.is_empty();
                (StatementKind::If { test: self.at(&*branch.test), has_else }, &branch.body)
            }
            Stmt::With(block) => {
                (StatementKind::With { items: block.items.iter().map(|item| self.at(item)).collect() }, &block.body)
            }
            Stmt::For(ast::StmtFor { body, .. }) | Stmt::While(ast::StmtWhile { body, .. }) => {
                (StatementKind::Loop, body)
            }
            Stmt::FunctionDef(ast::StmtFunctionDef { name, body, .. })
            | Stmt::ClassDef(ast::StmtClassDef { name, body, .. }) => {
                (StatementKind::Definition { name: name.to_string() }, body)
            }
            _ => (StatementKind::Other, &[]),
        };
        Statement { site: self.at(statement), kind, body: body.iter().map(|statement| self.at(statement)).collect() }
    }

    pub(crate) fn walk(&self) -> Overlapping<'_> {
        let mut found = Overlapping { range: self.range.clone(), statements: Vec::new(), expressions: Vec::new() };
        found.visit_body(self.module.body());
        found
    }
}

impl CallSyntax {
    pub fn argument(&self, position: usize, name: &str) -> Option<&Site> {
        let is_plain = |argument: &&Site| !argument.text().starts_with('*');
        self.keyword(name).or_else(|| self.positional.iter().take_while(is_plain).nth(position))
    }

    pub fn keyword(&self, name: &str) -> Option<&Site> {
        self.keywords.iter().find(|(keyword, _)| keyword == name).map(|(_, value)| value)
    }
}

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        self.range == other.range && self.is_in_file_of(other)
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}:{} `{}`", self.module, self.line(), self.text())
    }
}

/// The nodes that overlap a range, parents before their children.
pub(crate) struct Overlapping<'a> {
    range: Range<usize>,
    pub(crate) statements: Vec<&'a Stmt>,
    expressions: Vec<&'a Expr>,
}

impl Overlapping<'_> {
    fn overlaps(&self, node: impl Ranged) -> bool {
        usize::from(node.start()) < self.range.end && self.range.start < node.end().into()
    }
}

impl<'a> Visitor<'a> for Overlapping<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        if self.overlaps(statement) {
            self.statements.push(statement);
            visitor::walk_stmt(self, statement);
        }
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        if self.overlaps(expression) {
            self.expressions.push(expression);
            visitor::walk_expr(self, expression);
        }
    }
}
