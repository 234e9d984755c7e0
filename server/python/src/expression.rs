//! The expressions at, in and around a [`Site`], so that nothing has to search source text.

use ruff_python_ast::{self as ast, BoolOp, Expr, UnaryOp};

use crate::site::{Site, StatementKind};

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Name,
    /// A plain string literal, with its value.
    String(String),
    FString,
    /// A number, `True`, `False` or `None`.
    Constant,
    Attribute {
        owner: Site,
        name: String,
    },
    Subscript {
        value: Site,
        index: Site,
    },
    /// See [`Site::call`] for its parts.
    Call,
    /// A key is absent for `**`.
    Dict(Vec<(Option<Site>, Site)>),
    /// A list or a tuple.
    Sequence(Vec<Site>),
    Binary {
        operator: &'static str,
        left: Site,
        right: Site,
    },
    /// The first two operands.
    Compare {
        operator: &'static str,
        left: Site,
        right: Site,
    },
    Not(Site),
    And(Vec<Site>),
    Or(Vec<Site>),
    /// `a if test else b`
    Choice,
    /// `name := value`
    Assignment,
    Comprehension,
    Lambda,
    Other,
}

impl Site {
    /// The expression that spans exactly this site.
    pub fn expression(&self) -> Option<Expression> {
        let exact = self.walk().expressions.into_iter().find(|expression| self.at(*expression) == *self);
        exact.map(|expression| self.classify(expression))
    }

    /// The expressions that lie within this site, parents before their children.
    pub fn expressions(&self) -> Vec<(Self, Expression)> {
        let within = self.walk().expressions.into_iter().filter(|expression| self.contains(&self.at(*expression)));
        within.map(|expression| (self.at(expression), self.classify(expression))).collect()
    }

    /// The larger expressions that this site is part of, innermost first.
    pub fn enclosing(&self) -> Vec<(Self, Expression)> {
        let around = self.walk().expressions.into_iter().rev();
        let around = around.filter(|expression| self.is_inside(*expression) && self.at(*expression) != *self);
        around.map(|expression| (self.at(expression), self.classify(expression))).collect()
    }

    pub fn is_name(&self) -> bool {
        self.expression() == Some(Expression::Name)
    }

    /// The value of a plain string literal.
    pub fn string(&self) -> Option<String> {
        if let Expression::String(value) = self.expression()? { Some(value) } else { None }
    }

    /// The owner, if this is its attribute of that name.
    pub fn owner_of(&self, attribute: &str) -> Option<Self> {
        match self.expression()? {
            Expression::Attribute { owner, name } if name == attribute => Some(owner),
            _ => None,
        }
    }

    /// The calls that lie wholly within this site.
    pub fn calls_within(&self) -> Vec<crate::CallSyntax> {
        self.calls().into_iter().filter(|call| self.contains(&call.site)).collect()
    }

    /// The names, attributes and items that are assigned or deleted within this site.
    pub fn targets(&self) -> Vec<Self> {
        let is_target = |expression: &&Expr| match expression {
            Expr::Name(ast::ExprName { ctx, .. })
            | Expr::Attribute(ast::ExprAttribute { ctx, .. })
            | Expr::Subscript(ast::ExprSubscript { ctx, .. }) => !ctx.is_load(),
            _ => false,
        };
        let targets = self.walk().expressions.into_iter().filter(is_target).map(|target| self.at(target));
        targets.filter(|target| self.contains(target)).collect()
    }

    /// The f-string that this site lies in.
    pub fn enclosing_f_string(&self) -> Option<Self> {
        self.enclosing().into_iter().find(|(_, kind)| *kind == Expression::FString).map(|(string, _)| string)
    }

    /// Whether its statement evaluates it exactly once.
    pub fn is_evaluated_once(&self) -> bool {
        use Expression::{And, Choice, Comprehension, Lambda, Or};
        !self.enclosing().iter().any(|(_, kind)| matches!(kind, And(_) | Or(_) | Choice | Comprehension | Lambda))
    }

    /// Whether its scope is a class body, whose variables a comprehension cannot see.
    pub fn is_in_class_body(&self) -> bool {
        let innermost = self.statements().into_iter().find_map(|statement| match statement.kind {
            StatementKind::Definition { is_class, .. } => Some(is_class),
            _ => None,
        });
        innermost == Some(true)
    }

    /// The text, in brackets unless `.name` or `[key]` can follow it as it stands.
    pub fn as_operand(&self) -> String {
        use Expression::{Attribute, Call, Dict, Name, Subscript};
        self.bracketed_unless(matches!(
            self.expression(),
            Some(Name | Attribute { .. } | Subscript { .. } | Call | Dict(_))
        ))
    }

    /// The text, in brackets unless it can stand beside an `and`.
    pub fn as_condition(&self) -> String {
        use Expression::{Assignment, Choice, Lambda, Or};
        self.bracketed_unless(
            !self.text().contains('\n') && !matches!(self.expression(), Some(Or(_) | Choice | Assignment | Lambda)),
        )
    }

    fn bracketed_unless(&self, can_stand: bool) -> String {
        if can_stand { self.text().to_owned() } else { format!("({})", self.text()) }
    }

    fn classify(&self, expression: &Expr) -> Expression {
        let each = |parts: &[Expr]| parts.iter().map(|part| self.at(part)).collect();
        match expression {
            Expr::Name(_) => Expression::Name,
            Expr::StringLiteral(literal) => Expression::String(literal.value.to_str().to_owned()),
            Expr::FString(_) => Expression::FString,
            Expr::NumberLiteral(_) | Expr::BooleanLiteral(_) | Expr::NoneLiteral(_) => Expression::Constant,
            Expr::Attribute(it) => Expression::Attribute { owner: self.at(&*it.value), name: it.attr.to_string() },
            Expr::Subscript(it) => Expression::Subscript { value: self.at(&*it.value), index: self.at(&*it.slice) },
            Expr::Call(_) => Expression::Call,
            Expr::Dict(dict) => {
                let entry = |item: &ast::DictItem| (item.key.as_ref().map(|key| self.at(key)), self.at(&item.value));
                Expression::Dict(dict.items.iter().map(entry).collect())
            }
            Expr::List(ast::ExprList { elts, .. }) | Expr::Tuple(ast::ExprTuple { elts, .. }) => {
                Expression::Sequence(each(elts))
            }
            Expr::BinOp(it) => {
                Expression::Binary { operator: it.op.as_str(), left: self.at(&*it.left), right: self.at(&*it.right) }
            }
            Expr::Compare(it) => match it.ops.first().zip(it.comparators.first()) {
                Some((operator, right)) => {
                    Expression::Compare { operator: operator.as_str(), left: self.at(&*it.left), right: self.at(right) }
                }
                None => Expression::Other,
            },
            Expr::UnaryOp(it) if it.op == UnaryOp::Not => Expression::Not(self.at(&*it.operand)),
            Expr::BoolOp(it) if it.op == BoolOp::And => Expression::And(each(&it.values)),
            Expr::BoolOp(it) => Expression::Or(each(&it.values)),
            Expr::If(_) => Expression::Choice,
            Expr::Named(_) => Expression::Assignment,
            Expr::ListComp(_) | Expr::SetComp(_) | Expr::DictComp(_) | Expr::Generator(_) => Expression::Comprehension,
            Expr::Lambda(_) => Expression::Lambda,
            _ => Expression::Other,
        }
    }
}
