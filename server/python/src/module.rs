//! One Python file, parsed on first use.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use firstfault_text::{SourceText, lines};
use ruff_python_ast::token::TokenKind;
use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Expr, Pattern, PySourceType, Stmt, Suite};
use ruff_python_parser::Mode;

use crate::import_text;

/// Deeper syntax is not analysed, so that no walk over it can exhaust the stack.
pub const MAX_NESTING: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// The rest of the file is still analysed.
    Syntax { line: usize, message: String },
    /// The file is treated as empty.
    TooDeep,
}

pub struct Module {
    file: SourceText,
    parsed: OnceLock<(Suite, Option<Problem>)>,
    registers_with: OnceLock<Vec<String>>,
    imported_names: OnceLock<Vec<String>>,
    sought_words: Mutex<Vec<(Box<str>, bool)>>,
}

impl Module {
    pub fn new(path: PathBuf, text: Arc<str>) -> Self {
        let (parsed, registers_with, imported_names, sought_words) = Default::default();
        Self { file: SourceText { path, text }, parsed, registers_with, imported_names, sought_words }
    }

    pub fn file(&self) -> &SourceText {
        &self.file
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn text(&self) -> &Arc<str> {
        &self.file.text
    }

    /// Does not keep the tree unless something else needed it: a large workspace's trees would fill the memory.
    pub fn problem(&self) -> Option<Problem> {
        self.parsed.get().map_or_else(|| parse(self.text()).1, |(_, problem)| problem.clone())
    }

    /// For each top-level decorator that registers what it decorates, its first name. The text is not parsed for this.
    pub fn registers_with(&self) -> &[String] {
        self.registers_with.get_or_init(|| {
            let text: &str = self.text();
            let decorators = text.match_indices("\n@").filter_map(|(at, _)| text[at + 1..].lines().next());
            decorators.filter_map(registering_head).map(str::to_owned).collect()
        })
    }

    /// Every word of its import statements, and the package that a relative one starts from. The text is not parsed for this.
    pub fn imported_names(&self) -> &[String] {
        self.imported_names.get_or_init(|| import_text::names(self.file()))
    }

    /// Whether the text has a word. The answer is kept, as each keystroke asks the same of every file.
    pub fn has_word(&self, word: &str) -> bool {
        const MOST_KEPT: usize = 64;
        let mut sought = self.sought_words.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, has)) = sought.iter().find(|(known, _)| **known == *word) {
            return *has;
        }
        let has = self.text().contains(word);
        if sought.len() < MOST_KEPT {
            sought.push((word.into(), has));
        }
        has
    }

    pub(crate) fn body(&self) -> &[Stmt] {
        &self.parsed.get_or_init(|| parse(self.text())).0
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().fmt(formatter)
    }
}

/// `MODELS` for `@MODELS.register("small")`. `None` unless the decorator has `regist` in its name.
pub(crate) fn registering_head(decorator: &str) -> Option<&str> {
    let name = decorator.trim_start_matches('@').split(['(', '#']).next()?.trim();
    name.to_lowercase().contains("regist").then(|| name.split('.').next().unwrap_or(name))
}

fn parse(text: &str) -> (Suite, Option<Problem>) {
    if opens_too_much(text) {
        return (Suite::new(), Some(Problem::TooDeep));
    }
    let parsed = ruff_python_parser::parse_unchecked_source(text, PySourceType::Python);
    let problem = parsed.errors().first().map(|error| Problem::Syntax {
        line: lines::number_at(text, error.location.start().into()),
        message: error.error.to_string(),
    });
    let body = parsed.into_suite();
    let mut gauge = DepthGauge::default();
    gauge.visit_body(&body);
    if gauge.too_deep {
        // Dropping a tree recurses as deep as the tree goes.
        std::mem::forget(body);
        return (Suite::new(), Some(Problem::TooDeep));
    }
    (body, problem)
}

/// The parser takes memory for each open bracket and prefix operator, so those are counted before it starts.
fn opens_too_much(text: &str) -> bool {
    // Bytes are counted first. That is many times faster, but cannot tell code from strings.
    let bytes = text.bytes().filter(|byte| *byte != b' ').map(|byte| match byte {
        b'(' | b'[' | b'{' => TokenKind::Lpar,
        b')' | b']' | b'}' => TokenKind::Rpar,
        b'-' | b'+' | b'~' => TokenKind::Minus,
        _ => TokenKind::Name,
    });
    let mut lexer = ruff_python_parser::lexer::lex(text, Mode::Module);
    let tokens = std::iter::from_fn(|| Some(lexer.next_token()).filter(|token| *token != TokenKind::EndOfFile));
    exceeds_nesting(bytes) && exceeds_nesting(tokens)
}

fn exceeds_nesting(mut tokens: impl Iterator<Item = TokenKind>) -> bool {
    let (mut brackets, mut operators) = (0_usize, 0);
    tokens.any(|token| {
        operators =
            if matches!(token, TokenKind::Minus | TokenKind::Plus | TokenKind::Tilde) { operators + 1 } else { 0 };
        match token {
            TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace => brackets += 1,
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace => brackets = brackets.saturating_sub(1),
            _ => {}
        }
        brackets + operators > MAX_NESTING
    })
}

#[derive(Default)]
struct DepthGauge {
    depth: usize,
    too_deep: bool,
}

impl DepthGauge {
    fn descend(&mut self, walk: impl FnOnce(&mut Self)) {
        self.too_deep |= self.depth > MAX_NESTING;
        if !self.too_deep {
            self.depth += 1;
            walk(self);
            self.depth -= 1;
        }
    }
}

impl<'a> Visitor<'a> for DepthGauge {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        self.descend(|gauge| visitor::walk_stmt(gauge, statement));
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        self.descend(|gauge| visitor::walk_expr(gauge, expression));
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        self.descend(|gauge| visitor::walk_pattern(gauge, pattern));
    }
}
