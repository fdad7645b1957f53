//! Accepts HTTP connections, and bounds their number, their duration and their buffers.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;

use super::routes::Router;

/// A connection past this limit closes the oldest one. If it had to wait instead, idle ones would block health checks.
pub const MAX_CONNECTIONS: usize = 64;
/// A larger request line and headers get status 431.
const MAX_HEADER_BYTES: usize = 32 << 10;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection carries one request. It is closed after this long, even if the response is unread.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub struct Connections {
    router: Router,
    /// The oldest is first.
    tasks: Mutex<VecDeque<AbortHandle>>,
}

impl Connections {
    pub fn new(router: Router) -> Self {
        Self {
            router,
            tasks: Mutex::default(),
        }
    }

    pub async fn accept_forever(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    self.register_task(
                        tokio::spawn(Arc::clone(&self).serve_connection(stream)).abort_handle(),
                    );
                    // Lets the new task read its request, and an aborted one close its socket.
                    tokio::task::yield_now().await;
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot accept a connection on the metrics port; retrying");
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }

    fn register_task(&self, task: AbortHandle) {
        let mut tasks = self.tasks.lock();
        tasks.retain(|task| !task.is_finished());
        tasks.push_back(task);
        if tasks.len() > MAX_CONNECTIONS
            && let Some(oldest) = tasks.pop_front()
        {
            oldest.abort();
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: TcpStream) {
        let router = &self.router;
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(router.handle_request(request).await)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(MAX_HEADER_BYTES)
            .keep_alive(false)
            // netcat and socat shut down their side as soon as the request is sent.
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service);
        match tokio::time::timeout(CONNECTION_TIMEOUT, connection).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::debug!(%error, "closed a connection on the metrics port"),
            Err(_) => tracing::debug!(
                "closed a connection on the metrics port after {CONNECTION_TIMEOUT:?}"
            ),
        }
    }
}
