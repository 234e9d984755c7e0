//! `firstfault inspect`: what a checkpoint holds, and whether it is whole.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use firstfault_engine::checkpoint::{self, Checkpoint, Status};

use crate::render::{self, checkpoint_json, checkpoint_text};
use crate::workspace::{Disk, absolute};

#[derive(clap::Args)]
pub struct Args {
    /// A checkpoint file or folder, or a folder of steps
    checkpoint: PathBuf,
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
    let (checkpoint, here) = (read(&args.checkpoint)?, std::env::current_dir()?);
    match args.format {
        Format::Text => render::print(&checkpoint_text::inspection(&checkpoint, &here))?,
        Format::Json => print_json(&checkpoint_json::Inspection::new(&checkpoint, &here))?,
    }
    Ok(ExitCode::from(u8::from(checkpoint.status() != Status::Complete)))
}

pub(super) fn read(path: &Path) -> anyhow::Result<Checkpoint> {
    checkpoint::read(&Disk, &absolute(path)).with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(render::print_exactly((serde_json::to_string_pretty(value)? + "\n").as_bytes())?)
}
