//! Groups logs into jobs, and decides which failure of each job came first. `docs/attribution.md` gives the reasoning.
//!
//! For each job, `attempts` cuts its logs at restarts, and `rank_map` turns every writer's numbers into global ranks.
//! `observed` gathers one attempt's errors and exits. `first_fault` picks the cause among them, and falls back on `inference`
//! when all are collateral. `fault` gathers all that followed from it. `silent` adds what only the curves show,
//! in the logs or in the files `beside` them, and `hang` what the stacks of the living job show.
//!
//! Then the jobs are set beside each other. `executions` joins the `views` of one run and orders them by `period`, and
//! `history` finds the later run of the same `program` that ends each failure. `last_good` finds the earlier one that passed.

mod attempts;
mod beside;
mod elimination;
mod event;
mod executions;
mod fault;
mod first_fault;
mod flight_recorder;
mod grouping;
mod hang;
mod history;
mod inference;
mod interrupt;
mod joining;
mod last_good;
mod names;
mod observed;
mod parting;
mod period;
mod program;
mod rank_map;
mod run_info;
mod silence;
mod silent;
mod stall;
mod stop;
mod views;
mod wording;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use firstfault_checkpoint::Storage;
use firstfault_logs::MOST_BYTES_KEPT;

use crate::catalogue::{Catalogue, Explanation, RuleId};
use crate::curves::Curves;
use crate::evidence::logs::{Fact, LogSummary};
use crate::evidence::runs::Comparison;
use crate::terms::{Notice, Severity};
use attempts::Attempt;
use flight_recorder::Dumps;
use grouping::Member;
use observed::Observed;
use rank_map::RankMap;

pub use firstfault_logs::{Activity, DUMP_MARK, Dump, Frame, Stack};
pub use hang::Whereabouts;
pub use history::{Doubt, Rerun, RerunResult};
pub use run_info::{Lull, Purpose, RunInfo};

/// Global ranks.
type RankSet = BTreeSet<u32>;

/// One scanned log.
#[derive(Clone, Debug)]
pub struct Log {
    /// Absolute, or a name such as `-` for a stream.
    pub path: PathBuf,
    pub modified: Option<SystemTime>,
    /// When the file was made, where the file system says.
    pub created: Option<SystemTime>,
    pub summary: Arc<LogSummary>,
    /// Known for terminal output and recorded runs.
    pub run: Option<RunInfo>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Failed,
    /// Exited 0, or its log says that it finished.
    Succeeded,
    /// The user ended it, and nothing was wrong with it.
    Stopped,
    /// Shows no failure and no sign of having ended.
    Open,
    /// Has ended, and nothing shows how.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Job {
    /// The path of the main log.
    pub name: PathBuf,
    /// Those of its other views too, such as a terminal and the file behind `tee`.
    pub logs: Vec<PathBuf>,
    pub outcome: Outcome,
    /// Known for terminal output and recorded runs.
    pub run: Option<RunInfo>,
    pub rerun: Option<Rerun>,
    /// For a failure that stands, what changed since its program last passed.
    pub since_last_good: Option<Arc<Comparison>>,
    /// It runs a program that failed before, and further steps of it would end that failure.
    pub is_retrying: bool,
    /// The working folder, when it is known.
    pub directory: Option<PathBuf>,
    /// As the log gives it, such as `2.4.1+cu121`.
    pub torch_version: Option<String>,
    /// The command line, where it was recorded or the log shows it.
    pub command: Option<String>,
    /// The Python file that was launched, as the command or the log spells it.
    pub script: Option<String>,
    /// The one that ended the job comes first.
    pub faults: Vec<Fault>,
    pub curves: Arc<Curves>,
    /// Those of the last run of its program that passed.
    pub last_good_curves: Option<Arc<Curves>>,
}

/// A fault as the logs alone show it. The checks take it further, and the report puts it into words.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The rule whose pattern matched the message. Its reader may have handed `explanation` to a more exact one.
    pub matched: Option<RuleId>,
    pub explanation: Explanation,
    pub severity: Severity,
    /// Its `text` is the whole message, as `Type: message`, without prefixes or colour.
    pub root: Root,
    /// The exception's class, as the log spells it.
    pub exception: Option<String>,
    pub collateral: Vec<Collateral>,
    pub world_size: Option<u32>,
    /// The line of the last step that the root's log reports before it.
    pub last_step: Option<u64>,
    /// Where it happened, outermost first, library frames included.
    pub frames: Vec<Frame>,
}

/// The initiating error's message in a log. Lines count from 1, and only `\n` ends one.
#[derive(Clone, Debug, PartialEq)]
pub struct Root {
    pub path: PathBuf,
    pub line: u64,
    pub end_line: u64,
    pub text: String,
    /// Global ranks, sorted. Empty when unknown.
    pub ranks: Vec<u32>,
    pub hosts: Vec<String>,
    /// Set when the message is not the culprit's own, but that of a rank which waited for it.
    pub witness: Option<Witness>,
}

/// The ranks whose error stands in for the culprit's.
#[derive(Clone, Debug, PartialEq)]
pub struct Witness {
    /// Empty when the line does not say whose it is.
    pub ranks: Vec<u32>,
    /// Otherwise they lost their connection.
    pub has_timed_out: bool,
}

impl Root {
    pub fn headline(&self) -> &str {
        self.text.lines().next().unwrap_or_default()
    }
}

/// Errors that only follow from the root, folded by rule. `path` and `line` give the first.
#[derive(Clone, Debug, PartialEq)]
pub struct Collateral {
    pub rule: String,
    pub ranks: Vec<u32>,
    pub path: PathBuf,
    pub line: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Attribution {
    /// Newest first.
    pub jobs: Vec<Job>,
    pub notices: Vec<Notice>,
}

/// `storage` serves the Flight Recorder dumps beside the logs.
pub fn attribute(logs: &[Log], one_job: bool, catalogue: &Catalogue, storage: &dyn Storage) -> Attribution {
    let mut notices: Vec<Notice> = logs.iter().flat_map(limit_notices).collect();
    let mut dumps = Dumps::new(storage, &mut notices);
    let groups = grouping::jobs(logs, one_job);
    let mut executions = executions::newest_first(groups, |members| diagnose(members, catalogue, &mut dumps));
    beside::add_curves(&mut executions, logs, catalogue, storage);
    let mut jobs = history::mark_reruns(executions, storage);
    last_good::compare(&mut jobs, storage);
    notices.extend(jobs.iter().filter_map(cut_off_notice));
    notices.extend(logs.iter().filter_map(|log| joining::notice(log, &jobs)));
    notices.extend(logs.iter().filter_map(hang::notice));
    Attribution { jobs, notices }
}

fn diagnose(members: &[Member<'_>], catalogue: &Catalogue, dumps: &mut Dumps<'_>) -> Job {
    let rank_map = RankMap::new(members);
    let attempts = attempts::split(members);
    let (last, earlier) = attempts.split_first().expect("a job has an attempt");
    let observed = Observed::new(last, &rank_map);
    let mut first_fault = hang::explain(&observed, first_fault::find(&observed, dumps));
    let was_interrupted = first_fault.take_if(|fault| interrupt::is_plain(fault)).is_some();
    let failure = first_fault.map(|first_fault| fault::failure(&observed, first_fault, catalogue));
    let run = members.iter().find_map(|member| member.log.run.as_ref());
    let stopped_on = members.iter().find_map(|member| member.summary().stopped_on.as_deref());
    let outcome = match (&failure, observed.has_finished()) {
        (Some(_), _) => Outcome::Failed,
        (None, _) if stopped_on.is_some() => Outcome::Failed,
        (None, _) if was_interrupted || observed.exit_code() == Some(interrupt::EXIT_CODE) => Outcome::Stopped,
        (None, _) if observed.exit_code().is_some_and(|code| code != 0) => Outcome::Failed,
        (None, true) => Outcome::Succeeded,
        (None, false) if run.is_some_and(RunInfo::has_ended) => Outcome::Unknown,
        (None, false) => Outcome::Open,
    };

    let mut faults = failure.map_or_else(|| fault::survived(&observed, catalogue), |failure| vec![failure]);
    if outcome == Outcome::Open || stopped_on.is_some() && faults.iter().all(|it| it.severity != Severity::Error) {
        faults.extend(hang::while_running(&observed, catalogue));
    }
    faults.extend(earlier.iter().filter_map(|attempt| earlier_failure(attempt, outcome, &rank_map, catalogue)));
    faults.sort_by_key(|fault| fault.severity);

    let name = grouping::main_log(members).path.clone();
    let last_fact = |pick: fn(&Fact) -> Option<&String>| {
        members
            .iter()
            .find_map(|member| member.summary().facts.iter().rev().find_map(|noted| pick(&noted.fact)))
            .cloned()
    };
    let command = (run.map(|run| run.command.clone()).filter(|command| !command.is_empty()))
        .or_else(|| last_fact(|fact| if let Fact::Command(command) = fact { Some(command) } else { None }));
    let script = (last_fact(|fact| if let Fact::Script(script) = fact { Some(script) } else { None }))
        .or_else(|| program::script(command.as_deref(), &faults));
    let mut job = Job {
        name,
        logs: members.iter().map(|member| member.log.path.clone()).collect(),
        outcome,
        run: run.cloned(),
        rerun: None,
        since_last_good: None,
        is_retrying: false,
        directory: run.and_then(|run| run.directory.clone()),
        torch_version: last_fact(|fact| if let Fact::TorchVersion(version) = fact { Some(version) } else { None }),
        command,
        script,
        faults,
        curves: Arc::default(),
        last_good_curves: None,
    };
    let logs = members
        .iter()
        .enumerate()
        .filter(|(_, member)| !member.summary().is_fragment || member.summary().errors.is_empty());
    let sources = logs.map(|(index, it)| silent::Source {
        path: &it.log.path,
        curves: &it.summary().curves,
        member: Some((index, it)),
    });
    silent::add_curves(&mut job, &Vec::from_iter(sources), &rank_map, catalogue);
    put_stop_first(&mut job.faults, stopped_on);
    job
}

/// The verdict on which `run --stop-on` ended a job is that job's failure, however mild it was.
fn put_stop_first(faults: &mut [Fault], rule: Option<&str>) {
    if let Some(index) = faults.iter().position(|fault| Some(fault.explanation.rule.id.as_str()) == rule) {
        faults[..=index].rotate_right(1);
        faults[0].severity = Severity::Error;
        faults[0].explanation.evidence.push("`firstfault run --stop-on` ended the job on this verdict".to_owned());
    }
}

fn earlier_failure(
    attempt: &Attempt<'_>,
    outcome: Outcome,
    rank_map: &RankMap,
    catalogue: &Catalogue,
) -> Option<Fault> {
    let observed = Observed::new(attempt, rank_map);
    let first_fault = hang::explain(&observed, first_fault::find(&observed, &mut Dumps::none()));
    let first_fault = first_fault.filter(|it| !interrupt::is_plain(it))?;
    let mut fault = fault::failure(&observed, first_fault, catalogue);
    // What follows a launcher that gave up may be the script's next command, and no second try.
    let may_stand = attempt.gave_up && matches!(outcome, Outcome::Open | Outcome::Unknown);
    fault.severity = if may_stand { Severity::Warning } else { Severity::Info };
    fault.explanation.evidence.insert(0, "this ended an earlier attempt, and the log goes on after it".to_owned());
    Some(fault)
}

impl Log {
    /// Why the file says nothing about a job, if its form was not understood. A run's output is whatever it is.
    pub fn why_unread(&self) -> Option<String> {
        let why = self.summary.unreadable.filter(|_| self.run.is_none())?;
        Some(format!("not read as a log: {why}"))
    }
}

/// A record that `run` could not close, because it was killed.
fn cut_off_notice(job: &Job) -> Option<Notice> {
    let run = job.run.as_ref()?;
    if job.outcome != Outcome::Unknown || run.is_from_terminal || run.exit_code.is_some() {
        return None;
    }
    let message = format!("`firstfault run` was killed, so how `{}` ended is unknown", run.command);
    Some(Notice { path: job.name.clone(), message })
}

fn limit_notices(log: &Log) -> Vec<Notice> {
    let LogSummary { cut_lines, forgotten, .. } = &*log.summary;
    let cut = cut_lines.iter().min().map(|line| {
        format!("the text at line {line} is longer than {} MiB, so its middle was dropped", MOST_BYTES_KEPT >> 20)
    });
    let forgotten = (*forgotten > 0)
        .then(|| format!("too many different errors to keep: {forgotten} between the first and the last were dropped"));
    cut.into_iter()
        .chain(forgotten)
        .chain(log.why_unread())
        .map(|message| Notice { path: log.path.clone(), message })
        .collect()
}
