//! The tool `list_jobs`: one line for each job.

use std::path::Path;

use firstfault_engine::attribution::{Job, Outcome};

use super::place::Place;
use crate::one_shot::Request;
use crate::render::redaction::redact;
use crate::render::wording::{self, count};
use crate::render::{display_path, text};

const MOST_JOBS: usize = 30;

pub fn answer(path: Option<&str>) -> anyhow::Result<String> {
    let place = Place::of(path)?;
    let mut request = Request::new(&place.path, &place.folder);
    request.add_path(&place.path);
    let (jobs, unread) = request.jobs();

    let failed = jobs.iter().filter(|job| job.outcome == Outcome::Failed).count();
    let mut page =
        format!("{}, of which {failed} failed. Newest first.\n{}\n\n", count(jobs.len(), "job"), place.note());
    page.extend(jobs.iter().take(MOST_JOBS).map(|job| line(job, &place.folder)));
    if jobs.len() > MOST_JOBS {
        page += &format!("- and {} older\n", jobs.len() - MOST_JOBS);
    }
    Ok(page + &text::notices(&unread, &place.folder))
}

fn line(job: &Job, folder: &Path) -> String {
    let state = match job.outcome {
        Outcome::Failed => "failed",
        Outcome::Succeeded => "succeeded",
        Outcome::Stopped => "stopped by the user",
        Outcome::Open => "running, or ended without saying so",
        Outcome::Unknown => "ended, and nothing shows how",
    };
    // Redacted first: a secret that was cut short would no longer be recognised.
    let quoted = |text: &str| wording::excerpt(&redact(text.lines().next().unwrap_or_default()));
    let mut line = format!("- {}: {state}", display_path(&job.name, folder));
    line.extend(job.command.as_ref().map(|command| format!("; command: {}", quoted(command))));
    if let Some(rerun) = job.rerun.as_ref().filter(|rerun| rerun.doubt.is_none()) {
        line += &format!("; since run again as {}", display_path(&rerun.job, folder));
    }
    if let Some(fault) = job.faults.first() {
        let who = wording::on_ranks(&fault.root.ranks);
        let (severity, rule) = (wording::severity(fault.severity), &fault.explanation.rule.id);
        line += &format!("; {severity}[{rule}]{who}: {}", quoted(&fault.root.text));
    }
    line + "\n"
}
