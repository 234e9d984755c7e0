//! `--stop-on`: diagnoses the output as it grows, and ends the job on a verdict that the user named.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use firstfault_engine::attribution::{Fault, Root, RunInfo};
use firstfault_engine::catalogue::{Catalogue, RuleId};
use firstfault_engine::curves::is_curve_rule;
use firstfault_engine::evidence::logs::STOP_MARK;
use firstfault_engine::report::Severity;

use super::job::Job;
use super::transcript::Transcript;
use super::verdict::Evidence;
use crate::render::{self, text};
use crate::threads::{self, lock};

/// As if SIGTERM had ended the job.
pub const EXIT_CODE: u8 = 143;
const POLL: Duration = Duration::from_millis(250);
/// The analysis rests this many times as long as it has worked.
const REST: u32 = 10;
/// Time for a job to show that it handled an exception, and for the other ranks to print theirs.
const SETTLING: Duration = Duration::from_secs(3);

pub struct StopOn {
    rules: Vec<String>,
    catalogue: Arc<Catalogue>,
}

/// Says whether the job was ended. Its lock is held while that goes on.
#[derive(Clone, Default)]
pub struct Stopper(Arc<Mutex<bool>>);

impl Stopper {
    /// Until the last of the job's processes is gone, if they are being ended.
    pub fn wait(&self) {
        self.has_stopped();
    }

    pub fn has_stopped(&self) -> bool {
        *lock(&self.0)
    }
}

/// The verdict on the log so far.
#[derive(Default)]
struct Standing {
    /// The rule and line of each fault in the log.
    faults: Vec<(String, u64)>,
    /// The named rule that one of them has, and when to act on it.
    due: Option<(String, Instant)>,
}

impl StopOn {
    pub fn new(rules: Vec<String>, catalogue: &Arc<Catalogue>) -> anyhow::Result<Self> {
        for id in &rules {
            crate::commands::rules::find(catalogue, id).context("--stop-on")?;
        }
        if !rules.is_empty() && !cfg!(target_os = "linux") {
            bail!("--stop-on works only on Linux");
        }
        Ok(Self { rules, catalogue: Arc::clone(catalogue) })
    }

    pub fn watch(self, job: &Arc<Job>, transcript: &Arc<Transcript>, run: &RunInfo, directory: &Path) -> Stopper {
        let stopper = Stopper::default();
        if self.rules.is_empty() {
            return stopper;
        }
        let (job, transcript, has_stopped) = (Arc::clone(job), Arc::clone(transcript), Arc::clone(&stopper.0));
        let (run, directory) = (run.clone(), directory.to_owned());
        let watching = threads::spawn("stop-on", move || {
            let Some(rule) = self.await_verdict(&job, &transcript, &run, &directory) else { return };
            let mut has_stopped = lock(&has_stopped);
            if !job.has_ended() {
                *has_stopped = true;
                transcript.insert(&format!("{STOP_MARK}{rule}\n"));
                render::tell(&format!("\n{}", text::labelled("firstfault", &format!("{rule}: ending the job"))));
                job.end();
            }
        });
        if let Err(error) = watching {
            render::tell(&text::labelled("note", &format!("--stop-on will not act: {error}")));
        }
        stopper
    }

    fn await_verdict(&self, job: &Job, transcript: &Transcript, run: &RunInfo, directory: &Path) -> Option<String> {
        let (mut standing, mut judged_bytes) = (Standing::default(), 0);
        while !job.has_ended() {
            let (began, bytes) = (Instant::now(), transcript.bytes_so_far());
            if bytes != judged_bytes {
                let (working_directory, catalogue) = (directory.to_owned(), Arc::clone(&self.catalogue));
                let evidence = Evidence { working_directory, catalogue, log: transcript.snapshot(run), folder: None };
                (standing, judged_bytes) = (self.judge(&evidence, standing), bytes);
            }
            if let Some((rule, _)) = standing.due.take_if(|(_, due)| *due <= Instant::now()) {
                return Some(rule);
            }
            thread::sleep((began.elapsed() * REST).clamp(POLL, SETTLING));
        }
        None
    }

    fn judge(&self, evidence: &Evidence, earlier: Standing) -> Standing {
        let all = evidence.faults();
        let faults: Vec<&Fault> = all.iter().filter(|it| is_sure(it) && !is_mere_look(it)).collect();
        let marks = Vec::from_iter(faults.iter().map(|fault| (fault.explanation.rule.id.clone(), fault.root.line)));
        if marks == earlier.faults {
            return earlier;
        }
        let named = marks.iter().map(|(rule, _)| rule).find(|rule| self.rules.contains(rule)).cloned();
        // The source may give a fault a more exact rule.
        let named = named.or_else(|| {
            let incidents = (!faults.is_empty()).then(|| evidence.diagnose(1, || {}).ok())??.report.incidents;
            let is_marked = |root: &Root| marks.iter().any(|(_, line)| *line == root.line);
            let standing = incidents.into_iter().filter(|it| it.root.as_ref().is_some_and(is_marked));
            standing.map(|incident| incident.rule).find(|rule| self.rules.contains(rule))
        });
        let wait = if faults.iter().any(|fault| fault.exception.is_some()) { SETTLING } else { Duration::ZERO };
        Standing { faults: marks, due: named.map(|rule| (rule, Instant::now() + wait)) }
    }
}

/// A curve's fault that is milder than its rule is still in doubt, as a loss is after two readings of NaN.
fn is_sure(fault: &Fault) -> bool {
    let mildest =
        if fault.matched.is_some_and(is_curve_rule) { fault.explanation.rule.severity } else { Severity::Warning };
    fault.severity <= mildest
}

/// Stacks that were asked for, of a job that had not fallen silent. To look at a job must never end it.
fn is_mere_look(fault: &Fault) -> bool {
    fault.matched == Some(RuleId::JobHung) && !fault.explanation.values.contains_key("silence")
}
