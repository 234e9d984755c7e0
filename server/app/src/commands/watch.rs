//! `firstfault watch`: follows logs, and prints each verdict as it forms or changes.

use std::collections::{HashMap, HashSet};
use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::bail;
use firstfault_engine::report::{Incident, Notice, Severity};

use crate::follow::{self, Alert, Analysis, Follower, JobSummary, Options, Reach, Update};
use crate::render::{self, text};
use crate::workspace::{self, Disk, project};

/// A job's ranks fail within moments of each other. A verdict is printed once it has had this long to take them in.
const SETTLING: Duration = Duration::from_millis(700);

#[derive(clap::Args)]
pub struct Args {
    /// Logs and folders to follow; a log need not exist yet
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// How many of the newest failed jobs to print at the start
    #[arg(long, value_name = "COUNT", default_value_t = 3)]
    past: usize,
    /// The shortest silence of a steady job that is worth a hint; 0 for never
    #[arg(long, value_name = "MINUTES", default_value_t = 10)]
    silence: u32,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let working_directory = env::current_dir()?;
    let shortest_silence = (args.silence > 0).then(|| Duration::from_secs(60) * args.silence);
    let max_jobs = Options::default().max_jobs.max(args.past);
    let options = Options { max_jobs, source_checks: false, hide_fixed: false, shortest_silence, interpreter: None };
    let (events, inbox) = mpsc::channel();
    let mut follower = Follower::start(options, move |event| _ = events.send(event))?;
    follow_paths(&mut follower, &args.paths, &working_directory)?;
    follower.await_logs(PathBuf::new());

    let mut printer = Printer { working_directory, printed: HashMap::new(), notices: HashSet::new() };
    let (mut has_caught_up, mut print_due) = (false, None);
    loop {
        let (updates, wake) = follower.advance();
        for update in updates {
            match update {
                Update::Reached(_) => {
                    has_caught_up = true;
                    printer.begin(&follower, args.past)?;
                }
                Update::Analysis if has_caught_up => _ = print_due.get_or_insert(Instant::now() + SETTLING),
                Update::Alert(Alert::Silent { job, quiet_for }) => {
                    printer.silence(follower.analysis(), &job, quiet_for)?
                }
                Update::Failed(message) => render::tell(&text::labelled("warning", &message)),
                Update::Analysis | Update::Alert(_) | Update::Grew(_) => {}
            }
        }
        if print_due.take_if(|due| *due <= Instant::now()).is_some() {
            printer.changes(follower.analysis())?;
        }
        if output_is_closed() {
            return Ok(ExitCode::SUCCESS);
        }
        let next_check = Instant::now() + Duration::from_secs(1);
        let events = follow::next_events(&inbox, wake.into_iter().chain(print_due).chain([next_check]).min());
        events.into_iter().flatten().for_each(|event| follower.handle(event));
    }
}

fn follow_paths(follower: &mut Follower, given: &[PathBuf], working_directory: &Path) -> anyhow::Result<()> {
    if given.iter().any(|path| path == Path::new("-")) {
        bail!("`watch` follows files; for a pipe, use `firstfault check -`");
    }
    let mut paths: Vec<_> = given.iter().map(|path| workspace::absolute(path)).collect();
    let home = project::around(working_directory, working_directory).unwrap_or_else(|| working_directory.to_owned());
    if paths.extract_if(.., |path| *path == home).count() > 0 {
        follower.add_project(home, Reach::Everything);
    } else if project::is_project(&home) {
        follower.add_project(home, Reach::Sources);
    }
    for path in paths {
        let shown = render::display_path(&path, working_directory);
        match Disk::open_regular(&path) {
            _ if path.is_dir() => {}
            Err(_) if !path.exists() => {
                render::tell(&text::labelled("note", &format!("waiting for {shown} to appear")))
            }
            Err(error) => bail!("{shown}: {error}"),
            Ok(_) => {}
        }
        follower.follow(path);
    }
    Ok(())
}

/// As `tail -f` does, we stop when nobody reads any more, and do not wait for a next verdict to find that out.
#[cfg(unix)]
fn output_is_closed() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let stdout = std::io::stdout();
    let mut polled = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut polled, Some(&Timespec::default())).is_ok()
        && polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

#[cfg(not(unix))]
fn output_is_closed() -> bool {
    false
}

/// What makes a verdict worth printing again. One more rank's collateral error does not.
#[derive(PartialEq)]
struct Gist {
    rule: String,
    root: Option<(PathBuf, u64, Vec<u32>)>,
}

impl Gist {
    fn of(incident: &Incident) -> Self {
        let root = incident.root.as_ref().map(|root| (root.path.clone(), root.line, root.ranks.clone()));
        Self { rule: incident.rule.clone(), root }
    }
}

struct Printer {
    working_directory: PathBuf,
    printed: HashMap<PathBuf, Vec<Gist>>,
    notices: HashSet<(PathBuf, String)>,
}

impl Printer {
    fn begin(&mut self, follower: &Follower, past: usize) -> anyhow::Result<()> {
        let analysis = follower.analysis();
        let is_faulty = |job: &&JobSummary| incidents(analysis, job).any(|each| each.severity != Severity::Info);
        let (faulty, sound): (Vec<_>, Vec<_>) = analysis.jobs.iter().partition(is_faulty);
        let older = analysis.hidden_jobs + faulty.len().saturating_sub(past);
        for job in faulty.into_iter().skip(past).chain(sound) {
            self.printed.insert(job.name.clone(), incidents(analysis, job).map(Gist::of).collect());
        }
        self.changes(analysis)?;
        let count = render::wording::count;
        let older = (older > 0).then(|| format!("; `firstfault check` shows {} more", count(older, "failed job")));
        let logs = count(follower.log_count(), "log");
        render::tell(&text::labelled("note", &format!("following {logs} until Ctrl+C{}", older.unwrap_or_default())));
        Ok(())
    }

    fn changes(&mut self, analysis: &Analysis) -> anyhow::Result<()> {
        for notice in &analysis.report.notices {
            self.notice(notice);
        }
        // Oldest first, so that the newest is what stays on the screen.
        for job in analysis.jobs.iter().rev() {
            let gists: Vec<_> = incidents(analysis, job).map(Gist::of).collect();
            let earlier = self.printed.remove(&job.name).unwrap_or_default();
            let news: Vec<_> =
                incidents(analysis, job).filter(|incident| !earlier.contains(&Gist::of(incident))).collect();
            let heading = match (earlier.iter().all(|gist| gists.contains(gist)), news.is_empty()) {
                (true, true) => None,
                (true, false) => Some(""),
                (false, false) => Some(" (the analysis has changed)"),
                (false, true) if job.is_over => Some(" was run again, and its failure is over"),
                (false, true) => Some(" no longer shows that fault"),
            };
            if let Some(heading) = heading {
                let mut output = text::labelled("job", &format!("{}{heading}", job.title(&self.working_directory)));
                output.extend(news.iter().map(|incident| text::incident(incident, &self.working_directory) + "\n"));
                render::print(&output)?;
            }
            self.printed.insert(job.name.clone(), gists);
        }
        // A log that is deleted and written anew is another job, even if it fails alike.
        self.printed.retain(|job, gists| !gists.is_empty() && crate::workspace::is_on_disk(job));
        Ok(())
    }

    fn notice(&mut self, notice: &Notice) {
        if self.notices.insert((notice.path.clone(), notice.message.clone())) {
            render::tell(&text::notices(std::slice::from_ref(notice), &self.working_directory));
        }
    }

    fn silence(&self, analysis: &Analysis, job: &Path, quiet_for: Duration) -> anyhow::Result<()> {
        let Some(job) = analysis.job(job) else { return Ok(()) };
        Ok(render::print(&text::labelled(
            "hint",
            &Alert::silence_message(&job.title(&self.working_directory), quiet_for),
        ))?)
    }
}

/// Without those that a rerun has ended.
fn incidents<'a>(analysis: &'a Analysis, job: &'a JobSummary) -> impl Iterator<Item = &'a Incident> {
    let of_job = analysis.report.incidents.iter().filter(|incident| incident.job.as_ref() == Some(&job.name));
    of_job.filter(|incident| !job.is_over || incident.severity != Severity::Info)
}
