//! `firstfault inspect`: what a checkpoint holds, and whether it is whole.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use firstfault_engine::checkpoint::{self, Checkpoint, Status};

use crate::progress::Progress;
use crate::render::values::{self, WithValues};
use crate::render::{self, checkpoint_json, checkpoint_text};
use crate::workspace::{Disk, absolute};

#[derive(clap::Args)]
pub struct Args {
    /// A checkpoint file or folder, or a folder of steps
    checkpoint: PathBuf,
    /// Also read the tensors, and report NaN, infinity and all-zero weights
    #[arg(long)]
    values: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let here = std::env::current_dir()?;
    let (checkpoint, values) = if args.values {
        let read = checkpoint::read_values(&Disk, &absolute(&args.checkpoint), &Progress::start().of_values());
        let (checkpoint, values) = read.with_context(|| format!("cannot read {}", args.checkpoint.display()))?;
        (checkpoint, Some(values))
    } else {
        (read(&args.checkpoint)?, None)
    };
    match args.format {
        Format::Text => render::print(
            &(checkpoint_text::inspection(&checkpoint, &here) + &values::inspection(&checkpoint, values.as_ref())),
        )?,
        Format::Json => print_json(&WithValues { rest: checkpoint_json::Inspection::new(&checkpoint, &here), values })?,
    }
    Ok(ExitCode::from(u8::from(checkpoint.status() != Status::Complete)))
}

pub(super) fn read(path: &Path) -> anyhow::Result<Checkpoint> {
    checkpoint::read(&Disk, &absolute(path)).with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(render::print_exactly(render::json::pretty(value).as_bytes())?)
}
