//! Ranks that all use GPU 0, because the program never selects another.

use firstfault_python::Editor;
use firstfault_text::{Because, Withheld, require};

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::edits::syntax::simple_statement;
use crate::evidence::source::program::{LibraryCall, Program};
use crate::investigation::{Diagnosis, Failure};

pub const CHECK: Check = Check {
    stage: Stage::Running,
    explains: &[Rule(RuleId::NcclDuplicateGpu)],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

/// The program selects a device already, or names GPU 0, which selecting another would not change.
const OTHER_CAUSES: [&str; 10] = [
    "set_device(",
    "set_device_index(",
    "cuda.device(",
    "CUDA_VISIBLE_DEVICES",
    "cuda:0",
    ".cuda(0)",
    ".to(0)",
    "\"cuda\", 0",
    "'cuda', 0",
    "device_ids=[0]",
];

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    let program = failure.program(&["init_process_group", ".cuda(", ".to("]);
    let is_start = |call: &LibraryCall| call.last_name() == "init_process_group";
    let (earlier, [start, later @ ..]) = program.calls.split_at(program.calls.iter().position(is_start)?) else {
        return None;
    };
    if OTHER_CAUSES.iter().any(|text| program.mentions(text)) {
        return None;
    }
    let detail = "Each rank then uses its own GPU wherever the code names none. If the error becomes \"invalid device \
 ordinal\" or stays, the node runs more processes than it has GPUs.";
    let site = &start.syntax.site;
    let fix = Proposal::new("Select each rank's GPU with set_device", detail).edit(|editor| {
        require(!later.iter().any(is_start), "the process group is started in several places")?;
        require(
            !earlier.iter().any(|call| matches!(call.last_name(), "cuda" | "to")),
            "the program uses a GPU before it starts the process group",
        )?;
        let torch = editor.module(site, "torch", None);
        let index = local_rank(editor, &program, start, &torch)?;
        editor.insert_before(&simple_statement(site)?, &format!("{torch}.cuda.set_device({index})"))
    });
    Some(failure.cured_at(RuleId::NcclDuplicateGpu, site, "no GPU is selected before this", fix))
}

fn local_rank(editor: &mut Editor, program: &Program, start: &LibraryCall, torch: &str) -> Result<String, Withheld> {
    let rank = start.syntax.argument(4, "rank");
    // A program that leaves the rank to the environment, and sets none itself, is started by torchrun or its like.
    let sets_rank = ["SLURM_PROCID", "OMPI_COMM_WORLD", "spawn("].iter().any(|text| program.mentions(text));
    if program.mentions("LOCAL_RANK") && !program.mentions("spawn(") || (rank.is_none() && !sets_rank) {
        return Ok(format!("int({}.environ[\"LOCAL_RANK\"])", editor.module(&start.syntax.site, "os", None)));
    }
    Ok(format!(
        "{} % {torch}.cuda.device_count()",
        rank.because("the source does not show how the ranks are numbered")?.as_operand()
    ))
}
