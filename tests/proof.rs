//! A checkpoint on disk confirms a diagnosis, corrects it, or leaves it alone.

use std::fs;

use serde_json::Value;

use crate::support::Project;

const MISMATCH: &str = "RuntimeError: Error(s) in loading state_dict for Net:";
const TRUNCATED: &str =
    "RuntimeError: PytorchStreamReader failed reading zip archive: failed finding central directory";

/// The fixtures, with a program of one load and the log of its failure on another machine.
fn failed_run(load: &str, error: &str) -> Project {
    let project = Project::copy_of("tests/checkpoints/torch-2.14");
    project.write("resume.py", format!("import torch\nimport torch.distributed.checkpoint as dcp\n{load}\n"));
    let frame = format!("  File \"/cluster/job/resume.py\", line 3, in <module>\n    {load}\n");
    let library = match load {
        _ if error.starts_with(MISMATCH) || load.starts_with("dcp") => "",
        _ => "  File \"/env/site-packages/torch/serialization.py\", line 1500, in load\n",
    };
    project.write("train.log", format!("Traceback (most recent call last):\n{frame}{library}{error}\n"));
    project
}

fn applying(path: &str, details: &str) -> Project {
    failed_run(&format!("model.load_state_dict(torch.load({path:?}))"), &format!("{MISMATCH}\n\t{details}"))
}

fn missing_dcp_key(key: &str) -> Project {
    let error = format!("RuntimeError: Missing key in checkpoint state_dict: {key}.");
    failed_run("dcp.load(state, checkpoint_id=\"dcp\")", &error)
}

#[track_caller]
fn check(project: &Project, rule: &str, confidence: &str, evidence: &str) -> Value {
    let incident = project.check()["incidents"][0].take();
    assert_eq!([&incident["rule"], &incident["confidence"]], [rule, confidence], "{incident:#}");
    let lines: Vec<&str> = incident["evidence"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
    assert!(lines.join("\n").contains(evidence), "{incident:#}");
    incident
}

fn directory_error(path: &str) -> Project {
    failed_run("state = torch.load(path)", &format!("IsADirectoryError: [Errno 21] Is a directory: '{path}'"))
}

#[test]
fn a_path_from_another_machine_is_found_and_its_verify_command_works() {
    let project = directory_error("/cluster/job/dcp");
    let evidence = "dcp is a complete DCP checkpoint: 2 shards, 7 tensors under \"model\"";
    assert_eq!(
        check(&project, "dcp-directory-read-as-file", "confirmed", evidence)["verify"],
        "firstfault inspect dcp"
    );
    assert_eq!(project.run(&["inspect", "dcp"]).code, 0);
}

#[test]
fn a_namesake_of_a_distant_path_is_not_evidence() {
    let incident = check(&directory_error("/elsewhere/dcp"), "dcp-directory-read-as-file", "likely", "");
    assert_eq!(incident["verify"], "firstfault inspect /elsewhere/dcp");
}

#[test]
fn a_folder_of_another_format_corrects_the_diagnosis() {
    let incident = check(&directory_error("pretrained"), "checkpoint-folder-read-as-file", "confirmed", "Hugging Face");
    assert!(incident["fixes"].to_string().contains("from_pretrained"));
    assert!(!incident["fixes"].to_string().contains("dcp.load"));
}

#[test]
fn metadata_tells_wrong_nesting_from_a_key_that_was_never_saved() {
    let nested = check(&missing_dcp_key("embed.weight"), "dcp-nesting-mismatch", "confirmed", "`model.embed.weight`");
    assert!(!nested["fixes"].to_string().contains("DefaultLoadPlanner"));
    let absent = check(&missing_dcp_key("model.layers.3.weight"), "dcp-missing-key", "confirmed", "under any nesting");
    assert!(absent["fixes"].to_string().contains("DefaultLoadPlanner"));
    check(&missing_dcp_key("model._orig_mod.embed.weight"), "wrapper-prefix-mismatch", "confirmed", "it has");
}

#[test]
fn a_partial_load_is_not_advised_where_it_would_load_nothing() {
    let incident = check(&missing_dcp_key("layers.3.weight"), "dcp-missing-key", "unknown", "under \"model\"");
    assert!(!incident["fixes"].to_string().contains("DefaultLoadPlanner"));
}

#[test]
fn a_folder_of_steps_is_not_an_unfinished_save() {
    let error = "FileNotFoundError: [Errno 2] No such file or directory: 'run/.metadata'";
    let project = failed_run("dcp.load(state, checkpoint_id=\"run\")", error);
    fs::create_dir(project.path("run")).unwrap();
    fs::rename(project.path("dcp"), project.path("run/step-5")).unwrap();
    check(&project, "checkpoint-path-too-high", "confirmed", "run/step-5 is a complete DCP checkpoint");
}

#[test]
fn an_envelope_gives_the_entry_and_the_prefix() {
    let details = "Missing key(s) in state_dict: \"embed.weight\", \"layers.0.bias\".\n\t\
                   Unexpected key(s) in state_dict: \"epoch\", \"state_dict\".";
    let evidence = "\"state_dict\" holds 2 of the 2 missing keys, after removing `model.`";
    check(&applying("lightning.ckpt", details), "checkpoint-not-unwrapped", "confirmed", evidence);
}

#[test]
fn a_file_with_the_missing_keys_is_not_called_empty() {
    let project = applying("weights.pt", "Missing key(s) in state_dict: \"embed.weight\", \"layers.0.bias\".");
    check(&project, "state-dict-mismatch", "unknown", "it holds every missing key");
}

#[test]
fn only_a_file_that_fits_the_error_confirms_it() {
    let details = "size mismatch for embed.weight: copying a param with shape torch.Size([6, 4]) from checkpoint, \
                   the shape in current model is torch.Size([5, 4]).";
    let project = applying("weights.pt", details);
    check(&project, "vocab-size-mismatch", "confirmed", "nothing was lost at save time");
    fs::copy(project.path("wrapped.pt"), project.path("weights.pt")).unwrap();
    check(&project, "vocab-size-mismatch", "likely", "weights.pt is a complete");
}

#[test]
fn a_truncated_step_points_to_the_newest_whole_one() {
    let project = failed_run("state = torch.load(\"run/step-20.pt\")", TRUNCATED);
    let whole = fs::read(project.path("weights.pt")).unwrap();
    project.write("run/step-10.pt", &whole).write("run/step-20.pt", &whole[..2000]);
    check(&project, "checkpoint-truncated", "confirmed", "the newest whole step beside it is run/step-10.pt");
    check(project.write("run/step-20.pt", &whole), "checkpoint-truncated", "likely", "it is whole now");
}

#[test]
fn the_first_bytes_say_what_an_unreadable_file_is() {
    let project = failed_run("state = torch.load(\"model.bin\")", "_pickle.UnpicklingError: invalid load key, '@'.");
    fs::copy(project.path("weights.safetensors"), project.path("model.bin")).unwrap();
    let incident = check(&project, "checkpoint-wrong-format", "confirmed", "complete safetensors file");
    assert!(incident["fixes"].to_string().contains("safetensors.torch.load_file"));
}

#[test]
fn one_ranks_file_cannot_be_recovered_without_the_others() {
    let error = "RuntimeError: Local rank at save time was 0, but at load time was 1";
    let project = failed_run("state = torch.load(\"sharded-tensors/rank0.pt\")", error);
    check(&project, "sharded-state-saved-by-one-rank", "confirmed", "can be recovered by a job of the same size");
    fs::remove_file(project.path("sharded-tensors/rank1.pt")).unwrap();
    check(&project, "sharded-state-saved-by-one-rank", "confirmed", "the damage was done at save time");
}
