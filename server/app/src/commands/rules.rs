//! `firstfault rules`: lists the catalogue, or tests a team's rules.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{bail, ensure};
use firstfault_engine::catalogue::{Catalogue, Rule};

use super::inspect::print_json;
use crate::render::wording::count;
use crate::render::{self, catalogue, text};
use crate::workspace::{Config, Problem, read_rule_folder};

#[derive(clap::Args)]
pub struct Args {
    /// List only the rules whose id, category, title or samples contain all of these words
    words: Vec<String>,
    /// How to print the list
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Load the rules in a folder, and run their samples and near misses against all rules
    #[arg(long, value_name = "DIR", conflicts_with_all = ["words", "format"])]
    test: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(folder) = &args.test {
        return test(folder);
    }
    let in_force = in_force()?;
    let rules: Vec<_> =
        in_force.rules().iter().map(Arc::as_ref).filter(|rule| catalogue::mentions(rule, &args.words)).collect();
    match args.format {
        Format::Text if rules.is_empty() => render::tell(&text::labelled("note", "no rule has all of these words")),
        Format::Text => render::print(&catalogue::list(&rules))?,
        Format::Json => print_json(&catalogue::Listing::new(&rules))?,
        Format::Markdown => render::print(&catalogue::reference(&rules))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The built-in rules and those that the working directory's configuration adds.
pub(super) fn in_force() -> anyhow::Result<Arc<Catalogue>> {
    let (catalogue, problems) = Config::load(&std::env::current_dir()?)?.catalogue();
    for problem in problems {
        render::tell(&text::labelled("note", &problem.to_string()));
    }
    Ok(catalogue)
}

fn test(folder: &Path) -> anyhow::Result<ExitCode> {
    ensure!(folder.is_dir(), "there is no folder {}", folder.display());
    let (sources, mut problems) = read_rule_folder(folder);
    ensure!(!sources.is_empty() || !problems.is_empty(), "{} holds no .toml file", folder.display());

    let (catalogue, mistakes) = Catalogue::with_team_rules(&sources);
    let own: Vec<_> = catalogue.team_rules().collect();
    problems.extend(mistakes.into_iter().chain(own.iter().flat_map(|rule| catalogue.test(rule))).map(Problem::from));

    let samples = own.iter().map(|rule| rule.samples.len() + rule.near_misses.len()).sum();
    let lines: String = problems.iter().map(|problem| text::labelled("error", &problem.to_string())).collect();
    let totals = [count(own.len(), "rule"), count(samples, "sample"), count(problems.len(), "problem")];
    render::print(&format!("{lines}{}\n", totals.join(", ")))?;
    Ok(ExitCode::from(u8::from(!problems.is_empty())))
}

pub(super) fn find<'a>(catalogue: &'a Catalogue, id: &str) -> anyhow::Result<&'a Rule> {
    let Some(rule) = catalogue.get(id) else {
        let guess = catalogue.nearest_id(id).map(|id| format!("did you mean `{id}`?"));
        let hint = guess.as_deref().unwrap_or("`firstfault rules WORD` searches for one");
        bail!("no rule has the id `{id}`; {hint}");
    };
    Ok(rule)
}
