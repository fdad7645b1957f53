//! How other threads reach a reactor. Writing its eventfd costs a system call, so that is done only
//! when the reactor is parked and has work.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering, fence};
use std::task::{Wake, Waker};

use crossbeam_channel::{Receiver, Sender};
use penstock_engine::CommitNumber;
use rustix::event::{EventfdFlags, eventfd};

use crate::net::driver::Token;

pub enum Message {
    /// A new client to serve.
    NewClient(OwnedFd),
    Wake(Token),
    Stop,
}

pub struct Mailbox {
    sender: Sender<Message>,
    receiver: Receiver<Message>,
    eventfd: Arc<OwnedFd>,
    is_parked: AtomicBool,
    /// The first commit that would let a reply leave.
    awaited: AtomicU64,
    /// Clients served, or being handed to this reactor.
    pub client_count: AtomicUsize,
}

impl Mailbox {
    pub fn new() -> io::Result<Self> {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Ok(Self {
            sender,
            receiver,
            eventfd: Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?),
            is_parked: AtomicBool::new(false),
            awaited: AtomicU64::new(u64::MAX),
            client_count: AtomicUsize::new(0),
        })
    }

    pub fn post(&self, message: Message) {
        self.sender
            .send(message)
            .expect("the mailbox holds the receiver");
        // Pairs with the fence in `prepare_to_park`: it sees the message, or this thread sees it parked.
        fence(Ordering::SeqCst);
        self.wake_if_parked();
    }

    /// Call once `commit` is confirmed.
    pub fn notify_commit(&self, commit: CommitNumber) {
        fence(Ordering::SeqCst);
        if self.awaited.load(Ordering::Relaxed) <= commit.0 {
            self.wake_if_parked();
        }
    }

    fn wake_if_parked(&self) {
        if self.is_parked.load(Ordering::Relaxed) && self.is_parked.swap(false, Ordering::Relaxed) {
            rustix::io::write(&self.eventfd, &1u64.to_ne_bytes())
                .expect("an eventfd takes a write");
        }
    }

    /// Marks the reactor as parked. Returns false if a message has arrived or `awaited` is confirmed already.
    pub(super) fn prepare_to_park(
        &self,
        awaited: Option<CommitNumber>,
        confirmed: impl FnOnce() -> CommitNumber,
    ) -> bool {
        self.awaited.store(
            awaited.map_or(u64::MAX, |commit| commit.0),
            Ordering::Relaxed,
        );
        self.is_parked.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.receiver.is_empty() && awaited.is_none_or(|commit| commit > confirmed())
    }

    pub(super) fn mark_unparked(&self) {
        self.is_parked.store(false, Ordering::Relaxed);
    }

    pub(super) fn take(&self) -> Option<Message> {
        self.receiver.try_recv().ok()
    }

    pub(super) fn get_eventfd(&self) -> Arc<OwnedFd> {
        Arc::clone(&self.eventfd)
    }

    /// A waker may outlive its connection. It then wakes the token's next owner, harmlessly.
    pub(super) fn create_waker(self: &Arc<Self>, token: Token) -> Waker {
        Waker::from(Arc::new(ConnectionWaker(Arc::clone(self), token)))
    }
}

struct ConnectionWaker(Arc<Mailbox>, Token);

impl Wake for ConnectionWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.post(Message::Wake(self.1));
    }
}
