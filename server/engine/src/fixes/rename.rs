//! Rewrites that make a checkpoint's keys the ones that the model has.

use firstfault_python::{Editor, string_literal};

use super::subscripts;
use crate::source::facts::{Apply, Model, WrapperKind};

/// What to do to each key, in this order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Renaming {
    pub strip: String,
    /// Removed wherever they stand.
    pub segments: Vec<String>,
    pub add: String,
    /// Keys without `strip` belong to something else, and are left out.
    pub keeps_only_stripped: bool,
}

impl Renaming {
    /// From keys that begin with one prefix to keys that begin with the other.
    pub fn between(saved: &str, expected: &str) -> Self {
        let shared: usize = saved.split_inclusive('.').rev().zip(expected.split_inclusive('.').rev()).take_while(|(a, b)| a == b).map(|(a, _)| a.len()).sum();
        Self { strip: saved[..saved.len() - shared].to_owned(), add: expected[..expected.len() - shared].to_owned(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.strip.is_empty() && self.add.is_empty() && self.segments.is_empty()
    }

    fn applied_to(&self, state: &str) -> String {
        if self.is_empty() {
            return state.to_owned();
        }
        let mut key = "k".to_owned();
        if !self.strip.is_empty() {
            key += &format!(".removeprefix({})", string_literal(&self.strip));
        }
        key.extend(self.segments.iter().map(|segment| format!(".replace({}, \"\")", string_literal(segment))));
        if !self.add.is_empty() {
            key = format!("{} + {key}", string_literal(&self.add));
        }
        let filter = if self.keeps_only_stripped { format!(" if k.startswith({})", string_literal(&self.strip)) } else { String::new() };
        format!("{{{key}: v for k, v in {state}.items(){filter}}}")
    }
}

/// The attributes, such as `.module`, that lead to the part of a model whose keys begin with `prefix`.
/// `None` when there is none, or when the way passes FSDP, whose hooks must not be bypassed.
pub fn way_inside(model: &Model, prefix: &str) -> Option<String> {
    let (mut way, mut remaining) = (String::new(), model.prefix());
    for wrapper in &model.wrappers {
        if remaining == prefix || matches!(wrapper.kind, WrapperKind::Fsdp | WrapperKind::Peft) {
            break;
        }
        way += &format!(".{}", wrapper.kind.prefix().trim_end_matches('.'));
        remaining.drain(..wrapper.kind.prefix().len());
    }
    (remaining == prefix && (way.is_empty() || !model.is_uncertain)).then_some(way)
}

/// Indexes the applied state by `keys`, and renames what is there.
pub fn rename_on_load(editor: &mut Editor, apply: &Apply, keys: &[String], renaming: &Renaming) -> Option<()> {
    let call = apply.call.call()?;
    let state = call.argument(0, "state_dict")?;
    let only_adds = renaming.strip.is_empty() && renaming.segments.is_empty();
    let inner_prefix = apply.model.prefix().strip_prefix(&renaming.add).filter(|_| only_adds).map(str::to_owned);
    let indexed = format!("{}{}", state.as_operand(), subscripts(keys));
    match (inner_prefix.and_then(|prefix| way_inside(&apply.model, &prefix)), &call.receiver) {
        (Some(way), Some(model)) => {
            editor.replace(model, format!("{}{way}", model.text()));
            editor.replace(state, indexed);
        }
        _ => editor.replace(state, renaming.applied_to(&indexed)),
    }
    Some(())
}
