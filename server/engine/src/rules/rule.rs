//! A loaded rule, and the incident that it words.

use std::path::PathBuf;

use super::matcher::Matcher;
use super::template::Template;
use super::{Captures, Check, CollateralKind, Role, Sample, Subject};
use crate::report::{Category, Confidence, Fix, Incident, Severity};

#[derive(Debug)]
pub struct Rule {
    pub id: String,
    /// The file that defines it. Relative to the repository for a built-in rule.
    pub path: PathBuf,
    pub category: Category,
    pub role: Role,
    /// Present exactly when the role is collateral.
    pub collateral: Option<CollateralKind>,
    /// The title, with no run's values in it.
    pub title: String,
    pub restart_helps: Option<bool>,
    pub confidence: Confidence,
    pub severity: Severity,
    /// A symptom with many causes. It yields to any other rule, also to one that matches an earlier line.
    pub general: bool,
    /// Matches a whole family of errors, and so yields even to a general rule.
    pub fallback: bool,
    /// The ids of the rules that yield to this one when both match.
    pub overrides: Vec<String>,
    /// A job may go on after printing this as a bare line, so the line explains a failure and does not prove one.
    pub survivable: bool,
    /// The exceptions before this one in its chain are by-products.
    pub explains_chain: bool,
    /// Each with its line in the file.
    pub samples: Vec<(usize, Sample)>,
    pub near_misses: Vec<(usize, Sample)>,
    pub(super) matchers: Vec<Matcher>,
    pub(super) check: Option<&'static Check>,
    pub(super) wording: Wording,
}

#[derive(Debug)]
pub struct Wording {
    pub title: Template,
    pub cause: Template,
    pub evidence: Vec<Template>,
    pub advice: Vec<Advice>,
    pub verify: Option<Template>,
}

#[derive(Debug)]
pub struct Advice {
    pub title: Template,
    pub detail: Template,
    /// Offered only when this value is known.
    pub when: Option<String>,
    /// Withheld when this value is known.
    pub unless: Option<String>,
    pub needs_new_save: bool,
}

impl Rule {
    /// An incident in this rule's words, with no root and no locations. Any value may be absent.
    pub fn incident(&self, captures: &Captures) -> Incident {
        let Wording { title, cause, evidence, advice, verify } = &self.wording;
        Incident {
            rule: self.id.clone(),
            category: self.category,
            severity: self.severity,
            confidence: self.confidence,
            job: None,
            restart_helps: self.restart_helps,
            title: title.prose(captures).replace('\n', " "),
            cause: cause.prose(captures),
            root: None,
            collateral: Vec::new(),
            world_size: None,
            timeline: Vec::new(),
            locations: Vec::new(),
            evidence: evidence.iter().map(|each| each.prose(captures)).filter(|each| !each.is_empty()).collect(),
            fixes: advice.iter().filter(|each| each.applies(captures)).map(|each| each.fix(captures)).collect(),
            verify: verify.as_ref().map(|command| command.command(captures)).filter(|command| !command.is_empty()),
        }
    }

    /// The incident for reference pages: no run's values, and all the advice, also what only some runs get.
    pub fn outline(&self) -> Incident {
        let nothing = Captures::new();
        Incident {
            fixes: self.wording.advice.iter().map(|each| each.fix(&nothing)).collect(),
            ..self.incident(&nothing)
        }
    }

    /// Empty for a rule that only code raises.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.matchers.iter().map(|matcher| matcher.pattern.source.as_str())
    }

    /// The first `[[match]]` that fits: where it starts in the text, and what it captured.
    pub(super) fn find(&self, subject: Subject<'_>) -> Option<(usize, Captures)> {
        self.matchers.iter().find_map(|matcher| matcher.find(subject))
    }
}

impl Advice {
    fn applies(&self, captures: &Captures) -> bool {
        let known = |name: &String| captures.contains_key(name);
        self.when.as_ref().is_none_or(known) && !self.unless.as_ref().is_some_and(known)
    }

    fn fix(&self, captures: &Captures) -> Fix {
        Fix {
            needs_new_save: self.needs_new_save,
            ..Fix::advice(self.title.prose(captures), self.detail.prose(captures))
        }
    }
}
