//! `#SBATCH` lines that Slurm ignores or refuses, and an output file that it cannot open.

use std::path::Path;

use firstfault_launch::shell::{self, Script, Word};
use firstfault_text::{Because, Patch};

use super::{Related, finding};
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::evidence::launches::{JobScript, Launches, is_relative, join};
use crate::investigation::Diagnosis;
use crate::knowledge::launchers::SBATCH_OPTIONS;
use crate::knowledge::spelling::slip_for;

pub fn find(job: &JobScript, launches: &Launches<'_>) -> Vec<Diagnosis> {
    let mut found: Vec<Diagnosis> =
        shell::flags(&job.shell.directives).iter().filter_map(|it| misspelt(&it.name)).collect();
    found.extend(ignored(&job.shell));
    found.extend(missing_folder(&job.shell, launches));
    found
}

fn ignored(script: &Script) -> Option<Diagnosis> {
    const MOST_MARKS: usize = 8;
    let (first, others) = script.late_directives.split_first()?;
    let mut diagnosis = finding(RuleId::SbatchDirectiveIgnored, first, "only a comment here");
    for other in others.iter().take(MOST_MARKS) {
        diagnosis = diagnosis.marking(Related, other, "ignored too");
    }
    let command = script.first_command_line();
    let fix = Proposal::new("Move the directives above the first command", "Slurm then applies what they ask for.");
    let diagnosis = diagnosis.marking(Related, &command, "sbatch reads no further").with_value("line", command.line());
    Some(diagnosis.with_fix(fix.patch(script.hoist_directives())))
}

/// Plugins add options of their own, so only a slip of a known one counts.
fn misspelt(option: &Word) -> Option<Diagnosis> {
    let name = &option.text()[2..];
    if SBATCH_OPTIONS.split(' ').any(|known| known.starts_with(name)) {
        return None;
    }
    let meant = format!("--{}", slip_for(name, SBATCH_OPTIONS.split(' '))?);
    let patch = option.exact_span().because("it is not written in one piece").map(|span| {
        let mut patch = Patch::default();
        patch.replace(span, &meant);
        patch
    });
    Some(super::flags::misspelt_option("sbatch", option, &meant, patch))
}

fn missing_folder(script: &Script, launches: &Launches<'_>) -> Option<Diagnosis> {
    if script.directive(&["--chdir", "-D", "--workdir"]).is_some() {
        return None;
    }
    let (files, path) = (&launches.files, &script.file.path);
    let missing = |file: Word| {
        // No job's id is known before it is submitted, so no folder can have been made for it.
        let own = file.text().rsplit_once('/').filter(|(folder, _)| folder.contains("%j") || folder.contains("%A"));
        if let Some((folder, _)) = own {
            return Some((file.slice(0..folder.len()), folder.to_owned()));
        }
        let (folder, _) = file.text().split('%').next()?.rsplit_once('/')?;
        let starts = files.folders_above(path);
        let is_there = starts.iter().any(|start| files.exists(&join(start, Path::new(folder))));
        let is_inside = is_relative(folder) && !folder.starts_with("..") && !starts.is_empty();
        (is_inside && !is_there).then(|| (file.slice(0..folder.len()), folder.trim_start_matches("./").to_owned()))
    };
    let outputs = [["--output", "-o"], ["--error", "-e"]].into_iter().filter_map(|names| script.directive(&names));
    let (word, folder) = outputs.filter_map(missing).next()?;

    let top = folder.split('/').next()?;
    let makes_it =
        |text: &str| text.lines().any(|line| line.contains("mkdir") && (line.contains(top) || line.contains('$')));
    let is_made_first = launches.submitters().iter().any(|text| makes_it(text))
        || files
            .beside(path, &["README.md", "Makefile"])
            .iter()
            .any(|text| text.lines().any(|line| line.contains("mkdir") && line.contains(top)));
    if !folder.contains('%') && (is_made_first || files.may_be_left_out(Path::new(&folder), path)) {
        return None;
    }
    let diagnosis =
        finding(RuleId::SbatchOutputFolderMissing, &word.span(), "no such folder").with_value("folder", &folder);
    let is_mkdir = |words: &[Word]| {
        words.first().is_some_and(|it| it.text() == "mkdir") && words.iter().any(|it| it.text().contains(&folder))
    };
    Some(match script.commands.iter().find(|command| is_mkdir(&command.words)) {
        Some(late) => diagnosis.marking(Related, &late.span, "too late: the file is opened before the script runs"),
        None => diagnosis,
    })
}
