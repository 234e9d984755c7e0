//! Decides when a followed job deserves the user's attention: once when it goes wrong, once when it fails, and once
//! when it falls silent.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use firstfault_engine::attribution::Outcome;
use firstfault_engine::report::Severity;

use super::analysis::Analysis;
use super::jobs::{JobSummary, QuietFault};
use super::logs::Logs;

/// Time for the other ranks to print, and for a job to show that it survived an error.
const SETTLING: Duration = Duration::from_secs(2);
/// The tasks of an array often die together of one bug, which is worth one alert.
const REPEAT_WINDOW: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub enum Alert {
    Failed {
        job: PathBuf,
        /// Set for a fault that raised no error, such as a loss of NaN.
        rule: Option<String>,
    },
    Silent {
        job: PathBuf,
        quiet_for: Duration,
    },
    /// A silent job has printed again, or has ended.
    Resumed,
}

impl Alert {
    pub fn silence(job: &str, quiet_for: Duration) -> String {
        format!("{job} was printing steadily and has been silent for {:#}.", indicatif::HumanDuration(quiet_for))
    }

    /// With the advice for a job that may be on another machine.
    pub fn silence_message(job: &str, quiet_for: Duration) -> String {
        format!(
            "{} If it has not finished, it may be hung: `firstfault stacks` on its node shows where each rank waits.",
            Self::silence(job, quiet_for)
        )
    }
}

/// What is known of one job's faults that raised no error.
#[derive(Default)]
struct QuietFaults {
    /// As the last analysis gave it.
    standing: Option<QuietFault>,
    due: Option<Instant>,
    /// A curve near a rule's threshold may cross it many times.
    announced: HashSet<String>,
}

pub struct Alerts {
    /// When each failed job is to be announced. `None` once it was, and for one that had failed before we looked.
    failed: HashMap<PathBuf, Option<Instant>>,
    quiet_faults: HashMap<PathBuf, QuietFaults>,
    /// The messages or rules of the failures that were announced lately.
    recent: HashMap<String, Instant>,
    silent: HashSet<PathBuf>,
    /// The silent jobs that the user has dismissed, until they print again.
    hushed: HashSet<PathBuf>,
    /// When jobs were last checked for silence, and the soonest that one could then fall silent.
    silence_checked: Instant,
    silence_due: Option<Instant>,
}

impl Alerts {
    pub fn new() -> Self {
        let (failed, quiet_faults, recent, silent, hushed, silence_due) = Default::default();
        Self { failed, quiet_faults, recent, silent, hushed, silence_checked: Instant::now(), silence_due }
    }

    pub fn observe(&mut self, analysis: &Analysis, logs: &Logs) {
        let is_live = |job: &JobSummary| job.logs.iter().any(|log| logs.pace(log).is_some());
        let due = |job: &JobSummary| {
            is_live(job).then(|| Instant::now() + if job.has_ended() { Duration::ZERO } else { SETTLING })
        };
        let has_failed = |job: &&JobSummary| job.outcome == Outcome::Failed && job.quiet_fault.is_none();
        let failed = analysis.jobs.iter().filter(has_failed).map(|job| {
            (job.name.clone(), self.failed.get(&job.name).map_or(due(job), |earlier| (*earlier).min(due(job))))
        });
        self.failed = failed.collect();

        let mut earlier = std::mem::take(&mut self.quiet_faults);
        for job in &analysis.jobs {
            let known = earlier.remove(&job.name).or_else(|| job.quiet_fault.as_ref().map(|_| QuietFaults::default()));
            let Some(mut faults) = known else { continue };
            // A loss that explodes and then turns NaN is one fault.
            let was_lost = faults.standing.as_ref().is_some_and(|fault| fault.severity == Severity::Error);
            if !was_lost && faults.standing != job.quiet_fault {
                faults.due = due(job);
            }
            // A job that went on may hang anew.
            if let (Some(QuietFault { rule, is_hang: true, .. }), None) = (&faults.standing, &job.quiet_fault) {
                faults.announced.remove(rule);
            }
            faults.standing.clone_from(&job.quiet_fault);
            faults.due = faults.due.filter(|_| faults.standing.is_some());
            self.quiet_faults.insert(job.name.clone(), faults);
        }
    }

    /// A log that starts over holds a new job.
    pub fn forget(&mut self, job: &Path) {
        self.failed.remove(job);
        self.quiet_faults.remove(job);
    }

    pub fn is_silent(&self, job: &Path) -> bool {
        self.silent.contains(job) && !self.hushed.contains(job)
    }

    pub fn hush(&mut self, job: &Path) {
        self.hushed.extend(self.silent.get(job).cloned());
    }

    /// The alerts that are due, and when to ask again.
    pub fn take_due(
        &mut self,
        analysis: &Analysis,
        logs: &Logs,
        shortest_silence: Option<Duration>,
    ) -> (Vec<Alert>, Option<Instant>) {
        let now = Instant::now();
        let mut alerts = Vec::new();
        self.recent.retain(|_, announced| now - *announced < REPEAT_WINDOW);
        for (job, due) in &mut self.failed {
            if due.take_if(|due| *due <= now).is_some()
                && let Some(failure) = analysis.job(job).and_then(|job| job.failure.as_ref())
                && self.recent.insert(failure.text.clone(), now).is_none()
            {
                alerts.push(Alert::Failed { job: job.clone(), rule: None });
            }
        }
        for (job, faults) in &mut self.quiet_faults {
            if faults.due.take_if(|due| *due <= now).is_some()
                && let Some(fault) = &faults.standing
                && faults.announced.insert(fault.rule.clone())
                && self.recent.insert(fault.rule.clone(), now).is_none()
            {
                alerts.push(Alert::Failed { job: job.clone(), rule: Some(fault.rule.clone()) });
            }
        }
        let is_due = self.next_silence_check(shortest_silence).is_some_and(|check| check <= now);
        if is_due || !self.silent.is_empty() {
            // The silence of a job that is known to hang is no news.
            let is_hung = |job: &JobSummary| job.quiet_fault.as_ref().is_some_and(|fault| fault.is_hang);
            let is_running = |job: &&JobSummary| job.outcome == Outcome::Open && !job.has_ended() && !is_hung(job);
            alerts.extend(self.check_silence(analysis.jobs.iter().filter(is_running), logs, shortest_silence));
        }
        let waiting = self.failed.values().copied().chain(self.quiet_faults.values().map(|faults| faults.due));
        (alerts, waiting.flatten().chain(self.next_silence_check(shortest_silence)).min())
    }

    /// A check walks every job, and what is written after one cannot have fallen silent before `shortest` has passed.
    fn next_silence_check(&self, shortest: Option<Duration>) -> Option<Instant> {
        let routine = self.silence_checked + shortest?;
        Some(self.silence_due.map_or(routine, |due| due.min(routine)))
    }

    fn check_silence<'a>(
        &mut self,
        running: impl Iterator<Item = &'a JobSummary>,
        logs: &Logs,
        shortest: Option<Duration>,
    ) -> Vec<Alert> {
        let now = Instant::now();
        let (mut alerts, mut deadlines) = (Vec::new(), Vec::new());
        let mut were_silent = std::mem::take(&mut self.silent);
        for job in running {
            let paces = || job.logs.iter().filter_map(|log| logs.pace(log));
            let has_steps = job.is_stream() && job.curves.latest.is_some();
            let patience = paces().filter_map(|pace| pace.patience(shortest?, has_steps)).min();
            let Some((last, patience)) = paces().map(|pace| pace.last_write()).max().zip(patience) else { continue };
            if now - last < patience {
                deadlines.push(last + patience);
                continue;
            }
            self.silent.insert(job.name.clone());
            if !were_silent.remove(&job.name) {
                alerts.push(Alert::Silent { job: job.name.clone(), quiet_for: now - last });
            }
        }
        (self.silence_checked, self.silence_due) = (now, deadlines.into_iter().min());
        self.hushed.retain(|job| self.silent.contains(job));
        alerts.extend((!were_silent.is_empty()).then_some(Alert::Resumed));
        alerts
    }
}
