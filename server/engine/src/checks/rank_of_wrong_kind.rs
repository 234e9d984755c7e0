//! The local rank where the global one belongs, or the reverse. On one node the two are equal, so a launch must have several.

use std::sync::LazyLock;

use firstfault_text::{SourceText, Span, require};
use regex::Regex;

use super::Check;
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::edits::syntax::call_at;
use crate::evidence::source::mistakes::{Mistake, MistakeKind};
use crate::investigation::Diagnosis;
use crate::investigation::Investigation;
use crate::terms::LocationRole;

pub const CHECK: Check =
    Check { detect: |investigation| investigation.mistakes(|it| diagnose(it, investigation)), ..Check::NOTHING };

/// The number of nodes, as sbatch, srun, torchrun, accelerate and DeepSpeed are told it. A template's is no shell word.
static NODES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^(?:#SBATCH +(?:--nodes|-N)|[^#\n]*--(?:nnodes?|nodes|num[-_]machines|num[-_]nodes))[= ]*["']?([0-9${][^\s"';\\]*)"#)
        .expect("a valid pattern")
});

fn diagnose(mistake: &Mistake, investigation: &Investigation<'_>) -> Option<Diagnosis> {
    let site = &mistake.at;
    let diagnosis = match mistake.kind {
        MistakeKind::LocalRankAsGlobal { is_from_torchrun } => {
            let fix = Proposal::new("Pass the global rank", "torchrun sets RANK beside LOCAL_RANK.").edit(|editor| {
                require(is_from_torchrun, "the source does not show which launcher numbers the ranks")?;
                let call = call_at(site)?;
                require(call.keyword("rank").is_some(), "the rank is not given by name")?;
                require(investigation.has_one_caller(site), "other callers may pass another rank")?;
                let os = editor.module(site, "os", None);
                editor.set_keyword(&call, "rank", &format!("int({os}.environ[\"RANK\"])"))
            });
            Diagnosis::new(RuleId::LocalRankUsedAsGlobal, site)
                .related(Some(site), "given the local rank")
                .with_fix(fix)
        }
        MistakeKind::GlobalRankAsDevice => {
            Diagnosis::new(RuleId::GlobalRankUsedAsDevice, site).related(Some(site), "given the global rank")
        }
        _ => return None,
    };
    let nodes = several_nodes(mistake, investigation)?;
    Some(diagnosis.marking(LocationRole::Related, &nodes, "the job may have several nodes"))
}

/// Where a file that names the script asks for a number of nodes other than one.
fn several_nodes(mistake: &Mistake, investigation: &Investigation<'_>) -> Option<Span> {
    let name = mistake.script.file_name()?.to_str()?;
    let names_it = |text: &str| {
        text.match_indices(name).any(|(at, _)| !text[..at].ends_with(|it: char| it.is_alphanumeric() || it == '_'))
    };
    let sources = investigation.inputs.sources;
    sources.configs.iter().filter(|(_, text)| names_it(text)).find_map(|(path, text)| {
        let is_one = |count: &str| {
            let variable = count.trim_matches(['$', '{', '}']);
            let sets_one = |line: &str| {
                let code = line.split(" #").next().unwrap_or(line).replace(['"', '\''], "");
                code.trim_end_matches([' ', ';', '\r']).ends_with(&format!("{variable}=1"))
            };
            let is_set_to_one = !variable.is_empty() && text.lines().any(sets_one);
            // Slurm's own variable only repeats an `#SBATCH` line, which is judged by itself.
            matches!(count, "1" | "1:1") || variable.starts_with("SLURM") || is_set_to_one
        };
        let count = NODES.captures_iter(text).filter_map(|found| found.get(1)).find(|it| !is_one(it.as_str()))?;
        Some(SourceText { path: path.clone(), text: text.clone() }.span(count.range()))
    })
}
