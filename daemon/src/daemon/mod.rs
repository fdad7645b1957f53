//! The process's lifecycle: validates the settings, opens the engine, starts the threads, and stops
//! them in order.

mod allocator;
mod data_directory;
mod http;
mod listen;
mod scrape;
mod security;
mod threads;

use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context as _, Result, anyhow};
use parking_lot::Mutex;
use penstock_engine::{CommitReport, Observer, StorageError};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::threads::spawn_thread;
use crate::config::Settings;
use crate::connection::Context;
use crate::metrics::Commits;
use crate::net::driver;
use crate::net::reactor::{Acceptor, Mailbox, Message, Reactor};
use crate::server::Server;

/// Descriptors that clients may not use up, because the data files and the metrics port need them.
const RESERVED_DESCRIPTORS: u64 = 128 + http::MAX_CONNECTIONS as u64;

pub fn serve(mut settings: Settings) -> Result<()> {
    allocator::set_mmap_threshold();
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let credentials = security::load_credentials(&mut settings)?;
    limit_clients_to_open_files(&mut settings);
    let engine = data_directory::open_engine(&settings)?;

    let (driver, drivers) = driver::create_drivers(settings.driver, settings.threads.get())?;
    let mut tcp_listeners = Vec::new();
    if settings.is_tcp_enabled() {
        tcp_listeners = listen::listen_tcp(&settings.bind, settings.port, ["--bind", "--port"])?;
    }
    let addresses = get_local_addresses(&tcp_listeners)?;
    settings.driver = driver;
    settings.port = addresses.first().map_or(0, SocketAddr::port);
    let metrics_listeners = match settings.monitoring.metrics_port {
        0 => Vec::new(),
        port => listen::listen_tcp(
            &settings.monitoring.metrics_bind,
            port,
            ["--metrics-bind", "--metrics-port"],
        )?,
    };
    let unix_listener = settings
        .unixsocket
        .as_deref()
        .map(listen::listen_unix)
        .transpose()?;
    let listeners = tcp_listeners
        .into_iter()
        .map(OwnedFd::from)
        .chain(unix_listener.map(OwnedFd::from))
        .collect();

    let (mut server, stop_requested) = Server::new(engine, settings);
    server.credentials = credentials;
    let server = Arc::new(server);
    let mailboxes = drivers.iter().map(|_| Mailbox::new().map(Arc::new));
    let mailboxes = mailboxes.collect::<Result<Vec<_>, _>>()?;
    server.engine.observe(Box::new(CommitObserver {
        mailboxes: mailboxes.clone(),
        commits: Arc::clone(&server.meters.commits),
    }));

    let mut acceptor = Acceptor::new(listeners, mailboxes.clone());
    let mut threads = Vec::new();
    for (index, (driver, mailbox)) in drivers.into_iter().zip(&mailboxes).enumerate() {
        let acceptor = std::mem::take(&mut acceptor);
        let cx = Context::new(Arc::clone(&server));
        let reactor = Reactor::new(driver, Arc::clone(mailbox), acceptor, cx);
        let run = || {
            reactor
                .run()
                .unwrap_or_else(|error| exit_with_error("a reactor failed", &error))
        };
        threads.push(spawn_thread(&format!("reactor-{index}"), run)?);
    }
    let metrics_addresses = get_local_addresses(&metrics_listeners)?;
    if !metrics_listeners.is_empty() {
        http::start_http_server(metrics_listeners, Arc::clone(&server))?;
    }
    let signal_server = Arc::clone(&server);
    spawn_thread("signals", move || {
        for signal in signals.forever() {
            match signal {
                SIGHUP => security::reload_credentials(&signal_server),
                _ => signal_server.request_stop(),
            }
        }
    })?;

    log_readiness(&server.settings, &addresses, &metrics_addresses);
    notify_service_manager(NotifyState::Ready);
    while !server.is_stopping() {
        stop_requested.park();
    }
    shut_down(&server, &mailboxes, threads)
}

fn shut_down(
    server: &Server,
    mailboxes: &[Arc<Mailbox>],
    threads: Vec<JoinHandle<()>>,
) -> Result<()> {
    tracing::info!("stopping");
    notify_service_manager(NotifyState::Stopping);
    mailboxes
        .iter()
        .for_each(|mailbox| mailbox.post(Message::Stop));
    for thread in threads {
        thread.join().map_err(|_| anyhow!("a reactor panicked"))?;
    }
    if let Some(path) = &server.settings.unixsocket
        && let Err(error) = std::fs::remove_file(path)
    {
        tracing::warn!(%error, "cannot remove the Unix socket");
    }
    server
        .engine
        .close()
        .context("cannot close the data directory")?;
    tracing::info!("stopped");
    Ok(())
}

fn get_local_addresses(listeners: &[TcpListener]) -> std::io::Result<Vec<SocketAddr>> {
    listeners.iter().map(TcpListener::local_addr).collect()
}

/// Scripts read the port from the field `address`, so that holds one address.
fn log_readiness(settings: &Settings, addresses: &[SocketAddr], metrics_addresses: &[SocketAddr]) {
    let other_addresses: Vec<_> = addresses.iter().skip(1).map(ToString::to_string).collect();
    tracing::info!(
        address = addresses.first().map(display),
        also = (!other_addresses.is_empty()).then(|| display(other_addresses.join(","))),
        unixsocket = settings.unixsocket.as_ref().map(|path| display(path.display())),
        metrics = metrics_addresses.first().map(display),
        dir = %settings.dir.display(),
        driver = %settings.driver,
        threads = settings.threads,
        "ready"
    );
}

/// Raises the limit on open files, and lowers `maxclients` to fit under it.
fn limit_clients_to_open_files(settings: &mut Settings) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    ) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let file_limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let max_client_count =
        file_limit.saturating_sub(RESERVED_DESCRIPTORS + 3 * settings.threads.get() as u64);
    let max_client_count =
        NonZeroUsize::new(max_client_count as usize).unwrap_or(NonZeroUsize::MIN);
    if max_client_count < settings.limits.maxclients {
        tracing::info!(
            maxclients = max_client_count,
            "lowered to fit the limit on open files (ulimit -Hn)"
        );
        settings.limits.maxclients = max_client_count;
    }
}

/// Notifies systemd, if it started the daemon.
fn notify_service_manager(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot notify the service manager");
    }
}

/// Exits without another reply. A restart recovers every acknowledged write.
fn exit_with_error(context: &str, error: &dyn std::error::Error) -> ! {
    tracing::error!(%error, "{context}; exiting");
    std::process::exit(1)
}

/// Wakes the reactors whose replies wait for a commit, and records the commit's metrics.
struct CommitObserver {
    mailboxes: Vec<Arc<Mailbox>>,
    commits: Arc<Mutex<Commits>>,
}

impl Observer for CommitObserver {
    fn committed(&self, report: &CommitReport) {
        self.mailboxes
            .iter()
            .for_each(|mailbox| mailbox.notify_commit(report.number));
        let mut commits = self.commits.lock();
        if report.bytes > 0 {
            commits.bytes.record(report.bytes, 1);
        }
        if let Some(sync) = report.sync {
            commits.sync_us.record_micros(sync, 1);
        }
    }

    fn failed(&self, error: &StorageError) {
        exit_with_error("the disk failed, so nothing more can be confirmed", error)
    }
}
