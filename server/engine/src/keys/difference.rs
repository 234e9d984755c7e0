//! How the tensors of two checkpoints differ.

use std::collections::{HashMap, HashSet};

use firstfault_checkpoint::Tensor;

use super::Renaming;

#[derive(Clone, Debug, Default)]
pub struct Difference<'a> {
    /// Maps keys of the first onto keys of the second. The rest is what remains after it.
    pub renaming: Option<Renaming>,
    /// The tensors that both have, with the first's on the left.
    pub common: Vec<(&'a Tensor, &'a Tensor)>,
    /// Only in the second.
    pub missing: Vec<&'a Tensor>,
    /// Only in the first.
    pub extra: Vec<&'a Tensor>,
}

impl<'a> Difference<'a> {
    pub fn between(first: &'a [Tensor], second: &'a [Tensor]) -> Self {
        let by_key = |tensors: &'a [Tensor]| -> HashMap<&str, &Tensor> {
            tensors.iter().map(|each| (&*each.key, each)).collect()
        };
        let (in_first, in_second) = (by_key(first), by_key(second));
        let mut common: Vec<_> = first.iter().filter_map(|each| Some((each, *in_second.get(&*each.key)?))).collect();
        let mut extra: Vec<_> = first.iter().filter(|each| !in_second.contains_key(&*each.key)).collect();
        let mut missing: Vec<_> = second.iter().filter(|each| !in_first.contains_key(&*each.key)).collect();

        let keys = |tensors: &[&'a Tensor]| -> Vec<&str> { tensors.iter().map(|each| &*each.key).collect() };
        // Any two layers have a `weight` and a `bias`, so those alone do not show that one became the other.
        let renaming = Renaming::between(&keys(&extra), &keys(&missing));
        let renaming = renaming.filter(|renaming| renaming.is_rewrapping() || renaming.pairs.len() > 2);
        let pairs = renaming.iter().flat_map(|renaming| &renaming.pairs);
        let renamed: Vec<_> = pairs.map(|&(from, to)| (extra[from], missing[to])).collect();
        let explained: HashSet<&str> = renamed.iter().flat_map(|(from, to)| [&*from.key, &*to.key]).collect();
        extra.retain(|each| !explained.contains(&*each.key));
        missing.retain(|each| !explained.contains(&*each.key));
        common.extend(renamed);
        Self { renaming, common, missing, extra }
    }

    pub fn reshaped(&self) -> impl Iterator<Item = (&'a Tensor, &'a Tensor)> {
        self.common.iter().copied().filter(|(first, second)| first.shape != second.shape)
    }

    pub fn retyped(&self) -> impl Iterator<Item = (&'a Tensor, &'a Tensor)> {
        self.common.iter().copied().filter(|(first, second)| first.dtype != second.dtype)
    }

    pub fn is_empty(&self) -> bool {
        let keys_match = self.renaming.is_none() && self.missing.is_empty() && self.extra.is_empty();
        keys_match && self.reshaped().chain(self.retyped()).next().is_none()
    }
}
