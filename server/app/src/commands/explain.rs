//! `firstfault explain`: what one rule recognises, why that happens, and what to do.

use std::process::ExitCode;

use crate::render::{self, catalogue};

#[derive(clap::Args)]
pub struct Args {
    /// The id in a report's brackets, such as gpu-out-of-memory
    rule: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    render::print(&explanation(&args.rule)?)?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn explanation(id: &str) -> anyhow::Result<String> {
    let in_force = super::rules::in_force()?;
    Ok(catalogue::explanation(super::rules::find(&in_force, id)?))
}
