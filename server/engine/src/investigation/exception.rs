//! An exception as its traceback shows it: who raised it, in which phase, and about which part of the statement.

use std::sync::{Arc, LazyLock};

use firstfault_logs::Frame;
use firstfault_python::{Expression, Module, Site, StatementKind};
use regex::Regex;

use super::Failure;
use crate::catalogue::RuleId;
use crate::knowledge::phases::{self, Phase};
use crate::knowledge::python_errors::{self, Operand};
use crate::terms::Confidence;

/// What every report of an exception says of its frames.
#[derive(Clone, Debug, PartialEq)]
pub struct Raised {
    /// The deepest line outside the libraries, as the log echoes it.
    pub statement: Option<String>,
    /// The package of the deepest frame, unless that is the user's.
    pub library: Option<String>,
    pub library_statement: Option<String>,
    pub phase: Option<Phase>,
    /// What the message itself suggests.
    pub hint: Option<String>,
}

/// A line, with the expressions that touch it.
pub struct Line {
    pub site: Site,
    pub expressions: Vec<(Site, Expression)>,
}

impl Line {
    fn new(site: Site) -> Self {
        // A comment may follow the statement, so only its first character is sure to lie inside it.
        let first = site.range.start..site.range.start + site.text().chars().next().map_or(0, char::len_utf8);
        let statement = Site::new(&site.module, first).statement().map_or_else(|| site.clone(), |it| it.site);
        let expressions = statement.expressions().into_iter().filter(|(part, _)| part.overlaps(&site)).collect();
        Self { site, expressions }
    }

    /// For a file that is not here. The parser makes what it can of a statement's first line.
    fn echoed(frame: &Frame) -> Option<Self> {
        let echo = frame.source.as_deref().filter(|echo| echo.len() < 2_000)?;
        let code = echo.strip_prefix("elif ").unwrap_or(echo);
        Some(Self::new(Site::whole(&Arc::new(Module::new(frame.path.as_str().into(), code.into())))))
    }

    /// The value that the line assigns to several names.
    pub fn unpacked(&self) -> Option<Site> {
        let is_unpacking = |target: &Site| matches!(target.expression(), Some(Expression::Sequence(_)));
        match self.expressions.first()?.0.statement()?.kind {
            StatementKind::Assignment { target, value } if is_unpacking(&target) => Some(value),
            _ => None,
        }
    }
}

impl<'a> Failure<'a> {
    /// `Class: message`, as far as its first line goes.
    pub fn headline(&self) -> &'a str {
        self.fault.root.headline().trim_end()
    }

    /// Whether it is an exception of which no rule claims to know the cause.
    pub fn is_unexplained(&self) -> bool {
        let explanation = &self.fault.explanation;
        let is_catch_all = explanation.rule.is(RuleId::UnknownException) || explanation.rule.is(RuleId::DatasetRaised);
        self.fault.exception.is_some() && is_catch_all && explanation.confidence == Confidence::Unknown
    }

    /// What the message itself suggests.
    pub fn hint(&self) -> Option<String> {
        hint(&self.fault.root.text, self.is_unexplained())
    }

    /// Whether the last frame is a `raise` or an `assert`, so that the message was written for this very case.
    pub fn is_deliberate(&self) -> bool {
        let last = self.fault.frames.last().and_then(|frame| frame.source.as_deref()).unwrap_or_default();
        // These mean the same whoever raises them, and a bare `raise e` only passes an error on.
        let is_lookup = ["AttributeError", "KeyError", "IndexError", "StopIteration"].iter().any(|it| self.raised(it));
        let is_made_here = last.starts_with("raise ") && last.contains('(') && !last.contains("with_traceback");
        (is_made_here && !is_lookup) || self.raised("AssertionError")
    }

    /// The message without its class.
    pub fn message(&self) -> &'a str {
        self.fault.root.text.split_once(": ").map_or("", |(_, message)| message.trim())
    }

    pub fn phase(&self) -> Option<Phase> {
        phases::of(&self.fault.frames)
    }

    /// `None` without a traceback of the culprit's own.
    pub fn how_raised(&self) -> Option<Raised> {
        let fault = self.fault;
        if fault.exception.is_none() || fault.root.witness.is_some() || fault.explanation.rule.silent_culprit {
            return None;
        }
        let deepest = fault.frames.last()?;
        let library = library_of(deepest);
        Some(Raised {
            statement: fault.frames.iter().rfind(|frame| !frame.is_library()).and_then(|frame| frame.source.clone()),
            library_statement: library.as_ref().and(deepest.source.clone()),
            library,
            phase: self.phase(),
            hint: self.hint(),
        })
    }

    /// The user's deepest line, if it is still what the log echoes.
    pub fn own_line(&self) -> Option<Line> {
        self.line().filter(|_| self.is_confirmed()).cloned().map(Line::new)
    }

    /// `nn.Module` reports a missing attribute from its `__getattr__`, on behalf of the line that asked.
    fn raising_frame(&self) -> Option<&'a Frame> {
        let is_on_behalf = |frame: &Frame| frame.is_library() && frame.function == "__getattr__";
        self.fault.frames.iter().rfind(|frame| !is_on_behalf(frame))
    }

    /// The package whose line is at fault.
    pub fn raising_library(&self) -> Option<String> {
        library_of(self.raising_frame()?)
    }

    pub fn is_raised_inside_library(&self) -> bool {
        self.raising_frame().is_some_and(Frame::is_library)
    }

    /// Whether the user's deepest line raised the exception itself, and not something that it called.
    pub fn is_raised_by_own_line(&self) -> bool {
        let (Some(line), Some(deepest)) = (self.line(), self.raising_frame()) else { return false };
        let is_same_file =
            line.module.path().file_name().and_then(|name| name.to_str()) == deepest.path.rsplit(['/', '\\']).next();
        self.is_confirmed() && is_same_file && !deepest.is_library()
    }

    /// The deepest line of all. Unless it is the user's own, it is parsed from the log and cannot be marked.
    pub fn raising_line(&self) -> Option<Line> {
        if self.is_raised_by_own_line() { self.own_line() } else { Line::echoed(self.raising_frame()?) }
    }

    /// The parts of the raising line that one of Python's own messages can be about. For an operator, the sides that
    /// are of the type `wanted`.
    pub fn operands(&self, wanted: Option<&str>) -> Vec<Site> {
        let (Some((error, groups)), Some(line)) = (python_errors::read(self.headline()), self.raising_line()) else {
            return Vec::new();
        };
        let group = |name: &str| groups.name(name).map(|it| it.as_str());
        let sides = |left: &Site, right: &Site| {
            let typed = [(left.clone(), group("left")), (right.clone(), group("right"))];
            typed.into_iter().filter(|(_, kind)| wanted.is_none() || *kind == wanted).map(|(side, _)| side).collect()
        };
        let sign = group("sign").unwrap_or_default();
        // A literal index other than the missing key did not raise.
        let may_be_key = |index: &Site| match (index.string(), group("key")) {
            (Some(text), Some(key)) => text == key.trim_matches('\''),
            (Some(_), None) => !self.raised("IndexError"),
            (None, _) if self.headline().ends_with("not str") => {
                !index.text().contains(':') && index.text().parse::<i64>().is_err()
            }
            (None, _) => true,
        };
        // Storing under a key cannot miss it, and a list says so when it is a store that fails.
        let is_read = self.raised("KeyError") || (self.raised("IndexError") && !self.headline().contains("assignment"));
        let of_part = |(part, kind): &(Site, Expression)| -> Vec<Site> {
            match (error.operand, kind) {
                (Operand::Callee, Expression::Call) => {
                    let callee = part.call().map(|call| call.callee);
                    callee
                        .filter(|it| !["print", "len", "range", "int", "float"].contains(&it.text()))
                        .into_iter()
                        .collect()
                }
                (Operand::Owner, Expression::Attribute { owner, name }) if Some(name.as_str()) == group("name") => {
                    vec![owner.clone()]
                }
                (Operand::Container, Expression::Subscript { value, index }) if may_be_key(index) => {
                    if is_read && is_assigned(part) { Vec::new() } else { vec![value.clone()] }
                }
                (Operand::Searched, Expression::Compare { operator: "in" | "not in", right, .. }) => {
                    vec![right.clone()]
                }
                (Operand::Measured, Expression::Call) => {
                    part.call().filter(|call| call.name() == "len").map(|call| call.positional).unwrap_or_default()
                }
                (Operand::Sides, Expression::Binary { operator, left, right }) if *operator == sign => {
                    sides(left, right)
                }
                (Operand::Sides, Expression::Compare { left, right, .. }) if sign.starts_with(['<', '>']) => {
                    sides(left, right)
                }
                (Operand::Divisor, Expression::Binary { operator: "/" | "//" | "%", right, .. }) => vec![right.clone()],
                _ => Vec::new(),
            }
        };
        let mut found: Vec<Site> = line.expressions.iter().flat_map(of_part).collect();
        if error.operand == Operand::Iterable {
            found.extend(line.unpacked());
            // A loop that fails to unpack blames an item, and not what it loops over.
            if !self.headline().contains("unpack") {
                found.extend(
                    line.site.iterations().into_iter().map(|it| it.iterable).filter(|it| it.overlaps(&line.site)),
                );
            }
        }
        // `total /= count` has a divisor that is no part of an expression.
        if error.operand == Operand::Divisor && line.site.text().contains("/=") {
            found.extend(
                line.expressions.iter().map(|(part, _)| part.clone()).filter(|part| is_after(part, "/=")).take(1),
            );
        }
        // Where the missing key is written out, the other lookups on the line are not in question.
        let spelt = line.expressions.iter().filter_map(|(_, kind)| match kind {
            Expression::Subscript { value, index } if index.string().is_some() && group("key").is_some() => {
                Some((value, index))
            }
            _ => None,
        });
        let spelt: Vec<&Site> = spelt.filter(|(_, index)| may_be_key(index)).map(|(value, _)| value).collect();
        if found.iter().any(|site| spelt.contains(&site)) {
            found.retain(|site| spelt.contains(&site));
        }
        found.retain(|site| !site.text().is_empty() && site.expression() != Some(Expression::Constant));
        let mut seen = std::collections::HashSet::new();
        found.retain(|site| seen.insert(site.text().to_owned()));
        found
    }
}

fn is_after(part: &Site, sign: &str) -> bool {
    part.module.text()[..part.range.start].trim_end().ends_with(sign)
}

fn is_assigned(part: &Site) -> bool {
    part.statement().is_some_and(|it| matches!(it.kind, StatementKind::Assignment { target, .. } if target == *part))
}

/// Such as `torch`, or `json` of the standard library.
fn library_of(frame: &Frame) -> Option<String> {
    static PACKAGE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^(?:.*-packages/|.*/lib(?:64)?/python[\d.]+t?/|.*/Lib/|<frozen )(\w+)|/(torch)/";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let path = frame.path.replace('\\', "/");
    let groups = PACKAGE.captures(&path)?;
    Some(groups.get(1).or(groups.get(2))?.as_str().to_owned())
}

/// Where a rule knows the message, its advice has weighed the library's stock phrases, and only a name is passed on.
fn hint(message: &str, with_advice: bool) -> Option<String> {
    static HINTS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let name = r"\b((?:Did you mean|Did you forget|Perhaps you meant|Maybe you meant)\b[^\n?]{1,200}\??)";
        let advice = r"(?m)(?:[.!] +\(?|\n\s*)((?:Please|Try|Consider|Make sure|You (?:can|should|may|might|need|must)|Use|Set|Unset|Call|Pass|Install|Run|Restart|To fix|Hint:) .{8,400})$";
        [name, advice].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let patterns = if with_advice { &HINTS[..] } else { &HINTS[..1] };
    patterns.iter().find_map(|pattern| Some(pattern.captures(message)?[1].trim().to_owned()))
}

/// For a pattern that is written in this crate.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}
