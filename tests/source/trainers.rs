//! Loads that failed on the shards of Trainer, accelerate or Lightning. The cases with no log are in `faulty/`.

use serde_json::Value;

use super::remedies::{added_by_fix, failing};
use super::{editing_fixes, incidents, marks};
use crate::support::Project;

const RULE: &str = "trainer-checkpoint-sharded";
const NO_WEIGHTS: &str =
    "OSError: Error no file named model.safetensors, or pytorch_model.bin, found in directory /job/out/checkpoint-20.";
const EVALUATE: &str = "\
--- evaluate.py
import sys
from transformers import AutoModelForCausalLM
model = AutoModelForCausalLM.from_pretrained(sys.argv[1])  # raised
";
const TRAIN: &str = "\
--- train.py
from transformers import HfArgumentParser, Trainer, TrainingArguments
(arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
Trainer(model, arguments).train()
";
const SHARDED: &str = "distributed_type: FSDP\nfsdp_config:\n  fsdp_state_dict_type: SHARDED_STATE_DICT\n";

fn failed_evaluation(files: &str) -> Project {
    failing(&format!("{EVALUATE}{files}"), "transformers/modeling_utils.py", NO_WEIGHTS)
}

fn only_incident(project: &Project) -> Value {
    let [incident] = &incidents(project)[..] else { panic!("{:#}", project.check()) };
    incident.clone()
}

fn command(incident: &Value) -> &str {
    incident["fixes"][0]["detail"].as_str().unwrap().split('`').nth(1).unwrap()
}

#[test]
fn the_setting_is_marked_and_switched_wherever_it_is_written() {
    for (path, text, line, switched) in [
        ("fsdp.yaml", SHARDED, 3, "fsdp_state_dict_type: FULL_STATE_DICT"),
        (
            "axolotl.yml",
            "fsdp_config:\n  # state_dict_type: FULL_STATE_DICT\n  state_dict_type: 'SHARDED_STATE_DICT' # fast\n",
            3,
            "state_dict_type: 'FULL_STATE_DICT' # fast",
        ),
        (
            "fsdp.json",
            "{\"state_dict_type\": \"SHARDED_STATE_DICT\"}\n",
            1,
            "{\"state_dict_type\": \"FULL_STATE_DICT\"}",
        ),
        (
            "job.sbatch",
            "accelerate launch --use_fsdp \\\n  --fsdp_state_dict_type=SHARDED_STATE_DICT train.py\n",
            2,
            "--fsdp_state_dict_type=FULL_STATE_DICT train.py",
        ),
        (
            "env.sh",
            "export FSDP_STATE_DICT_TYPE=SHARDED_STATE_DICT\n",
            1,
            "export FSDP_STATE_DICT_TYPE=FULL_STATE_DICT",
        ),
        (
            "default.yaml",
            "distributed_type: FSDP\nfsdp_config:\n  fsdp_version: 2\n",
            3,
            "fsdp_state_dict_type: FULL_STATE_DICT",
        ),
    ] {
        let project = failed_evaluation(&format!("{TRAIN}--- {path}\n{text}"));
        let incident = only_incident(&project);
        assert_eq!(incident["rule"], RULE, "{path}");
        assert_eq!(marks(&incident, "save"), [format!("{path}:{line}")]);
        assert_eq!(marks(&incident, "load"), ["evaluate.py:3"]);
        assert_eq!(added_by_fix(&project), [switched]);
    }
}

#[test]
fn the_merge_comes_first_and_names_the_shards_as_this_machine_has_them() {
    let project = failed_evaluation(&format!("--- fsdp.yaml\n{SHARDED}"));
    assert_eq!(
        command(&only_incident(&project)),
        "accelerate merge-weights /job/out/checkpoint-20/pytorch_model_fsdp_0 /job/out/checkpoint-20"
    );
    project.write("out/checkpoint-20/pytorch_model_fsdp_0/.metadata", "");
    let local = "accelerate merge-weights out/checkpoint-20/pytorch_model_fsdp_0 out/checkpoint-20";
    assert_eq!(command(&only_incident(&project)), local);

    // The switch does nothing for the shards that are there.
    added_by_fix(&project);
    assert_eq!(command(&only_incident(&project)), local);
    project.write("out/checkpoint-20/model.safetensors", "");
    assert_ne!(only_incident(&project)["rule"], RULE);
}

#[test]
fn the_launch_script_picks_among_configurations() {
    let files = format!("{TRAIN}--- configs/7b.yaml\n{SHARDED}--- configs/70b.yaml\n{SHARDED}");
    assert_eq!(editing_fixes(&only_incident(&failed_evaluation(&files))), [""; 0]);

    let launch = "--- job.sh\nCONFIG=$HOME/llm/configs/70b.yaml\naccelerate launch --config_file $CONFIG train.py\n";
    assert_eq!(marks(&only_incident(&failed_evaluation(&format!("{files}{launch}"))), "save"), ["configs/70b.yaml:3"]);
}

#[test]
fn a_setting_that_the_job_did_not_use_is_not_blamed() {
    let launch =
        "--- ddp.yaml\ndistributed_type: MULTI_GPU\n--- job.sh\naccelerate launch --config_file ddp.yaml train.py\n";
    for files in [format!("{TRAIN}--- fsdp.yaml\n{SHARDED}{launch}"), format!("--- wandb/run/config.yaml\n{SHARDED}")] {
        assert_eq!(only_incident(&failed_evaluation(&files))["rule"], "pretrained-weights-not-found");
    }
}

#[test]
fn a_final_model_that_was_never_written_is_rebuilt_from_the_newest_whole_step() {
    let train = "--- train.py\nimport transformers as hf\n\
                 trainer = hf.Trainer(model, hf.TrainingArguments('my run'))\ntrainer.train()\ntrainer.save_model()\n";
    let error = "ValueError: Unrecognized model in my run. Should have a `model_type` key in its config.json.";
    let project = failing(&format!("{EVALUATE}{train}--- fsdp.yaml\n{SHARDED}"), "transformers/auto.py", error);
    for file in ["90/pytorch_model_fsdp_0/.metadata", "100/pytorch_model_fsdp_0/.metadata", "110/scheduler.pt"] {
        project.write(format!("my run/checkpoint-{file}"), "");
    }
    let incident = only_incident(&project);
    assert_eq!(marks(&incident, "related"), ["train.py:4"]);
    assert_eq!(command(&incident), "accelerate merge-weights 'my run/checkpoint-100/pytorch_model_fsdp_0' 'my run'");
}

#[test]
fn lightning_is_configured_in_yaml_too() {
    let case = "\
--- predict.py
from task import Task
Task.load_from_checkpoint(path)  # raised
--- fit.yaml
trainer:
  strategy:
    class_path: lightning.pytorch.strategies.FSDPStrategy
    init_args:
      state_dict_type: sharded
";
    let project = failing(case, "fsspec/local.py", "IsADirectoryError: [Errno 21] Is a directory: 'logs/last.ckpt'");
    assert_eq!(
        command(&only_incident(&project)),
        "python -m lightning.pytorch.utilities.consolidate_checkpoint logs/last.ckpt"
    );
    assert_eq!(added_by_fix(&project), ["state_dict_type: full"]);
}

#[test]
fn save_only_model_is_met_by_the_switch() {
    let error = "ValueError: save_only_model option is not compatible with FSDP state dict type 'SHARDED_STATE_DICT'";
    let case = format!("{}  # raised\n--- fsdp.yaml\n{SHARDED}", TRAIN.trim_end());
    assert_eq!(
        added_by_fix(&failing(&case, "transformers/trainer.py", error)),
        ["fsdp_state_dict_type: FULL_STATE_DICT"]
    );
}
