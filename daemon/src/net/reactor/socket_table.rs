//! The sockets of one reactor, and what each waits for: a flush, a commit or a deadline.

use std::collections::BTreeSet;
use std::time::Instant;

use penstock_engine::CommitNumber;

use super::client_socket::ClientSocket;
use crate::connection::Context;
use crate::net::driver::Token;

/// A token in any of the lists may have lost its socket, or have a new one. That costs a needless
/// flush at most.
#[derive(Default)]
pub struct SocketTable {
    slots: Vec<Option<Box<ClientSocket>>>,
    flush_queue: Vec<Token>,
    commit_waiters: Vec<(CommitNumber, Token)>,
    /// The least commit in `commit_waiters`.
    awaited: Option<CommitNumber>,
    timers: BTreeSet<(Instant, Token)>,
}

impl SocketTable {
    pub fn insert(&mut self, token: Token, socket: ClientSocket) {
        if self.slots.len() <= token.0 {
            self.slots.resize_with(token.0 + 1, || None);
        }
        self.slots[token.0] = Some(Box::new(socket));
        self.mark_for_flush(token);
    }

    pub fn remove(&mut self, token: Token) -> Option<Box<ClientSocket>> {
        let socket = self.slots.get_mut(token.0)?.take()?;
        if let Some(at) = socket.timer {
            self.timers.remove(&(at, token));
        }
        Some(socket)
    }

    pub fn list_tokens(&self) -> Vec<Token> {
        let used = self
            .slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| slot.is_some());
        used.map(|(index, _)| Token(index)).collect()
    }

    pub fn get(&mut self, token: Token) -> Option<&mut ClientSocket> {
        self.slots.get_mut(token.0)?.as_deref_mut()
    }

    /// The socket, which will be flushed at the end of the round.
    pub fn mark_for_flush(&mut self, token: Token) -> Option<&mut ClientSocket> {
        let socket = self.slots.get_mut(token.0)?.as_deref_mut()?;
        if !std::mem::replace(&mut socket.needs_flush, true) {
            self.flush_queue.push(token);
        }
        Some(socket)
    }

    /// Moves the tokens to flush into `tokens`, in the order in which they were marked.
    pub fn take_flush_queue(&mut self, tokens: &mut Vec<Token>) {
        tokens.append(&mut self.flush_queue);
    }

    /// Registers the commit and the deadline that a socket waits for after its flush.
    pub fn register_waits(&mut self, token: Token, confirmed: CommitNumber, cx: &Context) {
        let Some(socket) = self.slots[token.0].as_deref_mut() else {
            return;
        };
        socket.needs_flush = false;
        if let Some(commit) = socket
            .get_awaited_commit(confirmed)
            .filter(|_| !socket.awaits_commit)
        {
            socket.awaits_commit = true;
            self.commit_waiters.push((commit, token));
            self.awaited = Some(self.awaited.map_or(commit, |least| least.min(commit)));
        }
        // A timer that is too early stays: most deadlines are extended long before they expire.
        if let Some(deadline) = socket.get_deadline(cx)
            && socket.timer.is_none_or(|at| at > deadline)
        {
            if let Some(at) = socket.timer.replace(deadline) {
                self.timers.remove(&(at, token));
            }
            self.timers.insert((deadline, token));
        }
    }

    /// Marks for flushing the sockets whose commit is at most `confirmed`.
    pub fn release_commit_waiters(&mut self, confirmed: CommitNumber) {
        if self.awaited.is_none_or(|commit| commit > confirmed) {
            return;
        }
        let mut commit_waiters = std::mem::take(&mut self.commit_waiters);
        for (_, token) in commit_waiters.extract_if(.., |&mut (commit, _)| commit <= confirmed) {
            if let Some(socket) = self.mark_for_flush(token) {
                socket.awaits_commit = false;
            }
        }
        self.awaited = commit_waiters.iter().map(|&(commit, _)| commit).min();
        self.commit_waiters = commit_waiters;
    }

    pub fn get_awaited_commit(&self) -> Option<CommitNumber> {
        self.awaited
    }

    pub fn get_next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|&(at, _)| at)
    }

    /// Marks for flushing, and returns, a socket whose timer is due, if there is one.
    pub fn pop_due(&mut self, now: Instant) -> Option<&mut ClientSocket> {
        self.get_next_timer().filter(|&at| at <= now)?;
        let (_, token) = self.timers.pop_first()?;
        let socket = self.mark_for_flush(token)?;
        socket.timer = None;
        Some(socket)
    }
}
