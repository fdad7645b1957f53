//! A connection as its reactor holds it: with its encryption, and the state of its socket.

use std::io;
use std::time::Instant;

use penstock_engine::CommitNumber;

use super::tls::Tls;
use crate::connection::{Connection, Context};
use crate::net::driver::{Driver, Outgoing, Token};
use crate::server::Server;

pub struct ClientSocket {
    pub connection: Connection,
    /// Whether it is on the list of sockets to flush in this round.
    pub needs_flush: bool,
    /// Whether it is on the list of sockets that wait for a commit.
    pub awaits_commit: bool,
    /// Its entry among the timers, which is never later than its deadline.
    pub timer: Option<Instant>,
    tls: Option<Box<Tls>>,
    is_receiving: bool,
    sending: Sending,
}

enum Sending {
    Idle,
    /// Part of a send is left over.
    Rest(Outgoing),
    /// A send has been in flight since then, and none of it has left.
    Since(Instant),
}

impl ClientSocket {
    pub fn new(connection: Connection, tls: Option<Box<Tls>>) -> Self {
        Self {
            connection,
            needs_flush: false,
            awaits_commit: false,
            timer: None,
            tls,
            is_receiving: true,
            sending: Sending::Idle,
        }
    }

    pub fn receive(&mut self, bytes: &[u8], read_at: Instant, cx: &mut Context) {
        cx.meter.traffic.received_bytes += bytes.len() as u64;
        let connection = &mut self.connection;
        let Some(tls) = &mut self.tls else {
            return connection.receive(bytes, read_at, cx);
        };
        let is_open = tls.decrypt(bytes, |plain| connection.receive(plain, read_at, cx));
        let is_open = is_open.unwrap_or_else(|error| {
            tracing::info!(peer = connection.get_peer(), %error, "TLS failed");
            false
        });
        if !is_open {
            connection.end_input(cx);
        }
    }

    pub fn complete_send(&mut self, outgoing: Outgoing, cx: &mut Context) {
        self.connection.record_progress(cx);
        self.sending = if outgoing.get_unsent_bytes().is_empty() {
            cx.recycle_buffer(outgoing.bytes);
            Sending::Idle
        } else {
            Sending::Rest(outgoing)
        };
    }

    /// Tells the driver what the connection needs now, and returns whether it is to stay open.
    pub fn flush(
        &mut self,
        token: Token,
        driver: &mut dyn Driver,
        cx: &mut Context,
    ) -> io::Result<bool> {
        if self.connection.is_killed() {
            return Ok(false);
        }
        let outgoing = match std::mem::replace(&mut self.sending, Sending::Idle) {
            Sending::Idle => self.take_outgoing(cx)?,
            Sending::Rest(outgoing) => Some(outgoing),
            Sending::Since(since) if let Some(resource) = self.find_needed_resource(since, cx) => {
                let peer = self.connection.get_peer();
                tracing::warn!(
                    peer,
                    "disconnected a client that read nothing for the stall-timeout and held {resource}"
                );
                cx.meter.traffic.stalled_clients += 1;
                return Ok(false);
            }
            in_flight @ Sending::Since(_) => {
                self.sending = in_flight;
                None
            }
        };
        if let Some(outgoing) = outgoing {
            driver.send(token, outgoing)?;
            self.sending = Sending::Since(cx.now);
        }
        if self.is_receiving != self.connection.should_receive(cx) {
            self.is_receiving = !self.is_receiving;
            driver.set_receiving(token, self.is_receiving)?;
        }
        Ok(self.is_sending() || !self.connection.is_finished())
    }

    /// What others need of a client that has read nothing since `since`, once the `stall-timeout` has passed.
    fn find_needed_resource(&self, since: Instant, cx: &Context) -> Option<&'static str> {
        if cx.now - since < cx.server.settings.limits.stall_timeout.0 {
            None
        } else if self.connection.holds_needed_memory(since, cx) {
            Some("client-memory that was needed")
        } else {
            let holds_space =
                self.connection.pins_removed_segments() && is_disk_space_low(&cx.server);
            holds_space.then_some("deleted segments on a disk that is almost full")
        }
    }

    fn take_outgoing(&mut self, cx: &mut Context) -> io::Result<Option<Outgoing>> {
        let mut bytes = self.connection.take_output(cx);
        if let Some(tls) = &mut self.tls {
            tls.encrypt(&mut bytes, self.connection.is_finished())?;
        }
        cx.meter.traffic.sent_bytes += bytes.len() as u64;
        Ok((!bytes.is_empty()).then_some(Outgoing { bytes, sent: 0 }))
    }

    pub fn is_sending(&self) -> bool {
        !matches!(self.sending, Sending::Idle)
    }

    /// The commit beyond `confirmed` that would let it send.
    pub fn get_awaited_commit(&self, confirmed: CommitNumber) -> Option<CommitNumber> {
        let commit = self.connection.get_next_commit();
        commit.filter(|&commit| commit > confirmed && !self.is_sending())
    }

    pub fn get_deadline(&self, cx: &Context) -> Option<Instant> {
        let stall = match self.sending {
            Sending::Since(since) => Connection::get_stall_deadline(since, cx),
            _ => None,
        };
        stall
            .into_iter()
            .chain(self.connection.get_deadline(cx))
            .min()
    }
}

/// Whether writes are being refused, or less than a tenth of the file system is available.
fn is_disk_space_low(server: &Server) -> bool {
    let is_almost_full = |usage: rustix::fs::StatVfs| usage.f_bavail < usage.f_blocks / 10;
    server.engine.stats().is_disk_full
        || rustix::fs::statvfs(&server.settings.dir).is_ok_and(is_almost_full)
}
