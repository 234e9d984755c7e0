//! Curves as the command line shows them, from logs and from the files beside them.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::Project;

fn loss(step: u64) -> f32 {
    if step < 13 { 20.0 / step as f32 } else { f32::NAN }
}

fn log(last: u64) -> String {
    (1..=last).map(|step| format!("step {step} loss {:.3} lr 1e-3\n", loss(step))).collect()
}

/// A protobuf field of a few bytes.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8], bytes].concat()
}

fn event_file() -> Vec<u8> {
    let record = |event: Vec<u8>| [&(event.len() as u64).to_le_bytes()[..], &[0; 4], &event, &[0; 4]].concat();
    let scalar = |step: u64| {
        let value = [field(1, b"Loss/train"), vec![2 << 3 | 5], loss(step).to_le_bytes().to_vec()].concat();
        record([vec![2 << 3, step as u8], field(5, &field(1, &value))].concat())
    };
    [record(field(3, b"brain.Event:2"))].into_iter().chain((1..=20).map(scalar)).flatten().collect()
}

fn trainer_state() -> String {
    let entry = |step| format!("    {{\n      \"loss\": {},\n      \"step\": {step}\n    }}", loss(step));
    format!(
        "{{\n  \"best_metric\": null,\n  \"log_history\": [\n{}\n  ]\n}}\n",
        Vec::from_iter((1..=20).map(entry)).join(",\n")
    )
}

#[test]
fn the_terminal_gets_a_sparkline_and_the_json_a_summary() {
    let project = Project::new();
    project.write("train.log", log(12));
    assert!(project.run(&["check"]).stdout.contains("loss: █▄▃▂▂▂▁▁▁▁▁▁ 20 to 1.667, steps 1 to 12, in train.log"));

    project.write("train.log", log(16));
    let output = project.run(&["check"]);
    assert!(output.stdout.contains("= loss: █▄▃▂▂▂▁▁▁▁▁▁×××× 20 to NaN, steps 1 to 16"), "{}", output.stdout);
    let summary = json!({
        "metric": "loss", "name": "loss", "path": "train.log", "first_step": 1, "last_step": 16,
        "first": 20.0, "last": null, "lowest": 1.667, "highest": 20.0,
    });
    assert_eq!(project.check()["jobs"][0]["metrics"][0], summary);
}

#[test]
fn a_log_without_losses_is_judged_by_the_files_written_with_it() {
    let events = "runs/Mar01_host/events.out.tfevents.1772359200.host.41.0";
    for (path, content) in [(events, event_file()), ("checkpoint-20/trainer_state.json", trainer_state().into_bytes())]
    {
        let project = Project::new();
        project.write("train.log", "loading the data\ntraining\nall done\n".repeat(20)).write(path, content);
        for report in [project.check(), project.check_with(&[path])] {
            assert_eq!(report["incidents"][0]["title"], "the loss is NaN from step 13", "{path}");
            assert_eq!(report["incidents"][0]["root"]["path"], path);
        }

        let yesterday = SystemTime::now() - Duration::from_secs(86_400);
        project.set_modified(path, yesterday);
        assert_eq!(project.check()["incidents"], json!([]), "{path} is of another run");
    }
}

#[test]
fn wandbs_summary_shows_how_a_run_ended() {
    let project = Project::new();
    project.write("wandb/run-20260301_100000-abc/files/output.log", "training\nall done\n".repeat(30));
    project.write("wandb/run-20260301_100000-abc/files/wandb-summary.json", r#"{"_step":90,"train/loss":"NaN"}"#);
    let incident = &project.check()["incidents"][0];
    assert_eq!((&incident["rule"], &incident["severity"]), (&json!("loss-not-finite"), &json!("warning")));
}

#[test]
fn a_cut_event_file_is_read_as_far_as_it_goes() {
    let (project, whole) = (Project::new(), event_file());
    for length in (0..whole.len()).step_by(37) {
        project.write("events.out.tfevents.1", &whole[..length]);
        let output = project.run(&["check", "events.out.tfevents.1"]);
        assert!(!output.stderr.contains("internal") && !output.stderr.contains("panic"), "{}", output.stderr);
    }
}

#[test]
fn a_zero_gradient_marks_the_adapter_that_was_loaded_frozen() {
    let project = Project::new();
    let script = "import sys\nfrom peft import PeftModel\nfrom transformers import AutoModel, Trainer\n\n\
        model = PeftModel.from_pretrained(AutoModel.from_pretrained('base'), 'adapter')\n\
        Trainer(model=model).train(resume_from_checkpoint=sys.argv[1])\n";
    let log = |first: u64| -> String {
        let norm = |step| if step < first { 0.7 } else { 0.0 };
        (1..=30).map(|step| format!("step {step} loss 7.{} grad_norm {:.1}\n", step % 3, norm(step))).collect()
    };
    project.write("tune.py", script);
    assert_eq!(project.check()["incidents"], json!([]), "a resume would make it trainable");
    project.write("train.log", log(1));
    let incident = &project.check()["incidents"][0];
    assert_eq!((&incident["rule"], &incident["locations"][0]["line"]), (&json!("adapter-loaded-frozen"), &json!(5)));
    project.write("train.log", log(9));
    assert_eq!(project.check()["incidents"][0]["rule"], "gradient-is-zero");
}

#[test]
fn the_weights_on_disk_name_the_last_finite_step() {
    let weights = |value: f32| {
        let header = br#"{"head.weight":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}"#;
        [&(header.len() as u64).to_le_bytes()[..], header, &value.to_le_bytes()].concat()
    };
    let project = Project::new();
    for step in [4, 8, 12, 16, 20] {
        project.write(format!("out/a/step-{step}/model.safetensors"), weights(loss(step + 1)));
    }
    project.write("train.log", log(20));
    let incident = project.check()["incidents"][0].take();
    let evidence = incident["evidence"].to_string();
    assert!(evidence.contains("out/a/step-12 has weights that are not finite, such as `head.weight`"), "{evidence}");
    assert_eq!(incident["verify"], "firstfault inspect --values out/a/step-8");

    // With a second run's checkpoints of the same time, only the log can say which are this job's.
    project.write("out/b/step-4/model.safetensors", weights(1.0));
    assert!(!project.check()["incidents"][0]["evidence"].to_string().contains("out/"));
    project.write("train.log", log(20) + "saved checkpoint to out/a/step-20\n");
    assert_eq!(project.check()["incidents"][0]["verify"], "firstfault inspect --values out/a/step-8");

    // Neither a step that cannot be read nor the higher ones of an earlier run lead the search astray.
    project.write("out/a/step-10/model.safetensors", "").write("out/a/step-11/model.safetensors", weights(1.0));
    for step in 21..40 {
        let old = format!("out/a/step-{step}/model.safetensors");
        project.write(&old, weights(1.0)).set_modified(&old, SystemTime::now() - Duration::from_hours(99));
    }
    assert_eq!(project.check()["incidents"][0]["verify"], "firstfault inspect --values out/a/step-11");

    // Checkpoints that are newer than the job are another run's.
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    project.set_modified("train.log", yesterday);
    assert!(!project.check()["incidents"][0]["evidence"].to_string().contains("on disk"));
}

#[test]
fn a_history_is_not_given_to_another_log_beside_its_own() {
    let project = Project::new();
    project.write("train.log", log(20)).write("fetch.log", "fetching a shard\nall fetched\n".repeat(20));
    let report = project.write("trainer_state.json", trainer_state()).check();
    assert_eq!(
        Vec::from_iter(report["incidents"].as_array().unwrap().iter().map(|it| &it["root"]["path"])),
        ["train.log"]
    );
}
