//! All the rules in force, and the choice between them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::load::nearest;
use super::{Captures, Recognition, Role, Rule, RuleError, RuleSource, Subject};
use crate::report::Incident;

/// A built-in rule as the build script leaves it.
#[derive(Debug)]
pub(super) struct Embedded {
    pub folder: &'static str,
    pub id: &'static str,
    pub text: &'static str,
    /// Each literal, and whether its pattern is tried on bare lines.
    pub triggers: &'static [(&'static str, bool)],
}

pub(super) static EMBEDDED: &[Embedded] = include!(concat!(env!("OUT_DIR"), "/builtin_rules.rs"));

impl Embedded {
    pub fn load(&self) -> Result<Rule, RuleError> {
        let source =
            RuleSource { path: format!("rules/{}/{}.toml", self.folder, self.id).into(), text: self.text.into() };
        source.build(source.parse()?, &EMBEDDED.iter().map(|each| each.id).collect::<Vec<_>>())
    }
}

#[derive(Debug)]
enum Entry {
    /// Parsed on first use: parsing them all would take longer than the rest of a small diagnosis.
    Builtin(&'static Embedded, OnceLock<Arc<Rule>>),
    Team(Arc<Rule>),
}

#[derive(Debug)]
struct Trigger {
    literal: Cow<'static, str>,
    on_lines: bool,
    entry: usize,
}

/// A rule that matches, with what decides between it and the others.
#[derive(Debug)]
pub(super) struct Candidate {
    pub rule: Arc<Rule>,
    pub captures: Captures,
    builtin: bool,
    start: usize,
}

#[derive(Debug, Default)]
pub struct Catalogue {
    entries: Vec<Entry>,
    triggers: Vec<Trigger>,
    prefilter: OnceLock<Option<AhoCorasick>>,
    all: OnceLock<Vec<Arc<Rule>>>,
}

impl Catalogue {
    pub fn builtin() -> Arc<Self> {
        static BUILTIN: LazyLock<Arc<Catalogue>> = LazyLock::new(|| Arc::new(Catalogue::new(Vec::new())));
        Arc::clone(&BUILTIN)
    }

    /// The built-in rules and a team's own. A file with an error is left out, and the others still count.
    pub fn with_team_rules(sources: &[RuleSource]) -> (Self, Vec<RuleError>) {
        let files: Vec<_> = sources.iter().map(RuleSource::parse).collect();
        let team_ids: Vec<String> = files.iter().flatten().map(|file| file.id.get_ref().clone()).collect();
        let ids: Vec<&str> = EMBEDDED.iter().map(|each| each.id).chain(team_ids.iter().map(String::as_str)).collect();

        let (mut rules, mut errors) = (Vec::<Rule>::new(), Vec::new());
        for (source, file) in sources.iter().zip(files) {
            let loaded = file.and_then(|file| match rules.iter().find(|rule| rule.id == *file.id.get_ref()) {
                Some(first) => {
                    let message = format!("{} has the id `{}` too: rename one of them", first.path.display(), first.id);
                    Err(source.error(file.id.span(), message))
                }
                None => source.build_compiled(file, &ids),
            });
            match loaded {
                Ok(rule) => rules.push(rule),
                Err(error) => errors.push(error),
            }
        }
        (Self::new(rules), errors)
    }

    /// A team's rule replaces the built-in one of its id, so a later release cannot break it by taking the name.
    fn new(team: Vec<Rule>) -> Self {
        let kept = EMBEDDED.iter().filter(|embedded| team.iter().all(|rule| rule.id != embedded.id));
        let mut entries: Vec<Entry> = kept.map(|embedded| Entry::Builtin(embedded, OnceLock::new())).collect();
        entries.extend(team.into_iter().map(|rule| Entry::Team(Arc::new(rule))));
        let triggers = entries.iter().enumerate().flat_map(|(index, entry)| entry.triggers(index)).collect();
        Self { entries, triggers, ..Self::default() }
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> + Clone {
        self.entries.iter().map(Entry::id)
    }

    /// The id that `id` most likely misspells.
    pub fn nearest_id(&self, id: &str) -> Option<&str> {
        nearest(id, self.ids())
    }

    /// By category, then id. Parses every rule, so a diagnosis uses [`Self::get`] instead.
    pub fn rules(&self) -> &[Arc<Rule>] {
        self.all.get_or_init(|| {
            let mut rules: Vec<_> = self.entries.iter().map(|entry| Arc::clone(entry.rule())).collect();
            rules.sort_by(|a, b| (a.category, &a.id).cmp(&(b.category, &b.id)));
            rules
        })
    }

    pub fn team_rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.entries.iter().filter(|entry| matches!(entry, Entry::Team(_))).map(Entry::rule)
    }

    pub fn get(&self, id: &str) -> Option<&Arc<Rule>> {
        self.entries.iter().find(|entry| entry.id() == id).map(Entry::rule)
    }

    /// Every line that a rule can match without being a raised exception contains one of these.
    pub fn line_literals(&self) -> Vec<&str> {
        let mut all: Vec<&str> = self.triggers.iter().filter(|each| each.on_lines).map(|each| &*each.literal).collect();
        all.sort_unstable();
        all.dedup();
        let implied = |literal: &str| all.iter().any(|shorter| *shorter != literal && literal.contains(shorter));
        all.iter().copied().filter(|literal| !implied(literal)).collect()
    }

    /// The rule that best explains the subject.
    pub fn recognise(&self, subject: Subject<'_>) -> Option<Recognition> {
        let best = self.candidates(subject).into_iter().next()?;
        Some(Recognition { rule: best.rule, captures: best.captures })
    }

    /// An incident in the rule's words, with no root and no locations. Runs the rule's named check, if it has one.
    pub fn describe(&self, recognition: &Recognition, subject: Subject<'_>) -> Incident {
        let Recognition { rule, captures } = recognition;
        let deduction = rule.check.map(|check| (check.run)(subject, captures)).unwrap_or_default();
        let mut values = captures.clone();
        values.extend(deduction.values);
        let mut incident = deduction.rule.and_then(|id| self.get(id)).unwrap_or(rule).incident(&values);
        incident.evidence.extend(deduction.evidence);
        incident.confidence = deduction.confidence.unwrap_or(incident.confidence);
        incident
    }

    /// The rules that match and that no other match overrides, best first.
    pub(super) fn candidates(&self, subject: Subject<'_>) -> Vec<Candidate> {
        let mut found: Vec<Candidate> = self.triggered(subject).filter_map(|entry| entry.candidate(subject)).collect();
        let overridden: Vec<String> = found.iter().flat_map(|each| each.rule.overrides.clone()).collect();
        // Rules that override each other in a circle all stay.
        if found.iter().any(|each| !overridden.contains(&each.rule.id)) {
            found.retain(|each| !overridden.contains(&each.rule.id));
        }
        found.sort_by(|a, b| (a.standing(), a.start, &a.rule.id).cmp(&(b.standing(), b.start, &b.rule.id)));
        found
    }

    fn triggered(&self, subject: Subject<'_>) -> impl Iterator<Item = &Entry> {
        // This kind of automaton is the quickest to build, and messages are short.
        let build = || {
            let literals = self.triggers.iter().map(|trigger| trigger.literal.as_bytes());
            AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).prefilter(false).build(literals).ok()
        };
        let hits =
            self.prefilter.get_or_init(build).iter().flat_map(|filter| filter.find_overlapping_iter(subject.text));
        let triggers = hits.map(|hit| &self.triggers[hit.pattern().as_usize()]);
        let entries: BTreeSet<usize> =
            triggers.filter(|trigger| subject.raised || trigger.on_lines).map(|trigger| trigger.entry).collect();
        entries.into_iter().map(|index| &self.entries[index])
    }
}

impl Entry {
    fn id(&self) -> &str {
        match self {
            Self::Builtin(embedded, _) => embedded.id,
            Self::Team(rule) => &rule.id,
        }
    }

    fn rule(&self) -> &Arc<Rule> {
        match self {
            Self::Builtin(embedded, parsed) => {
                parsed.get_or_init(|| Arc::new(embedded.load().expect("a test loads every built-in rule")))
            }
            Self::Team(rule) => rule,
        }
    }

    fn triggers(&self, entry: usize) -> Vec<Trigger> {
        let trigger = |literal, on_lines| Trigger { literal, on_lines, entry };
        match self {
            Self::Builtin(embedded, _) => {
                embedded.triggers.iter().map(|&(literal, on_lines)| trigger(literal.into(), on_lines)).collect()
            }
            Self::Team(rule) => (rule.matchers.iter())
                .flat_map(|each| each.literals.iter().map(|literal| trigger(literal.clone().into(), each.on_lines)))
                .collect(),
        }
    }

    fn candidate(&self, subject: Subject<'_>) -> Option<Candidate> {
        let (start, captures) = self.rule().find(subject)?;
        Some(Candidate { rule: Arc::clone(self.rule()), captures, builtin: matches!(self, Self::Builtin(..)), start })
    }
}

impl Candidate {
    /// Lower wins: an exact rule before a general one, a team's before a built-in one, a cause before collateral.
    pub fn standing(&self) -> (bool, bool, bool, Role) {
        (self.rule.fallback, self.rule.general, self.builtin, self.rule.role)
    }
}
