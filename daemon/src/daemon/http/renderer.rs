//! Renders `/metrics` on its own thread, one page at a time.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};

use crate::daemon::scrape;
use crate::daemon::threads::spawn_thread;
use crate::metrics::{KeyspaceCollector, NameVisibility};
use crate::server::Server;

pub struct Renderer(mpsc::Sender<(NameVisibility, oneshot::Sender<Result<String>>)>);

impl Renderer {
    pub fn start(server: &Arc<Server>) -> Result<Self> {
        let collector = Arc::new(KeyspaceCollector::default());
        spawn_thread("survey", {
            let collector = Arc::clone(&collector);
            let server = Arc::clone(server);
            move || {
                collector.collect_forever(
                    &server.engine,
                    server.settings.monitoring.metrics_max_names.into(),
                )
            }
        })?;
        // Further requests wait in their connection's task, so closing the connection cancels them.
        let (sender, mut receiver) = mpsc::channel(1);
        let renderer = Self(sender);
        let server = Arc::clone(server);
        spawn_thread("metrics", move || {
            while let Some((names, page_sender)) = receiver.blocking_recv() {
                // This fails only if the connection has been closed.
                let _ = page_sender.send(scrape::render_metrics(&server, &collector, names));
            }
        })?;
        Ok(renderer)
    }

    pub async fn render_page(&self, names: NameVisibility) -> Result<String> {
        let (page_sender, page_receiver) = oneshot::channel();
        self.0
            .send((names, page_sender))
            .await
            .ok()
            .context("the metrics thread has stopped")?;
        page_receiver.await?
    }
}
