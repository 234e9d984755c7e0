//! Finds the last run of a failed job's program that passed, among the records or the W&B folders, and compares the two.
//! They are looked for on disk, as the good run's log is seldom among those that the user asks about.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firstfault_checkpoint::Storage;
use firstfault_logs::FileLines;

use super::program::{self, Programs};
use super::{Job, Outcome, Purpose, RunInfo, beside};
use crate::curves::LogCurves;
use crate::evidence::runs::{self, Comparison, Description, RUNS_FOLDER, Setup, Symptom, journal, wandb};
use crate::terms::Severity;

/// Only the newest failures are compared: each costs some reading, and an old one is of little interest.
const MOST_FAILURES: usize = 20;
const MOST_RUNS_TRIED: usize = 200;
const TAIL_BYTES: u64 = 16 << 10;

/// The curves of earlier runs' logs, each of which is read once.
struct EarlierCurves<'a> {
    storage: &'a dyn Storage,
    by_log: HashMap<PathBuf, Option<LogCurves>>,
}

impl EarlierCurves<'_> {
    fn of(&mut self, log: &Path) -> Option<&LogCurves> {
        let scan = || Some(beside::scan(&beside::read(self.storage, log)?, &FileLines::default()));
        self.by_log.entry(log.to_owned()).or_insert_with(scan).as_ref()
    }

    /// A run can exit 0 with a loss of NaN.
    fn has_diverged(&mut self, log: &Path) -> bool {
        self.of(log).is_some_and(|curves| curves.findings.iter().any(|it| it.severity == Severity::Error))
    }
}

pub(super) fn compare(jobs: &mut [Job], storage: &dyn Storage) {
    let mut curves = EarlierCurves { storage, by_log: HashMap::new() };
    compare_failures(jobs, &mut curves);
    add_curves(jobs, &mut curves);
}

fn compare_failures(jobs: &mut [Job], curves: &mut EarlierCurves<'_>) {
    let is_standing = |job: &&mut Job| job.outcome == Outcome::Failed && !job.faults.is_empty() && job.rerun.is_none();
    for job in jobs.iter_mut().filter(is_standing).take(MOST_FAILURES) {
        let Some(mut comparison) = with_record(job, curves).or_else(|| with_wandb(job, curves)) else { continue };
        let (fault, command) = (&job.faults[0], job.command.as_deref().unwrap_or_default());
        let symptom = Symptom { error: &fault.root.text, frames: &fault.frames, command };
        runs::most_suspect_first(&mut comparison.changes, &symptom);
        job.since_last_good = Some(Arc::new(comparison));
    }
}

/// Puts the last good run's curves behind those of each of the newest jobs.
fn add_curves(jobs: &mut [Job], curves: &mut EarlierCurves<'_>) {
    for index in 0..jobs.len().min(MOST_FAILURES) {
        let job = &jobs[index];
        let Some(loss) = job.curves.series.first() else { continue };
        let signature = job.run.as_ref().map(RunInfo::signature);
        let is_good = |earlier: &&Job| {
            let has_passed = earlier.outcome == Outcome::Succeeded
                && earlier.curves.series.first().is_some_and(|it| it.name == loss.name);
            has_passed && signature.is_some() && earlier.run.as_ref().map(RunInfo::signature) == signature
        };
        let compared = job.since_last_good.as_ref().and_then(|comparison| {
            let run = &comparison.good_run;
            let log = &if runs::is_record(run) { run.clone() } else { wandb::output_log(run) };
            let known = jobs.iter().find(|other| other.logs.contains(log)).map(|other| Arc::clone(&other.curves));
            known.or_else(|| Some(Arc::new(curves.of(log)?.drawn(log))))
        });
        let earlier =
            || jobs[index + 1..].iter().take(MOST_RUNS_TRIED).find(is_good).map(|good| Arc::clone(&good.curves));
        jobs[index].last_good_curves = compared.filter(|curves| !curves.series.is_empty()).or_else(earlier);
    }
}

fn with_record(job: &Job, curves: &mut EarlierCurves<'_>) -> Option<Comparison> {
    let storage = curves.storage;
    let run = job.run.as_ref()?;
    let record = job.logs.iter().find(|log| runs::is_record(log));
    let setup = run.setup.get().cloned().or_else(|| Setup::read(storage, record?))?;
    let above = run.directory.iter().flat_map(|directory| directory.ancestors()).map(|folder| folder.join(RUNS_FOLDER));
    let own_folder = record.and_then(|log| log.parent()).map(Path::to_owned);
    let mut earlier = own_folder.into_iter().chain(above).find_map(|folder| storage.list(&folder).ok())?;
    let number = |log: &PathBuf| log.file_name()?.to_str()?.strip_suffix(".log")?.parse::<u64>().ok();
    earlier.retain(|log| number(log).is_some());
    earlier.sort_by_key(|log| std::cmp::Reverse(number(log)));

    let mut programs = Programs::new(storage);
    let failed = programs.identify(job);
    let error = &job.faults[0].root.text;
    let mut candidates = Vec::new();
    for log in earlier.into_iter().take(MOST_RUNS_TRIED) {
        let Some(good) = Description::read(storage, &log).map(RunInfo::from) else { continue };
        if good.exit_code != Some(0)
            || good.started >= run.started
            || good.purpose() != Purpose::Job
            || !good.has_ended()
        {
            continue;
        }
        let program = programs.identify(&as_job(&log, &good));
        if failed.sought.iter().any(|key| program.offered.contains(key)) {
            // Another subcommand or config file is another program, unless nothing closer has passed.
            let is_other = failed.differs_from(&program, error) || program.differs_from(&failed, error);
            candidates.push((is_other, log, good));
        }
    }
    candidates.sort_by_key(|(is_other, _, good)| (*is_other, std::cmp::Reverse(good.started)));
    candidates.into_iter().find_map(|(_, log, good)| {
        if !good.proves_success() && ends_in_error(storage, &log) || curves.has_diverged(&log) {
            return None;
        }
        let good_setup = Setup::read(storage, &log)?;
        let mut comparison =
            Comparison::of(log, &good_setup, &setup, &(good.started..=good.ended), &job.faults[0].frames);
        comparison.add_arguments(&program::settings_in(&good.command), &program::settings_in(&run.command));
        Some(comparison)
    })
}

fn as_job(log: &Path, run: &RunInfo) -> Job {
    Job {
        name: log.to_owned(),
        logs: Vec::new(),
        outcome: Outcome::Succeeded,
        run: Some(run.clone()),
        rerun: None,
        since_last_good: None,
        is_retrying: false,
        directory: run.directory.clone(),
        torch_version: None,
        command: Some(run.command.clone()),
        script: None,
        faults: Vec::new(),
        curves: Arc::default(),
        last_good_curves: None,
    }
}

/// Behind `| tee` or a shell script, an exit code of 0 can hide a failure.
fn ends_in_error(storage: &dyn Storage, log: &Path) -> bool {
    const SIGNS: [&str; 5] = ["Traceback (most recent", "Error: ", "Segmentation fault", "Killed", "CANCELLED"];
    let Some((_, bytes)) = runs::tail(storage, log, TAIL_BYTES) else { return false };
    SIGNS.iter().any(|sign| memchr::memmem::find(&bytes, sign.as_bytes()).is_some())
}

fn with_wandb(job: &Job, curves: &mut EarlierCurves<'_>) -> Option<Comparison> {
    let storage = curves.storage;
    let folder = job.logs.iter().take(4).find_map(|log| wandb::folder_of(storage, log))?;
    let failed = wandb::metadata(storage, &folder)?;
    let (good_folder, good) =
        wandb::runs_before(storage, &folder).into_iter().take(MOST_RUNS_TRIED).find_map(|run| {
            let metadata = wandb::metadata(storage, &run).filter(|metadata| metadata.program == failed.program)?;
            // A `finally: wandb.finish()` records 0 whatever happened.
            let log = wandb::output_log(&run);
            let has_passed =
                journal::has_exited_well(storage, &run) && !ends_in_error(storage, &log) && !curves.has_diverged(&log);
            has_passed.then_some((run, metadata))
        })?;
    let (before, after) = (wandb::setup(storage, &good_folder, &good), wandb::setup(storage, &folder, &failed));
    let mut comparison = Comparison::of(good_folder, &before, &after, &(None..=None), &job.faults[0].frames);
    comparison.add_arguments(&good.args, &failed.args);
    Some(comparison)
}
