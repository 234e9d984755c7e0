//! A launcher's processes, nodes and address, against what Slurm gives it.

use firstfault_launch::shell;
use firstfault_python::Site;
use firstfault_text::{Because, Patch, Span, Withheld, require};

use super::{Related, finding};
use crate::catalogue::RuleId;
use crate::edits::{Fix, Proposal};
use crate::evidence::launches::{Count, Launches, Layout, Program, Setting, is_loopback};
use crate::investigation::{Diagnosis, only};
use crate::knowledge::launchers;
use crate::knowledge::spelling::slip_for;

/// Signs that a script starts its other nodes in some way of its own.
const OTHER_STARTERS: [&str; 7] = ["srun", "ssh", "pdsh", "mpirun", "mpiexec", "hostfile", "ray "];

pub fn find(layout: &Layout<'_>, program: Option<&Program>, launches: &Launches<'_>) -> Vec<Diagnosis> {
    let mut found = misspelt_options(layout);
    if layout.launcher.is_some() {
        let checks = [too_many_processes, launcher_per_task, node_count, loopback, same_node_rank];
        found.extend(checks.iter().filter_map(|check| check(layout)));
        found.extend(on_first_node_only(layout, launches));
    } else if let Some(program) = program.filter(|_| layout.launch.runner("srun").is_some()) {
        found.extend(too_many_tasks(layout, program));
        found.extend(loopback_variable(layout, program));
        found.extend(lightning_counts(layout, program));
    }
    found
}

/// Newer releases have more options, so only a slip of a known one counts.
fn misspelt_options(layout: &Layout<'_>) -> Vec<Diagnosis> {
    let Some(launcher) = layout.launcher else { return Vec::new() };
    let known = launchers::options_of(launcher.name);
    let judge = |flag: &shell::Flag| {
        let written = &flag.name.text()[2..];
        if !flag.name.is_literal() || known.clone().any(|option| option.starts_with(&written.replace('-', "_"))) {
            return None;
        }
        let meant = slip_for(&written.replace('-', "_"), known.clone())?;
        let meant = format!("--{}", if written.contains('-') { meant.replace('_', "-") } else { meant.to_owned() });
        let patch = layout.job.shell.replace_word(&layout.launch.command, &flag.name, &meant);
        Some(super::flags::misspelt_option(launcher.name, &flag.name, &meant, patch))
    };
    shell::flags(&launcher.options).iter().filter_map(judge).collect()
}

/// Writes another number for a launcher's option.
fn recount(layout: &Layout<'_>, setting: &Setting, count: u64) -> Fix {
    let patch = setting
        .word
        .as_ref()
        .because("other jobs may use that file too")
        .and_then(|word| layout.job.shell.replace_word(&layout.launch.command, word, &count.to_string()));
    let detail =
        format!("Set `{}` to {count}. The global batch size changes with the number of processes.", setting.name);
    Proposal::new("Match the allocation", detail).patch(patch)
}

fn too_many_processes(layout: &Layout<'_>) -> Option<Diagnosis> {
    let (setting, processes, gpus) = (layout.processes()?, layout.processes_per_node()?, layout.gpus()?);
    if processes <= gpus.value || layout.launcher?.has("cpu") {
        return None;
    }
    let fitting = setting.count()? / processes * gpus.value;
    let diagnosis = finding(RuleId::MoreProcessesThanGpus, &setting.span, format!("{processes} on each node"));
    let diagnosis = diagnosis.marking(Related, &gpus.span, "the GPUs").with_fix(recount(layout, &setting, fitting));
    Some(diagnosis.with_value("processes", processes).with_value("gpus", gpus.value))
}

fn too_many_tasks(layout: &Layout<'_>, program: &Program) -> Option<Diagnosis> {
    let (tasks, gpus) = (layout.allocation.tasks_per_node.as_ref()?, layout.allocation.gpus_per_node.as_ref()?);
    let needs_own_gpu = program.quotes("nccl") || program.mentions("lightning");
    (needs_own_gpu && tasks.value > gpus.value).then(|| {
        finding(RuleId::MoreProcessesThanGpus, &tasks.span, format!("{} tasks on each node", tasks.value))
            .marking(Related, &gpus.span, "the GPUs")
            .marking(Related, &layout.launch.target.span(), "runs once for each task")
            .with_value("processes", tasks.value)
            .with_value("gpus", gpus.value)
    })
}

/// Whether each of srun's tasks is meant to count as a node, or as a job of its own.
fn treats_tasks_as_nodes(layout: &Layout<'_>) -> bool {
    let tasks = layout.allocation.tasks_per_node.as_ref().map_or(1, |tasks| tasks.value);
    let all_tasks = tasks * layout.allocation.nodes.as_ref().map_or(1, |nodes| nodes.value);
    let counts_tasks = |machines: Setting| {
        machines.count() == Some(all_tasks)
            || machines.word.is_some_and(|it| it.text().contains("NTASKS") || it.text().contains("NPROCS"))
    };
    tasks > 1 && (layout.machines().is_some_and(counts_tasks) || is_independent(layout))
}

/// Whether each task gets its own part of the work, by its number.
fn is_independent(layout: &Layout<'_>) -> bool {
    let tells_apart =
        |text: &str| ["SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"].iter().any(|name| text.contains(name));
    !layout.launch.command.outer.is_empty() && layout.launch.arguments.iter().any(|word| tells_apart(word.text()))
}

fn launcher_per_task(layout: &Layout<'_>) -> Option<Diagnosis> {
    let (srun, launcher) = (layout.launch.runner("srun")?, layout.launcher?);
    let tasks = layout.allocation.tasks_per_node.as_ref().filter(|tasks| tasks.value > 1)?;
    if treats_tasks_as_nodes(layout) {
        return None;
    }
    let diagnosis = finding(
        RuleId::LauncherStartedPerTask,
        &srun.word.span(),
        format!("starts {} {} times on each node", launcher.name, tasks.value),
    );
    let patch = one_task_per_node(layout, tasks);
    let fix = Proposal::new("Start one task on each node", "Its launcher then starts one process for each GPU.");
    let diagnosis = diagnosis.marking(Related, &tasks.span, "the tasks").with_fix(fix.patch(patch));
    Some(diagnosis.with_value("launcher", launcher.name).with_value("tasks", tasks.value))
}

fn one_task_per_node(layout: &Layout<'_>, tasks: &Count) -> Result<Patch, Withheld> {
    let script = &layout.job.shell;
    let is_per_node = script.directive(&["--ntasks-per-node"]).is_some_and(|word| word.span() == tasks.span);
    require(is_per_node, "the number of tasks is not set by `#SBATCH --ntasks-per-node` alone")?;
    let has_other_steps = layout.job.launches.iter().any(|it| it.runner("srun").is_some() && it.launcher().is_none());
    require(!has_other_steps, "another step may need those tasks")?;
    let per_task = script.directive(&["--cpus-per-task", "-c", "--gpus-per-task"]);
    require(per_task.is_none(), "the CPUs or GPUs for each task must grow with it")?;
    let mut patch = Patch::default();
    patch.replace(tasks.span.clone(), "1");
    Ok(patch)
}

fn node_count(layout: &Layout<'_>) -> Option<Diagnosis> {
    let (launcher, nodes) = (layout.launcher?, layout.allocation.nodes.as_ref()?);
    let machines = layout.machines();
    let (least, most) = match machines.as_ref().and_then(|it| it.text()?.split_once(':')) {
        Some((least, most)) => (least.parse().ok()?, most.parse().ok()?),
        None if launcher.has("standalone") => (1, 1),
        None => (layout.machine_count()?, layout.machine_count()?),
    };
    // Without srun, a step on one node may be what is meant, beside others that use them all.
    let text = &layout.job.shell.file.text;
    let is_spread =
        layout.launch.runner("srun").is_some() || !OTHER_STARTERS.iter().any(|starter| text.contains(starter));
    let is_too_few = most < nodes.value && is_spread && !is_independent(layout);
    if !(is_too_few || least > nodes.value) || treats_tasks_as_nodes(layout) {
        return None;
    }
    let expected = if least > nodes.value { least } else { most };
    let stated = machines.filter(|_| !launcher.has("standalone"));
    let place = stated.as_ref().map_or_else(|| launcher.word.span(), |machines| machines.span.clone());
    let fix = stated.filter(|_| launcher.name == "torchrun" && layout.launch.runner("srun").is_some());
    let diagnosis = finding(RuleId::NodeCountMismatch, &place, format!("set up for {expected}"))
        .marking(Related, &nodes.span, "the nodes")
        .with_fix(fix.map(|machines| recount(layout, &machines, nodes.value)))
        .with_value("launcher", launcher.name)
        .with_value("nodes", nodes.value);
    Some(diagnosis.with_value(if is_too_few { "fewer" } else { "more" }, expected))
}

/// The script of a batch job runs on its first node alone.
fn on_first_node_only(layout: &Layout<'_>, launches: &Launches<'_>) -> Option<Diagnosis> {
    let (launcher, nodes) = (layout.launcher?, layout.allocation.nodes.as_ref().filter(|nodes| nodes.value > 1)?);
    let file = &layout.job.shell.file;
    let mut code = file.text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let starts_others = code.any(|line| OTHER_STARTERS.iter().any(|starter| line.contains(starter)))
        || launcher.name == "deepspeed"
        || layout
            .accelerate_file
            .as_ref()
            .is_some_and(|it| OTHER_STARTERS.iter().any(|starter| it.file.text.contains(starter)));
    let name = file.path.file_name()?.to_str()?;
    let runs_it = |line: &str| line.contains("srun") && line.contains(name);
    if starts_others
        || layout.machine_count()? != nodes.value
        || launches.scripts.iter().any(|it| it.shell.file.text.lines().any(runs_it))
    {
        return None;
    }
    let diagnosis = finding(RuleId::LauncherOnFirstNodeOnly, &launcher.word.span(), "runs on the first node alone");
    let diagnosis = diagnosis.marking(Related, &nodes.span, "the nodes");
    Some(diagnosis.with_value("launcher", launcher.name).with_value("nodes", nodes.value))
}

/// The number of nodes on which srun starts the command, if there are several.
fn several_nodes(layout: &Layout<'_>) -> Option<u64> {
    layout.launch.runner("srun")?;
    let nodes = layout.allocation.nodes.as_ref().map(|nodes| nodes.value).or_else(|| layout.machines()?.count())?;
    (nodes > 1 && !is_independent(layout)).then_some(nodes)
}

fn loopback(layout: &Layout<'_>) -> Option<Diagnosis> {
    let (nodes, launcher) = (several_nodes(layout)?, layout.launcher?);
    match layout.address() {
        Some(address) => {
            let written = address.word.as_ref().map(|word| word.text()).or(address.text())?;
            let place = address.word.as_ref().map_or_else(|| address.span.clone(), |word| word.span());
            let diagnosis = is_loopback(written).then(|| on_loopback(&place, written, nodes))?;
            let is_apart = place.file.path == address.span.file.path && place.line() != address.span.line();
            Some(if is_apart { diagnosis.marking(Related, &address.span, "given to the launcher") } else { diagnosis })
        }
        // torchrun does not read MASTER_ADDR.
        None if launcher.name == "torchrun"
            && layout.has_defaults()
            && layout.is_static()
            && layout.machine_count()? > 1 =>
        {
            Some(on_loopback(&launcher.word.span(), "127.0.0.1, the default", nodes))
        }
        None => None,
    }
}

fn loopback_variable(layout: &Layout<'_>, program: &Program) -> Option<Diagnosis> {
    let (nodes, address) = (several_nodes(layout)?, layout.job.variable("MASTER_ADDR", layout.launch)?);
    let sets_it =
        ["MASTER_ADDR\"] =", "MASTER_ADDR'] =", "tcp://", "file://"].iter().any(|sign| program.mentions(sign));
    let is_read = program.mentions("init_process_group") || program.mentions("lightning");
    (is_loopback(address.text()) && is_read && !sets_it).then(|| {
        on_loopback(&address.span(), address.text(), nodes).marking(
            Related,
            &layout.launch.target.span(),
            "runs on each node",
        )
    })
}

fn on_loopback(place: &Span, address: &str, nodes: u64) -> Diagnosis {
    let diagnosis = finding(RuleId::RendezvousOnLoopback, place, "each node takes this for itself");
    diagnosis.with_value("address", address).with_value("nodes", nodes)
}

/// The batch script expands a variable once, before srun starts the nodes.
fn same_node_rank(layout: &Layout<'_>) -> Option<Diagnosis> {
    several_nodes(layout)?;
    let (rank, launcher) = (layout.node_rank()?, layout.launcher?);
    let variable = rank.word.as_ref().map(|word| word.text().trim_matches(['$', '{', '}']));
    let is_expanded_early =
        layout.launch.command.outer.is_empty() && matches!(variable, Some("SLURM_NODEID" | "SLURM_PROCID"));
    let is_fixed = rank.number().is_some() && layout.machine_count().is_some_and(|machines| machines > 1);
    if !(is_expanded_early || is_fixed) || !layout.is_static() || launcher.is_opaque() {
        return None;
    }
    let label = if is_fixed { "the same on every node" } else { "expanded once, before srun starts" };
    Some(finding(RuleId::NodeRankRepeated, &rank.span, label).with_value("name", &rank.name))
}

/// Under srun, Lightning starts no processes. It refuses counts that are not Slurm's.
fn lightning_counts(layout: &Layout<'_>, program: &Program) -> Vec<Diagnosis> {
    let script = program.script();
    if !script.text().contains("lightning")
        || program.mentions("Environment")
        || layout.job.shell.file.text.contains("SLURM_JOB_NAME=")
    {
        return Vec::new();
    }
    let calls = Site::whole(script).calls();
    let Some(trainer) = only(calls.iter().filter(|call| matches!(call.name(), "Trainer" | "Fabric"))) else {
        return Vec::new();
    };
    let given = program.parser.as_ref().map(|parser| parser.divide(&layout.launch.arguments)).unwrap_or_default();
    let judge = |(keyword, option, count): (&str, &str, &Option<Count>)| {
        let (value, count) = (trainer.keyword(keyword)?, count.as_ref()?);
        let by_flag = || {
            let flag = value.text().strip_prefix("args.")?;
            given
                .iter()
                .filter_map(|it| it.setting())
                .rfind(|it| it.name.trim_start_matches('-').replace('-', "_") == flag)
        };
        let (number, place) = match value.text().parse::<u64>() {
            Ok(number) => (number, value.span()),
            Err(_) => by_flag().and_then(|flag| Some((flag.count()?, flag.span)))?,
        };
        (number != count.value).then(|| {
            super::trainer::conflict(&count.span, &place, format!("Lightning's `{keyword}` is {number}, and Slurm's `{option}` is {}. Under srun, Lightning starts no processes of its own, so the two must be equal.", count.value), keyword, option)
        })
    };
    let allocation = &layout.allocation;
    [("devices", "--ntasks-per-node", &allocation.tasks_per_node), ("num_nodes", "--nodes", &allocation.nodes)]
        .into_iter()
        .filter_map(judge)
        .collect()
}
