//! How many nodes, tasks and GPUs Slurm gives a launch, and how many processes its launcher starts on them.

use std::sync::Arc;

use firstfault_launch::config::Config;
use firstfault_launch::shell::{self, Word};
use firstfault_text::Span;

use super::{JobScript, Launch, Launches, Runner, Setting};

const NODE_COUNTS: [&str; 2] = ["SLURM_NNODES", "SLURM_JOB_NUM_NODES"];
/// What stands for one process on each GPU.
const ALL_GPUS: [&str; 4] = ["gpu", "auto", "SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE"];

/// A number, and where it comes from.
#[derive(Clone, Debug)]
pub struct Count {
    pub value: u64,
    pub span: Span,
}

/// What the `#SBATCH` lines ask for, as the options of the launch's `srun` narrow it. A part that is not stated is `None`.
#[derive(Debug, Default)]
pub struct Allocation {
    pub nodes: Option<Count>,
    pub tasks_per_node: Option<Count>,
    pub gpus_per_node: Option<Count>,
}

/// A launch with its launcher, its accelerate file and its share of the cluster.
pub struct Layout<'a> {
    pub job: &'a JobScript,
    pub launch: &'a Launch,
    pub launcher: Option<&'a Runner>,
    pub accelerate_file: Option<Arc<Config>>,
    pub allocation: Allocation,
}

pub fn is_loopback(address: &str) -> bool {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    host == "localhost" || (host.starts_with("127.") && !host.contains('$'))
}

fn is_node_count(word: &Word) -> bool {
    NODE_COUNTS.contains(&word.text().trim_matches(['$', '{', '}']))
}

fn count(word: &Word) -> Option<Count> {
    // A count of GPUs may have their type before it, as in `a100:4`.
    let number = word.text().rsplit(':').next()?.parse::<u32>().ok().filter(|number| *number > 0)?;
    Some(Count { value: number.into(), span: word.span() })
}

impl Count {
    fn shared_by(self, parts: u64) -> Self {
        Self { value: self.value.div_ceil(parts), ..self }
    }
}

impl Allocation {
    fn of(job: &JobScript, srun: Option<&Runner>) -> Self {
        let directives = &job.shell.directives;
        let is_mixed = directives.iter().any(|word| matches!(word.text(), "hetjob" | "packjob"));
        if is_mixed || srun.is_some_and(Runner::is_opaque) {
            return Self::default();
        }
        let of_step = |names: &[&str]| shell::option(&srun?.options, names).filter(|word| !is_node_count(word));
        let of_job = |names: &[&str]| shell::option(directives, names);
        let either = |names: &[&str]| of_step(names).or_else(|| of_job(names));
        let (node_names, task_names, each) =
            (["--nodes", "-N"], ["--ntasks", "-n"], ["--ntasks-per-node", "--tasks-per-node"]);

        let job_nodes = of_job(&node_names).as_ref().and_then(count);
        let mut nodes = either(&node_names).as_ref().and_then(count);
        let spread = |tasks: &Word, nodes: &Option<Count>| Some(count(tasks)?.shared_by(nodes.as_ref()?.value));
        let has_task_for_each_node = srun.is_some_and(|it| shell::option(&it.options, &task_names).is_some());
        let tasks_per_node = match (of_step(&task_names), of_step(&each), of_job(&task_names)) {
            (Some(tasks), ..) => {
                nodes = nodes
                    .zip(count(&tasks))
                    .map(|(nodes, tasks)| if tasks.value < nodes.value { tasks } else { nodes });
                spread(&tasks, &nodes)
            }
            (None, Some(each), _) => count(&each),
            _ if has_task_for_each_node => None,
            (None, None, Some(tasks)) if job_nodes.is_some() => spread(&tasks, &job_nodes),
            _ => of_job(&each).as_ref().and_then(count),
        };

        let in_gres = |gres: Word| {
            let gpus = gres.text().split(',').find(|resource| resource.starts_with("gpu:"))?;
            let number = gpus.rsplit(':').next()?.parse::<u32>().ok().filter(|number| *number > 0)?;
            Some(Count { value: number.into(), span: gres.span() })
        };
        let gpus_per_node = if directives.iter().any(|word| word.text().starts_with("--exclusive")) {
            // The job gets all the GPUs that its nodes have.
            None
        } else if let Some(each) = either(&["--gpus-per-node"]) {
            count(&each)
        } else if let Some(gres) = either(&["--gres"]) {
            in_gres(gres)
        } else if let Some(all) = of_job(&["--gpus", "-G"]) {
            count(&all).map(|all| all.shared_by(job_nodes.as_ref().map_or(1, |nodes| nodes.value)))
        } else {
            let has_one_task = of_job(&task_names).is_none() && of_job(&each).is_none();
            let tasks = tasks_per_node.as_ref().map(|tasks| tasks.value).or(has_one_task.then_some(1));
            let each = of_job(&["--gpus-per-task"]).as_ref().and_then(count);
            each.zip(tasks).map(|(each, tasks)| Count { value: each.value * tasks, ..each })
        };
        Self { nodes, tasks_per_node, gpus_per_node }
    }
}

impl<'a> Layout<'a> {
    pub fn of(job: &'a JobScript, launch: &'a Launch, launches: &Launches<'_>) -> Self {
        let launcher = launch.launcher();
        let file = launch.runner("accelerate").and_then(|accelerate| accelerate.value("config_file"));
        let accelerate_file = file.and_then(|file| launches.config_named(&file, launch));
        let is_overruled = !job.shell.directives.is_empty() && is_submitted_with_options(job, launches);
        let allocation = if is_overruled { Allocation::default() } else { Allocation::of(job, launch.runner("srun")) };
        Self { job, launch, launcher, accelerate_file, allocation }
    }

    /// A launcher's option, by its names in torchrun, accelerate and deepspeed. A flag outranks accelerate's file.
    fn setting(&self, [torchrun, accelerate, deepspeed]: [&str; 3]) -> Option<Setting> {
        let launcher = self.launcher?;
        let name = match launcher.name {
            "torchrun" => torchrun,
            "accelerate" => accelerate,
            _ => deepspeed,
        };
        launcher.setting(name).or_else(|| {
            let file = self.accelerate_file.as_ref().filter(|_| !launcher.is_opaque())?;
            file.root.entry(name).map(Setting::of_entry)
        })
    }

    pub fn machines(&self) -> Option<Setting> {
        self.setting(["nnodes", "num_machines", "num_nodes"])
    }

    /// On each node, but for accelerate, which counts those of all nodes.
    pub fn processes(&self) -> Option<Setting> {
        self.setting(["nproc_per_node", "num_processes", "num_gpus"])
    }

    pub fn node_rank(&self) -> Option<Setting> {
        self.setting(["node_rank", "machine_rank", "node_rank"])
    }

    pub fn address(&self) -> Option<Setting> {
        let endpoint = self.launcher?.setting("rdzv_endpoint");
        endpoint.or_else(|| self.setting(["master_addr", "main_process_ip", "master_addr"]))
    }

    /// Whether the nodes must be told their ranks, as no other rendezvous is chosen.
    pub fn is_static(&self) -> bool {
        self.setting(["rdzv_backend"; 3]).is_none_or(|backend| backend.text() == Some("static"))
    }

    /// Whether all of the launcher's options are in sight, so that one which is absent has its default.
    pub fn has_defaults(&self) -> bool {
        self.launcher.is_some_and(|launcher| match launcher.name {
            _ if launcher.is_opaque() => false,
            "torchrun" => !self.job.shell.file.text.contains("PET_"),
            "accelerate" => self.accelerate_file.is_some(),
            _ => {
                !launcher.has("hostfile")
                    && !launcher.has("include")
                    && !launcher.options.iter().any(|it| it.text() == "-H")
            }
        })
    }

    /// The number of nodes that the launcher waits for.
    pub fn machine_count(&self) -> Option<u64> {
        match self.machines() {
            Some(machines) if machines.word.as_ref().is_some_and(is_node_count) => {
                self.allocation.nodes.as_ref().map(|nodes| nodes.value)
            }
            Some(machines) => machines.count(),
            None => self.has_defaults().then_some(1),
        }
    }

    pub fn processes_per_node(&self) -> Option<u64> {
        let processes = self.processes()?.count()?;
        if self.launcher?.name != "accelerate" {
            return Some(processes);
        }
        let has_peers = self.node_rank().is_some() || self.launcher?.is_opaque();
        let is_on_one_node =
            self.machines().is_none() && !has_peers && self.allocation.nodes.as_ref().is_none_or(|it| it.value == 1);
        Some(processes / self.machine_count().or(is_on_one_node.then_some(1))?)
    }

    pub fn world_size(&self) -> Option<u64> {
        let Some(launcher) = self.launcher else {
            self.launch.runner("srun")?;
            return Some(self.allocation.nodes.as_ref()?.value * self.allocation.tasks_per_node.as_ref()?.value);
        };
        if let Some(included) = launcher.setting("include") {
            let hosts = included.text()?.split('@');
            return hosts.map(|host| Some(host.split_once(':')?.1.split(',').count() as u64)).sum();
        }
        let takes_all_gpus = match self.processes() {
            Some(processes) => {
                processes.word.is_some_and(|word| ALL_GPUS.contains(&word.text().trim_matches(['$', '{', '}'])))
            }
            None => launcher.name == "deepspeed" && self.has_defaults(),
        };
        let processes = if takes_all_gpus { self.gpus()?.value } else { self.processes()?.count()? };
        Some(if launcher.name == "accelerate" { processes } else { processes * self.machine_count()? })
    }

    /// The fewest GPUs that anything limits a node's processes to.
    pub fn gpus(&self) -> Option<Count> {
        let listed = |text: &str, span: Span| {
            let is_list = text.split(',').all(|index| index.trim().parse::<u32>().is_ok());
            is_list.then(|| Count { value: text.split(',').count() as u64, span })
        };
        // deepspeed sets the variable anew when it is told how many GPUs to use, and accelerate when it is told which.
        let chosen = self.setting(["", "gpu_ids", ""]).and_then(|ids| listed(ids.text()?, ids.span.clone()));
        let visible = self.job.variable("CUDA_VISIBLE_DEVICES", self.launch);
        let visible = visible.filter(|_| self.launcher.is_none_or(|launcher| launcher.name != "deepspeed"));
        let visible = chosen.or_else(|| visible.and_then(|word| listed(word.text(), word.span())));
        visible.into_iter().chain(self.allocation.gpus_per_node.clone()).min_by_key(|gpus| gpus.value)
    }
}

/// Options on sbatch's command line outrank the script's own.
fn is_submitted_with_options(job: &JobScript, launches: &Launches<'_>) -> bool {
    const SIZES: [&str; 7] = ["--nodes", " -N", "--ntasks", " -n", "--gres", "--gpus", " -G"];
    let name = job.shell.file.path.file_name().unwrap_or_default().to_string_lossy();
    let submits = |text: &str| {
        let joined = text.replace("\\\n", " ");
        let mut lines = joined.lines().filter(|line| line.contains("sbatch ") && !line.trim_start().starts_with('#'));
        lines.any(|line| SIZES.iter().any(|size| line.contains(size)))
    };
    launches.submitters().iter().any(|text| text.contains(&*name) && submits(text))
}
