//! TOML. A table that is not inline has no brackets of its own, so it spans what stands between its key and its last value.

use firstfault_text::SourceText;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Entry, Node, Value, map_of};
use crate::{MAX_NESTING, Problem};

pub fn parse(file: &SourceText) -> (Option<Node>, Option<Problem>) {
    let root = DeTable::parse(&file.text)
        .map_err(|error| Problem::syntax(file, error.span().map_or(0, |span| span.start), error.message()))
        .and_then(|table| node(file, &Spanned::new(0..0, DeValue::Table(table.into_inner())), 0, 0));
    root.map_or_else(|problem| (None, Some(problem)), |root| (Some(root), None))
}

/// `after` is the end of the value's key.
fn node(file: &SourceText, tree: &Spanned<DeValue<'_>>, after: usize, depth: usize) -> Result<Node, Problem> {
    if depth > MAX_NESTING {
        return Err(Problem::too_deep(file, after));
    }
    let (start, mut end) = (tree.span().start.max(after), tree.span().end.max(after));
    let value = match tree.get_ref() {
        DeValue::String(text) => Value::Text(text.as_ref().into()),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).map_or(Value::Other, Value::Integer)
        }
        DeValue::Float(number) => number.as_str().parse().map_or(Value::Other, Value::Float),
        DeValue::Boolean(truth) => Value::Bool(*truth),
        DeValue::Datetime(_) => Value::Other,
        DeValue::Array(array) => {
            let items: Vec<Node> =
                array.iter().map(|item| node(file, item, after, depth + 1)).collect::<Result<_, _>>()?;
            end = items.iter().map(|item| item.span.range.end).fold(end, usize::max);
            Value::List(items.into())
        }
        DeValue::Table(table) => {
            let mut entries = Vec::new();
            for (key, value) in table {
                let name = Node::new(file.span(key.span()), Value::Text(key.get_ref().as_ref().into()));
                entries.push(Entry::new(&name, node(file, value, key.span().end, depth + 1)?));
            }
            entries.sort_by_key(|entry| entry.key_span.range.start);
            end = entries.iter().map(|entry| entry.node.span.range.end).fold(end, usize::max);
            map_of(entries)
        }
    };
    Ok(Node::new(file.span(start..end), value))
}
