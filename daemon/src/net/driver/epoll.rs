//! The epoll driver, for where io_uring is refused. It makes each system call itself and reports
//! the result as io_uring would.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, SocketFlags};
use slab::Slab;

use super::{Driver, Event, Outgoing, Tag, Token};

const EVENTS_PER_WAIT: usize = 512;
const RECEIVE_BYTES: usize = 128 << 10;
/// Before Linux 5.11 a timeout must fit 31 bits of milliseconds.
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Epoll {
    epoll: OwnedFd,
    /// Calls that should now succeed without blocking.
    ready: VecDeque<Tag>,
    /// Sends that were made at once, to be reported in the next round.
    finished: Vec<(Token, Event<'static>)>,
    listeners: HashMap<usize, Arc<OwnedFd>>,
    sockets: Slab<Socket>,
    received: Vec<u8>,
}

struct Socket {
    fd: OwnedFd,
    should_receive: bool,
    /// A send that found the socket full.
    outgoing: Option<Outgoing>,
    interest: EventFlags,
}

fn encode_tag(tag: Tag) -> EventData {
    EventData::new_u64(tag.pack())
}

impl Epoll {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            ready: VecDeque::new(),
            finished: Vec::new(),
            listeners: HashMap::new(),
            sockets: Slab::new(),
            received: Vec::with_capacity(RECEIVE_BYTES),
        })
    }

    /// A socket that waits for nothing leaves the set, which would report its hang-up for ever.
    fn update_interest(&mut self, token: Token) -> io::Result<()> {
        let socket = &mut self.sockets[token.0];
        let mut interest = EventFlags::empty();
        interest.set(EventFlags::IN, socket.should_receive);
        interest.set(EventFlags::OUT, socket.outgoing.is_some());
        let data = encode_tag(Tag::Receive(token));
        Ok(match std::mem::replace(&mut socket.interest, interest) {
            before if before == interest => Ok(()),
            before if before.is_empty() => epoll::add(&self.epoll, &socket.fd, data, interest),
            _ if interest.is_empty() => epoll::delete(&self.epoll, &socket.fd),
            _ => epoll::modify(&self.epoll, &socket.fd, data, interest),
        }?)
    }

    fn try_accept(&mut self, number: usize) -> io::Result<Option<Event<'static>>> {
        let listener = &self.listeners[&number];
        let accepted = match net::accept_with(listener, SocketFlags::CLOEXEC) {
            Err(Errno::AGAIN) => return Ok(None),
            accepted => accepted,
        };
        match accepted {
            Ok(_) => self.ready.push_back(Tag::Accept(number)),
            Err(_) => epoll::delete(&self.epoll, listener)?,
        }
        Ok(Some(Event::Accepted(number, accepted.map_err(Into::into))))
    }

    fn try_send(&mut self, token: Token) -> io::Result<Option<Event<'static>>> {
        let socket = &mut self.sockets[token.0];
        let Some(mut outgoing) = socket.outgoing.take() else {
            return Ok(None);
        };
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let event = match net::send(&socket.fd, outgoing.get_unsent_bytes(), flags) {
            Ok(count) => {
                outgoing.sent += count;
                Some(Event::Sent(token, outgoing))
            }
            Err(Errno::AGAIN) => {
                socket.outgoing = Some(outgoing);
                None
            }
            Err(_) => Some(Event::Broken(token)),
        };
        self.update_interest(token)?;
        Ok(event)
    }
}

impl Driver for Epoll {
    /// The eventfd is never read: each write is an edge, and its counter cannot fill.
    fn start(&mut self, eventfd: Arc<OwnedFd>) -> io::Result<()> {
        Ok(epoll::add(
            &self.epoll,
            eventfd,
            encode_tag(Tag::Eventfd),
            EventFlags::IN | EventFlags::ET,
        )?)
    }

    fn accept(&mut self, number: usize, listener: Arc<OwnedFd>) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&listener, true)?;
        epoll::add(
            &self.epoll,
            &listener,
            encode_tag(Tag::Accept(number)),
            EventFlags::IN,
        )?;
        self.listeners.insert(number, listener);
        Ok(())
    }

    fn attach(&mut self, fd: OwnedFd) -> io::Result<Token> {
        let token = Token(self.sockets.insert(Socket {
            fd,
            should_receive: true,
            outgoing: None,
            interest: EventFlags::empty(),
        }));
        self.update_interest(token)
            .inspect_err(|_| self.close(token))?;
        Ok(token)
    }

    fn set_receiving(&mut self, token: Token, receiving: bool) -> io::Result<()> {
        self.sockets[token.0].should_receive = receiving;
        self.update_interest(token)
    }

    fn send(&mut self, token: Token, outgoing: Outgoing) -> io::Result<()> {
        self.sockets[token.0].outgoing = Some(outgoing);
        let event = self.try_send(token)?;
        self.finished.extend(event.map(|event| (token, event)));
        Ok(())
    }

    fn close(&mut self, token: Token) {
        self.sockets.remove(token.0);
        self.finished.retain(|&(finished, _)| finished != token);
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let timeout = if self.finished.is_empty() {
            timeout
        } else {
            Some(Duration::ZERO)
        };
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout.min(MAX_TIMEOUT)).ok());
        let mut space = [MaybeUninit::uninit(); EVENTS_PER_WAIT];
        let (events, _) = match epoll::wait(&self.epoll, &mut space, timeout.as_ref()) {
            Err(Errno::INTR) => return Ok(()),
            events => events?,
        };
        for &mut event in events {
            let tag = Tag::unpack(event.data.u64());
            let flags = event.flags;
            if let (Tag::Receive(token), true) = (tag, flags != EventFlags::IN) {
                self.ready.push_back(Tag::Send(token));
            }
            if flags != EventFlags::OUT {
                self.ready.push_back(tag);
            }
        }
        Ok(())
    }

    fn next_event(&mut self) -> io::Result<Option<Event<'_>>> {
        if let Some((_, event)) = self.finished.pop() {
            return Ok(Some(event));
        }
        while let Some(tag) = self.ready.pop_front() {
            let event = match tag {
                Tag::Accept(number) => self.try_accept(number)?,
                Tag::Send(token) if self.sockets.contains(token.0) => self.try_send(token)?,
                Tag::Receive(token) if let Some(socket) = self.sockets.get(token.0) => {
                    self.received.clear();
                    let space = spare_capacity(&mut self.received);
                    match net::recv(&socket.fd, space, RecvFlags::DONTWAIT) {
                        Ok((0, _)) => {
                            self.set_receiving(token, false)?;
                            Some(Event::Ended(token))
                        }
                        Ok(_) => return Ok(Some(Event::Received(token, &self.received))),
                        Err(Errno::AGAIN) => None,
                        Err(_) => Some(Event::Broken(token)),
                    }
                }
                _ => None,
            };
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }
}
