//! Signs that a well-formed checkpoint was saved without all of the model in it.

use crate::wording::{count, some_of};
use crate::{Checkpoint, Problem, Status, Tensor};

pub(crate) fn add(checkpoint: &mut Checkpoint) {
    let keys = |test: fn(&Tensor) -> bool| -> Vec<&str> {
        checkpoint.tensors.iter().filter(|tensor| test(tensor)).map(|tensor| tensor.key.as_str()).collect()
    };
    let (hollow, flat) = (keys(Tensor::is_placeholder), keys(Tensor::is_flat_parameter));
    let mut warnings = Vec::new();
    if !hollow.is_empty() {
        let subject = count(hollow.len(), "weight");
        warnings
            .push(format!("{subject} with no elements, as when FSDP or ZeRO-3 saves ungathered: {}", some_of(hollow)));
    }
    if !flat.is_empty() {
        let subject = count(flat.len(), "flattened FSDP parameter");
        warnings.push(format!("{subject} in place of named weights: {}", some_of(flat)));
    }
    if checkpoint.tensors.is_empty() && checkpoint.status() == Status::Complete {
        warnings.push("it holds no tensors".to_owned());
    }
    checkpoint.problems.extend(warnings.into_iter().map(Problem::warning));
}
