//! Moves bytes between sockets and a reactor. A driver knows nothing of what they mean.

mod buffer_ring;
mod epoll;
mod uring;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::config::DriverChoice;

/// Names a socket from [`Driver::attach`] until [`Driver::close`]. Tokens are small and reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(pub usize);

/// Unsent bytes, which the driver holds while the kernel may read them.
pub struct Outgoing {
    pub bytes: Vec<u8>,
    pub sent: usize,
}

impl Outgoing {
    pub fn get_unsent_bytes(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }
}

pub enum Event<'a> {
    /// The listener of that number has a new client. After an error it has stopped accepting.
    Accepted(usize, io::Result<OwnedFd>),
    Received(Token, &'a [u8]),
    /// The client will send no more, but may still be reading.
    Ended(Token),
    /// Some of the bytes have left, perhaps not all.
    Sent(Token, Outgoing),
    Broken(Token),
}

pub trait Driver: Send {
    /// Binds the driver to the calling thread. From then on a write to the eventfd `eventfd`
    /// interrupts [`Driver::wait`].
    fn start(&mut self, eventfd: Arc<OwnedFd>) -> io::Result<()>;

    fn accept(&mut self, number: usize, listener: Arc<OwnedFd>) -> io::Result<()>;

    /// Takes over a connected socket and starts to receive from it.
    fn attach(&mut self, socket: OwnedFd) -> io::Result<Token>;

    /// Pauses or resumes receiving. Bytes already in flight may still be reported.
    fn set_receiving(&mut self, token: Token, receiving: bool) -> io::Result<()>;

    /// Starts a send. A socket has one at a time.
    fn send(&mut self, token: Token, outgoing: Outgoing) -> io::Result<()>;

    /// Closes the socket. No event follows for it.
    fn close(&mut self, token: Token);

    /// Hands the kernel what was asked for, and waits for an event or the timeout.
    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()>;

    fn next_event(&mut self) -> io::Result<Option<Event<'_>>>;
}

/// Makes `count` drivers of one kind, and returns that kind.
pub fn create_drivers(
    choice: DriverChoice,
    count: usize,
) -> Result<(DriverChoice, Vec<Box<dyn Driver>>)> {
    fn create_many<D: Driver + 'static>(
        count: usize,
        new: fn() -> io::Result<D>,
    ) -> io::Result<Vec<Box<dyn Driver>>> {
        (0..count).map(|_| Ok(Box::new(new()?) as _)).collect()
    }

    if choice != DriverChoice::Epoll {
        match create_many(count, uring::Uring::new) {
            Ok(drivers) => return Ok((DriverChoice::IoUring, drivers)),
            Err(error) if choice == DriverChoice::Auto => {
                tracing::warn!(%error, "io_uring is refused here; serving through epoll");
            }
            Err(error) => {
                return Err(error).context(
                    "io_uring is refused here (it needs Linux 6.1, and Docker's default \
                     seccomp profile forbids it); use --driver auto or --driver epoll",
                );
            }
        }
    }
    let drivers = create_many(count, epoll::Epoll::new).context("cannot set up epoll")?;
    Ok((DriverChoice::Epoll, drivers))
}

/// What a kernel event is about, packed into the 64 bits that come back with it.
#[derive(Clone, Copy)]
enum Tag {
    Eventfd,
    Accept(usize),
    Receive(Token),
    Send(Token),
    Cancel,
}

impl Tag {
    fn pack(self) -> u64 {
        let (kind, number) = match self {
            Self::Eventfd => (0, 0),
            Self::Accept(number) => (1, number),
            Self::Receive(token) => (2, token.0),
            Self::Send(token) => (3, token.0),
            Self::Cancel => (4, 0),
        };
        (number as u64) << 8 | kind
    }

    fn unpack(bits: u64) -> Self {
        let number = (bits >> 8) as usize;
        match bits & 0xff {
            0 => Self::Eventfd,
            1 => Self::Accept(number),
            2 => Self::Receive(Token(number)),
            3 => Self::Send(Token(number)),
            _ => Self::Cancel,
        }
    }
}
