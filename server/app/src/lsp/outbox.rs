//! Lets the main loop, which never waits, send messages to the client in order.

use std::pin::Pin;

use tokio::sync::mpsc::{self, UnboundedSender};
use tower_lsp::Client;
use tower_lsp::lsp_types::notification::Notification;

type Errand = Pin<Box<dyn Future<Output = ()> + Send>>;

pub struct Outbox {
    client: Client,
    ordered: UnboundedSender<Errand>,
    /// Progress waits for the client's leave to begin, and must not hold up diagnostics meanwhile.
    progress: UnboundedSender<Errand>,
}

impl Outbox {
    /// Call it inside the runtime.
    pub fn start(client: Client) -> Self {
        let queue = || {
            let (sender, mut errands) = mpsc::unbounded_channel::<Errand>();
            tokio::spawn(async move {
                while let Some(errand) = errands.recv().await {
                    errand.await;
                }
            });
            sender
        };
        Self { client, ordered: queue(), progress: queue() }
    }

    pub fn notify<N: Notification<Params: Send> + 'static>(&self, params: N::Params) {
        let client = self.client.clone();
        self.enqueue(async move { client.send_notification::<N>(params).await });
    }

    pub fn refresh_lenses(&self) {
        let client = self.client.clone();
        self.enqueue(async move { _ = tokio::spawn(async move { client.code_lens_refresh().await }) });
    }

    /// Runs `action` once everything queued so far has been sent.
    pub fn then(&self, action: impl FnOnce() + Send + 'static) {
        self.enqueue(async move { action() });
    }

    pub fn send_progress<F: Future<Output = ()> + Send + 'static>(&self, send: impl FnOnce(Client) -> F) {
        self.progress.send(Box::pin(send(self.client.clone()))).ok();
    }

    fn enqueue(&self, errand: impl Future<Output = ()> + Send + 'static) {
        // The queue only closes with the process.
        self.ordered.send(Box::pin(errand)).ok();
    }
}
