//! `firstfault/takeStacks`: takes the stacks of what runs in a terminal, and adds them to that job's output.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tower_lsp::jsonrpc::{Error, Result};

use super::protocol::{Diagnosis, Incident};
use super::queries::{Request, failure};
use super::view::job_id;
use crate::follow::Follower;
use crate::stacks::{self, Processes};
use crate::workspace::records::questions;
use crate::{render, threads};

#[derive(Deserialize)]
pub struct Params {
    job: String,
    /// The terminal's shell.
    pid: u32,
}

#[derive(Serialize)]
pub struct Answer {
    incidents: Vec<Incident>,
    /// Where the ranks are, or why that is not known.
    message: String,
}

/// `post` hands a request to the main loop.
pub async fn take(Params { job, pid }: Params, post: impl FnOnce(Request)) -> Result<Answer> {
    let (reply, taken) = oneshot::channel();
    let record = PathBuf::from(&job);
    // `run` is the ancestor of its job, which may be the only one allowed to trace it.
    let look = move || {
        if questions::can_be_asked(&record) {
            return questions::ask_for_stacks(&record);
        }
        stacks::take(&Processes::all().with_descendants(|it| it.pid == pid), None).map(|it| it.text)
    };
    threads::spawn("stacks", move || _ = reply.send(look()))
        .map_err(|error| failure(format!("cannot start a thread: {error}")))?;
    let text = match taken.await.map_err(|_| Error::internal_error())? {
        Ok(text) => text,
        Err(error) => {
            let message = render::printable(&format!("The stacks were not taken: {error:#}."));
            return Ok(Answer { incidents: Vec::new(), message });
        }
    };
    let message = format!("Stacks: {}.", stacks::last_note(&text));
    let (reply, diagnosis) = oneshot::channel();
    post(Request::JoinStacks(job, text, reply));
    let Diagnosis { incidents, .. } = diagnosis.await.map_err(|_| Error::internal_error())??;
    Ok(Answer { incidents, message })
}

/// Gives the log that now has the stacks. `None` if the job has ended.
pub fn join<'a>(
    job: &str,
    text: &str,
    mut running: impl Iterator<Item = &'a PathBuf>,
    follower: &mut Follower,
) -> Option<PathBuf> {
    let known = follower.analysis().jobs.iter().find(|it| job_id(&it.name) == job);
    if let Some(recorded) = known.filter(|known| questions::can_be_asked(&known.name)) {
        return Some(recorded.name.clone());
    }
    let is_its_output = |stream: &&PathBuf| job_id(stream) == job || known.is_some_and(|it| it.logs.contains(stream));
    let stream = running.find(is_its_output)?;
    follower.insert_into_stream(stream, format!("\n{text}").as_bytes()).ok()?;
    Some(stream.clone())
}

pub fn no_diagnosis() -> Diagnosis {
    Diagnosis { incidents: Vec::new(), notices: Vec::new(), checked: None, job: None }
}
