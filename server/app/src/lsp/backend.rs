//! The handlers that tower-lsp calls. Each queues an event before it first waits, as that alone keeps their order.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::mpsc::Sender;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::{
    CodeActionParams, CodeActionResponse, CodeLens, CodeLensParams, DidChangeConfigurationParams,
    DidChangeTextDocumentParams, DidChangeWorkspaceFoldersParams, DidCloseTextDocumentParams,
    DidOpenTextDocumentParams, DidSaveTextDocumentParams, ExecuteCommandParams, Hover, HoverParams, InitializeParams,
    InitializeResult, Location,
};
use tower_lsp::{Client, ClientSocket, LanguageServer, LspService};

use super::contents::Contents;
use super::documents::Place;
use super::input::MALFORMED;
use super::main_loop::{Change, Event};
use super::protocol::{
    self, Curves, CurvesParams, DiagnoseTextParams, Diagnosis, DocumentText, EndRunParams, FixPreview, LogLineParams,
    Markdown, MarkdownParams, OutputParams, PreviewFixParams, Report, StartRunParams, TerminalLink, TerminalLinkParams,
    UriParams,
};
use super::queries::{Query, Reply, Request, failure};
use super::session::Session;
use super::stacks;
use crate::threads::{self, lock};

pub struct Backend {
    client: Client,
    events: Sender<Event>,
    fixes_under_way: Mutex<HashSet<String>>,
}

/// Holds a fix's id in a set until its request is answered or cancelled.
struct Claim<'a> {
    claimed: &'a Mutex<HashSet<String>>,
    fix: String,
}

impl<'a> Claim<'a> {
    fn new(claimed: &'a Mutex<HashSet<String>>, fix: &str) -> Option<Self> {
        let is_free = lock(claimed).insert(fix.to_owned());
        is_free.then(|| Self { claimed, fix: fix.to_owned() })
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        lock(self.claimed).remove(&self.fix);
    }
}

pub fn service(events: Sender<Event>) -> (LspService<Backend>, ClientSocket, Client) {
    let (service, socket) = LspService::build(|client| Backend { client, events, fixes_under_way: Mutex::default() })
        .custom_method("firstfault/didStartRun", Backend::did_start_run)
        .custom_method("firstfault/didOutput", Backend::did_output)
        .custom_method("firstfault/didEndRun", Backend::did_end_run)
        .custom_method("firstfault/diagnoseText", Backend::diagnose_text)
        .custom_method("firstfault/diagnosePath", Backend::diagnose_path)
        .custom_method("firstfault/documentText", Backend::document_text)
        .custom_method("firstfault/report", Backend::report)
        .custom_method("firstfault/curves", Backend::curves)
        .custom_method("firstfault/logLine", Backend::log_line)
        .custom_method("firstfault/previewFix", Backend::preview_fix)
        .custom_method("firstfault/markdown", Backend::markdown)
        .custom_method("firstfault/terminalLink", Backend::terminal_link)
        .custom_method("firstfault/takeStacks", Backend::take_stacks)
        .custom_method(MALFORMED, Backend::malformed)
        .finish();
    let client = service.inner().client.clone();
    (service, socket, client)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Malformed {
    is_json: bool,
}

impl Backend {
    fn send(&self, event: Event) {
        // The main loop outlives every handler.
        self.events.send(event).ok();
    }

    fn tell(&self, change: Change) {
        self.send(Event::Change(change));
    }

    async fn request<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.send(Event::Request(request(reply)));
        answer.await.unwrap_or_else(|_| Err(Error::internal_error()))
    }

    async fn ask<T>(&self, query: impl FnOnce(Reply<T>) -> Query) -> Result<T> {
        self.request(|reply| Request::Query(query(reply))).await
    }

    async fn did_start_run(&self, params: StartRunParams) {
        self.tell(Change::StartRun(params));
    }

    async fn did_output(&self, params: OutputParams) {
        self.tell(Change::Output(params));
    }

    async fn did_end_run(&self, params: EndRunParams) {
        self.tell(Change::EndRun(params));
    }

    async fn diagnose_text(&self, params: DiagnoseTextParams) -> Result<Diagnosis> {
        self.request(|reply| Request::DiagnoseText(params, reply)).await
    }

    /// This handler and the next wait first. It looks at the path on a thread of its own, as that may take seconds.
    async fn diagnose_path(&self, UriParams { uri }: UriParams) -> Result<Diagnosis> {
        let (Place::File(path) | Place::Served(path)) =
            Place::of(&uri).ok_or_else(|| failure(format!("{uri} is not a file on this machine")))?;
        let (reply, answer) = oneshot::channel();
        let events = self.events.clone();
        let look = move || match if path.is_absolute() { Contents::of(&path) } else { Ok(Contents::one_log()) } {
            Ok(contents) => _ = events.send(Event::Request(Request::DiagnosePath(path, contents.into(), reply))),
            Err(error) => _ = reply.send(Err(failure(format!("{}: {error}", path.display())))),
        };
        threads::spawn("contents", look).map_err(|error| failure(format!("cannot start a thread: {error}")))?;
        answer.await.unwrap_or_else(|_| Err(Error::internal_error()))
    }

    async fn take_stacks(&self, params: stacks::Params) -> Result<stacks::Answer> {
        let events = self.events.clone();
        stacks::take(params, move |request| _ = events.send(Event::Request(request))).await
    }

    async fn document_text(&self, params: UriParams) -> Result<DocumentText> {
        self.ask(|reply| Query::DocumentText(params.uri, reply)).await
    }

    async fn report(&self, _: Value) -> Result<Report> {
        self.ask(Query::Report).await
    }

    async fn curves(&self, params: CurvesParams) -> Result<Curves> {
        self.ask(|reply| Query::Curves(params.job, reply)).await
    }

    async fn log_line(&self, LogLineParams { uri, line }: LogLineParams) -> Result<Location> {
        let place = Place::of(&uri).ok_or_else(|| failure(format!("{uri} is not a file on this machine")))?;
        self.request(|reply| Request::LogLine(place, line.max(1).into(), reply)).await
    }

    async fn preview_fix(&self, params: PreviewFixParams) -> Result<FixPreview> {
        self.ask(|reply| Query::PreviewFix(params.fix, reply)).await
    }

    async fn markdown(&self, params: MarkdownParams) -> Result<Markdown> {
        self.ask(|reply| Query::Markdown(params.incident, reply)).await
    }

    async fn terminal_link(&self, params: TerminalLinkParams) -> Result<Option<TerminalLink>> {
        self.ask(|reply| Query::TerminalLink(params.line, reply)).await
    }

    async fn malformed(&self, params: Malformed) -> Result<()> {
        Err(if params.is_json { Error::invalid_request() } else { Error::parse_error() })
    }

    /// A double click asks twice, and an edit to a file that is not open has no version to keep it from applying twice.
    async fn apply_fix(&self, fix: String) -> Result<()> {
        let Some(_claim) = Claim::new(&self.fixes_under_way, &fix) else { return Ok(()) };
        let edit = self.ask(|reply| Query::FixEdit(fix, reply)).await?;
        // On a task of its own: tower-lsp panics if the client answers a request that a cancelled handler made.
        let client = self.client.clone();
        let response = tokio::spawn(async move { client.apply_edit(edit).await }).await;
        let response = response.map_err(|_| Error::internal_error())??;
        let reason = response.failure_reason.unwrap_or_else(|| "the file may have changed".to_owned());
        if response.applied { Ok(()) } else { Err(failure(format!("The editor did not apply the fix: {reason}"))) }
    }
}

#[tower_lsp::async_trait]
impl LanguageServer for Backend {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let session = Session::new(params);
        let offer = session.offer();
        self.send(Event::Initialize(session));
        Ok(offer)
    }

    async fn shutdown(&self) -> Result<()> {
        Ok(())
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        self.tell(Change::Open(params.text_document));
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        self.tell(Change::Edit(params));
    }

    async fn did_save(&self, params: DidSaveTextDocumentParams) {
        self.tell(Change::Save(params.text_document.uri));
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        self.tell(Change::Close(params.text_document.uri));
    }

    async fn did_change_configuration(&self, params: DidChangeConfigurationParams) {
        match params.settings.get("firstfault").map(protocol::Settings::deserialize) {
            Some(Ok(settings)) => self.tell(Change::Settings(settings)),
            Some(Err(error)) => tracing::warn!("the settings were not changed: {error}"),
            None => {}
        }
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        self.tell(Change::Folders(params.event));
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        self.ask(|reply| Query::Hover(params.text_document_position_params, reply)).await
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        self.ask(|reply| Query::CodeActions(Box::new(params), reply)).await.map(Some)
    }

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        self.ask(|reply| Query::CodeLenses(params.text_document.uri, reply)).await.map(Some)
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        let id = params.arguments.first().and_then(Value::as_str).map(str::to_owned);
        match (params.command.as_str(), id) {
            (protocol::APPLY_FIX, Some(fix)) => self.apply_fix(fix).await?,
            (protocol::DISMISS, Some(job)) => self.request(|reply| Request::Dismiss(Some(job), reply)).await?,
            (protocol::CLEAR, _) => self.request(|reply| Request::Dismiss(None, reply)).await?,
            (command, _) => return Err(Error::invalid_params(format!("`{command}` is unknown or lacks its id"))),
        }
        Ok(None)
    }
}
