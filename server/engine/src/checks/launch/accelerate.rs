//! The file that `accelerate config` writes, and the flags of `accelerate launch`.

use firstfault_launch::config::{Config, Entry};

use super::keys::unknown_key;
use super::trainer::{clash, outside_choices};
use crate::evidence::launches::{Launches, Layout, Setting};
use crate::evidence::libraries::{Api, Standing};
use crate::investigation::Diagnosis;
use crate::knowledge::api_history::Kind;
use crate::knowledge::launchers::{ACCELERATE_KEYS, DISTRIBUTED_TYPES};
use crate::knowledge::spelling::slip_for;

const CLASS: &str = "accelerate.commands.config.config_args.ClusterConfig.__init__";
const PRECISIONS: [&str; 4] = ["no", "fp16", "bf16", "fp8"];
/// What a DeepSpeed file of its own must set, if there is one.
const OF_DEEPSPEED_FILE: [&str; 8] = [
    "gradient_accumulation_steps",
    "gradient_clipping",
    "zero_stage",
    "offload_optimizer_device",
    "offload_param_device",
    "offload_param_nvme_path",
    "offload_optimizer_nvme_path",
    "mixed_precision",
];

pub fn may_be_config(text: &str) -> bool {
    text.contains("distributed_type")
}

pub fn is_config(config: &Config) -> bool {
    let root = &config.root;
    let is_local = root.at(&["compute_environment"]).map(|it| it.as_text() == Some("LOCAL_MACHINE"));
    let known = root.entries().iter().filter(|entry| is_known(&entry.key)).count();
    root.entry("distributed_type").is_some() && is_local.unwrap_or(known > 2 && known + 2 > root.entries().len())
}

fn is_known(key: &str) -> bool {
    ACCELERATE_KEYS.split(' ').any(|known| known == key)
}

pub fn of_file(config: &Config, launches: &Launches<'_>) -> Vec<Diagnosis> {
    if !is_config(config) {
        return Vec::new();
    }
    let (root, mut found) = (&config.root, Vec::new());
    let setting = |key: &str| root.entry(key).map(Setting::of_entry);
    let is_installed = |key: &str| {
        let environment = launches.environment("accelerate");
        environment.is_some() && Api::of_path(Kind::Call, CLASS, environment).standing(key) == Standing::Accepted
    };
    for entry in root.entries().iter().filter(|entry| !is_known(&entry.key) && !is_installed(&entry.key)) {
        let slip = slip_for(&entry.key, ACCELERATE_KEYS.split(' '));
        let meant = slip.or_else(|| super::nearest(&entry.key, ACCELERATE_KEYS.split(' ')));
        found.push(unknown_key(config, root, entry, "accelerate", meant, slip.is_some()));
    }
    let is_word = |setting: &Setting| setting.truth().is_none() && !setting.text().is_some_and(|it| it.contains('{'));
    let types: Vec<&str> = DISTRIBUTED_TYPES.split(' ').collect();
    found.extend(setting("distributed_type").filter(is_word).and_then(|it| outside_choices(&it, &types)));
    let lowered = |it: Setting| Setting { value: it.value.as_ref().map(|value| value.to_lowercase()), ..it };
    found.extend(setting("mixed_precision").filter(is_word).and_then(|it| outside_choices(&lowered(it), &PRECISIONS)));
    if let Some((section, file)) = deepspeed_file(config) {
        let repeated = section.iter().find(|entry| OF_DEEPSPEED_FILE.contains(&&*entry.key));
        found.extend(repeated.map(|entry| beside_file(&Setting::of_entry(entry), file)));
    }
    found
}

fn deepspeed_file(config: &Config) -> Option<(&[Entry], &Entry)> {
    let section = config.root.at(&["deepspeed_config"])?;
    let file =
        section.entry("deepspeed_config_file").filter(|file| file.node.as_text().is_some_and(|it| it != "none"))?;
    (config.root.at(&["distributed_type"])?.as_text() == Some("DEEPSPEED")).then_some((section.entries(), file))
}

fn beside_file(setting: &Setting, file: &Entry) -> Diagnosis {
    let why = format!(
        "With a `deepspeed_config_file`, accelerate refuses `{}` in its own file. It belongs in DeepSpeed's.",
        setting.name
    );
    clash(setting, &Setting::of_entry(file), why)
}

pub fn of_launch(layout: &Layout<'_>) -> Vec<Diagnosis> {
    let Some(launcher) = layout.launcher.filter(|launcher| launcher.name == "accelerate") else { return Vec::new() };
    let mut found =
        Vec::from_iter(launcher.setting("mixed_precision").and_then(|it| outside_choices(&it, &PRECISIONS)));
    if let Some(config) =
        layout.accelerate_file.as_ref().filter(|_| !launcher.has("mixed_precision") && !launcher.is_opaque())
    {
        let precision = config.root.entry("mixed_precision").filter(|it| it.node.as_text().is_some());
        found.extend(
            precision.zip(deepspeed_file(config)).map(|(it, (_, file))| beside_file(&Setting::of_entry(it), file)),
        );
    }
    let Some((processes, count)) = layout.processes().and_then(|it| Some((it.clone(), it.count()?))) else {
        return found;
    };
    if let Some(multi_gpu) = launcher.setting("multi_gpu").filter(|_| count < 2 && processes.word.is_some()) {
        found.push(clash(&processes, &multi_gpu, "`--multi_gpu` needs at least two processes.".into()));
    }
    let (Some(machines), Some(nodes)) = (layout.machines(), layout.machine_count().filter(|nodes| *nodes > 1)) else {
        return found;
    };
    // Fewer processes than GPUs may be meant, but not exactly one node's worth.
    let is_for_one_node = layout.allocation.gpus_per_node.as_ref().is_some_and(|gpus| gpus.value == count);
    if count % nodes != 0 || is_for_one_node {
        let why = format!(
            "`num_processes` counts the processes of all machines together, and is {count} for {nodes} machines. It should be the number of GPUs on each, times {nodes}."
        );
        found.push(clash(&processes, &machines, why));
    }
    found
}
