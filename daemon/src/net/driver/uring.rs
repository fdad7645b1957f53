//! The io_uring driver. Accepts and receives are armed once and keep firing, so a round of the
//! reactor costs one system call however many clients it serves.

#![allow(unsafe_code)]

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use io_uring::types::{CancelBuilder, Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use slab::Slab;

use super::buffer_ring::{self, BufferRing};
use super::{Driver, Event, Outgoing, Tag, Token};

/// Rings count against the user's limit of locked memory, so they stay small. A full submission
/// queue is flushed early, and the kernel keeps completions that overflow.
const SUBMISSIONS: u32 = 256;
const COMPLETIONS: u32 = 1024;

pub struct Uring {
    ring: IoUring,
    buffers: BufferRing,
    /// The buffer that the last event lent to the reactor.
    borrowed_buffer: Option<u16>,
    eventfd: Option<Arc<OwnedFd>>,
    listeners: HashMap<usize, Arc<OwnedFd>>,
    sockets: Slab<Socket>,
    /// Sockets to receive from again, in the order in which their receives stopped.
    unarmed: VecDeque<Token>,
}

/// Stays in its slot, descriptor open, until the kernel has finished with it. So neither a token
/// nor a descriptor is reused while an operation refers to it.
struct Socket {
    fd: OwnedFd,
    should_receive: bool,
    is_armed: bool,
    outgoing: Option<Outgoing>,
    is_closed: bool,
}

impl Uring {
    pub fn new() -> io::Result<Self> {
        let ring = IoUring::builder()
            .setup_cqsize(COMPLETIONS)
            .setup_submit_all()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            // The single issuer is the thread that enables the ring.
            .setup_r_disabled()
            .build(SUBMISSIONS)?;
        // SAFETY: `drop` cancels every receive before the buffers go.
        let buffers = unsafe { BufferRing::register(&ring)? };
        Ok(Self {
            ring,
            buffers,
            borrowed_buffer: None,
            eventfd: None,
            listeners: HashMap::new(),
            sockets: Slab::new(),
            unarmed: VecDeque::new(),
        })
    }

    fn push(&mut self, entry: squeue::Entry, tag: Tag) -> io::Result<()> {
        let entry = entry.user_data(tag.pack());
        // SAFETY: entries refer only to descriptors and buffers that `self` holds until their
        // last completion, or until `drop` has cancelled them.
        while unsafe { self.ring.submission().push(&entry) }.is_err() {
            ignore_interruption(self.ring.submit())?;
        }
        Ok(())
    }

    /// The eventfd is never read: each write is an edge, and its counter cannot fill.
    fn arm_eventfd(&mut self) -> io::Result<()> {
        let eventfd = Fd(self.eventfd.as_ref().map_or(-1, AsRawFd::as_raw_fd));
        let poll = opcode::PollAdd::new(eventfd, libc::POLLIN as u32).multi(true);
        self.push(poll.build(), Tag::Eventfd)
    }

    fn arm_accept(&mut self, number: usize) -> io::Result<()> {
        let listener = Fd(self.listeners[&number].as_raw_fd());
        let accept = opcode::AcceptMulti::new(listener).flags(libc::SOCK_CLOEXEC);
        self.push(accept.build(), Tag::Accept(number))
    }

    /// Arms no more receives than there are buffers. With thousands of busy clients the rest
    /// would only fail again, and they keep their turn by waiting.
    fn arm_receives(&mut self) -> io::Result<()> {
        for _ in 0..buffer_ring::COUNT {
            let Some(token) = self.unarmed.pop_front() else {
                break;
            };
            let socket = self.sockets.get_mut(token.0);
            if let Some(socket) = socket.filter(|socket| socket.should_receive && !socket.is_armed)
            {
                socket.is_armed = true;
                let receive = opcode::RecvMulti::new(Fd(socket.fd.as_raw_fd()), buffer_ring::GROUP);
                self.push(receive.build(), Tag::Receive(token))?;
            }
        }
        Ok(())
    }

    fn complete_accept(
        &mut self,
        number: usize,
        result: i32,
        more: bool,
    ) -> io::Result<Event<'static>> {
        if result < 0 {
            return Ok(Event::Accepted(
                number,
                Err(io::Error::from_raw_os_error(-result)),
            ));
        }
        // SAFETY: the kernel has just made this descriptor, and nothing else knows it.
        let socket = unsafe { OwnedFd::from_raw_fd(result) };
        if !more {
            self.arm_accept(number)?;
        }
        Ok(Event::Accepted(number, Ok(socket)))
    }

    /// Notes that a receive has stopped, and reports it if it stopped for good.
    fn complete_receive(&mut self, token: Token, result: i32) -> Option<Event<'static>> {
        let socket = &mut self.sockets[token.0];
        socket.is_armed = false;
        if socket.is_closed {
            self.release_socket(token);
            return None;
        }
        if result > 0 || matches!(-result, libc::ENOBUFS | libc::ECANCELED) {
            self.unarmed.push_back(token);
            return None;
        }
        socket.should_receive = false;
        Some(if result == 0 {
            Event::Ended(token)
        } else {
            Event::Broken(token)
        })
    }

    fn complete_send(&mut self, token: Token, result: i32) -> Option<Event<'static>> {
        let socket = &mut self.sockets[token.0];
        let mut outgoing = socket.outgoing.take()?;
        if socket.is_closed {
            self.release_socket(token);
            return None;
        }
        let Ok(count) = usize::try_from(result) else {
            return Some(Event::Broken(token));
        };
        outgoing.sent += count;
        Some(Event::Sent(token, outgoing))
    }

    fn release_socket(&mut self, token: Token) {
        let socket = &self.sockets[token.0];
        if !socket.is_armed && socket.outgoing.is_none() {
            self.sockets.remove(token.0);
        }
    }
}

impl Driver for Uring {
    fn start(&mut self, eventfd: Arc<OwnedFd>) -> io::Result<()> {
        self.ring.submitter().register_enable_rings()?;
        self.eventfd = Some(eventfd);
        self.arm_eventfd()
    }

    fn accept(&mut self, number: usize, listener: Arc<OwnedFd>) -> io::Result<()> {
        self.listeners.entry(number).or_insert(listener);
        self.arm_accept(number)
    }

    fn attach(&mut self, fd: OwnedFd) -> io::Result<Token> {
        let token = Token(self.sockets.insert(Socket {
            fd,
            should_receive: true,
            is_armed: false,
            outgoing: None,
            is_closed: false,
        }));
        self.unarmed.push_back(token);
        Ok(token)
    }

    fn set_receiving(&mut self, token: Token, receiving: bool) -> io::Result<()> {
        let socket = &mut self.sockets[token.0];
        socket.should_receive = receiving;
        if receiving {
            self.unarmed.push_back(token);
        } else if socket.is_armed {
            let cancel = opcode::AsyncCancel::new(Tag::Receive(token).pack());
            self.push(cancel.build(), Tag::Cancel)?;
        }
        Ok(())
    }

    fn send(&mut self, token: Token, outgoing: Outgoing) -> io::Result<()> {
        let socket = &mut self.sockets[token.0];
        assert!(
            socket.outgoing.is_none(),
            "the kernel still reads the last send"
        );
        let bytes = socket.outgoing.insert(outgoing).get_unsent_bytes();
        let length = u32::try_from(bytes.len()).unwrap_or(u32::MAX);
        let send = opcode::Send::new(Fd(socket.fd.as_raw_fd()), bytes.as_ptr(), length);
        self.push(send.flags(libc::MSG_NOSIGNAL).build(), Tag::Send(token))
    }

    fn close(&mut self, token: Token) {
        let socket = &mut self.sockets[token.0];
        (socket.is_closed, socket.should_receive) = (true, false);
        // This ends the operations in flight. It fails only if a reset has ended them already.
        let _ = rustix::net::shutdown(&socket.fd, rustix::net::Shutdown::Both);
        self.release_socket(token);
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.arm_receives()?;
        let timeout = if self.unarmed.is_empty() {
            timeout
        } else {
            Some(Duration::ZERO)
        };
        let timeout = timeout.map(Timespec::from);
        let arguments = timeout.as_ref().map_or(SubmitArgs::new(), |timeout| {
            SubmitArgs::new().timespec(timeout)
        });
        // Receives are always armed, so without this flag (Linux 6.15) an idle reactor is accounted as iowait.
        let mut flags = EnterFlags::empty();
        flags.set(
            EnterFlags::NO_IOWAIT,
            self.ring.params().is_feature_no_iowait(),
        );
        ignore_interruption(
            self.ring
                .submitter()
                .submit_with_args_and_flags(1, &arguments, flags),
        )
    }

    fn next_event(&mut self) -> io::Result<Option<Event<'_>>> {
        loop {
            if let Some(id) = self.borrowed_buffer.take() {
                self.buffers.release_buffer(id);
            }
            let Some(completion) = self.ring.completion().next() else {
                return Ok(None);
            };
            let result = completion.result();
            let more = cqueue::more(completion.flags());
            let event = match Tag::unpack(completion.user_data()) {
                Tag::Eventfd if !more => self.arm_eventfd().map(|()| None)?,
                Tag::Eventfd | Tag::Cancel => None,
                Tag::Accept(number) => Some(self.complete_accept(number, result, more)?),
                Tag::Send(token) => self.complete_send(token, result),
                Tag::Receive(token) => {
                    self.borrowed_buffer = cqueue::buffer_select(completion.flags());
                    let open = !self.sockets[token.0].is_closed;
                    let end = if more {
                        None
                    } else {
                        self.complete_receive(token, result)
                    };
                    if let (Some(id), 1.., true) = (self.borrowed_buffer, result, open) {
                        // SAFETY: this completion reports these bytes, and the buffer goes back
                        // only on the next call.
                        let bytes = unsafe { self.buffers.get_filled_buffer(id, result as usize) };
                        return Ok(Some(Event::Received(token, bytes)));
                    }
                    end
                }
            };
            if event.is_some() {
                return Ok(event);
            }
        }
    }
}

impl Drop for Uring {
    fn drop(&mut self) {
        // Returns once no operation can touch the buffers. It fails if there are none to cancel.
        let _ = self
            .ring
            .submitter()
            .register_sync_cancel(None, CancelBuilder::any());
        // The ring may hold on to a listener until after the process has gone, and its port must be free by then.
        for listener in self.listeners.values() {
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
        }
    }
}

/// A timeout, a signal and a backlog of completions all just end the call early.
fn ignore_interruption(result: io::Result<usize>) -> io::Result<()> {
    match result {
        Ok(_) => Ok(()),
        Err(error) => match error.raw_os_error() {
            Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN) => Ok(()),
            _ => Err(error),
        },
    }
}
