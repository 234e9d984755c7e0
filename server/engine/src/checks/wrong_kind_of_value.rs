//! The message names a type that does not belong. This finds the expression that is known to give that type.

use std::sync::LazyLock;

use firstfault_python::{Editor, Expression, Site};
use firstfault_text::{Withheld, require};
use regex::Regex;

use super::Symptom::Unexplained;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::{Fix, Proposal};
use crate::investigation::{Diagnosis, Failure, only, pattern, place};

pub const CHECK: Check = Check {
    stage: Stage::Tracing,
    explains: &[Unexplained],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Where a whole number belongs.
    Fraction,
    /// Where a tensor belongs.
    Number,
    Tuple,
    Method,
    ModelOutput,
    Array,
}

static KINDS: LazyLock<Vec<(Kind, Regex)>> = LazyLock::new(|| {
    let of_type = |name: &str| format!(r"(?:'|not |got \(?|passed to |: ){name}(?:'|$|,|\.__format__| indices)");
    let fraction = r"'float' object cannot be interpreted|indices must be integers(?: or None|.*not float)|int.*(?:got|not|type) float|got \([^)]*float[^)]*\), but expected|integer.*[ =]\d+\.\d+$|sequence by non-int of type 'float'";
    vec![
        (Kind::Method, pattern(&of_type("(?:builtin_function_or_)?method"))),
        (Kind::ModelOutput, pattern(&of_type(r"\w+Output(?:With\w+)?"))),
        (Kind::Array, pattern(r"(?:not |got \(|')numpy\.ndarray")),
        (Kind::Fraction, pattern(fraction)),
        (Kind::Number, pattern(r"'float' object has no attribute|Tensor.*(?:not|got) float$")),
        (Kind::Tuple, pattern(&of_type(r"(?:tuple|torch\.return_types\.\w+)"))),
    ]
});

/// Layers that return their output and something more.
const PAIRS: [(&str, &str); 4] =
    [("LSTM", "last state"), ("GRU", "last state"), ("RNN", "last state"), ("MultiheadAttention", "attention weights")];
/// Methods that take no argument, and whose brackets are easily forgotten.
const GETTERS: [&str; 14] = [
    "item",
    "size",
    "dim",
    "numel",
    "mean",
    "sum",
    "numpy",
    "cpu",
    "detach",
    "tolist",
    "parameters",
    "state_dict",
    "items",
    "keys",
];

struct Found {
    origin: Site,
    /// A clause that can follow the name of the value.
    reason: String,
    fix: Fix,
}

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    let (kind, _) = KINDS.iter().find(|(_, pattern)| pattern.is_match(failure.headline()))?;
    let explain = |used: &Site| {
        let origin = failure.origin(used);
        match kind {
            Kind::Fraction => fraction(failure, used, origin),
            Kind::Number => number(origin),
            Kind::Tuple => tuple(failure, used, origin),
            Kind::Method => method(origin),
            Kind::ModelOutput => model_output(failure, used, origin),
            Kind::Array => array(used, origin),
        }
    };
    let mut found: Vec<(Site, Found)> =
        suspects(failure)?.into_iter().filter_map(|used| Some((used.clone(), explain(&used)?))).collect();
    found.dedup_by(|a, b| a.1.origin == b.1.origin);
    let (used, Found { origin, reason, fix }) = only(found)?;
    let name = used.span().first_line();
    let is_elsewhere = failure.line().is_none_or(|line| !origin.overlaps(line));
    let diagnosis = Diagnosis::new(RuleId::ValueOfWrongKind, &origin)
        .with_value("name", name.text())
        .caused_by(format!("`{}` {reason}.", name.text()))
        .related(is_elsewhere.then_some(&origin), "comes from here");
    Some(diagnosis.with_fix(fix).unproven())
}

/// What Python's own message is about. Otherwise, what the line hands to a call, an operator or a format.
fn suspects(failure: &Failure<'_>) -> Option<Vec<Site>> {
    let line = failure.own_line()?;
    let mut found = if failure.is_raised_by_own_line() { failure.operands(None) } else { Vec::new() };
    if !found.is_empty() && !failure.headline().contains("indices must") {
        return Some(found);
    }
    let is_passed = |part: &Site| match part.enclosing().into_iter().next() {
        Some((around, Expression::Call)) => around.call().is_some_and(|call| call.callee != *part),
        Some((_, Expression::Attribute { .. })) => false,
        Some((_, Expression::Subscript { value, .. })) => value != *part,
        Some(_) => true,
        // The right side of `total += value`.
        None => part.module.text()[..part.range.start].trim_end().ends_with("+="),
    };
    found.extend(line.expressions.into_iter().map(|(part, _)| part).filter(is_passed));
    Some(found)
}

fn fraction(failure: &Failure<'_>, used: &Site, origin: Site) -> Option<Found> {
    let Expression::Binary { operator, left, right } = origin.expression()? else { return None };
    let is_decimal = |side: &Site| {
        failure.known(side).and_then(|it| it.value).is_some_and(|it| it.contains('.') && it.parse::<f64>().is_ok())
    };
    let why = match operator {
        "/" => "`/` always gives one",
        "*" | "//" if is_decimal(&left) || is_decimal(&right) => "one of its factors is",
        _ => return None,
    };
    let fix = Proposal::new("Make it a whole number", "`int` drops the fraction.").edit(|editor| {
        let value = if is_read_only_at(&origin, used) { &origin } else { used };
        editor.replace(value, format!("int({})", value.text()));
        Ok(())
    });
    Some(Found {
        reason: format!("is a float, where a whole number is needed: {why} ({})", place(&origin)),
        origin,
        fix,
    })
}

/// Whether changing a value where it is made changes nothing but this one use.
fn is_read_only_at(origin: &Site, used: &Site) -> bool {
    let is_other_read = |(name, is_store): &(Site, bool)| !is_store && name.text() == used.text() && name != used;
    let is_direct = origin.statement().is_some_and(|it| it.site.targets().iter().any(|it| it.text() == used.text()));
    used.is_name() && is_direct && !origin.scope().names().iter().any(is_other_read)
}

fn number(origin: Site) -> Option<Found> {
    let name = origin.call().map(|call| call.name().to_owned()).filter(|name| name == "item" || name == "float")?;
    let advice = format!("Keep the tensor under this name, and call `{name}` only on what is logged.");
    Some(Found {
        reason: format!("is a Python number, and no longer a tensor: `{name}` made it one at {}", place(&origin)),
        fix: Fix::advice("Keep the tensor", advice),
        origin,
    })
}

fn tuple(failure: &Failure<'_>, used: &Site, origin: Site) -> Option<Found> {
    let first_of = |detail: &str| take(used, "Take the first of the two", detail, "[0]");
    if let Some(Expression::Sequence(items)) = origin.expression() {
        let item = only(items).filter(|_| origin.text().ends_with(','))?;
        let fix = Proposal::new("Remove the comma", "A comma after a value makes a tuple of it.").edit(|editor| {
            editor.replace(&Site::new(&origin.module, origin.range.end - 1..origin.range.end), "");
            Ok(())
        });
        return Some(Found { reason: format!("is a tuple, as a comma follows `{}`", item.text()), origin, fix });
    }
    let call = origin.call()?;
    let class = failure.class_of(&call.callee);
    let (reason, fix) = if let Some((class, more)) = PAIRS.iter().find(|(name, _)| class.as_deref() == Some(name)) {
        (format!("is a pair: `{class}` returns its output and its {more}"), first_of("That is the layer's output."))
    } else if matches!(call.name(), "max" | "min" | "topk" | "sort") && failure.headline().contains("return_types") {
        let advice = Fix::advice("Choose one of the two", "Write `.values` or `.indices` after the call.");
        (format!("is a pair: `{}` along a dimension returns the values and their indices", call.name()), advice)
    } else {
        let function = failure.function_called(&call)?;
        let returned =
            function.returned().into_iter().find(|it| matches!(it.expression(), Some(Expression::Sequence(_))))?;
        let advice =
            Fix::advice("Unpack the result", format!("Take it apart as `{}` is.", returned.span().first_line().text()));
        let reason = format!("is a tuple: `{}` returns several values at {}", function.name.text(), place(&returned));
        return Some(Found { origin: returned, reason, fix: advice });
    };
    Some(Found { origin, reason, fix })
}

fn method(origin: Site) -> Option<Found> {
    let Expression::Attribute { name, .. } = origin.expression()? else { return None };
    GETTERS.contains(&name.as_str()).then(|| Found {
        reason: format!("is the method `{name}` itself, and not its result"),
        fix: take(&origin, "Call the method", &format!("Write `{name}()`."), "()"),
        origin,
    })
}

fn model_output(failure: &Failure<'_>, used: &Site, origin: Site) -> Option<Found> {
    let call = origin.call()?;
    let is_model = call.keyword("").is_some()
        || call
            .keywords
            .iter()
            .any(|(name, _)| name == "input_ids" || name == "attention_mask" || name == "pixel_values")
        || failure.origin(&call.callee).call().is_some();
    let has_logits = ["Classifier", "LMOutput"].iter().any(|part| failure.headline().contains(part));
    let title = "Take the tensor from the output";
    let fix = if has_logits {
        take(used, title, "`logits` holds the scores.", ".logits")
    } else {
        Fix::advice(title, "Use the field that you need, such as `last_hidden_state`, `pooler_output` or `sample`.")
    };
    is_model.then(|| Found {
        reason: "is the model's whole output, an object with several tensors".to_owned(),
        origin,
        fix,
    })
}

fn array(used: &Site, origin: Site) -> Option<Found> {
    let call = origin.call()?;
    let advice = format!(
        "Write `torch.as_tensor({}, dtype=torch.float32)`, or `torch.long` for labels.",
        used.span().first_line().text()
    );
    (call.callee.text().starts_with("np.") || matches!(call.name(), "numpy" | "to_numpy")).then(|| Found {
        reason: format!("is a NumPy array, made at {}, where a tensor is needed", place(&origin)),
        fix: Fix::advice("Make a tensor of it", advice),
        origin,
    })
}

/// Adds a suffix to one use of the value, so that its other uses stay as they are.
fn take(value: &Site, title: &str, detail: &str, suffix: &str) -> Fix {
    Proposal::new(title, detail).edit(|editor: &mut Editor| -> Result<(), Withheld> {
        require(value.as_operand() == value.text(), "the value is part of a larger expression")?;
        editor.append(value, suffix);
        Ok(())
    })
}
