//! `inspect` and `diff`, on the files that `checkpoints/generate.py` had real PyTorch write.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::Project;

fn fixtures() -> Project {
    Project::copy_of("tests/checkpoints/torch-2.14")
}

fn inspect(project: &Project, path: &str) -> Value {
    let output = project.run(&["inspect", path, "--format", "json"]);
    let report = output.json();
    assert_eq!(output.code, i32::from(report["status"] != "complete"), "{output:#?}");
    report
}

#[track_caller]
fn check(project: &Project, path: &str, status: &str, problem: &str) {
    let report = inspect(project, path);
    assert_eq!(report["status"], status, "{path}: {}", report["problems"]);
    assert!(report["problems"].to_string().contains(problem), "{path}: {}", report["problems"]);
}

fn bytes(project: &Project, path: &str) -> Vec<u8> {
    fs::read(project.path(path)).unwrap()
}

fn halve(project: &Project, path: &str) {
    let whole = bytes(project, path);
    project.write(path, &whole[..whole.len() / 2]);
}

fn remove(project: &Project, path: &str) {
    fs::remove_file(project.path(path)).unwrap();
}

#[test]
fn keys_shapes_and_types_are_those_that_pytorch_reports() {
    for version in ["torch-2.4", "torch-2.14"] {
        let project = Project::copy_of(format!("tests/checkpoints/{version}"));
        let expected: BTreeMap<String, Value> = serde_json::from_str(&project.read("expected.json")).unwrap();
        for (path, expected) in expected {
            let report = inspect(&project, &path);
            let tensors = report["tensors"].as_array().unwrap().iter().map(|tensor| {
                let facts = [&tensor["dtype"]].into_iter().chain(tensor["shape"].as_array().unwrap());
                (tensor["key"].as_str().unwrap(), facts.collect::<Vec<_>>())
            });
            let tensors: BTreeMap<_, _> = tensors.collect();
            let found = json!({"format": report["format"], "world_size": report["world_size"], "tensors": tensors});
            assert_eq!(found, expected, "{version}/{path}");
            assert_eq!(report["status"], "complete", "{version}/{path}: {}", report["problems"]);
        }
    }
}

#[test]
fn the_text_shows_nesting_and_world_size_and_folds_layers() {
    let expected = r#"dcp: DCP checkpoint, complete
  can resume: not from this alone: it has no optimizer state. The weights can start a new run
  saved: SIZE bytes, 84 parameters, step 3
  has: weights
  lacks: optimizer, scheduler, random state
  holds: 2 shards, 7 tensors under "model"
  other entries: step
  world size at save: 2

  model.embed.weight          float32   [6, 4]
  model.layers.{0..2}.weight  float32   [4, 4]
  model.layers.{0..2}.bias    float32   [4]

values: not read. `--values` looks for NaN, infinity and all-zero weights
"#;
    let project = fixtures();
    let size = bytes(&project, "dcp/__0_0.distcp").len() + bytes(&project, "dcp/__1_0.distcp").len();
    assert_eq!(project.run(&["inspect", "dcp"]).stdout, expected.replace("SIZE", &size.to_string()));
}

#[test]
fn the_text_says_that_a_run_can_resume_and_folds_the_optimizer() {
    let text = fixtures().run(&["inspect", "training.pt"]).stdout;
    assert!(text.contains("can resume: yes\n") && text.contains("has: weights, optimizer\n"), "{text}");
    assert!(text.contains("optimizer.state.*.exp_avg     float32   7 tensors, 84 elements"), "{text}");
    assert!(!text.contains("optimizer.state.0"), "{text}");
}

#[test]
fn each_file_of_a_deepspeed_step_is_missed() {
    let project = Project::copy_of("tests/checkpoints/deepspeed");
    for layout in ["tensor-parallel", "experts", "pipeline", "universal-zero2", "universal-zero3"] {
        check(&project, layout, "complete", "");
        assert_eq!(inspect(&project, layout)["resume"]["answer"], "yes", "{layout}");
        let files = ignore::Walk::new(project.path(layout)).map(|entry| entry.unwrap().into_path());
        let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "pt")).collect();
        assert!(files.len() > 3);
        for path in files.iter().map(|path| path.to_str().unwrap()) {
            let whole = bytes(&project, path);
            for damage in [halve, remove] {
                damage(&project, path);
                assert_eq!(inspect(&project, layout)["status"], "incomplete", "{path}");
            }
            project.write(path, whole);
        }
    }
}

#[test]
fn megatron_resumes_from_the_step_that_its_tracker_names() {
    let project = fixtures();
    for step in [100, 200] {
        project.write(format!("run/iter_0000{step}/mp_rank_00/model_optim_rng.pt"), bytes(&project, "training.pt"));
    }
    for (tracked, step) in [("100\n", "run/iter_0000100"), ("200", "run/iter_0000200")] {
        project.write("run/latest_checkpointed_iteration.txt", tracked);
        assert_eq!(inspect(&project, "run")["steps"]["newest_whole"], step);
    }
}

#[test]
fn a_pipeline_is_whole_only_with_each_of_its_parts() {
    let project = fixtures();
    for part in ["text_encoder", "text_encoder_2", "text_encoder_3", "transformer"] {
        project.write(format!("pipe/{part}/model.safetensors"), bytes(&project, "weights.safetensors"));
        project.write(format!("pipe/{part}/config.json"), "{}");
    }
    let index = json!({"_class_name": "P", "transformer": ["diffusers", "T"], "safety_checker": [null, null]});
    check(project.write("pipe/model_index.json", index.to_string()), "pipe", "complete", "");
    assert_eq!(inspect(&project, "pipe")["steps"], Value::Null);
    halve(&project, "pipe/transformer/model.safetensors");
    check(&project, "pipe", "incomplete", "transformer: model.safetensors: the file is truncated");
    remove(&project, "pipe/transformer/model.safetensors");
    check(&project, "pipe", "incomplete", "transformer: it has a config, and no weights");
    remove(&project, "pipe/transformer/config.json");
    check(&project, "pipe", "incomplete", "it has no transformer, which model_index.json names");
}

#[test]
fn a_trainer_step_without_its_optimizer_is_not_fit_to_resume_from() {
    let project = fixtures();
    project.write("out/checkpoint-5/model.safetensors", bytes(&project, "weights.safetensors"));
    project.write("out/checkpoint-5/trainer_state.json", r#"{"global_step": 5, "log_history": [{"loss": NaN}]}"#);
    let report = inspect(&project, "out");
    assert_eq!(report["steps"]["newest_whole"], Value::Null);
    assert_eq!([&report["resume"]["answer"], &report["resume"]["step"]], [&json!("weights-only"), &json!(5)]);

    // The final model has the same files, and lacks nothing.
    fs::rename(project.path("out/checkpoint-5"), project.path("final")).unwrap();
    check(&project, "final", "complete", "");
}

#[test]
fn an_optimizer_counts_only_for_the_weights_that_it_was_saved_with() {
    let project = fixtures();
    project.write("two/best.pt", bytes(&project, "weights.pt")).write("two/last.pt", bytes(&project, "training.pt"));
    let report = inspect(&project, "two");
    assert_eq!([&report["path"], &report["resume"]["answer"]], ["two/best.pt", "weights-only"]);

    for step in [1, 2] {
        project.write(format!("flat/model_{step}.pt"), bytes(&project, "weights.pt"));
    }
    project.write("flat/optim_1.pt", bytes(&project, "training.pt"));
    let report = inspect(&project, "flat");
    assert_eq!([&report["steps"]["newest_whole"], &report["resume"]["answer"]], ["flat/model_1.pt", "yes"]);
}

#[test]
fn a_gap_in_the_ranks_is_told_from_other_numbers() {
    let project = fixtures();
    for name in ["gap/rank0.pt", "gap/rank1.pt", "gap/rank3.pt", "sweep/rank4.pt", "sweep/rank16.pt"] {
        project.write(name, bytes(&project, "weights.pt"));
    }
    check(&project, "gap", "incomplete", "rank2.pt is missing");
    check(&project, "sweep", "complete", "");
}

/// A file in the legacy format around these opcodes.
fn legacy(opcodes: &[&[u8]]) -> Vec<u8> {
    [b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.K\x01.}.", &opcodes.concat()[..], b".]."].concat()
}

const META_TENSOR: &[u8] = b"ctorch._utils\n_rebuild_meta_tensor_no_storage\n(ctorch\nfloat32\nK\x02\x85tR";

#[cfg(target_os = "linux")]
#[test]
fn shared_references_are_refused_in_little_memory_and_time() {
    let padding = [&b"X"[..], &5_000_000_u32.to_le_bytes(), &vec![b'x'; 5_000_000], b"0"].concat();
    let project = Project::new();
    project.write("bomb.pt", legacy(&[&padding, META_TENSOR, &b"2\x86".repeat(60)]));
    let script = "ulimit -v 1000000 -t 2; exec \"$0\" inspect bomb.pt";
    let output = crate::support::Output::of(project.program("bash").args(["-c", script, crate::support::BINARY]), b"");
    assert!(output.code == 1 && output.stdout.contains("repeats its own parts"), "{output:#?}");
}

#[test]
fn a_long_list_of_numbers_is_no_reason_to_refuse() {
    let project = Project::new();
    project.write("long.pt", legacy(&[b"(", META_TENSOR, b"(", &b"K\x07".repeat(1_000_000), b"lt"]));
    let report = inspect(&project, "long.pt");
    assert_eq!([&report["status"], &report["tensors"][0]["key"]], ["complete", "0"]);
}

#[test]
fn a_file_cut_anywhere_is_incomplete() {
    let project = fixtures();
    for path in ["training.pt", "legacy.pt", "weights.safetensors"] {
        let (whole, cut) = (bytes(&project, path), format!("cut-{path}"));
        for len in [0, 3, 20, 100, whole.len() / 2, whole.len() - 1] {
            project.write(&cut, &whole[..len]);
            assert_eq!(inspect(&project, &cut)["status"], "incomplete", "{path} cut at {len}");
        }
    }
}

#[test]
fn a_truncated_archive_still_lists_its_tensors() {
    let project = fixtures();
    halve(&project, "weights.pt");
    assert_eq!(inspect(&project, "weights.pt")["tensors"].as_array().unwrap().len(), 7);
}

#[test]
fn a_folder_names_its_missing_and_short_files() {
    let optimizer_shard = "zero2/global_step1/zero_pp_rank_1_mp_rank_00_optim_states.pt";
    let model_shard = "zero3/global_step1/zero_pp_rank_1_mp_rank_00_model_states.pt";
    let parts = ["dcp/__1_0.distcp", "dcp/.metadata", "dcp-per-rank/__1.metadata", "adapter/adapter_model.safetensors"];
    for part in parts.into_iter().chain([optimizer_shard, model_shard, "pretrained/model-00002-of-00003.safetensors"]) {
        let (folder, name) = part.rsplit_once('/').unwrap();
        for damage in [halve, remove] {
            let project = fixtures();
            damage(&project, part);
            check(&project, folder, "incomplete", name);
        }
    }
}

#[test]
fn one_ranks_shards_are_whole_only_beside_the_others() {
    let project = fixtures();
    for folder in ["sharded-tensors", "dtensors"] {
        check(&project, &format!("{folder}/rank0.pt"), "complete", "each of the others has a file");
        remove(&project, &format!("{folder}/rank1.pt"));
        check(&project, &format!("{folder}/rank0.pt"), "incomplete", "only the shards of rank 0, out of 2 ranks");
    }
    for step in [100, 200] {
        project.write(format!("run/step_{step}_rank_0.pt"), bytes(&project, "dtensors/rank0.pt"));
    }
    check(&project, "run/step_200_rank_0.pt", "incomplete", "no other rank's file is beside it");
}

#[test]
fn overwritten_bytes_are_corruption() {
    let project = fixtures();
    for (path, at) in [("weights.pt", 100), ("weights.safetensors", 12)] {
        let mut damaged = bytes(&project, path);
        damaged[at..at + 200].fill(0xff);
        check(project.write(path, damaged), path, "corrupt", "malformed");
    }
}

#[test]
fn impostors_are_named() {
    let project = fixtures();
    project.write("lfs.bin", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4200000000\n");
    check(&project, "lfs.bin", "incomplete", "Git LFS pointer that stands in for 4.2 GB");
    check(project.write("page.pt", "\n<!DOCTYPE html><html>"), "page.pt", "corrupt", "HTML page");
    check(project.write("other.bin", "GGUF\x03\0\0\0"), "other.bin", "unsupported", "GGUF");
    check(&project, "dcp/__0_0.distcp", "unsupported", "name the folder");
    project.write("misnamed.pt", bytes(&project, "weights.safetensors"));
    assert_eq!(inspect(&project, "misnamed.pt")["format"], "safetensors");
}

#[test]
fn limits_are_named() {
    let project = fixtures();
    project.write("huge.safetensors", [&(2_u64 << 30).to_le_bytes()[..], b"{"].concat());
    check(&project, "huge.safetensors", "unsupported", "limit of 1 GiB");

    let preamble = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.K\x01.}.";
    let nested = |depth| [&preamble[..], b"N", &b"\x85".repeat(depth), b".]."].concat();
    check(project.write("deep.pt", nested(501)), "deep.pt", "unsupported", "limit of 500");
    check(project.write("deep.pt", nested(500)), "deep.pt", "complete", "no tensors");
}

#[test]
fn a_folder_of_steps_gives_its_newest_whole_one() {
    let project = fixtures();
    for step in [9, 10, 11, 12] {
        for file in [".metadata", "__0_0.distcp", "__1_0.distcp"] {
            project.write(format!("run/step-{step}/model/{file}"), bytes(&project, &format!("dcp/{file}")));
        }
        project.write(format!("run/step-{step}/optimizer.pt"), bytes(&project, "training.pt"));
    }
    halve(&project, "run/step-11/optimizer.pt");
    remove(&project, "run/step-12/optimizer.pt");
    fs::create_dir(project.path("run/step-13")).unwrap();

    let steps = &inspect(&project, "run")["steps"];
    assert_eq!(steps["newest_whole"], "run/step-10");
    assert_eq!(steps["passed_over"][0]["problem"], "the folder is empty");
    assert_eq!(steps["passed_over"][1]["problem"], "it has no optimizer.pt, as the step before it has");
    assert_eq!(steps["passed_over"][2]["path"], "run/step-11");
}

#[test]
fn a_path_that_cannot_be_read_is_an_error() {
    let output = Project::new().run(&["inspect", "absent.pt"]);
    assert_eq!(output.code, 2);
    assert!(output.stderr.contains("cannot read absent.pt"), "{output:#?}");
}

#[test]
fn keys_cannot_steer_the_terminal() {
    let header = br#"{"a\u001b[2Jb\nc":{"dtype":"F32","shape":[0],"data_offsets":[0,0]}}"#;
    let project = Project::new();
    project.write("keys.safetensors", [&(header.len() as u64).to_le_bytes()[..], header].concat());
    assert!(project.run(&["inspect", "keys.safetensors"]).stdout.contains("  ab c "));
}

#[test]
fn diff_gives_the_renaming_and_then_what_is_left() {
    let project = fixtures();
    let output = project.run(&["diff", "wrapped.pt", "weights.pt"]);
    assert_eq!(output.code, 1);
    assert!(output.stdout.contains("removing `_orig_mod.module.` maps 7 keys"), "{}", output.stdout);
    assert!(output.stdout.contains("embed.weight  [8, 4] -> [6, 4]"), "{}", output.stdout);

    let report = project.run(&["diff", "training.pt", "weights.safetensors", "--format", "json"]).json();
    assert_eq!(report["renaming"]["strip_prefix"], "model.");
    assert_eq!(report["extra"][0]["key"], "optimizer.state.0.step");
    assert_eq!(report["missing"].as_array().unwrap().len(), 11);
}

#[test]
fn diff_sees_through_formats() {
    assert_eq!(fixtures().run(&["diff", "weights.pt", "dcp-per-rank"]).code, 0);
}
