//! `firstfault check`: diagnoses logs, folders and Python files once.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use firstfault_engine::report::Severity;

use crate::diagnosis::{Case, Diagnosis, STANDARD_INPUT};
use crate::progress::Progress;
use crate::render::{self, json, markdown, text};

#[derive(clap::Args)]
pub struct Args {
    /// Logs, folders or Python files; `-` is standard input
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// How to print the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Take all the logs for one job, whatever their names
    #[arg(long)]
    one_job: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let working_directory = std::env::current_dir().context("the working directory cannot be read")?;
    crate::threads::start_workers()?;
    let mut diagnosis = diagnose(&args, &working_directory);
    diagnosis.report.notices.splice(0..0, diagnosis.errors.clone());
    let report = &diagnosis.report;
    render::print(&match args.format {
        Format::Text => text::report(report, &working_directory),
        Format::Json => serde_json::to_string_pretty(&json::Report::new(report, &working_directory))? + "\n",
        Format::Markdown => markdown::report(report, &working_directory),
    })?;
    let found_fault = report.incidents.iter().any(|incident| incident.severity != Severity::Info);
    Ok(ExitCode::from(if diagnosis.errors.is_empty() { u8::from(found_fault) } else { 2 }))
}

fn diagnose(args: &Args, working_directory: &Path) -> Diagnosis {
    // Whatever feeds standard input may be using the terminal too.
    let reads_input = args.paths.iter().any(|path| path == Path::new(STANDARD_INPUT));
    let progress = if reads_input { Progress::hidden() } else { Progress::start() };
    let mut case = Case::new(&args.paths[0], working_directory);
    for path in &args.paths {
        case.add_path(path);
    }
    case.diagnose(args.one_job, &progress)
}
