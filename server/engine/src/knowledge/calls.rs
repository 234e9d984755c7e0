//! The library functions that matter, under every name that their packages export.

use firstfault_checkpoint::Format;
use firstfault_python::Callback;

use super::wrappers::WrapperKind;

pub const DCP: &str = "torch.distributed.checkpoint";
pub const FSDP: &str = "torch.distributed.fsdp";
pub const STATE_DICT_API: &str = "torch.distributed.checkpoint.state_dict";

/// Packages that stay external even when their source is in the project.
pub const LIBRARIES: [&str; 12] = [
    "torch",
    "transformers",
    "accelerate",
    "lightning",
    "pytorch_lightning",
    "peft",
    "safetensors",
    "os",
    "sys",
    "argparse",
    "pathlib",
    "functools",
];

/// Whether a script that imports this may train a model. Hydra builds whatever its configuration names.
pub fn is_for_training(package: &str) -> bool {
    package.contains("torch")
        || package.starts_with("lightning")
        || matches!(
            package,
            "transformers"
                | "sentence_transformers"
                | "accelerate"
                | "peft"
                | "safetensors"
                | "trl"
                | "apex"
                | "deepspeed"
                | "diffusers"
                | "timm"
                | "unsloth"
                | "hydra"
        )
}

/// Code that makes one of the calls which a script is traced for has one of these in it.
pub const TELLING_WORDS: &[&str] = &[
    "state_dict",
    "torch.save",
    "torch.load",
    "distributed.checkpoint",
    "dcp.",
    "save_pretrained(",
    "save_file(",
    "save_checkpoint(",
    "save_state(",
    "save_model(",
    "size_based_auto",
    "full_tensor(",
];

/// The other saves and loads that are known by their spelling, in a file that imports no library for them.
pub const CALLS_WITHOUT_IMPORT: &[&str] = &["load_from_checkpoint(", "accelerator.save("];

/// Collectives that share their names with methods of tensors, which any model's file is full of.
pub const ALSO_ON_TENSORS: [&str; 3] = ["gather", "scatter", "reduce"];

/// A file that means the collective by one of those names has one of these.
pub const SIGNS_OF_RANKS: [&str; 5] = ["torch.distributed", "import distributed", "dist.", "accelerator", "fabric"];

/// By their last names: calls that only compute a value or print, wherever and however often they are made.
const HARMLESS: &[&str] = &[
    "Path",
    "abspath",
    "basename",
    "debug",
    "dict",
    "dirname",
    "exists",
    "float",
    "format",
    "get_rank",
    "get_world_size",
    "getattr",
    "hasattr",
    "info",
    "int",
    "is_dir",
    "isdir",
    "isinstance",
    "item",
    "items",
    "join",
    "keys",
    "len",
    "monotonic",
    "no_grad",
    "now",
    "parse_args",
    "perf_counter",
    "print",
    "round",
    "str",
    "strftime",
    "time",
    "unwrap_model",
    "vars",
    "warning",
];
/// Calls that take state, or say how to take and store it, and change no weight.
const TAKING_STATE: &[&str] = &[
    "DefaultLoadPlanner",
    "DefaultSavePlanner",
    "FileSystemReader",
    "FileSystemWriter",
    "FullOptimStateDictConfig",
    "FullStateDictConfig",
    "ShardedStateDictConfig",
    "StateDictOptions",
    "full_optim_state_dict",
    "full_tensor",
    "get_model_state_dict",
    "get_optimizer_state_dict",
    "get_state_dict",
    "optim_state_dict",
    "state_dict",
    "state_dict_type",
];
/// Calls that change files, and no weight.
const WRITING_FILES: &[&str] = &["dump", "makedirs", "mkdir", "open", "write", "write_text"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    TorchSave,
    TorchLoad,
    DcpSave,
    DcpLoad,
    DcpToTorchSave,
    SaveFile,
    LoadFile,
    Wrap(WrapperKind),
    FullyShard,
    ActivationCheckpointing,
    StateDictType,
    SetStateDictType,
    SummonFullParams,
    GetModelState,
    GetOptimizerState,
    GetState,
    SetModelState,
    SetOptimizerState,
    SetState,
    GatherOptimizerState,
    ShardOptimizerState,
    RekeyOptimizerState,
    InitProcessGroup,
    DestroyProcessGroup,
    DataLoader,
    DistributedSampler,
    TorchJitLoad,
    CheckpointActivations,
    Accelerator,
    AccelerateDdpOptions,
    LightningTrainer,
    Fabric,
    LightningDdpStrategy,
    /// `Trainer`, and the classes that extend it in transformers and TRL.
    Trainer,
    /// Likewise.
    TrainingArguments,
}

impl Api {
    pub fn named(dotted: &str) -> Option<Self> {
        let (owner, name) = dotted.rsplit_once('.')?;
        let is_dcp = owner.starts_with("torch.distributed.checkpoint")
            || owner.starts_with("torch.distributed._shard.checkpoint");
        Some(match (owner.split('.').next()?, name) {
            ("torch", "save" | "async_save" | "save_state_dict") if is_dcp => Self::DcpSave,
            ("torch", "load" | "load_state_dict") if is_dcp => Self::DcpLoad,
            ("torch", "save") if matches!(owner, "torch" | "torch.serialization") => Self::TorchSave,
            ("torch", "load") if matches!(owner, "torch" | "torch.serialization") => Self::TorchLoad,
            ("torch", "compile") if owner == "torch" => Self::Wrap(WrapperKind::Compile),
            ("torch", "dcp_to_torch_save") => Self::DcpToTorchSave,
            ("torch" | "apex", "DistributedDataParallel") => Self::Wrap(WrapperKind::Ddp),
            ("torch", "DataParallel") => Self::Wrap(WrapperKind::DataParallel),
            ("torch", "FullyShardedDataParallel") => Self::Wrap(WrapperKind::Fsdp),
            ("torch", "DataLoader") => Self::DataLoader,
            ("torch", "DistributedSampler") => Self::DistributedSampler,
            ("torch", "fully_shard") => Self::FullyShard,
            ("torch", "apply_activation_checkpointing") => Self::ActivationCheckpointing,
            ("torch", "state_dict_type") => Self::StateDictType,
            ("torch", "set_state_dict_type") => Self::SetStateDictType,
            ("torch", "summon_full_params") => Self::SummonFullParams,
            ("torch", "get_model_state_dict") => Self::GetModelState,
            ("torch", "get_optimizer_state_dict") => Self::GetOptimizerState,
            ("torch", "get_state_dict") => Self::GetState,
            ("torch", "set_model_state_dict") => Self::SetModelState,
            ("torch", "set_optimizer_state_dict") => Self::SetOptimizerState,
            ("torch", "set_state_dict") => Self::SetState,
            ("torch", "optim_state_dict" | "full_optim_state_dict" | "sharded_optim_state_dict") => {
                Self::GatherOptimizerState
            }
            ("torch", "optim_state_dict_to_load" | "shard_full_optim_state_dict" | "scatter_full_optim_state_dict") => {
                Self::ShardOptimizerState
            }
            ("torch", "rekey_optim_state_dict") => Self::RekeyOptimizerState,
            ("torch", "init_process_group" | "init_device_mesh") => Self::InitProcessGroup,
            ("torch", "destroy_process_group") => Self::DestroyProcessGroup,
            ("torch", "load") if owner == "torch.jit" => Self::TorchJitLoad,
            ("torch", "checkpoint" | "checkpoint_sequential") if owner == "torch.utils.checkpoint" => {
                Self::CheckpointActivations
            }
            ("accelerate", "Accelerator") => Self::Accelerator,
            ("accelerate", "DistributedDataParallelKwargs") => Self::AccelerateDdpOptions,
            ("lightning" | "pytorch_lightning", "Trainer") => Self::LightningTrainer,
            ("lightning" | "pytorch_lightning", "DDPStrategy") => Self::LightningDdpStrategy,
            ("lightning" | "lightning_fabric", "Fabric") => Self::Fabric,
            ("transformers" | "trl", _) if name.ends_with("Trainer") => Self::Trainer,
            ("transformers", _) if name.ends_with("TrainingArguments") => Self::TrainingArguments,
            ("trl", _) if name.ends_with("Config") && !name.ends_with("ModelConfig") => Self::TrainingArguments,
            ("safetensors", "save_file") => Self::SaveFile,
            ("safetensors", "load_file") => Self::LoadFile,
            ("peft", "get_peft_model") => Self::Wrap(WrapperKind::Peft),
            ("peft", "from_pretrained") if owner.ends_with(".PeftModel") => Self::Wrap(WrapperKind::Peft),
            _ => return None,
        })
    }
}

/// DCP asks each `Stateful` object for its state, and hands it back after a load.
pub fn callback_of(dotted: &str) -> Option<Callback> {
    let hands_back = match Api::named(dotted)? {
        Api::DcpSave => None,
        Api::DcpLoad => Some("load_state_dict"),
        _ => return None,
    };
    Some(Callback { parameter: "state_dict", asks: "state_dict", hands_back })
}

pub fn is_harmless(name: &str) -> bool {
    HARMLESS.contains(&name)
}

pub fn only_takes_state(name: &str) -> bool {
    TAKING_STATE.contains(&name)
}

pub fn only_writes_files(name: &str) -> bool {
    WRITING_FILES.contains(&name)
}

/// The function that reads a format, for a message.
pub fn loader_of(format: Format) -> Option<&'static str> {
    match format {
        Format::Torch | Format::TorchLegacy => Some("`torch.load`"),
        Format::Safetensors => Some("`safetensors.torch.load_file`"),
        Format::Huggingface => Some("`from_pretrained`"),
        Format::PeftAdapter => Some("`PeftModel.from_pretrained`"),
        Format::Deepspeed => Some("`get_fp32_state_dict_from_zero_checkpoint` from `deepspeed.utils.zero_to_fp32`"),
        _ => None,
    }
}
