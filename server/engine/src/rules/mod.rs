//! The rule catalogue: loading, validation, and matching a message against it.
//!
//! A rule is one TOML file, described in `docs/writing-a-rule.md`. [`Catalogue::recognise`] picks the rule for a
//! message, and [`Catalogue::describe`] words the incident. Code that reaches a verdict by other means fetches a rule by
//! id and calls [`Rule::incident`]. Data recognises; where a rule needs arithmetic, it names a [`Check`].

mod catalogue;
mod checks;
mod file;
mod literals;
mod load;
mod matcher;
mod rule;
mod samples;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use catalogue::Catalogue;
pub use checks::{Check, Deduction};
pub use file::{CollateralKind, Role, Sample};
pub use load::{RuleError, RuleSource};
pub use rule::Rule;

/// Named values for a rule's templates: a pattern's captures, or what a check worked out.
pub type Captures = BTreeMap<String, String>;

/// What to match: one log line, or a whole exception.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    /// Without prefixes or colour. For an exception, `Type: message`, over several lines if it has them.
    pub text: &'a str,
    /// The traceback's frames as `path:function`, outermost first. Empty for a bare line.
    pub frames: &'a [String],
    /// Whether the text is known to be a raised exception.
    pub raised: bool,
}

#[derive(Clone, Debug)]
pub struct Recognition {
    pub rule: Arc<Rule>,
    pub captures: Captures,
}
