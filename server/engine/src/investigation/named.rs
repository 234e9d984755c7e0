//! The values that a job sets by name: in its configuration, as options, as keywords and as constants.

use std::path::Path;

use firstfault_launch::config::Value;
use firstfault_launch::shell::Script;
use firstfault_python::{Expression, Site, StatementKind};
use firstfault_text::Span;

use super::origin::{DeclaredOption, last_name, only};
use super::{Failure, Setting};

const DEEPEST_SUM: usize = 6;

#[derive(Clone)]
pub struct Named {
    pub name: String,
    /// Without quotes. `None` when it is computed.
    pub value: Option<String>,
    /// Where the value is written.
    pub span: Span,
    /// A default, which the job's command may have overridden.
    pub may_be_overridden: bool,
}

impl Named {
    /// Such as "`heads` is 7 (conf.yaml:3)".
    pub fn stated(&self) -> String {
        let (name, place) = (&self.name, self.span.place());
        match &self.value {
            Some(value) if self.may_be_overridden => format!("`{name}` defaults to {value} ({place})"),
            Some(value) => format!("`{name}` is {value} ({place})"),
            None => format!("`{name}` is set at {place}"),
        }
    }

    pub fn number(&self) -> Option<i64> {
        self.value.as_ref()?.replace('_', "").parse().ok()
    }

    fn of_setting(setting: &Setting, launch_words: &[String]) -> Option<Self> {
        let is_override =
            |word: &String| word.trim_start_matches(['+', '-']).rsplit('.').next() == Some(&setting.entry.key);
        let node = &setting.entry.node;
        let value = match &node.value {
            Value::Map(_) | Value::List(_) => return None,
            Value::Text(text) => text.to_string(),
            _ => node.span.text().to_owned(),
        };
        Some(Self {
            name: setting.entry.key.to_string(),
            value: Some(value),
            span: node.span.clone(),
            may_be_overridden: launch_words.iter().any(is_override),
        })
    }

    fn of_literal(name: &str, site: &Site) -> Option<Self> {
        Some(Self { name: name.to_owned(), value: Some(literal(site)?), span: site.span(), may_be_overridden: false })
    }
}

fn literal(site: &Site) -> Option<String> {
    match site.expression()? {
        Expression::String(text) => Some(text),
        Expression::Constant => Some(site.text().to_owned()),
        _ => None,
    }
}

impl Failure<'_> {
    /// The literal, option or setting whose value an expression has.
    pub fn known(&self, site: &Site) -> Option<Named> {
        if let Some(option) = self.option_behind(site) {
            return self.option_value(&option);
        }
        if let Some(keys) = self.setting_keys(site).filter(|keys| !keys.is_empty()) {
            // The code may have been handed one section of the file.
            let is_it = |it: &Setting| it.keys.ends_with(&keys) || keys.ends_with(&it.keys);
            return Named::of_setting(&only(self.settings(keys.last()?, is_it))?, &self.launch_words());
        }
        Named::of_literal(&last_name(site), &self.origin(site))
    }

    /// The whole number that an expression comes to.
    pub fn number(&self, site: &Site) -> Option<i64> {
        self.sum(site, DEEPEST_SUM)
    }

    fn sum(&self, site: &Site, depth: usize) -> Option<i64> {
        let Expression::Binary { operator, left, right } = self.origin(site).expression()? else {
            return self.known(site)?.number();
        };
        let depth = depth.checked_sub(1)?;
        let (left, right) = (self.sum(&left, depth)?, self.sum(&right, depth)?);
        match operator {
            "+" => left.checked_add(right),
            "-" => left.checked_sub(right),
            "*" => left.checked_mul(right),
            "//" => left.checked_div_euclid(right),
            _ => None,
        }
    }

    fn option_value(&self, option: &DeclaredOption) -> Option<Named> {
        let words = self.launch_words();
        let spellings: Vec<String> = option.call.positional.iter().filter_map(Site::string).collect();
        let place = words.iter().rposition(|word| spellings.contains(word));
        let passed = place.and_then(|place| words.get(place + 1)).filter(|it| !it.starts_with("--"));
        match passed {
            Some(value) => Some(Named {
                name: option.attribute.clone(),
                value: Some(value.clone()),
                span: option.call.positional.first()?.span(),
                may_be_overridden: false,
            }),
            None => {
                let default = Named::of_literal(&option.attribute, option.call.keyword("default")?)?;
                let is_abbreviation = |word: &String| word.len() > 2 && option.flag.starts_with(word.as_str());
                let is_through_script = words.iter().take(2).any(|word| Script::is_script(Path::new(word)));
                let may_be_overridden = words.is_empty() || is_through_script || words.iter().any(is_abbreviation);
                Some(Named { may_be_overridden, ..default })
            }
        }
    }

    /// A keyword of a call, at the place where its value is written.
    pub fn keyword_value(&self, name: &str, value: &Site) -> Named {
        let unknown =
            || Named { name: String::new(), value: None, span: value.span().first_line(), may_be_overridden: false };
        Named { name: name.to_owned(), ..self.known(value).unwrap_or_else(unknown) }
    }

    /// All whose name passes the test, in the job's files and configuration. Each place comes once.
    pub fn named_values(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Named> {
        let settings = self.settings("", |it| is_wanted(&it.entry.key));
        let words = self.launch_words();
        let mut found: Vec<Named> = settings.iter().filter_map(|it| Named::of_setting(it, &words)).collect();
        let options = self.declared_options();
        found.extend(options.iter().filter(|it| is_wanted(&it.attribute)).filter_map(|it| self.option_value(it)));
        for module in self.files() {
            let file = Site::whole(&module);
            for (name, value) in file.calls().into_iter().flat_map(|call| call.keywords) {
                found.extend(is_wanted(&name).then(|| Named::of_literal(&name, &value)).flatten());
            }
            for (_, kind) in file.expressions() {
                let Expression::Dict(entries) = kind else { continue };
                let entries = entries.into_iter().filter_map(|(key, value)| Some((key?.string()?, value)));
                found.extend(
                    entries.filter(|(key, _)| is_wanted(key)).filter_map(|(key, it)| Named::of_literal(&key, &it)),
                );
            }
            for target in file.targets().into_iter().filter(|target| is_wanted(&last_name(target))) {
                if let Some(StatementKind::Assignment { target: whole, value }) = target.statement().map(|it| it.kind) {
                    let name = target.text().rsplit('.').next().unwrap_or_default();
                    found.extend(Named::of_literal(name, &value).filter(|_| whole == target));
                }
            }
        }
        let mut seen = std::collections::HashSet::new();
        found.retain(|it| seen.insert((it.span.file.path.clone(), it.span.range.clone())));
        found
    }
}
