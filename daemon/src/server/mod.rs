//! The state that all of the daemon's threads share.

pub mod clients;
mod credentials;
mod memory_limit;
mod process;
mod slowlog;
pub(crate) mod tls_config;
mod workers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crossbeam_utils::sync::{Parker, Unparker};
use parking_lot::Mutex;
use penstock_engine::Engine;

pub use clients::{Activity, Client, Clients, Origin, Unblock};
pub use credentials::{CredentialKind, Credentials};
pub use process::ProcessUsage;
pub use slowlog::{SlowCommand, SlowLog};
pub use tls_config::explain_tls_error;
pub use workers::{Job, Workers};

use crate::config::{Settings, Size, StreamSettings};
use crate::metrics::Meters;
use crate::resp::MemoryBudget;

pub struct Server {
    pub engine: Engine,
    /// As they took effect at the start: with the port that was picked, and the driver that was available.
    pub settings: Settings,
    /// The passwords and certificates in effect now.
    pub credentials: Credentials,
    pub clients: Clients,
    /// The budget of `client-memory`.
    pub(crate) memory: Arc<MemoryBudget>,
    pub slowlog: SlowLog,
    pub workers: Workers,
    pub start_time: Instant,
    /// Differs at each start, which tells monitoring tools that the counters were reset.
    pub run_id: String,
    pub(crate) meters: Meters,
    stream_settings: Mutex<StreamSettings>,
    is_stopping: AtomicBool,
    supervisor: Unparker,
}

impl Server {
    /// The parker is woken by [`Server::request_stop`].
    pub fn new(engine: Engine, mut settings: Settings) -> (Self, Parker) {
        let supervisor = Parker::new();
        engine.set_stream_defaults(settings.streams.into());
        let default_client_memory = || Size(memory_limit::compute_default_client_memory());
        let client_memory = settings
            .limits
            .client_memory
            .get_or_insert_with(default_client_memory)
            .0;
        let server = Self {
            engine,
            credentials: Credentials::new(&settings.security),
            clients: Clients::new(settings.limits.maxclients.get()),
            memory: MemoryBudget::new(client_memory),
            slowlog: SlowLog::new(&settings.monitoring),
            workers: Workers::default(),
            start_time: Instant::now(),
            run_id: std::iter::repeat_with(|| fastrand::digit(16))
                .take(40)
                .collect(),
            meters: Meters::default(),
            stream_settings: Mutex::new(settings.streams),
            is_stopping: AtomicBool::new(false),
            supervisor: supervisor.unparker().clone(),
            settings,
        };
        (server, supervisor)
    }

    pub fn get_stream_settings(&self) -> StreamSettings {
        *self.stream_settings.lock()
    }

    pub fn update_stream_settings(&self, update: impl FnOnce(&mut StreamSettings)) {
        let mut settings = self.stream_settings.lock();
        update(&mut settings);
        self.engine.set_stream_defaults((*settings).into());
    }

    /// Asks the daemon to finish what is in flight, and exit.
    pub fn request_stop(&self) {
        self.is_stopping.store(true, Ordering::Release);
        self.supervisor.unpark();
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Acquire)
    }
}
