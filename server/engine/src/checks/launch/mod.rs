//! Mistakes in job scripts and configuration files, found by reading them together with the Python that they start.
//!
//! Each subject has its file. What cannot be known here, such as a path on the cluster or a computed value, raises nothing.

mod accelerate;
mod continuations;
mod deepspeed;
mod directives;
mod files;
mod flags;
mod keys;
mod overrides;
mod processes;
mod trainer;

use std::sync::Arc;

use firstfault_launch::config::Format;
use firstfault_text::Span;

use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::evidence::launches::{Launches, Layout, Program};
use crate::investigation::{Diagnosis, Investigation};
use crate::knowledge::spelling;
use crate::terms::LocationRole::Related;

pub const CHECK: Check = Check { stage: Stage::Configuring, detect, ..Check::NOTHING };

fn detect(investigation: &Investigation<'_>) -> Vec<Diagnosis> {
    if investigation.inputs.checked_paths.is_empty() {
        return Vec::new();
    }
    let (launches, mut found, mut started) = (Launches::of(investigation.inputs), Vec::new(), Vec::new());
    let apis = flags::Apis::new(&launches);
    for job in &launches.scripts {
        found.extend(continuations::find(&job.shell));
        found.extend(directives::find(job, &launches));
        for launch in &job.launches {
            let layout = Layout::of(job, launch, &launches);
            let programs = launches.programs_of(launch);
            // Of the scripts that the command may start, it is taken to mean the one that it suits best.
            let judged = programs.iter().map(|program| (program, command_line(&layout, program, &apis, &launches)));
            let (program, mut of_launch) = judged.min_by_key(|(_, found)| found.len()).unzip();
            let of_launch = of_launch.get_or_insert_default();
            let program = program.map(Arc::as_ref);
            of_launch.extend(files::find(&layout, &launches));
            of_launch.extend(processes::find(&layout, program, &launches));
            of_launch.extend(accelerate::of_launch(&layout));
            let configs = keys::files_of(launch, &launches);
            let settings = program.map(|program| trainer::Settings::of(program, &launch.arguments, &configs));
            of_launch.extend(deepspeed::of_launch(&layout, program, settings.as_ref(), &launches));
            if let Some((program, settings)) = program.zip(settings.as_ref()) {
                of_launch.extend(settings.conflicts(layout.world_size()));
                of_launch.extend(configs.iter().flat_map(|config| keys::find(program, config, &apis, &launches)));
            }
            for config in configs.iter().chain(&layout.accelerate_file) {
                of_launch.extend(of_file(config, &launches));
                of_launch.extend(files::missing_in(config, launch, &launches));
            }
            found.extend(of_launch.drain(..).map(|diagnosis| with_launch(diagnosis, &launch.target.span())));
            started.extend(configs);
        }
    }
    found.extend(keys::in_unlaunched_files(&started, &apis, &launches));
    let is_settings = |path: &std::path::Path, text: &str| {
        let is_yaml = Format::of(path) == Some(Format::Yaml);
        launches.inputs.is_checked(path)
            && (is_yaml || deepspeed::may_be_config(text) || accelerate::may_be_config(text))
    };
    found.extend(launches.configs_where(is_settings).iter().flat_map(|config| of_file(config, &launches)));
    found
}

fn command_line(
    layout: &Layout<'_>,
    program: &Program,
    apis: &flags::Apis<'_, '_>,
    launches: &Launches<'_>,
) -> Vec<Diagnosis> {
    let mut found = flags::find(layout, program, apis, launches);
    found.extend(overrides::find(layout, program, launches));
    found
}

/// What is wrong with a file, whatever reads it.
fn of_file(config: &firstfault_launch::config::Config, launches: &Launches<'_>) -> Vec<Diagnosis> {
    if config.problem.is_some() {
        return Vec::new();
    }
    [deepspeed::of_file(config), accelerate::of_file(config, launches), files::misspelt_in(config, launches)].concat()
}

/// A finding in another file also marks the command, so that checking the job script alone shows it.
fn with_launch(diagnosis: Diagnosis, target: &Span) -> Diagnosis {
    if diagnosis.marks.iter().any(|mark| mark.file.path == target.file.path) {
        return diagnosis;
    }
    diagnosis.marking(Related, target, "the job that uses it")
}

fn finding(rule: RuleId, place: &Span, label: impl Into<String>) -> Diagnosis {
    Diagnosis::new(rule, place).marking(Related, place, label)
}

/// The one name of which this is a slip of the fingers, or else the one that it most resembles.
fn nearest<'n>(name: &str, names: impl IntoIterator<Item = &'n str> + Clone) -> Option<&'n str> {
    let resembling = || Some(spelling::nearest(name, names.clone())?.0);
    spelling::slip_for(name, names.clone()).or_else(resembling)
}

/// `a`, `b`, `c`
fn listed<S: AsRef<str>>(names: &[S]) -> String {
    const MOST: usize = 12;
    crate::wording::listed(names, MOST)
}
