//! `firstfault explain`: what one rule recognises, why that happens, and what to do.

use std::process::ExitCode;

use anyhow::bail;

use crate::render::{self, catalogue};

#[derive(clap::Args)]
pub struct Args {
    /// The id in a report's brackets, such as gpu-out-of-memory
    rule: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let in_force = super::rules::in_force()?;
    let Some(rule) = in_force.get(&args.rule) else {
        let guess = in_force.nearest_id(&args.rule).map(|id| format!("did you mean `{id}`?"));
        let hint = guess.as_deref().unwrap_or("`firstfault rules WORD` searches for one");
        bail!("no rule has the id `{}`; {hint}", args.rule);
    };
    render::print(&catalogue::explanation(rule))?;
    Ok(ExitCode::SUCCESS)
}
