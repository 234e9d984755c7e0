//! Plain data as JSON, so that one set of serde types reads a dump that comes in either form.

use serde_json::Value as Json;

use super::{Budget, Error, Node, Pickle, Value};
use crate::limits::MAX_NESTING;

impl Pickle {
    /// Tuples and sets become arrays, keys become strings, and what JSON cannot hold becomes null.
    pub fn to_json(&self) -> Result<Json, Error> {
        convert(self.root(), 0, &mut self.expansion_budget())
    }
}

fn convert(value: Value<'_>, depth: usize, budget: &mut Budget) -> Result<Json, Error> {
    if depth > MAX_NESTING {
        return Err(Error::TooDeep);
    }
    budget.spend(value.as_str().map_or(0, str::len))?;
    Ok(match value.contents() {
        Node::Bool(flag) => flag.into(),
        Node::Int(number) => number.into(),
        Node::Float(number) => number.into(),
        Node::Text { .. } => value.as_str().into(),
        Node::Sequence(_) => {
            let mut array = Vec::with_capacity(value.items().len());
            for item in value.items() {
                array.push(convert(item, depth + 1, budget)?);
            }
            array.into()
        }
        Node::Dict(_) => {
            let mut object = serde_json::Map::new();
            for (key, item) in value.entries() {
                let key = match convert(key, depth + 1, budget)? {
                    Json::String(text) => text,
                    // Quoting a container inside a key again at each level would double its length each time.
                    Json::Array(_) | Json::Object(_) => continue,
                    scalar => scalar.to_string(),
                };
                object.insert(key, convert(item, depth + 1, budget)?);
            }
            object.into()
        }
        Node::None | Node::Opaque | Node::Global { .. } | Node::Object { .. } | Node::Persistent(_) => Json::Null,
    })
}
