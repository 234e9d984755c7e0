//! The state of all that is followed, and the work that each event sets off.

use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use firstfault_engine::attribution::{Outcome, RunInfo};
use firstfault_engine::report::Notice;

use super::Options;
use super::alerts::{Alert, Alerts};
use super::analysis::{Analysis, LogSnapshot, Snapshot};
use super::discovery::{self, Order, Sighting};
use super::dismissals::Dismissals;
use super::jobs::{JobState, JobSummary};
use super::keeper::{self, Candidates, Keeper};
use super::logs::{self, LogText, Logs, Reading, Streams};
use super::memory::Memory;
use super::project::{self, Project, Reach};
use super::scheduler::{Scheduler, Step, Ticket};
use super::sources::Overlay;
use super::workers::{READERS, Workers, attempt};
use crate::setup;
use crate::threads::lock;
use crate::workspace::Problem;

/// While logs are read for the first time, an analysis could rest on half of a job's files. It waits this long for them.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(1);
/// A job that only its log tells of is taken to run for this long after a write.
const PRESUMED_RUNNING: Duration = Duration::from_mins(10);

pub struct Event(Message);

enum Message {
    Sighted(Vec<Sighting>),
    Read(Vec<Reading>),
    SetupNoted,
    Judged(Result<Analysis, String>),
}

pub enum Update {
    /// [`Follower::analysis`] has a new one.
    Analysis,
    /// The latest analysis is as fresh as the ticket asked.
    Reached(Ticket),
    Alert(Alert),
    Grew(PathBuf),
    /// The analysis panicked, and the previous one stands.
    Failed(String),
}

pub struct Follower {
    post: Arc<dyn Fn(Event) + Send + Sync>,
    discoverer: Sender<Order>,
    workers: Workers,
    options: Options,
    memory: Arc<Memory>,

    projects: Vec<Project>,
    logs: Logs,
    streams: Streams,
    overlay: Overlay,
    dismissals: Dismissals,
    alerts: Alerts,
    keeper: Arc<Mutex<Keeper>>,
    diagnosed_paths: Vec<PathBuf>,

    analysis: Analysis,
    /// `None` when the logs have changed since it was taken.
    log_snapshots: Option<Vec<(Project, Arc<LogSnapshot>)>>,
    scheduler: Scheduler,
    busy_readers: usize,
    /// Everything that was on disk when this ticket was issued has been sighted.
    surveyed: Ticket,
    updates: Vec<Update>,
}

impl Follower {
    /// `post` is called on other threads, and must pass each event to the loop that owns the follower.
    pub fn start(options: Options, post: impl Fn(Event) + Send + Sync + 'static) -> anyhow::Result<Self> {
        let post: Arc<dyn Fn(Event) + Send + Sync> = Arc::new(post);
        let from_discoverer = post.clone();
        Ok(Self {
            memory: Arc::default(),
            discoverer: discovery::start(move |sightings| from_discoverer(Event(Message::Sighted(sightings))))?,
            post,
            workers: Workers::start()?,
            options,
            projects: vec![Project::none()],
            logs: Logs::default(),
            streams: Streams::default(),
            overlay: Overlay::default(),
            dismissals: Dismissals::default(),
            alerts: Alerts::new(),
            keeper: Arc::default(),
            diagnosed_paths: Vec::new(),
            analysis: Analysis::default(),
            log_snapshots: None,
            scheduler: Scheduler::default(),
            busy_readers: 0,
            surveyed: Ticket::default(),
            updates: Vec::new(),
        })
    }

    pub fn set_options(&mut self, options: Options) {
        self.options = options;
        self.logs_changed();
    }

    pub fn add_project(&mut self, folder: PathBuf, reach: Reach) {
        self.dismissals.load(&folder);
        self.order(Order::AddProject(folder, reach));
    }

    pub fn remove_project(&mut self, folder: PathBuf) {
        self.logs.forget_asked(&folder);
        self.order(Order::RemoveProject(folder));
    }

    /// Follows a file or folder that the user named, wherever it is and however old.
    pub fn follow(&mut self, path: PathBuf) {
        self.ask_for(&path);
        self.order(Order::Follow(path));
    }

    /// Has a later session follow the path too, if a failure is found there.
    pub fn remember(&mut self, path: &Path) {
        if !self.diagnosed_paths.iter().any(|known| known == path) {
            self.diagnosed_paths.push(path.to_owned());
        }
    }

    /// Brings back the texts and paths that earlier sessions in this folder found failures in.
    pub fn restore(&mut self, home: &Path) {
        for item in keeper::diagnosed_before(home) {
            lock(&self.keeper).note_restored(&item.path);
            let Some(text) = &item.text else {
                if item.path.is_absolute() && item.path.exists() {
                    self.follow(item.path);
                }
                continue;
            };
            if item.path.is_relative() && self.streams.restore(&item.path, home.to_owned(), item.time, text).is_ok() {
                self.ask_for(&item.path);
                self.observe_stream(&item.path);
            }
        }
    }

    /// `None` when the buffer is closed.
    pub fn set_buffer(&mut self, path: &Path, text: Option<Arc<str>>) {
        if self.overlay.set_buffer(path, text) {
            self.scheduler.analyse_now();
        }
    }

    /// Starts a log that has no file, and returns its path. Text with no `run` is taken to be asked for.
    pub fn open_stream(&mut self, name: &str, run: Option<RunInfo>) -> PathBuf {
        let directory = run.as_ref().and_then(|run| run.directory.as_deref());
        let project = directory.and_then(|directory| project::containing(&self.projects, directory));
        let is_text = run.is_none();
        if let Some(run) = run.as_ref().filter(|run| project.is_some() && setup::is_own_program(run)) {
            self.note_setup(RunInfo { is_from_terminal: true, ..run.clone() });
        }
        let path = self.streams.open(name, project.unwrap_or(&self.projects[0]).folder.clone(), run);
        if is_text {
            self.ask_for(&path);
        }
        path
    }

    fn note_setup(&self, run: RunInfo) {
        let (post, interpreter) = (self.post.clone(), self.options.interpreter.clone());
        self.spawn(move || {
            if attempt(|| setup::note(&run, interpreter.as_deref())).is_ok() {
                post(Event(Message::SetupNoted));
            }
        });
    }

    pub fn append_to_stream(&mut self, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
        let outcome = self.streams.append(path, bytes);
        self.observe_stream(path);
        outcome
    }

    /// Adds lines of our own, which do not end the job's silence.
    pub fn insert_into_stream(&mut self, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
        let outcome = self.streams.insert(path, bytes);
        self.observe_stream(path);
        outcome
    }

    pub fn end_stream(&mut self, path: &Path, exit_code: Option<i32>) {
        if let Some(forgotten) = self.streams.end(path, exit_code) {
            self.logs.remove(&forgotten);
            self.logs.forget_asked(&forgotten);
        }
        self.observe_stream(path);
        self.logs_changed();
    }

    pub fn dismiss(&mut self, is_chosen: impl Fn(&JobSummary) -> bool) {
        let chosen: Vec<_> = self.analysis.jobs.iter().filter(|job| is_chosen(job)).collect();
        chosen.iter().for_each(|job| self.alerts.hush(&job.name));
        self.dismissals.add(chosen.into_iter().filter(|job| !self.dismissals.hide(job)).collect::<Vec<_>>());
        self.scheduler.analyse_now();
    }

    pub fn undismiss(&mut self, path: &Path) {
        self.dismissals.remove_under(path);
        self.scheduler.analyse_now();
    }

    /// A ticket for an analysis that reflects the buffers as they are now. It waits for no log.
    pub fn await_edits(&mut self) -> Ticket {
        self.scheduler.issue_ticket(None)
    }

    /// A ticket for an analysis that reflects everything now written under `scope`. The empty path is above all.
    pub fn await_logs(&mut self, scope: PathBuf) -> Ticket {
        let ticket = self.scheduler.issue_ticket(Some(scope));
        self.order(Order::Survey(ticket));
        ticket
    }

    pub fn analysis(&self) -> &Analysis {
        &self.analysis
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.projects.iter().flat_map(Project::problems)
    }

    /// What paths in messages are relative to.
    pub fn home(&self) -> &Path {
        &self.projects[0].folder
    }

    pub fn log_count(&self) -> usize {
        self.logs.count()
    }

    /// The number of logs that are being read for the first time, and their unread bytes.
    pub fn backlog(&self) -> (usize, u64) {
        self.logs.queue().backlog()
    }

    pub fn log_text(&self, path: &Path) -> Option<&Arc<LogText>> {
        self.logs.text(path)
    }

    pub fn is_silent(&self, job: &Path) -> bool {
        self.alerts.is_silent(job)
    }

    pub fn is_being_written(&self, job: &JobSummary) -> bool {
        job.logs.iter().filter_map(|log| self.logs.pace(log)).any(|pace| pace.may_be_pausing(PRESUMED_RUNNING))
    }

    /// Later than the analysis knows, when the lines since have changed nothing else.
    pub fn last_output(&self, job: &JobSummary) -> Option<SystemTime> {
        job.logs.iter().filter_map(|log| self.logs.modified(log)).chain(job.modified).max()
    }

    pub fn state(&self, job: &JobSummary) -> JobState {
        let is_alive = || job.run.is_some() || job.logs.iter().any(|log| self.logs.pace(log).is_some());
        match job.outcome {
            Outcome::Failed => JobState::Failed,
            Outcome::Succeeded => JobState::Succeeded,
            Outcome::Stopped => JobState::Stopped,
            Outcome::Open if self.is_silent(&job.name) => JobState::Silent,
            Outcome::Open if is_alive() => JobState::Running,
            Outcome::Open | Outcome::Unknown => JobState::Unknown,
        }
    }

    /// For slow work of the owner's, such as reading a log again.
    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        self.workers.readers.spawn(work);
    }

    pub fn handle(&mut self, Event(message): Event) {
        match message {
            Message::Sighted(sightings) => sightings.into_iter().for_each(|sighting| self.take_sighting(sighting)),
            Message::Read(readings) => self.take_readings(readings),
            Message::SetupNoted => self.logs_changed(),
            Message::Judged(outcome) => self.take_verdict(outcome),
        }
    }

    /// Starts the work that is due. Returns the updates, and when to call again if no event comes first.
    pub fn advance(&mut self) -> (Vec<Update>, Option<Instant>) {
        self.start_readers();
        self.start_analysis();
        let (alerts, next_alert) = self.alerts.take_due(&self.analysis, &self.logs, self.options.shortest_silence);
        self.updates.extend(alerts.into_iter().map(Update::Alert));
        (std::mem::take(&mut self.updates), next_alert.into_iter().chain(self.scheduler.wake_time()).min())
    }

    fn order(&self, order: Order) {
        // The discoverer only stops when we do.
        self.discoverer.send(order).ok();
    }

    fn ask_for(&mut self, path: &Path) {
        self.logs.ask_for(path, self.surveyed);
        self.logs_changed();
    }

    fn observe_stream(&mut self, path: &Path) {
        if let Some(seen) = self.streams.observe(path) {
            self.logs.observe(path, seen, self.surveyed);
        }
    }

    fn logs_changed(&mut self) {
        self.log_snapshots = None;
        self.scheduler.analyse_after(Duration::ZERO);
    }

    fn take_sighting(&mut self, sighting: Sighting) {
        let (mut logs_changed, mut sources_changed) = (false, false);
        match sighting {
            Sighting::Projects(projects) => {
                for project in &projects {
                    if !Arc::ptr_eq(&project.catalogue, &project::find(&self.projects, &project.folder).catalogue) {
                        self.logs.rescan(&project.folder, self.surveyed);
                    }
                }
                self.projects = if projects.is_empty() { vec![Project::none()] } else { projects };
                logs_changed = true;
            }
            Sighting::Log(path, seen) => logs_changed = self.logs.observe(&path, seen, self.surveyed),
            Sighting::Source(path, text) => sources_changed = self.overlay.set_file(&path, Some(text)),
            Sighting::Gone(path) => {
                logs_changed = self.logs.remove(&path);
                self.memory.forget(&path);
                sources_changed = self.overlay.set_file(&path, None);
            }
            Sighting::Surveyed(ticket) => self.surveyed = ticket,
        }
        if logs_changed {
            self.logs_changed();
        }
        if sources_changed {
            self.scheduler.analyse_after(Duration::ZERO);
        }
    }

    fn start_readers(&mut self) {
        while self.busy_readers < READERS {
            let catalogue = |folder: &Path| project::find(&self.projects, folder).catalogue.clone();
            let mut readings = self.logs.next_turn(catalogue);
            if readings.is_empty() {
                return;
            }
            self.busy_readers += 1;
            let post = self.post.clone();
            self.workers.readers.spawn(move || {
                logs::read_turn(&mut readings);
                post(Event(Message::Read(readings)));
            });
        }
    }

    fn take_readings(&mut self, readings: Vec<Reading>) {
        self.busy_readers -= 1;
        let outcome = self.logs.finish_turn(readings);
        for log in &outcome.restarted {
            self.alerts.forget(log);
            self.memory.forget(log);
            self.dismissals.note_restart(log);
        }
        self.updates.extend(outcome.grown.into_iter().map(Update::Grew));
        if outcome.curves_changed {
            self.log_snapshots = None;
            self.scheduler.analyse_for_progress();
        }
        if outcome.findings_changed {
            self.log_snapshots = None;
            let is_partial = outcome.first_reads > 0 && self.logs.queue().backlog().0 > 0;
            self.scheduler.analyse_after(if is_partial { BACKLOG_PATIENCE } else { Duration::ZERO });
        }
    }

    fn start_analysis(&mut self) {
        match self
            .scheduler
            .next_step(|scope, ticket| ticket <= self.surveyed && self.logs.queue().has_read(scope, ticket))
        {
            Step::Release(tickets) => self.updates.extend(tickets.into_iter().map(Update::Reached)),
            Step::Analyse => {
                let (snapshot, post) = (self.snapshot(), self.post.clone());
                let (keeper, candidates) = (Arc::clone(&self.keeper), self.candidates());
                // A failure is on disk before the user sees it, so that no reload can lose it.
                let judge_and_keep = move || {
                    let mut analysis = snapshot.judge();
                    let mut keeper = lock(&keeper);
                    analysis.report.notices.extend(keeper.keep(&candidates, &analysis.jobs));
                    analysis
                };
                self.workers.analysts.spawn(move || post(Event(Message::Judged(attempt(judge_and_keep)))));
            }
        }
    }

    fn candidates(&self) -> Candidates {
        let workspace = self.projects.iter().filter(|project| project.reach == Reach::Everything);
        Candidates {
            streams: self.streams.all(),
            diagnosed_paths: self.diagnosed_paths.clone(),
            workspace: workspace.map(|project| project.folder.clone()).collect(),
        }
    }

    fn snapshot(&mut self) -> Snapshot {
        let projects = self.log_snapshots.get_or_insert_with(|| LogSnapshot::by_project(&self.projects, &self.logs));
        let problems = self.projects.iter().flat_map(Project::problems).cloned().map(Notice::from);
        Snapshot {
            memory: Arc::clone(&self.memory),
            projects: projects.clone(),
            sources: self.overlay.sources().clone(),
            asked: self.logs.asked().to_vec(),
            dismissals: self.dismissals.clone(),
            options: self.options.clone(),
            notices: problems.chain(self.logs.notices()).chain(self.overlay.notices()).collect(),
        }
    }

    fn take_verdict(&mut self, outcome: Result<Analysis, String>) {
        self.updates.push(match outcome {
            Ok(analysis) => {
                self.alerts.observe(&analysis, &self.logs);
                for job in &analysis.jobs {
                    job.logs.iter().for_each(|log| self.logs.set_steps_matter(log, job.is_retrying));
                }
                self.analysis = analysis;
                Update::Analysis
            }
            Err(message) => Update::Failed(message),
        });
        self.updates.extend(self.scheduler.finish().into_iter().map(Update::Reached));
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.order(Order::Stop);
    }
}
