//! The HTTP server on the metrics port. It has threads of its own, so a scrape blocks no client.
//!
//! One thread serves all connections and never blocks. Pages of metrics are rendered on another, so that a health check
//! never waits for one.

mod authorization;
mod connections;
mod renderer;
mod routes;

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::{Context, Result};

use self::connections::Connections;
pub use self::connections::MAX_CONNECTIONS;
use self::renderer::Renderer;
use self::routes::Router;
use super::threads::spawn_thread;
use crate::server::Server;

pub fn start_http_server(listeners: Vec<TcpListener>, server: Arc<Server>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.context("cannot start the HTTP server")?;
    let router = Router {
        renderer: Renderer::start(&server)?,
        server,
    };
    let connections = Arc::new(Connections::new(router));
    for listener in listeners {
        let _runtime_guard = runtime.enter();
        listener.set_nonblocking(true)?;
        runtime.spawn(
            Arc::clone(&connections).accept_forever(tokio::net::TcpListener::from_std(listener)?),
        );
    }
    spawn_thread("http", move || runtime.block_on(std::future::pending()))?;
    Ok(())
}
