//! The arithmetic of messages about shapes. Each reader picks the story that the numbers bear out.

use super::{Deduction, MessageReader};
use crate::catalogue::{Subject, Values};

pub const RESHAPE: MessageReader = MessageReader {
    name: "reshape",
    provides: &["fixed", "flattened", "extra_tokens", "fewer_rows", "heads", "ratio", "fitting"],
    run: |_, captures| reshape(captures).unwrap_or_default(),
};

pub const TWO_SIZES: MessageReader = MessageReader {
    name: "two-sizes",
    provides: &[
        "lone_axis",
        "class_indices",
        "regrouped",
        "lengths",
        "image_channels",
        "too_long",
        "by_one",
        "batches",
        "times",
    ],
    run: |subject, captures| two_sizes(subject, captures).unwrap_or_default(),
};

pub const CHANNELS: MessageReader = MessageReader {
    name: "channels",
    provides: &["elsewhere", "no_batch", "image"],
    run: |_, captures| channels(captures).map(Deduction::telling).unwrap_or_default(),
};

pub const PRODUCT: MessageReader = MessageReader {
    name: "matrix-product",
    provides: &["transposed", "unflattened", "times"],
    run: |_, captures| product(captures).unwrap_or_default(),
};

pub const TARGET: MessageReader = MessageReader {
    name: "loss-target",
    provides: &["per_position", "per_sample", "other_size"],
    run: |_, captures| target(captures).map(Deduction::telling).unwrap_or_default(),
};

/// The lengths at which the position tables of common models end.
const TABLE_LENGTHS: [i64; 8] = [77, 256, 512, 514, 1024, 2048, 4096, 5000];
/// A class token, with up to four registers.
const EXTRA_TOKENS: std::ops::RangeInclusive<i64> = 1..=5;

/// The numbers of a captured size or shape.
fn numbers(captures: &Values, name: &str) -> Option<Vec<i64>> {
    let parts = captures.get(name)?.split(|it: char| !it.is_ascii_digit() && it != '-');
    parts.filter(|it| !it.is_empty()).map(|it| it.parse().ok()).collect()
}

fn number(captures: &Values, name: &str) -> Option<i64> {
    numbers(captures, name)?.first().copied()
}

fn multiply(sizes: &[i64]) -> Option<i64> {
    sizes.iter().try_fold(1i64, |product, size| product.checked_mul(*size))
}

fn exact_quotient(whole: i64, part: i64) -> Option<i64> {
    (part > 0 && whole > 0 && whole % part == 0).then(|| whole / part)
}

fn times(a: i64, b: i64) -> Option<i64> {
    exact_quotient(a.max(b), a.min(b))
}

fn reshape(captures: &Values) -> Option<Deduction> {
    let (shape, size) = (numbers(captures, "shape")?, number(captures, "size")?);
    let fixed: Vec<i64> = shape.iter().copied().filter(|it| *it != -1).collect();
    let product = multiply(&fixed)?;
    if fixed.len() < shape.len() {
        let deduction = if let [-1, _] = shape[..] { Deduction::telling("flattened") } else { Deduction::default() };
        return Some(deduction.with("fixed", product));
    }
    // What the dimensions in a range would have to multiply to, with the others as they are.
    let needed = |from: usize, to: usize| exact_quotient(size, multiply(&[&shape[..from], &shape[to..]].concat())?);
    let extra = (2..shape.len()).filter(|at| shape[*at] == shape[at - 1] && shape[*at] > 3).find_map(|at| {
        Some(needed(at - 1, at + 1)? - shape[at] * shape[at]).filter(|extra| EXTRA_TOKENS.contains(extra))
    });
    let mut deduction = Deduction::default();
    match (extra, times(size, product), needed(0, shape.len().min(1))) {
        (Some(extra), ..) => return Some(deduction.with("extra_tokens", extra)),
        (_, Some(_), _) if shape.len() == 4 && matches!(shape[3], 64 | 80 | 96 | 128 | 256) => {
            deduction.set("heads", "yes")
        }
        (.., Some(rows)) if shape.first().is_some_and(|first| rows < *first) => deduction.set("fewer_rows", rows),
        _ => {}
    }
    if let Some(times) = times(size, product) {
        deduction.set("ratio", if size > product { format!("{times} times") } else { format!("1/{times} of") });
    }
    let fitting = (0..shape.len()).filter_map(|at| Some(format!("{} for {}", needed(at, at + 1)?, shape[at])));
    let fitting = fitting.collect::<Vec<_>>().join(", or ");
    Some(if fitting.is_empty() { deduction } else { deduction.with("fitting", fitting) })
}

fn two_sizes(subject: Subject<'_>, captures: &Values) -> Option<Deduction> {
    let (first, second) = (numbers(captures, "first")?, numbers(captures, "second")?);
    let without_ones = |shape: &[i64]| shape.iter().copied().filter(|it| *it != 1).collect::<Vec<_>>();
    if captures.contains_key("target") {
        let is_indices = second.len() == first.len() + 1 && second.starts_with(&first);
        let is_lone = without_ones(&first) == without_ones(&second);
        return (is_lone || is_indices)
            .then(|| Deduction::telling(if is_lone { "lone_axis" } else { "class_indices" }));
    }
    let (a, b, dimension) = (*first.first()?, *second.first()?, number(captures, "dimension"));
    let is_normalising =
        subject.frames.iter().any(|frame| frame.contains("torchvision") && frame.ends_with(":normalize"));
    let story = if is_normalising || (dimension == Some(0) && (a, b) == (4, 3) && subject.frames.is_empty()) {
        "image_channels"
    } else if first.len() > 1 {
        return None;
    } else if captures.contains_key("rows") {
        return Some(
            times(a, b).map_or_else(|| Deduction::telling("lengths"), |it| Deduction::default().with("regrouped", it)),
        );
    } else if dimension == Some(0) {
        "batches"
    } else if a.abs_diff(b) == 1 && a.min(b) > 3 {
        "by_one"
    } else if let Some(times) = times(a, b) {
        return Some(Deduction::default().with("times", times));
    } else if a > b && TABLE_LENGTHS.contains(&b) && dimension == Some(1) {
        "too_long"
    } else {
        return None;
    };
    Some(Deduction::telling(story))
}

fn channels(captures: &Values) -> Option<&'static str> {
    let (shape, expected, got) = (numbers(captures, "shape")?, number(captures, "expected")?, number(captures, "got")?);
    let is_image = |count: i64| matches!(count, 1 | 3 | 4);
    if shape.get(2..)?.contains(&expected) && (shape.len() == 3 || is_image(expected)) && !is_image(got) {
        Some("elsewhere")
    } else if is_image(expected) && is_image(got) {
        Some("image")
    } else {
        // PyTorch puts a batch of 1 before an input that has a dimension too few.
        (expected == 1 && shape[0] == 1).then_some("no_batch")
    }
}

fn product(captures: &Values) -> Option<Deduction> {
    let [rows, got, expected] = ["rows", "got", "expected"].map(|name| number(captures, name));
    let (rows, got, expected) = (rows?, got?, expected?);
    if rows == expected {
        return Some(Deduction::telling("transposed"));
    }
    // The dimensions that should have been flattened went into the rows.
    let left_out = exact_quotient(expected, got).filter(|it| *it > 4 && rows % it == 0 && it % got == 0);
    match left_out {
        Some(_) => Some(Deduction::telling("unflattened")),
        None => Some(Deduction::default().with("times", times(got, expected)?)),
    }
}

fn target(captures: &Values) -> Option<&'static str> {
    let (expected, got) = (numbers(captures, "expected")?, numbers(captures, "got")?);
    Some(match (expected.len(), got.len()) {
        (2.., 1) => "per_sample",
        (2, 2) => "per_position",
        _ => "other_size",
    })
}
