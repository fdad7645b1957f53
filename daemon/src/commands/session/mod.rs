//! The state of a connection that lasts between commands.

mod queue;
mod reply_mode;
mod tracking;
mod wait;
mod watches;

use std::sync::Arc;
use std::time::Instant;

pub use queue::{Queue, Queued};
pub use reply_mode::ReplyMode;
pub use tracking::{CachingOverride, SessionTracking};
pub use wait::Wait;
pub use watches::Watches;

use super::error::ErrorCode;
use super::registry::Registry;
use super::spec::Command;
use crate::resp::Protocol;
use crate::server::{Client, Server};

pub struct Session {
    pub is_authenticated: bool,
    /// Close the connection once the replies so far have left.
    pub is_quitting: bool,
    /// What the command now running is blocked on. It lasts across that command's retries.
    pub wait: Option<Box<Wait>>,
    /// What the last EXEC ran, with the code of any error, for the statistics.
    pub exec_results: Vec<(&'static Command, Option<ErrorCode>)>,
    pub(super) client: Arc<Client>,
    pub(super) registry: &'static Registry,
    pub(super) db: u8,
    pub(super) multi: Option<Box<Queue>>,
    pub(super) watches: Watches,
    pub(super) last_command: Option<&'static Command>,
    pub(super) reply_mode: ReplyMode,
    pub(super) tracking: Option<Box<SessionTracking>>,
    /// Whether the running WAITAOF has been handed to a worker.
    pub(super) is_sync_offloaded: bool,
}

impl Session {
    pub fn new(client: Arc<Client>, server: &Server, registry: &'static Registry) -> Self {
        Self {
            is_authenticated: server.settings.security.requirepass.is_none(),
            is_quitting: false,
            wait: None,
            exec_results: Vec::new(),
            client,
            registry,
            db: 0,
            multi: None,
            watches: Watches::default(),
            last_command: None,
            reply_mode: ReplyMode::On,
            tracking: None,
            is_sync_offloaded: false,
        }
    }

    /// The last command, if `arguments` repeat it in a form that can join a batch, and it would be run at once.
    #[inline]
    pub fn get_repeated_command(&self, arguments: &[&[u8]]) -> Option<&'static Command> {
        self.last_command
            .filter(|last| last.can_batch(arguments) && self.allows_batches())
    }

    /// A batch bypasses admission, reply suppression and the attribution of writes for NOLOOP.
    #[inline]
    fn allows_batches(&self) -> bool {
        self.is_authenticated
            && self.multi.is_none()
            && self.reply_mode == ReplyMode::On
            && self
                .tracking
                .as_ref()
                .is_none_or(|tracking| !tracking.skips_own_writes())
    }

    /// Whether CLIENT REPLY drops the reply to the request that has just been admitted or run.
    #[inline]
    pub fn is_reply_suppressed(&self) -> bool {
        self.reply_mode != ReplyMode::On
    }

    /// Advances the states that last for one request. `command` is what its first argument names, if anything.
    #[inline]
    pub(super) fn begin_request(&mut self, command: Option<&Command>) {
        if self.reply_mode != ReplyMode::On {
            self.reply_mode = self.reply_mode.advance();
        }
        if let Some(tracking) = &mut self.tracking {
            tracking.begin_request(command, self.multi.is_some());
        }
    }

    /// Shows this state to CLIENT LIST and INFO, on whichever thread they run.
    pub fn publish_activity(&self, protocol: Protocol, active_at: Instant) {
        let mut activity = self.client.activity.lock();
        activity.db = self.db;
        activity.protocol = protocol as u8;
        activity.queued_command_count = self.multi.as_ref().map(|queue| queue.len());
        activity.watched_key_count = self.watches.len();
        activity.last_command = self.last_command.map(|command| (command.name, active_at));
        activity.unblock = activity.unblock.filter(|_| self.wait.is_some());
        let is_blocked = self.wait.is_some() && activity.unblock.is_none();
        self.client.set_blocked(&mut activity, is_blocked);
    }

    /// The memory that [`Session::abort_transaction`] would free.
    #[inline]
    pub fn get_transaction_bytes(&self) -> usize {
        self.multi
            .as_ref()
            .map_or(0, |queue| queue.memory.get_size_bytes())
    }

    /// Makes the next EXEC fail, if a transaction is open.
    pub fn abort_transaction(&mut self) {
        if let Some(queue) = &mut self.multi {
            queue.abort();
        }
    }

    /// Follows a MULTI (`is_open`), EXEC or DISCARD that was refused unread. After a refused MULTI, the commands that
    /// the client meant to queue must not run by themselves.
    pub fn follow_refused_transaction(&mut self, is_open: bool, server: &Server) {
        self.multi = is_open.then(|| Box::new(Queue::new(self.db, server)));
        self.watches = Watches::default();
    }
}
