//! The entry point: evidence, then attribution, then the checks, then the report.

use std::cell::{LazyCell, OnceCell};

use crate::attribution::{self, Attribution, Job, Log};
use crate::conclusion::Conclusion;
use crate::report::{Incident, JobCourse, Report, history, wording};
use crate::{checks, suppress};
use std::path::Path;
use std::sync::Arc;

use crate::evidence::environment::Versions;
use crate::evidence::launches;
use crate::inputs::Inputs;
use crate::investigation::{Diagnosis, Investigation, Location};

pub fn analyse(inputs: Inputs<'_>, logs: &[Log], one_job: bool) -> Report {
    let mut report = join(inputs, &attribution::attribute(logs, one_job, inputs.catalogue, inputs.storage));
    report.notices.extend(inputs.sources.notices(inputs.checked_paths));
    report
}

/// The second half of [`analyse`], for a caller that keeps the attribution while only the source changes.
pub fn join(inputs: Inputs<'_>, attribution: &Attribution) -> Report {
    let logged = attribution.jobs.iter().find_map(|job| job.torch_version.as_deref());
    let versions = Versions::installed_in(inputs.roots, inputs.environments, inputs.storage).as_logged(logged, &[]);
    let (source, watched) = (OnceCell::new(), checks::watched_calls());
    let workspace = Investigation::of_source(inputs, &source, &watched, versions);
    let has_faults = attribution.jobs.iter().any(|job| !job.faults.is_empty());
    let in_source =
        if has_faults || !inputs.checked_paths.is_empty() { checks::diagnose(&workspace) } else { Vec::new() };

    let (mut incidents, mut reported) = (Vec::new(), Vec::new());
    for job in &attribution.jobs {
        for fault in &job.faults {
            incidents.extend(logged_incident(&workspace.of_fault(job, fault), &in_source, &mut reported));
        }
    }
    incidents.extend(source_incidents(&workspace, in_source, &reported));
    incidents.retain(|incident| !inputs.ignored_rules.contains(&incident.rule));
    let mut notices = attribution.notices.clone();
    notices.extend(source.get().into_iter().flat_map(|source| source.budget_notices(inputs.checked_paths)));
    notices.extend(launches::notices(inputs));
    let course =
        |job: &Job| JobCourse { name: job.name.clone(), outcome: job.outcome, curves: Arc::clone(&job.curves) };
    Report { incidents, notices, jobs: attribution.jobs.iter().map(course).collect() }
}

/// `reported` are the diagnoses that an incident already carries.
fn logged_incident(
    investigation: &Investigation<'_>,
    in_source: &[Diagnosis],
    reported: &mut Vec<Diagnosis>,
) -> Option<Incident> {
    let failure = investigation.failure.as_ref()?;
    let mut conclusion = Conclusion::of_failure(failure, investigation, in_source);
    let is_new = |diagnosis: &Diagnosis| !reported.iter().any(|other| other.is_same_fault(diagnosis));
    let is_still_proven =
        conclusion.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.is_proven() && is_new(diagnosis));
    // The jobs of a sweep repeat one diagnosis, and each that is kept is compared with all that follow.
    let is_repeat = |it: &&Diagnosis| reported.iter().any(|other| other.is_same_fault(it) && other.marks == it.marks);
    let kept = conclusion.diagnosis.as_ref().filter(|diagnosis| !is_repeat(diagnosis)).cloned();
    reported.extend(kept);
    if history::is_outdated(failure.job, is_still_proven) {
        conclusion.marks.clear();
        conclusion.rule_fixes.clear();
        conclusion.diagnosis.iter_mut().for_each(|diagnosis| diagnosis.fixes.clear());
    }
    if !history::is_over(failure.job, is_still_proven) {
        conclusion.examine_checkpoint(investigation);
    }
    let mut incident = wording::incident(conclusion, investigation);
    history::add_later_runs(&mut incident, failure.job, is_still_proven, investigation.inputs.working_directory);
    Some(incident)
}

/// A failure that marks a flag or a key has said what is wrong with it.
fn marks_anchor_of(reported: &Diagnosis, finding: &Diagnosis) -> bool {
    let is_anchor = |mark: &Location| mark.file.path == finding.anchor.file.path && mark.range == finding.anchor.range;
    finding.load.is_none() && finding.save.is_none() && reported.marks.iter().any(is_anchor)
}

fn source_incidents(
    workspace: &Investigation<'_>,
    mut diagnoses: Vec<Diagnosis>,
    reported: &[Diagnosis],
) -> Vec<Incident> {
    if diagnoses.is_empty() {
        return Vec::new();
    }
    let is_named = |path: &Path| workspace.inputs.is_checked(path);
    let files_run = LazyCell::new(|| workspace.source().files_run_by(&workspace.inputs.sources.project, is_named));
    diagnoses.retain(|diagnosis| {
        diagnosis.marks.iter().any(|mark| is_named(&mark.file.path) || files_run.contains(mark.file.path.as_path()))
            && !reported.iter().any(|other| other.is_same_fault(diagnosis) || marks_anchor_of(other, diagnosis))
            && !suppress::is_ignored(diagnosis.rule.as_str(), &diagnosis.marks)
    });
    diagnoses
        .sort_by(|a, b| (&a.anchor.file.path, a.anchor.range.start).cmp(&(&b.anchor.file.path, b.anchor.range.start)));
    let incident = |diagnosis| {
        let mut conclusion = Conclusion::of_source(diagnosis, workspace);
        conclusion.examine_checkpoint(workspace);
        wording::incident(conclusion, workspace)
    };
    diagnoses.into_iter().map(incident).collect()
}
