//! The loop that each serving thread runs. A round sleeps until there is something to do, runs
//! all the requests that have come, sends the replies that may leave, and asks for one commit.

mod acceptor;
mod client_socket;
mod mailbox;
mod socket_table;
mod tls;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use penstock_engine::CommitNumber;

pub use acceptor::Acceptor;
pub use mailbox::{Mailbox, Message};

use crate::connection::{Connection, Context};
use crate::net::driver::{Driver, Event, Token};
use client_socket::ClientSocket;
use socket_table::SocketTable;
use tls::Tls;

/// How long clients get to take their last replies when the daemon stops.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// A message can cause more messages, so a round handles at most this many before it polls the sockets.
const MESSAGES_PER_ROUND: usize = 256;

pub struct Reactor {
    driver: Box<dyn Driver>,
    mailbox: Arc<Mailbox>,
    acceptor: Acceptor,
    cx: Context,
    sockets: SocketTable,
    flushing: Vec<Token>,
    /// The latest commit that has been asked for.
    requested: CommitNumber,
    is_commit_deferred: bool,
    stop_deadline: Option<Instant>,
}

impl Reactor {
    pub fn new(
        driver: Box<dyn Driver>,
        mailbox: Arc<Mailbox>,
        acceptor: Acceptor,
        cx: Context,
    ) -> Self {
        Self {
            driver,
            mailbox,
            acceptor,
            cx,
            sockets: SocketTable::default(),
            flushing: Vec::new(),
            requested: CommitNumber::default(),
            is_commit_deferred: false,
            stop_deadline: None,
        }
    }

    pub fn run(mut self) -> io::Result<()> {
        self.driver.start(self.mailbox.get_eventfd())?;
        while !self.has_stopped() {
            self.wait_for_events()?;
            // Sockets come first, so that a blocked client that has left is not given entries.
            self.serve_sockets()?;
            self.serve_messages();
            self.serve_timers()?;
            // Whoever has seen a reply must find its command counted.
            self.cx.meter.publish_totals();
            let is_sending = self.flush();
            if self.commit(is_sending) {
                self.flush();
            }
            self.cx.meter.publish_totals();
        }
        Ok(())
    }

    fn has_stopped(&self) -> bool {
        self.stop_deadline
            .is_some_and(|at| at <= self.cx.now || self.sockets.list_tokens().is_empty())
    }

    fn wait_for_events(&mut self) -> io::Result<()> {
        let engine = &self.cx.server.engine;
        let may_park = !self.is_commit_deferred
            && self
                .mailbox
                .prepare_to_park(self.sockets.get_awaited_commit(), || engine.confirmed());
        let timeout = if may_park {
            let deadlines = [
                self.sockets.get_next_timer(),
                self.acceptor.get_deadline(),
                self.stop_deadline,
            ];
            deadlines
                .into_iter()
                .flatten()
                .min()
                .map(|at| at - Instant::now())
        } else {
            Some(Duration::ZERO)
        };
        self.driver.wait(timeout)?;
        self.mailbox.mark_unparked();
        self.cx.update_clock();
        Ok(())
    }

    fn serve_sockets(&mut self) -> io::Result<()> {
        let read_at = self.cx.now;
        while let Some(event) = self.driver.next_event()? {
            let cx = &mut self.cx;
            match event {
                Event::Accepted(listener, socket) => self.acceptor.assign_client(listener, socket),
                Event::Received(token, bytes)
                    if let Some(socket) = self.sockets.mark_for_flush(token) =>
                {
                    socket.receive(bytes, read_at, cx);
                }
                Event::Ended(token) if let Some(socket) = self.sockets.mark_for_flush(token) => {
                    socket.connection.end_input(cx);
                }
                Event::Sent(token, outgoing)
                    if let Some(socket) = self.sockets.mark_for_flush(token) =>
                {
                    socket.complete_send(outgoing, cx);
                }
                Event::Broken(token) => self.close(token),
                Event::Received(..) | Event::Ended(_) | Event::Sent(..) => {}
            }
        }
        Ok(())
    }

    fn serve_messages(&mut self) {
        for _ in 0..MESSAGES_PER_ROUND {
            match self.mailbox.take() {
                None => break,
                Some(Message::Wake(token)) => {
                    if let Some(socket) = self.sockets.mark_for_flush(token) {
                        socket.connection.resume(&mut self.cx);
                    }
                }
                Some(Message::NewClient(socket)) => {
                    if let Err(error) = self.register_client(socket) {
                        tracing::debug!(%error, "dropped a new client");
                        self.mailbox.client_count.fetch_sub(1, Ordering::Relaxed);
                    }
                }
                Some(Message::Stop) => self.begin_shutdown(),
            }
        }
    }

    fn serve_timers(&mut self) -> io::Result<()> {
        let now = self.cx.now;
        while let Some(socket) = self.sockets.pop_due(now) {
            socket.connection.resume(&mut self.cx);
        }
        self.acceptor.resume(&mut *self.driver, now)
    }

    /// Hands the driver every reply that may leave, and returns whether any socket is now sending.
    fn flush(&mut self) -> bool {
        let confirmed = self.cx.server.engine.confirmed();
        self.sockets.release_commit_waiters(confirmed);
        let mut tokens = std::mem::take(&mut self.flushing);
        self.sockets.take_flush_queue(&mut tokens);
        self.cx.update_clock();
        let mut is_sending = false;
        for token in tokens.drain(..) {
            let Some(socket) = self.sockets.get(token) else {
                continue;
            };
            match socket.flush(token, &mut *self.driver, &mut self.cx) {
                Ok(true) => {
                    is_sending |= socket.is_sending();
                    self.sockets.register_waits(token, confirmed, &self.cx);
                }
                Ok(false) => self.close(token),
                Err(error) => {
                    tracing::warn!(peer = socket.connection.get_peer(), %error, "closing a connection");
                    self.close(token);
                }
            }
        }
        self.flushing = tokens;
        is_sending
    }

    /// Commits what this round staged, or requests that commit. Returns whether it is confirmed.
    ///
    /// Committing here saves two wake-ups, which are a large share of a quick commit, but serves
    /// nobody meanwhile. So a slow one goes to the engine's thread, and overlaps the next round.
    fn commit(&mut self, is_sending: bool) -> bool {
        let engine = &self.cx.server.engine;
        let was_deferred = std::mem::take(&mut self.is_commit_deferred);
        if self.cx.staged <= self.requested.max(engine.confirmed()) {
            return false;
        }
        let is_quick = engine.is_commit_quick();
        // Replies that may leave go first, which takes one more round.
        if is_quick && is_sending && !was_deferred {
            self.is_commit_deferred = true;
            return false;
        }
        self.requested = self.cx.staged;
        if is_quick && engine.try_commit() && engine.confirmed() >= self.requested {
            return true;
        }
        engine.request_commit();
        false
    }

    fn register_client(&mut self, socket: OwnedFd) -> io::Result<()> {
        if self.stop_deadline.is_some() {
            return Err(io::Error::other("the daemon is stopping"));
        }
        let (origin, is_tcp) = acceptor::configure_socket(&socket)?;
        let tls = self
            .cx
            .server
            .credentials
            .get_tls_config()
            .filter(|_| is_tcp)
            .map(Tls::new)
            .transpose()?;
        let token = self.driver.attach(socket)?;
        let connection = Connection::open(origin, self.mailbox.create_waker(token), &mut self.cx);
        self.sockets
            .insert(token, ClientSocket::new(connection, tls.map(Box::new)));
        Ok(())
    }

    fn close(&mut self, token: Token) {
        if let Some(socket) = self.sockets.remove(token) {
            socket.connection.close(&mut self.cx);
            self.driver.close(token);
            self.mailbox.client_count.fetch_sub(1, Ordering::Relaxed);
        }
    }

    fn begin_shutdown(&mut self) {
        self.stop_deadline = Some(self.cx.now + SHUTDOWN_TIMEOUT);
        for token in self.sockets.list_tokens() {
            if let Some(socket) = self.sockets.mark_for_flush(token) {
                socket.connection.end_input(&mut self.cx);
            }
        }
    }
}
