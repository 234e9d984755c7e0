//! Lists the tensors in a `torch.save` pickle, under the keys that lead to them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::tensor::{self, Pickled, StorageRef};
use crate::limits::MAX_NESTING;
use crate::pickle::{Budget, Error, Pickle, Value};
use crate::{Checkpoint, Tensor};

/// The attributes in which an `nn.Module` keeps what `state_dict()` lists.
const MODULE_CONTENTS: [&str; 3] = ["_parameters", "_buffers", "_modules"];

/// The entry in which a library notes its version, and that library.
const VERSION_ENTRIES: [(&str, &str); 2] = [("pytorch-lightning_version", "Lightning"), ("ds_version", "DeepSpeed")];

pub(super) fn list(pickle: &Pickle, checkpoint: &mut Checkpoint) -> Result<(), Error> {
    let root = pickle.root();
    checkpoint.written_by =
        VERSION_ENTRIES.iter().find_map(|(entry, library)| Some(format!("{library} {}", root.get(entry)?.as_str()?)));

    let mut walk = Walk { checkpoint, budget: pickle.expansion_budget(), key: String::new(), ancestors: Vec::new() };
    let mut classes = BTreeSet::new();
    for (module, name) in pickle.globals().filter(|&(module, name)| !is_plain(module, name)) {
        walk.budget.spend(module.len() + name.len())?;
        classes.insert(format!("{module}.{name}"));
    }
    walk.checkpoint.classes = classes.into_iter().collect();
    walk.visit(root, 0)
}

/// The size in bytes of each storage that the pickle refers to.
pub(super) fn storages(pickle: &Pickle) -> BTreeMap<&str, u64> {
    pickle.persistent_ids().filter_map(StorageRef::parse).map(|storage| (storage.key, storage.bytes)).collect()
}

/// Whether `torch.load` accepts this global with `weights_only=True`.
fn is_plain(module: &str, name: &str) -> bool {
    matches!(module, "torch" | "torch._utils" | "torch._tensor" | "torch.storage" | "torch.nn.parameter")
        || matches!(
            (module, name),
            ("collections", "OrderedDict" | "Counter")
                | ("torch.serialization", "_get_layout")
                | ("_codecs", "encode")
                | ("builtins" | "__builtin__", "set" | "bytearray" | "complex")
        )
}

struct Walk<'a, 'c> {
    checkpoint: &'c mut Checkpoint,
    budget: Budget,
    /// The key of the value being visited.
    key: String,
    ancestors: Vec<Value<'a>>,
}

impl<'a> Walk<'a, '_> {
    fn visit(&mut self, value: Value<'a>, name_start: usize) -> Result<(), Error> {
        self.budget.spend(0)?;
        if let Some(pickled) = tensor::parse(value) {
            return self.add(pickled, name_start);
        }
        if self.ancestors.iter().any(|ancestor| ancestor.is(value)) {
            return Ok(());
        }
        if self.ancestors.len() > MAX_NESTING {
            return Err(Error::TooDeep);
        }

        self.ancestors.push(value);
        if value.attribute("_modules").is_some() {
            // A whole module was pickled. Its tensors get the dotted names that `state_dict()` would give them.
            let is_submodule = self.ancestors.iter().rev().nth(1).and_then(|up| up.attribute("_modules")).is_some();
            let name_start = if is_submodule { name_start } else { self.next_name_start() };
            for (key, item) in MODULE_CONTENTS.iter().filter_map(|name| value.attribute(name)).flat_map(Value::entries)
            {
                self.visit_member(&key_text(key), item, name_start)?;
            }
        } else {
            let attributes = value.as_object().filter(|_| !value.is_dict()).map(|object| object.state);
            for (key, item) in attributes.unwrap_or(value).entries() {
                self.visit_member(&key_text(key), item, self.next_name_start())?;
            }
            for (index, item) in value.items().enumerate() {
                self.visit_member(&index.to_string(), item, self.next_name_start())?;
            }
        }
        self.ancestors.pop();
        Ok(())
    }

    fn next_name_start(&self) -> usize {
        if self.key.is_empty() { 0 } else { self.key.len() + 1 }
    }

    fn visit_member(&mut self, name: &str, value: Value<'a>, name_start: usize) -> Result<(), Error> {
        self.budget.spend(name.len())?;
        let (key_len, tensor_count) = (self.key.len(), self.checkpoint.tensors.len());
        if key_len > 0 {
            self.key.push('.');
        }
        self.key.push_str(name);
        self.visit(value, name_start)?;
        self.key.truncate(key_len);
        if self.ancestors.len() == 1 && self.ancestors[0].is_dict() && self.checkpoint.tensors.len() == tensor_count {
            self.checkpoint.other_entries.push(name.to_owned());
        }
        Ok(())
    }

    fn add(&mut self, pickled: Pickled<'_>, name_start: usize) -> Result<(), Error> {
        self.budget.spend(self.key.len() + pickled.dtype.len() + size_of_val(&*pickled.shape))?;
        let mut tensor = Tensor { name_start, ..Tensor::new(self.key.clone(), pickled.shape, pickled.dtype) };
        if let Some(share) = pickled.share {
            tensor.stored_elements = Some(share.elements).filter(|&stored| stored < tensor.elements());
            self.checkpoint.rank = self.checkpoint.rank.or(share.rank);
            self.checkpoint.world_size = self.checkpoint.world_size.max(share.world_size);
        }
        self.checkpoint.tensors.push(tensor);
        Ok(())
    }
}

fn key_text(key: Value<'_>) -> Cow<'_, str> {
    key.as_int().map_or(key.as_str().unwrap_or("?").into(), |number| number.to_string().into())
}
