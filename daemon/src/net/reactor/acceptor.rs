//! New clients: accepted by the first reactor, and assigned to the one that has the fewest.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use socket2::{SockAddr, SockRef, TcpKeepalive};

use super::{Mailbox, Message};
use crate::net::driver::Driver;
use crate::server::Origin;

/// After a failed accept, which most likely lacked a descriptor, there is a pause.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// A client whose host vanished is probed after this long, and dropped a minute or so later.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(60))
    .with_interval(Duration::from_secs(10));

/// Commits, and the kernel's share of them, need a core too. So where there is a reactor for every
/// core, the last counts as having this many more clients, and gets none until the others are busy.
const LAST_REACTOR_OFFSET: usize = 128;

#[derive(Default)]
pub struct Acceptor {
    listeners: Vec<Arc<OwnedFd>>,
    /// Each with its count_offset.
    reactors: Vec<(Arc<Mailbox>, usize)>,
    /// Listeners that are not accepting, and when they are to begin.
    paused: Vec<(Instant, usize)>,
    last_warning_time: Option<Instant>,
}

impl Acceptor {
    pub fn new(listeners: Vec<OwnedFd>, reactors: Vec<Arc<Mailbox>>) -> Self {
        let mut reactors: Vec<_> = reactors.into_iter().map(|reactor| (reactor, 0)).collect();
        let fills_every_core =
            std::thread::available_parallelism().is_ok_and(|cores| reactors.len() >= cores.get());
        if let Some(last) = reactors.last_mut().filter(|_| fills_every_core) {
            last.1 = LAST_REACTOR_OFFSET;
        }
        Self {
            paused: (0..listeners.len())
                .map(|number| (Instant::now(), number))
                .collect(),
            listeners: listeners.into_iter().map(Arc::new).collect(),
            reactors,
            last_warning_time: None,
        }
    }

    pub(super) fn assign_client(&mut self, listener: usize, socket: io::Result<OwnedFd>) {
        let clients = |(mailbox, count_offset): &&(Arc<Mailbox>, usize)| {
            mailbox.client_count.load(Ordering::Relaxed) + count_offset
        };
        match (socket, self.reactors.iter().min_by_key(clients)) {
            (Ok(socket), Some((reactor, _))) => {
                reactor.client_count.fetch_add(1, Ordering::Relaxed);
                reactor.post(Message::NewClient(socket));
            }
            (Ok(_), None) => {}
            (Err(error), _) => {
                if self
                    .last_warning_time
                    .is_none_or(|time| time.elapsed() >= WARNING_INTERVAL)
                {
                    self.last_warning_time = Some(Instant::now());
                    tracing::warn!(%error, "cannot accept a client; retrying");
                }
                self.paused
                    .push((Instant::now() + ACCEPT_RETRY_DELAY, listener));
            }
        }
    }

    pub(super) fn get_deadline(&self) -> Option<Instant> {
        self.paused.first().map(|&(at, _)| at)
    }

    pub(super) fn resume(&mut self, driver: &mut dyn Driver, now: Instant) -> io::Result<()> {
        let mut due = self.paused.extract_if(.., |&mut (at, _)| at <= now);
        due.try_for_each(|(_, number)| driver.accept(number, Arc::clone(&self.listeners[number])))
    }
}

/// Sets a new socket's options. Returns its two ends, and whether it is TCP.
pub(super) fn configure_socket(socket: &OwnedFd) -> io::Result<(Origin, bool)> {
    let options = SockRef::from(socket);
    let local = options.local_addr()?;
    let is_tcp = !local.is_unix();
    if is_tcp {
        options.set_tcp_nodelay(true)?;
        options.set_tcp_keepalive(&KEEPALIVE)?;
    }
    let origin = Origin {
        peer: format_address(&if is_tcp {
            options.peer_addr()?
        } else {
            local.clone()
        }),
        local: format_address(&local),
        descriptor: socket.as_raw_fd(),
    };
    Ok((origin, is_tcp))
}

fn format_address(address: &SockAddr) -> String {
    match address.as_pathname() {
        Some(path) => format!("{}:0", path.display()),
        None => address
            .as_socket()
            .map(|address| address.to_string())
            .unwrap_or_default(),
    }
}
