//! A DeepSpeed configuration: by itself, against the number of processes, and against Trainer's settings.

use std::path::Path;
use std::sync::Arc;

use firstfault_launch::ProblemKind;
use firstfault_launch::config::{Config, Format, Node};

use super::keys::{files_of, unknown_key};
use super::trainer::{Settings, clash, outside_choices};
use super::{Related, finding};
use crate::catalogue::RuleId;
use crate::evidence::launches::{Launches, Layout, Program, Setting};
use crate::investigation::{Diagnosis, only};
use crate::knowledge::launchers::{DEEPSPEED_KEYS, ZERO_KEYS};
use crate::knowledge::spelling::slip_for;

const TOTAL: &str = "train_batch_size";
const MICRO: &str = "train_micro_batch_size_per_gpu";
const STEPS: &str = "gradient_accumulation_steps";
/// With any of these, several processes share one batch.
const MODEL_PARALLEL: [&str; 8] = [
    "PipelineModule",
    "mpu=",
    "model-parallel",
    "model_parallel",
    "tensor_parallel",
    "sequence_parallel",
    "pipeline-parallel",
    "\"elasticity",
];
/// Trainer's settings that DeepSpeed's must equal, unless they are `"auto"`.
const MIRRORED: [(&[&str], &str); 6] = [
    (&[MICRO], "per_device_train_batch_size"),
    (&[STEPS], STEPS),
    (&["gradient_clipping"], "max_grad_norm"),
    (&["optimizer", "params", "lr"], "learning_rate"),
    (&["optimizer", "params", "weight_decay"], "weight_decay"),
    (&["scheduler", "params", "warmup_max_lr"], "learning_rate"),
];

pub fn may_be_config(text: &str) -> bool {
    text.contains("zero_optimization") || text.contains(MICRO) || (text.contains(TOTAL) && text.contains("\"enabled\""))
}

pub fn is_config(config: &Config) -> bool {
    let has = |keys: &[&str]| config.root.at(keys).is_some();
    config.format == Format::Json
        && (has(&["zero_optimization"])
            || has(&[MICRO])
            || (has(&[TOTAL]) && (has(&["fp16", "enabled"]) || has(&["bf16", "enabled"]))))
}

fn setting(root: &Node, keys: &[&str]) -> Option<Setting> {
    let (last, parents) = keys.split_last()?;
    Some(Setting { name: keys.join("."), ..Setting::of_entry(root.at(parents)?.entry(last)?) })
}

fn precision(root: &Node, name: &str) -> Option<Setting> {
    setting(root, &[name, "enabled"]).or_else(|| setting(root, &["bfloat16", "enabled"]).filter(|_| name == "bf16"))
}

pub fn of_file(config: &Config) -> Vec<Diagnosis> {
    if !is_config(config) {
        return Vec::new();
    }
    let (root, mut found) = (&config.root, Vec::new());
    let enabled = |name: &str| precision(root, name).filter(|it| it.text() == Some("true"));
    found.extend(enabled("fp16").zip(enabled("bf16")).map(|(fp16, bf16)| {
        clash(&fp16, &bf16, "DeepSpeed takes at most one of `fp16` and `bf16`, and both are enabled.".into())
    }));
    found.extend(
        setting(root, &["zero_optimization", "stage"])
            .filter(|it| it.number().is_some())
            .and_then(|it| outside_choices(&it, &["0", "1", "2", "3"])),
    );
    found.extend(batch(root, None));
    // Each release adds keys, so only a slip of a known one counts.
    for (map, known) in [(Some(root), DEEPSPEED_KEYS), (root.at(&["zero_optimization"]), ZERO_KEYS)] {
        let Some(map) = map else { continue };
        for entry in map.entries().iter().filter(|entry| known.split(' ').all(|key| key != &*entry.key)) {
            let meant = slip_for(&entry.key, known.split(' '));
            found.extend(meant.map(|meant| unknown_key(config, map, entry, "DeepSpeed", Some(meant), true)));
        }
    }
    found
}

/// Without the number of processes, the total must still be a multiple of what one process takes.
fn batch(root: &Node, world_size: Option<u64>) -> Option<Diagnosis> {
    let (total, micro, steps) = (setting(root, &[TOTAL])?, setting(root, &[MICRO]), setting(root, &[STEPS]));
    let (size, each, times) =
        (total.count()?, micro.as_ref().and_then(Setting::count), steps.as_ref().and_then(Setting::count));
    let factors = [
        each.map(|it| (it, "for each GPU")),
        times.map(|it| (it, "accumulation steps")),
        world_size.map(|it| (it, "processes")),
    ];
    let product = factors.iter().flatten().try_fold(1u64, |product, (factor, _)| product.checked_mul(*factor))?;
    let is_exact = factors.iter().all(Option::is_some);
    if size == product || (!is_exact && size % product == 0) {
        return None;
    }
    let terms =
        factors.iter().flatten().map(|(factor, what)| format!("{factor} {what}")).collect::<Vec<_>>().join(" × ");
    let relation = if is_exact { "equal" } else { "be a multiple of" };
    let why = format!("`{TOTAL}` is {size}, and DeepSpeed needs it to {relation} {terms} = {product}.");
    let diagnosis =
        finding(RuleId::BatchSizesDisagree, &total.span, format!("must {relation} {product}")).caused_by(why);
    Some([micro, steps].iter().flatten().fold(diagnosis, |it, factor| it.marking(Related, &factor.span, "a factor")))
}

fn file_of(layout: &Layout<'_>, settings: Option<&Settings>, launches: &Launches<'_>) -> Option<Arc<Config>> {
    let named = |written: &str| launches.config(only(&launches.files.named(written, layout.launch))?);
    let in_accelerate = || {
        layout
            .accelerate_file
            .as_ref()?
            .root
            .at(&["deepspeed_config", "deepspeed_config_file"])?
            .as_text()
            .and_then(named)
    };
    let of_launcher = || launches.config_named(&layout.launcher?.value("deepspeed_config_file")?, layout.launch);
    let of_trainer =
        || settings?.get("deepspeed")?.text().filter(|it| Format::of(Path::new(it)).is_some()).and_then(named);
    let among_arguments = || only(files_of(layout.launch, launches).into_iter().filter(|config| is_config(config)));
    of_trainer().or_else(among_arguments).or_else(of_launcher).or_else(in_accelerate)
}

pub fn of_launch(
    layout: &Layout<'_>,
    program: Option<&Program>,
    settings: Option<&Settings>,
    launches: &Launches<'_>,
) -> Vec<Diagnosis> {
    let Some(config) = file_of(layout, settings, launches) else { return Vec::new() };
    let trainer = settings.filter(|settings| settings.get("deepspeed").is_some());
    if let Some(problem) = &config.problem {
        // DeepSpeed's own reader forgives more than Trainer's.
        let is_refused = trainer.is_some() && problem.kind == ProblemKind::Syntax && config.format == Format::Json;
        let line = config.file.span(
            problem.span.range.start..firstfault_text::lines::end_at(&config.file.text, problem.span.range.start),
        );
        return Vec::from_iter(
            is_refused
                .then(|| finding(RuleId::SettingsFileUnreadable, &line, "not JSON").with_value("why", &problem.reason)),
        );
    }
    let (root, mut found) = (&config.root, of_file(&config));
    let Some(program) = program.filter(|_| is_config(&config)) else { return found };
    let texts = layout.launch.arguments.iter().map(|word| word.text()).chain([&*config.file.text]);
    let mut texts = texts.chain(program.modules.iter().map(|module| &**module.text()));
    let is_shared = texts.any(|text| MODEL_PARALLEL.iter().any(|sign| text.contains(sign)));
    let is_changed = [TOTAL, MICRO].iter().any(|key| {
        program.mentions(&format!("{key}\"] ="))
            || program.mentions(&format!("{key}'] ="))
            || program.mentions(&format!("\"{key}\":"))
    });
    let world_size = layout.world_size().filter(|_| !is_shared && !is_changed);
    let processes = layout.processes().map(|it| it.span).or_else(|| Some(layout.launcher?.word.span()));
    let with_processes = |diagnosis: Diagnosis| {
        processes.iter().fold(diagnosis, |it, place| it.marking(Related, place, "the processes"))
    };
    if found.iter().all(|it| it.rule != RuleId::BatchSizesDisagree) {
        let of_trainer = || total_of_trainer(root, trainer?, world_size?);
        found.extend(world_size.and_then(|_| batch(root, world_size)).or_else(of_trainer).map(with_processes));
    }
    found.extend(trainer.map(|trainer| mismatches(root, trainer)).unwrap_or_default());
    found
}

fn total_of_trainer(root: &Node, trainer: &Settings, world_size: u64) -> Option<Diagnosis> {
    let (total, micro, steps) =
        (setting(root, &[TOTAL])?, trainer.get("per_device_train_batch_size")?, trainer.get(STEPS)?);
    let (size, each, times) = (total.count()?, micro.count()?, steps.count()?);
    let product = each.checked_mul(times)?.checked_mul(world_size)?;
    let is_filled_in = [MICRO, STEPS].iter().any(|key| setting(root, &[key]).is_none_or(|it| it.count().is_none()));
    (size != product && is_filled_in).then(|| {
        let why = format!("`{TOTAL}` is {size}, and Trainer's is {each} for each GPU × {times} accumulation steps × {world_size} processes = {product}.");
        finding(RuleId::BatchSizesDisagree, &total.span, format!("must equal {product}")).marking(Related, &micro.span, "a factor").caused_by(why)
    })
}

fn mismatches(root: &Node, trainer: &Settings) -> Vec<Diagnosis> {
    let differ = |ours: &Setting, theirs: &Setting| {
        let (one, other) = (theirs.text().unwrap_or_default(), ours.text().unwrap_or_default());
        let why = format!(
            "Trainer's `{}` is {one}, and DeepSpeed's `{}` is {other}. Trainer refuses to start unless the two are equal, or DeepSpeed's is `\"auto\"`.",
            theirs.name, ours.name
        );
        clash(theirs, ours, why)
    };
    let numbers = MIRRORED.iter().filter_map(|(keys, name)| {
        let (ours, theirs) = (setting(root, keys)?, trainer.get(name)?);
        (ours.number()? != theirs.number()?).then(|| differ(&ours, theirs))
    });
    let precisions = [("fp16", "bf16"), ("bf16", "fp16")].into_iter().filter_map(|(name, other)| {
        let ours = precision(root, name).filter(|_| trainer.get(&format!("{name}_full_eval")).is_none())?;
        match (ours.truth()?, trainer.get(name)) {
            (is_on, Some(theirs)) => (theirs.truth()? != is_on).then(|| differ(&ours, theirs)),
            (true, None) => trainer.is_on(other).map(|theirs| {
                clash(
                    theirs,
                    &ours,
                    format!("Trainer is set to `{other}`, and the DeepSpeed configuration enables `{name}`."),
                )
            }),
            (false, None) => None,
        }
    });
    numbers.chain(precisions).collect()
}
