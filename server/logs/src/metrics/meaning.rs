//! What a label stands for, going by its words.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::pairs::{Unit, unit_named};

const MOST_LABELS: usize = 512;
const LONGEST_LABEL: usize = 160;
const MOST_WORDS: usize = 6;

const VALIDATION: &[&str] = &[
    "val",
    "valid",
    "validation",
    "validating",
    "validate",
    "eval",
    "evaluation",
    "evaluating",
    "test",
    "testing",
    "dev",
];
const TRAINING: &[&str] = &["train", "training", "tr", "trn"];
const STEPS: &[&str] = &[
    "step",
    "steps",
    "iter",
    "iters",
    "iteration",
    "iterations",
    "it",
    "itr",
    "batch",
    "update",
    "updates",
    "episode",
];
const EPOCHS: &[&str] = &["epoch", "epochs", "ep", "epo"];
const AVERAGES: &[&str] = &["avg", "average", "mean", "running", "smoothed", "smooth", "ema", "moving", "epoch"];
const TOTALS: &[&str] = &["total", "tot", "overall", "all", "sum"];
/// Beside `loss`, these leave it the whole loss.
const PLAIN: &[&str] = &[
    "step", "batch", "iter", "current", "cur", "curr", "lm", "global", "reduced", "value", "the", "info", "with", "and",
];
/// With one of these, a name is that of a setting or a record, and no loss of this step.
const NOT_A_LOSS: &[&str] = &[
    "scale",
    "scaler",
    "scaling",
    "weight",
    "weights",
    "coef",
    "coeff",
    "coefficient",
    "lambda",
    "best",
    "min",
    "minimum",
    "max",
    "lowest",
    "least",
    "std",
    "var",
    "time",
    "count",
    "num",
    "number",
    "factor",
    "ratio",
    "window",
    "threshold",
    "margin",
    "type",
    "alpha",
    "beta",
    "gamma",
    "decay",
    "mask",
    "tokens",
    "freq",
    "interval",
    "every",
    "packet",
    "prev",
    "previous",
    "old",
    "from",
    "to",
    "improve",
    "improved",
    "improvement",
    "decreased",
    "delta",
    "diff",
    "change",
    "patience",
    "nan",
    "inf",
    "than",
    "target",
    "initial",
    "shape",
    "size",
    "py",
    "line",
    "lr",
    "norm",
];
/// Losses of two players, or of an agent. They rise in healthy runs.
const RIVALS: &[&str] = &[
    "d",
    "g",
    "dis",
    "disc",
    "discr",
    "discriminator",
    "gen",
    "generator",
    "adv",
    "adversarial",
    "gan",
    "critic",
    "actor",
    "policy",
    "q",
    "qf",
    "td",
    "pg",
    "vf",
    "fake",
    "real",
];
const REINFORCEMENT: &[&str] =
    &["reward", "rewards", "rew", "episode", "episodes", "episodic", "return", "replay", "critic"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Split {
    Training,
    Validation,
}

/// The likelier to be the loss that is minimised, the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LossRole {
    Total,
    Plain,
    Average,
    Part,
    Rival,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Quantity {
    Loss(LossRole),
    Step,
    Epoch,
    Rank,
    GradientNorm,
    LearningRate,
    StepTime,
    DataTime,
    Memory {
        is_host: bool,
    },
    /// Only `Train` or `Test`.
    Heading,
    /// No word stands before the number.
    Nameless,
    Other,
}

#[derive(Clone, Debug)]
pub(super) struct Meaning {
    pub quantity: Quantity,
    pub name: Arc<str>,
    /// As in `time (ms)`.
    pub unit: Unit,
    /// What the name itself says, as `val_loss` does.
    pub split: Option<Split>,
    /// What the text before the name says about the rest of the line, as `Test:` does.
    pub heading: Option<Split>,
    /// The label is like `loss at step`, so the loss is the number after this one.
    pub announces: Option<LossRole>,
    /// The label is like `:` or `steps is`.
    pub links: bool,
    pub is_of_reinforcement: bool,
}

/// A log repeats a few labels without end, so each is worked out once.
#[derive(Clone, Debug, Default)]
pub(super) struct Glossary(FxHashMap<Box<str>, Arc<Meaning>>);

impl Glossary {
    pub(super) fn look_up(&mut self, label: &str) -> Arc<Meaning> {
        let label = &label[label.ceil_char_boundary(label.len().saturating_sub(LONGEST_LABEL))..];
        if let Some(known) = self.0.get(label) {
            return Arc::clone(known);
        }
        if self.0.len() >= MOST_LABELS {
            self.0.clear();
        }
        Arc::clone(self.0.entry(label.into()).or_insert(Arc::new(Meaning::of(label))))
    }
}

impl Meaning {
    fn of(label: &str) -> Self {
        let (before, name, aside) = cut(label);
        let mut own = words(name);
        own.drain(..own.len().saturating_sub(MOST_WORDS));
        let (before, aside) = (words(before), words(aside));
        let unit = own
            .last()
            .into_iter()
            .chain(&aside)
            .find_map(|word| unit_named(word))
            .filter(|_| own.len() + aside.len() > 1);
        let quantity = quantity(&own);
        let split = split_of(&[&own[..], &aside].concat());
        let is_heading = matches!(quantity, Quantity::Step | Quantity::Epoch | Quantity::Heading);
        let counted = own.iter().rposition(|word| ["at", "for", "of", "after", "in", "on"].contains(&word.as_str()));
        let announces = counted.filter(|_| !matches!(quantity, Quantity::Loss(_))).and_then(|at| loss_role(&own[..at]));
        let is_link = |word: &String| is_in(STEPS, word) || is_in(EPOCHS, word) || word == "batches";
        Self {
            quantity,
            name: name.into(),
            unit: unit.unwrap_or(Unit::None),
            split,
            heading: split.filter(|_| is_heading).or(split_of(&before)),
            announces,
            links: before.is_empty() && own.iter().all(is_link) && !label.contains([',', '|', '(', '[']),
            is_of_reinforcement: before.iter().chain(&own).any(|word| is_in(REINFORCEMENT, word)),
        }
    }
}

/// The text before the name, the name, and what follows it in brackets.
fn cut(label: &str) -> (&str, &str, &str) {
    let mut rest = label;
    loop {
        rest = rest.trim_end_matches(|each: char| each.is_whitespace() || ":=>'\"([{~#：".contains(each));
        rest = rest.strip_suffix('-').unwrap_or(rest).trim_end();
        let wrappers = ["tensor", "Tensor", "array", "np.float32", "np.float64", " is", " was"];
        match wrappers.iter().find_map(|wrapper| rest.strip_suffix(wrapper)) {
            Some(shorter) => rest = shorter,
            None => break,
        }
    }
    let bracketed = rest.strip_suffix(')').and_then(|inside| inside.rsplit_once('('));
    let (rest, aside) = bracketed.map_or((rest, ""), |(rest, aside)| (rest.trim_end(), aside));
    let after_mark = rest.rfind(|each| ",|;{}[]()'\"\t:=*>%".contains(each)).map_or(0, |at| at + 1);
    let after_gap = [" - ", "  ", ". ", "--"].iter().filter_map(|gap| Some(rest.rfind(gap)? + gap.len())).max();
    let (before, name) = rest.split_at(after_mark.max(after_gap.unwrap_or(0)));
    (before, name.trim_matches(|each: char| !each.is_alphanumeric()), aside)
}

/// In lower case. `trainLoss`, `train/loss` and `trainloss` all give two.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut last = ' ';
    for each in text.chars() {
        if each.is_uppercase() && last.is_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(each.to_lowercase());
        last = each;
    }
    let spaced = spaced.replace("lossless", "").replace("losses", "loss").replace("loss", " loss ");
    spaced
        .split(|each: char| !each.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

fn is_in(list: &[&str], word: &str) -> bool {
    list.contains(&word)
}

fn split_of(words: &[String]) -> Option<Split> {
    words.iter().rev().find_map(|word| {
        let validation = is_in(VALIDATION, word).then_some(Split::Validation);
        validation.or(is_in(TRAINING, word).then_some(Split::Training))
    })
}

fn quantity(words: &[String]) -> Quantity {
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let has = |list: &[&str]| words.iter().any(|word| list.contains(word));
    let Some(&last) = words.last() else { return Quantity::Nameless };
    let is_of_other = has(&["per", "max", "total", "warmup", "skipped", "nan", "accumulation", "size", "best", "save"]);
    if has(&["loss"]) && !has(&["at", "for", "of", "after", "in", "on"])
        || matches!(words[..], ["trl" | "nll"] | ["train", "nll"])
    {
        let words: Vec<String> = words.iter().map(|word| (*word).to_owned()).collect();
        return loss_role(&words).map_or(Quantity::Other, Quantity::Loss);
    }
    match words[..] {
        [.., "time"] | [.., "time", "s" | "ms"] if has(&["data", "load", "loading", "loader", "dataloader"]) => {
            Quantity::DataTime
        }
        ["data"] => Quantity::DataTime,
        ["time" | "dt"]
        | [.., "step" | "iter" | "iteration" | "batch", "time"]
        | [.., "step" | "iter" | "iteration" | "batch", "time", "s" | "ms"]
        | [.., "time" | "ms" | "sec", "per", "step" | "iter" | "iteration" | "batch"]
        | ["time" | "ms" | "sec", "step" | "iter" | "batch"] => Quantity::StepTime,
        // As `G_GAN`, `D_real` and `l_pix`.
        ["g" | "d", "gan" | "real" | "fake" | "adv" | "l1" | "a" | "b"] => Quantity::Loss(LossRole::Rival),
        ["l", _] | ["l", _, _] => Quantity::Loss(LossRole::Part),
        ["global", "step", "max", "steps"] | ["s"] => Quantity::Step,
        ["e"] => Quantity::Epoch,
        [.., "num", "steps" | "iters" | "iterations" | "epochs"] => Quantity::Other,
        _ if is_in(STEPS, last) && !is_of_other => Quantity::Step,
        _ if is_in(EPOCHS, last) && !is_of_other => Quantity::Epoch,
        ["rank"] | ["global" | "info", "rank"] => Quantity::Rank,
        ["norm"] | [.., "gnorm" | "gradnorm"] | [.., "grad" | "gradient" | "grads", "norm"]
            if !has(&["max", "clip"]) =>
        {
            Quantity::GradientNorm
        }
        [.., "lr"] | ["lr", _] | [.., "learning", "rate"]
            if !has(&["min", "max", "base", "warmup", "decay", "end"]) =>
        {
            Quantity::LearningRate
        }
        _ if has(&["free", "available", "total", "bank", "buffer", "replay", "size", "cache"]) => Quantity::Other,
        _ if has(&["rss", "ram"]) => Quantity::Memory { is_host: true },
        _ if has(&["mem", "memory", "vram", "allocated"]) => {
            Quantity::Memory { is_host: has(&["cpu", "host", "process", "system"]) }
        }
        [only] if is_in(TRAINING, only) || is_in(VALIDATION, only) => Quantity::Heading,
        _ => Quantity::Other,
    }
}

fn loss_role(words: &[String]) -> Option<LossRole> {
    let at = words.iter().rposition(|word| matches!(word.as_str(), "loss" | "trl" | "nll"))?;
    if words.iter().any(|word| is_in(NOT_A_LOSS, word)) || words.len() > at + 4 {
        return None;
    }
    // Words further off are prose.
    let near = words[at.saturating_sub(2)..at].iter().chain(&words[at + 1..]);
    let near: Vec<&str> =
        near.map(String::as_str).filter(|word| !is_in(TRAINING, word) && !is_in(VALIDATION, word)).collect();
    let has = |list: &[&str]| near.iter().any(|word| list.contains(word));
    Some(match () {
        () if has(RIVALS) => LossRole::Rival,
        () if near.iter().any(|word| ![TOTALS, AVERAGES, PLAIN].iter().any(|list| list.contains(word))) => {
            LossRole::Part
        }
        () if has(AVERAGES) => LossRole::Average,
        () if has(TOTALS) => LossRole::Total,
        () => LossRole::Plain,
    })
}
