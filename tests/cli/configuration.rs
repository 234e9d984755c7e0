//! `firstfault.toml` and `[tool.firstfault]`.

use super::*;
use crate::support::Output;

const TEAM_RULE: &str = r#"
id = "feature-store-lease-lost"
category = "data"
title = "the lease on shard {shard} ran out"
cause = "The feature store takes back a shard that is not read for ten minutes."
restart-helps = true
verify = "storectl leases"

[[match]]
pattern = 'LeaseError: lease on shard (?<shard>\d+) expired'

[[fix]]
title = "Renew the lease during evaluation"
detail = "Pass `keep_alive=True` to the reader."

[[sample]]
text = "LeaseError: lease on shard 4 expired"

[[near-miss]]
text = "LeaseError: lease on shard 4 renewed"
"#;

#[test]
fn log_globs_reach_other_names_and_other_folders() {
    let project = Project::new();
    project.write("firstfault.toml", r#"logs = ["*.trace", "../scratch/*/console"]"#);
    project
        .write("deep/down/a.trace", FAILURE)
        .write("../scratch/7/console", FAILURE)
        .write("../scratch/b.log", FAILURE);
    let outside = project.root().with_file_name("scratch/7/console");
    assert_eq!(failed_logs(&project.check()), [outside.to_str().unwrap(), "deep/down/a.trace"]);
}

#[test]
fn exclusions_hide_what_is_not_named() {
    let project = Project::new();
    project.write("pyproject.toml", "[tool.firstfault]\nexclude = [\"archive/\", \"pip*.log\"]\n");
    project.write("archive/old.log", FAILURE).write("setup/pip-1.log", FAILURE).write("train.log", FAILURE);
    assert_eq!(failed_logs(&project.check()), ["train.log"]);
    assert_eq!(failed_logs(&project.check_with(&["archive/old.log"])), ["archive/old.log"]);
}

#[test]
fn a_path_mapping_chooses_between_files_alike() {
    let project = Project::new();
    project.write("train.log", FAILURE).write("first/train.py", SCRIPT).write("second/train.py", SCRIPT);
    for folder in ["first", "second"] {
        project.write("firstfault.toml", format!("[path-mappings]\n\"/cluster/job\" = \"{folder}\"\n"));
        assert_eq!(marked_line(&project.check()), format!("{folder}/train.py:2"));
    }
}

#[test]
fn an_ignored_rule_is_silent_also_from_a_subfolder() {
    let project = Project::new();
    let rule = project.write("runs/train.log", FAILURE).check()["incidents"][0]["rule"].clone();
    project.write("firstfault.toml", format!("\u{feff}ignored-rules = [{rule}]\r\n"));
    assert_eq!(Output::of(project.command(&["check"]).current_dir(project.path("runs")), b"").code, 0);
}

#[test]
fn a_teams_rule_is_used_and_a_broken_one_is_named() {
    let project = Project::new();
    project.write("firstfault.toml", r#"rule-folders = ["team"]"#).write("team/data/lease.toml", TEAM_RULE);
    project.write("train.log", failure_saying("store.LeaseError: lease on shard 12 expired"));
    assert_eq!(project.check()["incidents"][0]["title"], "the lease on shard 12 ran out");

    let output = project.write("team/broken.toml", "id = \"broken\"\ntitle = \n").run(&["check"]);
    assert_eq!(output.code, 2);
    assert_says(&output.stderr, "error: team/broken.toml: line 2: ");
    assert_says(&output.stdout, "the lease on shard 12 ran out");
}

#[test]
fn a_mistake_gets_its_line_and_the_logs_are_still_read() {
    for (file, text, complaint) in [
        ("firstfault.toml", "logs = []\nexlude = []\n", "line 2: unknown key `exlude`; did you mean `exclude`?"),
        ("firstfault.toml", "colour = true\n", "line 1: unknown key `colour`; the keys are logs, exclude,"),
        (
            "pyproject.toml",
            "[tool.ruff]\n\n[tool.firstfault]\nignore = []\n",
            "line 4: unknown key `ignore`; did you mean `ignored-rules`?",
        ),
        ("firstfault.toml", "\nlogs = \"*.txt\"\n", "line 2: invalid type: string"),
        ("firstfault.toml", "logs = [\n\"a\",\n\"[b\"]\n", "line 3: error parsing glob"),
        ("firstfault.toml", "rule-folders = [\"gone\"]\n", "line 1: there is no folder `gone`"),
        (
            "firstfault.toml",
            "ignored-rules = [\"peer-close\"]\n",
            "line 1: there is no rule `peer-close`; did you mean `peer-closed`?",
        ),
        ("firstfault.toml", "\n\nlogs = [", "line 3: "),
    ] {
        let output = failed_project().write(file, text).run(&["check"]);
        assert_eq!(output.code, 2, "{text}");
        assert_says(&output.stderr, &format!("error: {file}: {complaint}"));
        assert_says(&output.stdout, "ZeroDivisionError");
    }
}

#[test]
fn other_tools_mistakes_are_not_ours() {
    assert_eq!(failed_project().write("pyproject.toml", "[tool.ruff\n").run(&["check"]).code, 1);
}

#[test]
fn the_manuals_example_is_valid() {
    let project = Project::new();
    project.write("firstfault.toml", code_block("docs/configuration.md", "toml", "rule-folders"));
    let output = project.write("tools/firstfault-rules/lease.toml", TEAM_RULE).run(&["check"]);
    assert_eq!((output.code, output.stderr.as_str()), (0, ""));
}
