//! `firstfault completions`: a completion script for a shell.

use std::process::ExitCode;

use clap::CommandFactory;

use crate::render;

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Command::command(), "firstfault", &mut script);
    render::print_exactly(&script)?;
    Ok(ExitCode::SUCCESS)
}
