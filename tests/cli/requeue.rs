//! The manual's sbatch script, run with stand-ins for Slurm's commands.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::*;
use crate::support::{BINARY, Output};

const ECC_ERROR: &str = "RuntimeError: CUDA error: uncorrectable ECC error encountered";

/// The script's exit code, and what it asked of `scontrol`.
fn submit(job_output: &str, job_code: i32, restarts: u32) -> (i32, String) {
    let project = Project::new();
    project.write("job.sbatch", code_block("docs/command-line.md", "bash", "#SBATCH")).write("job.txt", job_output);
    for (name, script) in
        [("srun", format!("cat job.txt; exit {job_code}")), ("scontrol", r#"echo "$@" > asked"#.into())]
    {
        let path = format!("../bin/{name}");
        project.write(&path, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(project.path(path), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let ours = Path::new(BINARY).parent().unwrap().display();
    let path = format!("{}:{ours}:{}", project.path("../bin").display(), std::env::var("PATH").unwrap());

    let mut slurm = project.program("bash");
    slurm.args(["-c", "bash job.sbatch >> slurm-77.out 2>&1"]).env("PATH", path).env("SLURM_JOB_ID", "77");
    if restarts > 0 {
        slurm.env("SLURM_RESTART_COUNT", restarts.to_string());
    }
    (Output::of(&mut slurm, b"").code, fs::read_to_string(project.path("asked")).unwrap_or_default())
}

#[test]
fn a_hardware_fault_is_requeued_three_times_at_most() {
    assert_eq!(submit(&failure_saying(ECC_ERROR), 1, 0), (1, "requeue 77\n".into()));
    assert_eq!(submit(&failure_saying(ECC_ERROR), 1, 3), (1, String::new()));
}

#[test]
fn a_bug_an_unexplained_exit_and_a_success_are_not_requeued() {
    assert_eq!(submit(FAILURE, 1, 0), (1, String::new()));
    assert_eq!(submit("step 1 loss 2.31\n", 9, 0), (9, String::new()));
    assert_eq!(submit("done\n", 0, 0), (0, String::new()));
}
