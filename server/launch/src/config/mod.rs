//! YAML, JSON and TOML files as values with spans, typed as PyYAML, `json` and `tomllib` type them.

mod edits;
mod json;
mod scalars;
#[cfg(test)]
mod tests;
mod toml;
mod yaml;

use std::path::Path;
use std::sync::Arc;

use firstfault_text::{SourceText, Span};

use crate::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
    Toml,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            _ => None,
        }
    }
}

/// A configuration file. Of a YAML file with several documents, the first.
#[derive(Clone, Debug)]
pub struct Config {
    pub file: SourceText,
    pub format: Format,
    /// With a problem, as much as could be read.
    pub root: Node,
    pub problem: Option<Problem>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// With its quotes. For a YAML alias, where the value is written out.
    pub span: Span,
    pub value: Value,
    /// Whether a YAML anchor lets other places use it too.
    pub is_shared: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Arc<str>),
    /// A date, an integer beyond 64 bits, or a scalar with a tag of its own.
    Other,
    List(Arc<[Node]>),
    /// Each key once, with its last value. Keys that `<<` merges in are among them.
    Map(Arc<[Entry]>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: Arc<str>,
    /// Without its quotes.
    pub key_span: Span,
    pub node: Node,
    /// Whether the key is written in another map, which `<<` merges into this one.
    pub is_merged: bool,
    /// Whether this hides an earlier or merged key of the same name.
    pub overrides: bool,
}

/// A key somewhere in a file.
#[derive(Clone, Debug)]
pub struct Located<'a> {
    /// The keys that lead to `map`. Lists add nothing to it.
    pub parents: Vec<&'a str>,
    pub map: &'a Node,
    pub entry: &'a Entry,
}

impl Config {
    /// `None` unless the file's name gives one of the formats.
    pub fn read(file: &SourceText) -> Option<Self> {
        Some(Self::parse(file, Format::of(&file.path)?))
    }

    pub fn parse(file: &SourceText, format: Format) -> Self {
        let (root, problem) = match (Problem::if_too_large(file), format) {
            (Some(problem), _) => (None, Some(problem)),
            (None, Format::Yaml) => yaml::parse(file),
            (None, Format::Json) => json::parse(file),
            (None, Format::Toml) => toml::parse(file),
        };
        let root = root.unwrap_or_else(|| Node::new(file.span(0..0), Value::Null));
        Self { file: file.clone(), format, root, problem }
    }

    /// Every key, once for each place at which it is written, in the file's order.
    pub fn keys(&self) -> Vec<Located<'_>> {
        let mut found = Vec::new();
        collect_keys(&self.root, &mut Vec::new(), &mut found);
        found.sort_by_key(|located| located.entry.key_span.range.start);
        found
    }
}

fn collect_keys<'a>(node: &'a Node, parents: &mut Vec<&'a str>, found: &mut Vec<Located<'a>>) {
    // What an alias stands for is written before the alias, and is visited there.
    let mut written_up_to = node.span.range.start;
    for item in node.items() {
        if item.span.range.start >= written_up_to {
            collect_keys(item, parents, found);
            written_up_to = item.span.range.end;
        }
    }
    for entry in node.entries().iter().filter(|entry| !entry.is_merged) {
        found.push(Located { parents: parents.clone(), map: node, entry });
        if entry.node.span.range.start >= entry.key_span.range.end {
            parents.push(&entry.key);
            collect_keys(&entry.node, parents, found);
            parents.pop();
        }
    }
}

impl Node {
    fn new(span: Span, value: Value) -> Self {
        Self { span, value, is_shared: false }
    }

    /// Empty unless this is a map.
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// Empty unless this is a list.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| &*entry.key == key)
    }

    /// The value under these keys, each inside the one before.
    pub fn at(&self, keys: &[impl AsRef<str>]) -> Option<&Node> {
        keys.iter().try_fold(self, |node, key| Some(&node.entry(key.as_ref())?.node))
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self.value {
            Value::Integer(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.value {
            Value::Bool(truth) => Some(truth),
            _ => None,
        }
    }

    pub fn unquoted_span(&self) -> Span {
        let (text, range) = (self.span.text(), &self.span.range);
        let is_quoted =
            text.len() >= 2 && ['"', '\''].iter().any(|&mark| text.starts_with(mark) && text.ends_with(mark));
        if is_quoted { self.span.file.span(range.start + 1..range.end - 1) } else { self.span.clone() }
    }

    /// For a number such as `2e-4`, which PyYAML reads as a string, the spelling that it reads as a number: `2.0e-4`.
    pub fn respelled_as_number(&self) -> Option<String> {
        if self.as_text()? != self.span.text() {
            return None;
        }
        scalars::respell_float(self.span.text())
    }
}

/// Of the entries that share a key, the last wins, as in a Python `dict`.
fn map_of(entries: Vec<Entry>) -> Value {
    let mut places = std::collections::HashMap::new();
    let mut unique: Vec<Entry> = Vec::new();
    for entry in entries {
        let place = *places.entry(entry.key.clone()).or_insert(unique.len());
        match unique.get_mut(place) {
            Some(earlier) => *earlier = Entry { overrides: true, ..entry },
            None => unique.push(entry),
        }
    }
    Value::Map(unique.into())
}

impl Entry {
    fn new(key: &Node, node: Node) -> Self {
        let name = key.as_text().unwrap_or(key.span.text());
        Self { key: name.into(), key_span: key.unquoted_span(), node, is_merged: false, overrides: false }
    }
}
