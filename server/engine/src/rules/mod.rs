//! The rule catalogue: loading, validation, and matching a message against it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::report::{Category, Confidence, Fix, Incident, Severity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Cause,
    Collateral,
    Noise,
}

#[derive(Debug)]
pub struct Rule {
    pub id: String,
    pub category: Category,
    pub role: Role,
    pub title: String,
    pub explanation: String,
    pub restart_helps: Option<bool>,
}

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

#[derive(Debug, Default)]
pub struct Catalogue {
    rules: Vec<Arc<Rule>>,
}

impl Catalogue {
    pub fn builtin() -> Arc<Self> {
        Arc::default()
    }

    pub fn rules(&self) -> &[Arc<Rule>] {
        &self.rules
    }

    pub fn get(&self, id: &str) -> Option<&Arc<Rule>> {
        self.rules.iter().find(|rule| rule.id == id)
    }

    /// Every line that a rule can match without being a raised exception contains one of these.
    pub fn line_literals(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The rule that best explains the subject.
    pub fn recognise(&self, _subject: Subject<'_>) -> Option<Recognition> {
        None
    }

    /// An incident in the rule's words, with no root and no locations. Runs the rule's named check, if it has one.
    pub fn describe(&self, recognition: &Recognition, _subject: Subject<'_>) -> Incident {
        recognition.rule.incident(&recognition.captures)
    }
}

impl Rule {
    /// An incident in this rule's words, with no root and no locations.
    pub fn incident(&self, _captures: &Captures) -> Incident {
        Incident {
            rule: self.id.clone(),
            category: self.category,
            severity: Severity::Error,
            confidence: Confidence::Likely,
            job: None,
            restart_helps: self.restart_helps,
            title: self.title.clone(),
            cause: self.explanation.clone(),
            root: None,
            collateral: Vec::new(),
            world_size: None,
            timeline: Vec::new(),
            locations: Vec::new(),
            evidence: Vec::new(),
            fixes: Vec::<Fix>::new(),
            verify: None,
        }
    }
}
