//! `firstfault diff`: how the keys, shapes and types of two checkpoints differ.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use firstfault_engine::checkpoint::{Checkpoint, Status};
use firstfault_engine::keys::Difference;

use super::inspect::{self, Format};
use crate::render::{self, checkpoint_json, checkpoint_text};

#[derive(clap::Args)]
pub struct Args {
    /// The checkpoint that you have
    a: PathBuf,
    /// The checkpoint that it should look like
    b: PathBuf,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (a, b, here) = (read(&args.a)?, read(&args.b)?, std::env::current_dir()?);
    let difference = Difference::between(&a.tensors, &b.tensors);
    match args.format {
        Format::Text => render::print(&checkpoint_text::comparison([&a, &b], &difference, &here))?,
        Format::Json => inspect::print_json(&checkpoint_json::Comparison::new([&a, &b], &difference, &here))?,
    }
    let alike = difference.is_empty() && a.status() == Status::Complete && b.status() == Status::Complete;
    Ok(ExitCode::from(u8::from(!alike)))
}

/// A damaged checkpoint can still be compared if it lists its tensors.
fn read(path: &Path) -> anyhow::Result<Checkpoint> {
    let checkpoint = inspect::read(path)?;
    match checkpoint.worst_problem() {
        Some(problem) if problem.status != Status::Complete && checkpoint.tensors.is_empty() => {
            anyhow::bail!("cannot list the tensors of {}: {}", path.display(), render::printable(&problem.message))
        }
        _ => Ok(checkpoint),
    }
}
