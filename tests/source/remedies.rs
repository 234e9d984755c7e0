//! Edits for errors at run time. In each program, the line that ends in `# raised` is the one in the traceback.

use super::{editing_fixes, incidents, project_of, sections};
use crate::support::Project;

const UNUSED: &str =
    "RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one.";
const READY_TWICE: &str = "RuntimeError: Expected to mark a variable ready only once.";
const NO_GPU: &str =
    "RuntimeError: Attempting to deserialize object on a CUDA device but torch.cuda.is_available() is False.";
const SAME_GPU: &str = "RuntimeError: Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1b000";

/// `library` is the file of the traceback's last frame.
pub fn failing(case: &str, library: &str, error: &str) -> Project {
    let mut log = "Traceback (most recent call last):\n".to_owned();
    for (path, text) in sections(case) {
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| line.ends_with("# raised")) {
            log += &format!("  File \"/job/{path}\", line {number}, in <module>\n    {}\n", line.trim());
        }
    }
    let project = project_of(case);
    project.write(
        "job.log",
        format!("{log}  File \"/env/site-packages/{library}\", line 9, in load\n    call()\n{error}\n"),
    );
    project
}

/// The lines that the fix adds. It is not offered again afterwards.
pub fn added_by_fix(project: &Project) -> Vec<String> {
    let diff = project.run(&["check", "--diff", "--unsafe-fixes"]).stdout;
    project.run(&["check", "--fix", "--unsafe-fixes"]);
    assert!(incidents(project).iter().all(|incident| editing_fixes(incident).is_empty()), "{:#}", project.check());
    let added = diff.lines().filter(|line| !line.starts_with("+++")).filter_map(|line| line.strip_prefix('+'));
    added.map(|line| line.trim().to_owned()).collect()
}

fn cure(program: &str, library: &str, error: &str) -> Vec<String> {
    added_by_fix(&failing(&format!("--- train.py\n{program}\n"), library, error))
}

#[test]
fn unused_parameters_are_looked_for_by_whatever_sets_ddp_up() {
    for (setup, expected) in [
        ("torch.nn.parallel.DistributedDataParallel(net)", "(net, find_unused_parameters=True)"),
        ("DDP(net, find_unused_parameters=False)", "DDP(net, find_unused_parameters=True)"),
        ("transformers.TrainingArguments('out')", "('out', ddp_find_unused_parameters=True)"),
        ("Accelerator()", "(kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)])"),
        ("Accelerator(kwargs_handlers=[Kwargs()])", "[Kwargs(find_unused_parameters=True)])"),
        ("L.Trainer(devices=8)", "(devices=8, strategy=\"ddp_find_unused_parameters_true\")"),
        ("L.Trainer(strategy='ddp_spawn')", "(strategy=\"ddp_spawn_find_unused_parameters_true\")"),
        ("L.Trainer(strategy=L.pytorch.strategies.DDPStrategy())", "DDPStrategy(find_unused_parameters=True))"),
    ] {
        let added = cure(&ddp_program(setup), "torch/nn/parallel/distributed.py", UNUSED);
        assert!(added.last().is_some_and(|line| line.ends_with(expected)), "{setup}: {added:?}");
    }
}

fn ddp_program(setup: &str) -> String {
    format!(
        "import lightning as L, torch, transformers\n\
         from accelerate import Accelerator\n\
         from accelerate.utils import DistributedDataParallelKwargs as Kwargs\n\
         from torch.nn.parallel import DistributedDataParallel as DDP\n\
         model = {setup}\n\
         run(model)  # raised"
    )
}

#[test]
fn unused_parameters_get_no_edit_where_it_is_not_sure() {
    for setup in [
        "DDP(generator), DDP(critic)",
        "DDP(net, find_unused_parameters=args.find_unused)",
        "DDP(net, find_unused_parameters=True)",
        "DDP(net, **options)",
        "DDP(net, static_graph=True)",
        "DDP(net); net.gradient_checkpointing_enable()",
        "L.Trainer(strategy=args.strategy)",
    ] {
        assert_eq!(cure(&ddp_program(setup), "torch/nn/parallel/distributed.py", UNUSED), [""; 0], "{setup}");
    }
}

#[test]
fn looking_for_unused_parameters_needs_review_and_keeps_the_advice_to_freeze_them() {
    let case = format!("--- train.py\n{}\n", ddp_program("DDP(net)"));
    let fixes = &incidents(&failing(&case, "torch/nn/parallel/distributed.py", UNUSED))[0]["fixes"];
    assert_eq!([&fixes[0]["safety"], &fixes[1]["title"]], ["review", "Freeze or remove the unused parameters"]);
    assert_eq!(fixes.as_array().unwrap().len(), 2);
}

#[test]
fn checkpointing_stops_reentering_in_a_forward_that_only_the_library_calls() {
    let case = "\
--- train.py
from net import Net
Net()(batch).backward()  # raised
--- net.py
import torch.utils.checkpoint as cp
from torch import nn
class Net(nn.Module):
    def forward(self, x):
        x = cp.checkpoint(self.block, x)
        return cp.checkpoint(self.block, x, use_reentrant=True)
--- unrelated.py
from torch.utils.checkpoint import checkpoint
checkpoint(f, x)
";
    assert_eq!(
        added_by_fix(&failing(case, "torch/utils/checkpoint.py", READY_TWICE)),
        [
            "x = cp.checkpoint(self.block, x, use_reentrant=False)",
            "return cp.checkpoint(self.block, x, use_reentrant=False)"
        ]
    );
    assert_eq!(added_by_fix(&failing(case, "torch/autograd/graph.py", READY_TWICE)), [""; 0]);
}

#[test]
fn transformers_checkpointing_stops_reentering() {
    let options = "gradient_checkpointing_kwargs={\"use_reentrant\": False}";
    for (before, after) in [
        ("model.gradient_checkpointing_enable()", format!("model.gradient_checkpointing_enable({options})")),
        ("Arguments(gradient_checkpointing=True)", format!("Arguments(gradient_checkpointing=True, {options})")),
        (
            "model.gradient_checkpointing_enable({'use_reentrant': True})",
            "model.gradient_checkpointing_enable({'use_reentrant': False})".to_owned(),
        ),
    ] {
        let program = format!("from transformers import TrainingArguments as Arguments\n{before}\ntrain()  # raised");
        assert_eq!(cure(&program, "torch/utils/checkpoint.py", READY_TWICE), [after]);
    }
}

#[test]
fn a_load_is_mapped_to_the_cpu_and_is_safe_only_when_the_tensors_are_just_copied() {
    for (before, after, safety) in [
        (
            "model.load_state_dict(torch.load(path))",
            "model.load_state_dict(torch.load(path, map_location=\"cpu\"))",
            "safe",
        ),
        ("state = torch.load(path, 'cuda:3')", "state = torch.load(path, \"cpu\")", "review"),
    ] {
        let project =
            failing(&format!("--- test.py\nimport torch\n{before}  # raised\n"), "torch/serialization.py", NO_GPU);
        assert_eq!(incidents(&project)[0]["fixes"][0]["safety"], safety);
        assert_eq!(added_by_fix(&project), [format!("{after}  # raised")]);
    }
    let computed = "import torch\ntorch.load(path, map_location=device)  # raised";
    assert_eq!(cure(computed, "torch/serialization.py", NO_GPU), [""; 0]);
}

#[test]
fn each_rank_selects_its_gpu_unless_that_would_not_help() {
    let cure = |body: &str| {
        let program = format!("import torch.distributed as dist\n{body}\ndist.barrier()  # raised");
        cure(&program, "torch/distributed/distributed_c10d.py", SAME_GPU)
    };
    assert_eq!(
        cure("dist.init_process_group('nccl')\nnet.cuda()"),
        ["import os", "import torch", "torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"]))"]
    );
    assert_eq!(
        cure("dist.init_process_group('nccl', rank=rank, world_size=8)"),
        ["import torch", "torch.cuda.set_device(rank % torch.cuda.device_count())"]
    );
    assert_eq!(cure("dist.init_process_group('nccl')\nnet.to('cuda:0')"), [""; 0]);
    assert_eq!(cure("net.cuda()\ndist.init_process_group('nccl')"), [""; 0]);
}
