//! A failure says what changed since its program last passed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::Output;

const TRAIN: &str = "\
import sys
config = dict(line.strip().split(': ') for line in open('conf.yaml') if ': ' in line)
if 64 % int(config['heads']):
    raise ValueError('embed_dim must be divisible by num_heads')
";
const CONFIG: &str = "batch: 8\nwidth: 64\nheads: 4\n";
const STORE: &str = ".venv/lib/python3.12/site-packages";

fn project() -> Project {
    let project = Project::new();
    project.write("train.py", TRAIN).write("conf.yaml", CONFIG).write("other.py", "print(1)\n");
    project
}

fn train(project: &Project) -> Output {
    project.run(&["run", "python3", "train.py"])
}

fn break_heads(project: &Project) {
    project.write("conf.yaml", CONFIG.replace("heads: 4", "heads: 7"));
}

fn summaries(report: &Value) -> Vec<&str> {
    let changes = incidents(report)[0]["since_last_good"]["changes"].as_array().unwrap();
    changes.iter().map(|change| change["summary"].as_str().unwrap()).collect()
}

#[test]
fn the_change_that_the_error_names_comes_first() {
    let project = project();
    project.write(".git/HEAD", "ref: refs/heads/main\n");
    project.write(".git/packed-refs", format!("{} refs/heads/main\n", "a".repeat(40)));
    assert_eq!(train(&project).code, 0);
    project.write("conf.yaml", "batch: 16\nwidth: 64\nheads: 7\n").write("other.py", "# two\nprint(2)\n");
    project.write(".git/refs/heads/main", "b".repeat(40)).write("outputs/metrics.json", "{}");
    // Another program's success is no good run of this one.
    assert_eq!(project.run(&["run", "python3", "other.py"]).code, 0);
    let output = train(&project);
    assert_says(&output.stderr, "since run 1, which passed:");
    assert_says(&output.stderr, "conf.yaml:3  heads: 4 -> 7");
    assert_eq!(
        summaries(&project.check()),
        [
            "conf.yaml:3  heads: 4 -> 7",
            "conf.yaml:1  batch: 8 -> 16",
            "other.py:2  print(1) -> print(2)",
            "commit aaaaaaaaaa -> bbbbbbbbbb"
        ]
    );
}

#[test]
fn the_package_that_raised_comes_before_the_others() {
    let project = project();
    let python = format!("#!/bin/sh\nPYTHONPATH=\"$PWD/{STORE}\" exec python3 -B \"$@\"\n");
    project.write(".venv/pyvenv.cfg", "").write(".venv/bin/python", python).write("train.py", "import zeta\n");
    fs::set_permissions(project.path(".venv/bin/python"), fs::Permissions::from_mode(0o755)).unwrap();
    let run_with = |version: &str, code: &str| {
        let _ = fs::remove_dir_all(project.path(STORE));
        project.write(format!("{STORE}/zeta/__init__.py"), code);
        for name in ["alpha_beta", "zeta"] {
            project.write(format!("{STORE}/{name}-{version}.dist-info/METADATA"), "");
        }
        project.run(&["run", ".venv/bin/python", "train.py"]).code
    };
    assert_eq!((run_with("4.1", ""), run_with("5.0", "1 / 0")), (0, 1));
    assert_eq!(summaries(&project.check()), ["zeta 4.1 -> 5.0", "alpha-beta 4.1 -> 5.0"]);
}

#[test]
fn secrets_stay_out_of_the_record() {
    let project = project();
    project.write("secrets.yaml", "word: swordfish").write(".env", "WORD=swordfish");
    project.write("secrets/live.yaml", "word: swordfish");
    project.write("job.sh", "export HF_TOKEN=swordfish\n");
    let run_with = |threads: &str| {
        let mut command = project.command(&["run", "python3", "train.py"]);
        Output::of(command.env("OMP_NUM_THREADS", threads).env("NCCL_PASSWORD", "swordfish"), b"")
    };
    run_with("1");
    break_heads(&project);
    assert_says(&run_with("2").stderr, "OMP_NUM_THREADS 1 -> 2");
    let packed = fs::read(project.path(".firstfault/runs/1.setup")).unwrap();
    let stored = String::from_utf8(zstd::decode_all(&packed[..]).unwrap()).unwrap();
    assert!(stored.contains("export HF_TOKEN=") && !stored.contains("swordfish"), "{stored}");
}

#[test]
fn a_failure_behind_a_shell_scripts_zero_is_no_good_run() {
    let project = project();
    project.write("job.sh", "python3 train.py\necho done\n");
    let run = || project.run(&["run", "bash", "job.sh"]).stderr;
    run();
    break_heads(&project);
    run();
    assert_says(&run(), "changed since run 1, which passed: conf.yaml:3  heads: 4 -> 7");
}

#[test]
fn a_record_with_no_setup_or_a_damaged_one_is_not_compared() {
    let project = project();
    train(&project);
    break_heads(&project);
    train(&project);
    project.write(".firstfault/runs/1.setup", "damaged");
    assert!(incidents(&project.check())[0]["since_last_good"].is_null());
    fs::remove_file(project.path(".firstfault/runs/1.setup")).unwrap();
    assert!(incidents(&project.check())[0]["since_last_good"].is_null());
}

#[test]
fn wandb_folders_serve_as_records() {
    let project = project();
    let add_run = |name: &str, program: &str, exit_code: u8, heads: u8| {
        let write = |file: &str, content: &[u8]| _ = project.write(format!("wandb/run-{name}/{file}"), content);
        let metadata = serde_json::json!({"program": program, "args": ["--hf_token", format!("swordfish{heads}")]});
        write("files/wandb-metadata.json", metadata.to_string().as_bytes());
        write("files/requirements.txt", format!("six==1.{heads}\n").as_bytes());
        let config = format!("_wandb:\n  value:\n    t: {heads}\nmodel:\n  value:\n    heads: {heads}\n");
        write("files/config.yaml", config.as_bytes());
        write("run.wandb", &[b":W&B\xe1\xbe\0\0\0\0\0\x07\0\x01\x08\x10\x92\x01\x02\x08", &[exit_code][..]].concat());
    };
    add_run("20250101_100000-aaaa", "/job/train.py", 0, 4);
    add_run("20250102_100000-bbbb", "/job/other.py", 0, 5);
    add_run("20250103_100000-cccc", "/job/train.py", 1, 6);
    add_run("20250104_100000-dddd", "/job/train.py", 1, 7);
    let announcement = "wandb: Run data is saved locally in /job/wandb/run-20250104_100000-dddd\n";
    project.write("slurm-4.out", announcement.to_owned() + &failure_saying("ValueError: 7 heads do not fit"));
    let report = project.check();
    assert_eq!(incidents(&report)[0]["since_last_good"]["run"], "wandb/run-20250101_100000-aaaa");
    assert_eq!(summaries(&report), ["model.heads 4 -> 7", "--hf_token REDACTED -> REDACTED", "six 1.4 -> 1.7"]);
}

#[test]
fn an_offline_wandb_run_is_read_from_its_journal() {
    let project = project();
    let field = |tag: &[u8], value: &[u8]| [tag, &[u8::try_from(value.len()).unwrap()], value].concat();
    let piece = |kind: u8, bytes: &[u8]| [&[0, 0, 0, 0, u8::try_from(bytes.len()).unwrap(), 0, kind], bytes].concat();
    for (name, heads, exit) in [("20250101_100000-a", b"4", &b""[..]), ("20250102_100000-b", b"7", b"\x08\x01")] {
        let environment = field(b"\xd2\x01", &field(b"\x32", b"/job/train.py"));
        let item = [field(b"\x0a", b"heads"), field(b"\x82\x01", heads)].concat();
        let run = field(b"\x8a\x01", &field(b"\x22", &field(b"\x0a", &item)));
        let pieces =
            [piece(1, &environment), piece(2, &run[..4]), piece(4, &run[4..]), piece(1, &field(b"\x92\x01", exit))];
        project
            .write(format!("wandb/offline-run-{name}/run.wandb"), [&b":W&B\xe1\xbe\0"[..], &pieces.concat()].concat());
    }
    project.write("wandb/offline-run-20250102_100000-b/files/output.log", FAILURE);
    assert_eq!(summaries(&project.check()), ["heads 4 -> 7"]);
}
