//! Groups logs into jobs, and decides which failure of each job came first. `docs/attribution.md` gives the reasoning.
//!
//! For each job, `attempts` cuts its logs at restarts, and `roster` turns every writer's numbers into global ranks.
//! `case` gathers one attempt's errors and exits. `verdict` picks the cause among them, and falls back on `inference`
//! when all are collateral. `fault` puts the verdict into words.

mod attempts;
mod case;
mod elimination;
mod event;
mod fault;
mod flight_recorder;
mod grouping;
mod history;
mod inference;
mod names;
mod roster;
mod stall;
mod stop;
mod verdict;
mod wording;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use firstfault_checkpoint::Storage;
use firstfault_logs::MOST_BYTES_KEPT;

use crate::report::{Incident, Notice, Severity};
use crate::rules::{Captures, Catalogue};
use crate::scan::{Fact, Findings};
use attempts::Attempt;
use case::Case;
use flight_recorder::Dumps;
use grouping::Member;
use roster::Roster;

pub use firstfault_logs::Frame;

/// Global ranks.
type Ranks = BTreeSet<u32>;

/// One scanned log.
#[derive(Clone, Debug)]
pub struct Log {
    /// Absolute, or a name such as `-` for a stream.
    pub path: PathBuf,
    pub modified: Option<SystemTime>,
    pub findings: Arc<Findings>,
    /// Known for terminal output and recorded runs.
    pub run: Option<RunInfo>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunInfo {
    pub command: String,
    pub directory: Option<PathBuf>,
    /// `None` while it runs, or when it was not reported.
    pub exit_code: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Failed,
    /// Exited 0, or its log says that it finished.
    Succeeded,
    /// Shows no failure and no sign of having ended.
    Open,
}

#[derive(Clone, Debug)]
pub struct Job {
    /// The path of the main log.
    pub name: PathBuf,
    pub logs: Vec<PathBuf>,
    pub outcome: Outcome,
    /// A newer run of the same program exists, so this job no longer marks the source.
    pub superseded: bool,
    /// The name of the newest such run.
    pub superseded_by: Option<PathBuf>,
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
}

/// An incident as the logs alone show it, with what linking needs to take it further.
#[derive(Clone, Debug)]
pub struct Fault {
    pub incident: Incident,
    /// The whole message, as `Type: message`, without prefixes or colour.
    pub message: String,
    pub captures: Captures,
    /// Where it happened, outermost first, library frames included.
    pub frames: Vec<Frame>,
    /// The messages of the warnings that led up to it, such as a report of the keys that a load missed.
    pub warnings: Vec<String>,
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
    let mut groups = grouping::jobs(logs, one_job);
    groups.sort_by_cached_key(|members| history::age(members));
    let mut dumps = Dumps::new(storage, &mut notices);
    let mut jobs: Vec<Job> = groups.iter().map(|members| diagnose(members, catalogue, &mut dumps)).collect();
    history::mark_superseded(&mut jobs);
    Attribution { jobs, notices }
}

fn diagnose(members: &[Member<'_>], catalogue: &Catalogue, dumps: &mut Dumps<'_>) -> Job {
    let roster = Roster::new(members);
    let attempts = attempts::split(members);
    let (last, earlier) = attempts.split_first().expect("a job has an attempt");
    let case = Case::new(last, &roster);
    let failure = verdict::reach(&case, dumps).map(|verdict| fault::failure(&case, verdict, catalogue));
    let outcome = match (&failure, case.has_finished()) {
        (Some(_), _) => Outcome::Failed,
        (None, _) if case.exit_code().is_some_and(|code| code != 0) => Outcome::Failed,
        (None, true) => Outcome::Succeeded,
        (None, false) => Outcome::Open,
    };

    let mut faults = failure.map_or_else(|| fault::survived(&case, catalogue), |failure| vec![failure]);
    faults.extend(earlier.iter().filter_map(|attempt| earlier_failure(attempt, outcome, &roster, catalogue)));
    faults.sort_by_key(|fault| fault.incident.severity);

    let name = grouping::main_log(members).path.clone();
    for fault in &mut faults {
        fault.incident.job = Some(name.clone());
    }
    let run = members.iter().find_map(|member| member.log.run.as_ref());
    let last_fact = |pick: fn(&Fact) -> Option<&String>| {
        members
            .iter()
            .find_map(|member| member.findings().facts.iter().rev().find_map(|noted| pick(&noted.fact)))
            .cloned()
    };
    let command = (run.map(|run| run.command.clone()).filter(|command| !command.is_empty()))
        .or_else(|| last_fact(|fact| if let Fact::Command(command) = fact { Some(command) } else { None }));
    let script = (last_fact(|fact| if let Fact::Script(script) = fact { Some(script) } else { None }))
        .or_else(|| history::script(command.as_deref(), &faults));
    Job {
        name,
        logs: members.iter().map(|member| member.log.path.clone()).collect(),
        outcome,
        superseded: false,
        superseded_by: None,
        directory: run.and_then(|run| run.directory.clone()),
        torch_version: last_fact(|fact| if let Fact::TorchVersion(version) = fact { Some(version) } else { None }),
        command,
        script,
        faults,
    }
}

fn earlier_failure(attempt: &Attempt<'_>, outcome: Outcome, roster: &Roster, catalogue: &Catalogue) -> Option<Fault> {
    let case = Case::new(attempt, roster);
    let mut fault = fault::failure(&case, verdict::reach(&case, &mut Dumps::none())?, catalogue);
    // What follows a launcher that gave up may be the script's next command, and no second try.
    let may_stand = attempt.gave_up && outcome == Outcome::Open;
    fault.incident.severity = if may_stand { Severity::Warning } else { Severity::Info };
    fault.incident.evidence.insert(0, "this ended an earlier attempt, and the log goes on after it".to_owned());
    Some(fault)
}

fn limit_notices(log: &Log) -> Vec<Notice> {
    let Findings { cut_lines, forgotten, .. } = &*log.findings;
    let cut = cut_lines.iter().min().map(|line| {
        format!("the text at line {line} is longer than {} MiB, so its middle was dropped", MOST_BYTES_KEPT >> 20)
    });
    let forgotten = (*forgotten > 0)
        .then(|| format!("too many different errors to keep: {forgotten} between the first and the last were dropped"));
    cut.into_iter().chain(forgotten).map(|message| Notice { path: log.path.clone(), message }).collect()
}
