//! Reasoning that a pattern cannot do. A rule names a check, and words what the check works out.

mod gpu_memory;
mod size;
mod xid;

use super::{Captures, Subject};
use crate::report::Confidence;

pub(super) static CHECKS: &[Check] = &[crate::keys::CHECK, gpu_memory::CHECK, size::CHECK, xid::CHECK];

#[derive(Debug)]
pub struct Check {
    pub name: &'static str,
    /// The values that it may deduce, and so the names that a rule's wording may use.
    pub provides: &'static [&'static str],
    pub run: fn(Subject<'_>, &Captures) -> Deduction,
}

#[derive(Debug, Default)]
pub struct Deduction {
    pub values: Captures,
    pub evidence: Vec<String>,
    /// A more exact rule, which then words the incident.
    pub rule: Option<&'static str>,
    pub confidence: Option<Confidence>,
}

impl Deduction {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.values.insert(name.to_owned(), value.to_string());
    }
}
