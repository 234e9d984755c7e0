//! Which operand is which, in an error about the shapes, dtypes or devices of two tensors.

use std::sync::LazyLock;

use firstfault_python::{CallSyntax, Expression, Site};
use regex::Regex;

use super::Failure;
use super::exception::Line;
use super::origin::only;

/// Each names the `first` operand, which for a layer is its input, and the `second`. The verb says how they differ.
const MESSAGES: [(&str, &str); 8] = [
    (r"mat1 and mat2 shapes cannot be multiplied \((?<first>\w+) and (?<second>\w+)\)", "is"),
    (r"mat1 and mat2 (?:must|to) have the same dtype, but got:? (?<first>[\w:]+) (?:and|!=) (?<second>[\w:]+)", "is"),
    (r"Input type \((?<first>[\w.:]+)\) and (?:weight|bias) type \((?<second>[\w.:]+)\)", "is"),
    (r"weight of size (?<second>\[[\d, ]+\]), expected input(?<first>\[[\d, ]+\])", "is"),
    // PyTorch names the device of the earlier arguments, and then that of the one which it was checking.
    (
        r"two devices, (?<first>[\w:]+) and (?<second>[\w:]+)! \(when checking argument for argument (?:mat2|weight) ",
        "is on",
    ),
    (
        r"two devices, (?<second>[\w:]+) and (?<first>[\w:]+)! \(when checking argument for argument (?:mat1|index) ",
        "is on",
    ),
    (r"got (?:mat1|index) is on (?<first>[\w:]+), different from other tensors on (?<second>[\w:]+)", "is on"),
    (r"got (?:mat2|weight) is on (?<second>[\w:]+), different from other tensors on (?<first>[\w:]+)", "is on"),
];
const ELEMENTWISE: &str = r"size of tensor a \((?<first>\d+)\) must match the size of tensor b \((?<second>\d+)\) at non-singleton dimension (?<axis>\d+)";

/// The files of `torch/nn/modules` whose layers have weights, and the constructors in each.
const LAYERS: [(&str, &str); 3] = [("linear.py", "Linear"), ("conv.py", "Conv"), ("sparse.py", "Embedding")];

pub struct Operands {
    pub fact: String,
    /// Where the layer is built, and the label for that place.
    pub layer: Option<(Site, String)>,
}

impl Failure<'_> {
    pub fn tensor_operands(&self) -> Option<Operands> {
        static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
            let patterns = MESSAGES.iter().map(|(pattern, _)| *pattern).chain([ELEMENTWISE]);
            patterns.map(|pattern| Regex::new(pattern).expect("the pattern is valid")).collect()
        });
        if !self.raised("RuntimeError") {
            return None;
        }
        let (row, groups) =
            PATTERNS.iter().enumerate().find_map(|(row, it)| Some((row, it.captures(self.headline())?)))?;
        let (first, second) = (&groups["first"], &groups["second"]);
        let Some((_, verb)) = MESSAGES.get(row) else {
            let (a, b) = self.elementwise_sides()?;
            let fact =
                format!("in dimension {}, `{}` has {first} and `{}` has {second}", &groups["axis"], a.text(), b.text());
            return Some(Operands { fact, layer: None });
        };
        let is_in = |file: &str| self.passes_through(&format!("/torch/nn/modules/{file}"));
        let Some((_, constructor)) = LAYERS.iter().find(|(file, _)| is_in(file)) else {
            let (a, b) = sides(&self.raising_line()?, &["@"], &["matmul", "mm"])?;
            let fact = format!("`{}` {verb} {first}, and `{}` {verb} {second}", a.text(), b.text());
            return Some(Operands { fact, layer: None });
        };
        let call = self.layer_call(constructor);
        let input = call.as_ref().and_then(|call| call.positional.first()).filter(|it| !it.text().contains('\n'));
        let input = input.map_or("the input".to_owned(), |input| format!("the input `{}`", input.text()));
        let layer = call.as_ref().map_or("the layer".to_owned(), |call| format!("`{}`", call.callee.text()));
        let built = call.map(|call| self.origin(&call.callee)).filter(|origin| origin.call().is_some());
        let built = built.or_else(|| self.layer_of_size(constructor));
        Some(Operands {
            fact: format!("{input} {verb} {first}, and the weight of {layer} {verb} {second}"),
            layer: built.map(|site| (site, format!("built here: its weight {verb} {second}"))),
        })
    }

    /// Whether the embedding that raised is one of positions, as the line that called it shows.
    pub fn is_in_position_table(&self) -> bool {
        let caller = self.fault.frames.iter().rfind(|frame| !frame.path.replace('\\', "/").contains("/torch/"));
        let line = caller.and_then(|frame| frame.source.as_deref()).unwrap_or_default();
        let has = |words: &[&str]| words.iter().any(|word| line.contains(word));
        has(&["position_emb", "wpe(", "embed_positions", "pos_emb"]) && !has(&["tok", "wte(", "word_emb"])
    }

    /// Where the layer that raised is built, for the classes whose name starts so.
    pub fn failed_layer(&self, constructor: &str) -> Option<CallSyntax> {
        let direct = self.layer_call(constructor).and_then(|call| self.origin(&call.callee).call());
        direct.or_else(|| self.layer_of_size(constructor)?.call())
    }

    /// For a layer deep in a `Sequential`: the only one in the job's files that takes the size which the message expects.
    fn layer_of_size(&self, constructor: &str) -> Option<Site> {
        let expected: i64 = self.value("expected")?.trim_matches(['[', ']']).parse().ok()?;
        let files = self.files().into_iter().filter(|module| module.text().contains(constructor));
        let calls = files.flat_map(|module| Site::whole(&module).calls());
        let size = |call: &CallSyntax| self.number(call.positional.first().or(call.keywords.first().map(|it| &it.1))?);
        // A library's model has layers that are not written here.
        let inside = self.fault.frames.iter().rev().take_while(|frame| frame.is_library());
        let is_own = inside.filter(|frame| frame.function == "forward").all(|frame| frame.path.contains("torch"));
        let fitting = calls.filter(|call| call.name().starts_with(constructor) && size(call) == Some(expected));
        only(fitting).filter(|_| is_own).map(|call| call.site)
    }

    /// The call of a loss on the user's line, as its prediction and its target.
    pub fn loss_operands(&self) -> Option<(Site, Site)> {
        let mut inside = self.fault.frames.iter().rev().take_while(|frame| frame.is_library());
        if inside.any(|frame| !frame.path.replace('\\', "/").contains("/torch/")) {
            return None;
        }
        let is_loss = |call: &CallSyntax| {
            let name = self.class_of(&call.callee).unwrap_or_else(|| call.callee.text().to_owned()).to_lowercase();
            call.positional.len() == 2 && ["loss", "criterion", "entropy"].iter().any(|word| name.contains(word))
        };
        let call = only(self.own_line()?.site.calls().into_iter().filter(is_loss))?;
        Some((call.positional[0].clone(), call.positional[1].clone()))
    }

    /// The call on the user's line of the layer that raised, unless other modules lie between the two.
    fn layer_call(&self, constructor: &str) -> Option<CallSyntax> {
        let inside = self.fault.frames.iter().rev().take_while(|frame| frame.is_library());
        let caller = self.fault.frames.iter().rfind(|frame| !frame.is_library())?;
        let line = self.own_line()?;
        let is_direct = inside.filter(|frame| frame.function == "forward").count() == 1
            && line.site.module.path().ends_with(caller.path.rsplit(['/', '\\']).next()?);
        let is_layer = |call: &CallSyntax| self.class_of(&call.callee).is_some_and(|it| it.starts_with(constructor));
        // A module of unknown class on the same line could be the one.
        let is_unknown = |call: &CallSyntax| {
            let is_on_a_result = call.receiver.as_ref().is_some_and(|receiver| receiver.call().is_some());
            call.callee.text().starts_with("self.") && !is_on_a_result && self.class_of(&call.callee).is_none()
        };
        let calls = line.site.calls();
        if !is_direct || calls.iter().any(is_unknown) {
            return None;
        }
        only(calls.into_iter().filter(is_layer))
    }

    fn elementwise_sides(&self) -> Option<(Site, Site)> {
        if !self.passes_through("/torch/nn/functional.py") {
            return sides(&self.raising_line()?, &["+", "-", "*", "/"], &[]);
        }
        // The losses that compare element by element broadcast the prediction against the target.
        let is_loss = self.fault.frames.last()?.function == "broadcast_tensors";
        self.loss_operands().filter(|_| is_loss)
    }
}

/// The two sides of the line's only operation on two tensors.
fn sides(line: &Line, operators: &[&str], functions: &[&str]) -> Option<(Site, Site)> {
    let is_tensor = |side: &Site| side.expression() != Some(Expression::Constant) && !side.text().contains('\n');
    // `a += b * c` and `a == b` are operations too.
    let text = line.site.text();
    if ["+=", "-=", "*=", "/=", "==", "!=", "<", ">", "where(", "masked_fill"].iter().any(|it| text.contains(it)) {
        return None;
    }
    only(line.expressions.iter().filter_map(|(part, kind)| match kind {
        Expression::Binary { operator, left, right } if operators.contains(operator) => {
            (is_tensor(left) && is_tensor(right)).then(|| (left.clone(), right.clone()))
        }
        Expression::Call => match part.call().filter(|call| functions.contains(&call.name()))?.positional.as_slice() {
            [left, right] => Some((left.clone(), right.clone())),
            _ => None,
        },
        _ => None,
    }))
}
