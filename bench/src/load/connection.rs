//! One non-blocking socket, its buffers, and the role that uses it.

use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send, sockopt};

use super::tracker::DeliveryTracker;
use crate::resp::{Client, ReadError, ReadResult, Scanner};

/// Up to this size, a read buffer doubles whenever a read fills it.
const MAX_DOUBLED_INPUT_BYTES: usize = 256 << 10;

/// A client's behaviour, as a series of batches. A batch is a pipeline of writes, or a read and its acks.
pub trait Role {
    /// Appends the requests that start a batch scheduled for `due_time`. Returns false if no work is left.
    fn start_batch(
        &mut self,
        tracker: &mut DeliveryTracker,
        due_time: Instant,
        output: &mut Vec<u8>,
    ) -> bool;

    /// Consumes replies, and may append further requests. Once the batch is over, returns how many
    /// entries it moved.
    fn handle_replies(
        &mut self,
        tracker: &mut DeliveryTracker,
        now: Instant,
        input: &mut Scanner,
        output: &mut Vec<u8>,
    ) -> ReadResult<u64>;
}

pub struct Connection {
    socket: TcpStream,
    token: EventData,
    role: Box<dyn Role>,
    input: Vec<u8>,
    output: Vec<u8>,
    sent_bytes: usize,
    awaits_writable: bool,
    /// When the current batch was scheduled to start.
    pub due_time: Instant,
}

impl Connection {
    pub fn open(
        address: SocketAddr,
        resp3: bool,
        role: Box<dyn Role>,
        poller: &OwnedFd,
        index: usize,
    ) -> Result<Self> {
        let mut client = Client::connect(address)?;
        // A round trip, so that accepting the connection is not part of what is timed.
        client.call(if resp3 { "HELLO 3" } else { "PING" })?;
        let socket = client.into_socket();
        socket.set_nonblocking(true)?;
        // Rounds of thousands of connections would use up the ports in TIME_WAIT.
        sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
        let token = EventData::new_u64(index as u64);
        epoll::add(poller, &socket, token, EventFlags::IN)?;
        Ok(Self {
            socket,
            token,
            role,
            input: Vec::with_capacity(4096),
            output: Vec::new(),
            sent_bytes: 0,
            awaits_writable: false,
            due_time: Instant::now(),
        })
    }

    /// Starts a batch. Returns false if the role has no work left.
    pub fn start_batch(
        &mut self,
        tracker: &mut DeliveryTracker,
        due_time: Instant,
        poller: &OwnedFd,
    ) -> Result<bool> {
        self.due_time = due_time;
        let has_started = self.role.start_batch(tracker, due_time, &mut self.output);
        self.flush(poller)?;
        Ok(has_started)
    }

    /// Reads once. If that ends the batch, returns the entries that it moved and when it ended.
    pub fn receive(&mut self, tracker: &mut DeliveryTracker) -> Result<Option<(u64, Instant)>> {
        match recv(
            &self.socket,
            spare_capacity(&mut self.input),
            RecvFlags::empty(),
        ) {
            Ok((0, _)) => bail!("the server closed a connection"),
            Ok(_) => {}
            Err(Errno::AGAIN | Errno::INTR) => return Ok(None),
            Err(error) => return Err(error).context("cannot read from the server"),
        }
        let now = Instant::now();
        let mut input = Scanner::new(&self.input);
        let result = self
            .role
            .handle_replies(tracker, now, &mut input, &mut self.output);
        let received_bytes = self.input.len();
        let remaining_bytes = input.remaining().len();
        self.input.drain(..received_bytes - remaining_bytes);
        if received_bytes == self.input.capacity()
            && (received_bytes < MAX_DOUBLED_INPUT_BYTES || remaining_bytes > received_bytes / 2)
        {
            self.input.reserve(2 * received_bytes - remaining_bytes);
        }
        match result {
            Ok(_) if remaining_bytes > 0 => {
                bail!("the server sent more replies than it got requests")
            }
            Ok(entries) => Ok(Some((entries, now))),
            Err(ReadError::Incomplete) => Ok(None),
            Err(ReadError::Failed(error)) => Err(error),
        }
    }

    pub fn flush(&mut self, poller: &OwnedFd) -> Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        match send(
            &self.socket,
            &self.output[self.sent_bytes..],
            SendFlags::NOSIGNAL,
        ) {
            Ok(bytes) => self.sent_bytes += bytes,
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => return Err(error).context("cannot write to the server"),
        }
        let has_unsent = self.sent_bytes < self.output.len();
        if !has_unsent {
            self.output.clear();
            self.sent_bytes = 0;
        }
        if has_unsent != self.awaits_writable {
            self.awaits_writable = has_unsent;
            let write_interest = if has_unsent {
                EventFlags::OUT
            } else {
                EventFlags::empty()
            };
            epoll::modify(
                poller,
                &self.socket,
                self.token,
                EventFlags::IN | write_interest,
            )?;
        }
        Ok(())
    }
}
