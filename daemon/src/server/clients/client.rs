//! The state of one client that other threads can read and change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Waker;
use std::time::Instant;

use parking_lot::Mutex;

use super::pushes::PushQueue;

/// The addresses of a connection, as CLIENT LIST shows them.
#[derive(Default)]
pub struct Origin {
    pub peer: String,
    pub local: String,
    pub descriptor: i32,
}

/// How CLIENT UNBLOCK ends a wait.
#[derive(Clone, Copy)]
pub enum Unblock {
    Timeout,
    Error,
}

pub struct Client {
    pub id: u64,
    pub origin: Origin,
    pub connect_time: Instant,
    /// Makes the client's reactor poll its connection.
    pub waker: Waker,
    pub activity: Mutex<Activity>,
    pub pushes: PushQueue,
    is_killed: AtomicBool,
    /// The number of blocked clients on the server.
    blocked_count: Arc<AtomicUsize>,
}

/// A client's visible state. Its connection updates this after each batch of commands.
#[derive(Default)]
pub struct Activity {
    pub name: Option<String>,
    pub library: String,
    pub library_version: String,
    pub db: u8,
    pub protocol: u8,
    pub queued_command_count: Option<usize>,
    pub watched_key_count: usize,
    pub last_command: Option<(&'static str, Instant)>,
    pub unblock: Option<Unblock>,
    pub no_evict: bool,
    pub no_touch: bool,
    is_blocked: bool,
    is_removed: bool,
}

impl Activity {
    pub fn is_blocked(&self) -> bool {
        self.is_blocked
    }
}

impl Client {
    pub(super) fn new(
        id: u64,
        origin: Origin,
        waker: Waker,
        pushes: PushQueue,
        blocked_count: Arc<AtomicUsize>,
    ) -> Self {
        Self {
            id,
            origin,
            connect_time: Instant::now(),
            waker,
            activity: Mutex::default(),
            pushes,
            is_killed: AtomicBool::new(false),
            blocked_count,
        }
    }

    /// Frees the client's pending pushes, and stops counting it as blocked.
    pub(super) fn mark_removed(&self) {
        self.pushes.close();
        let mut activity = self.activity.lock();
        activity.is_removed = true;
        self.set_blocked(&mut activity, false);
    }

    pub fn kill(&self) {
        self.is_killed.store(true, Ordering::Release);
        self.waker.wake_by_ref();
    }

    pub fn is_killed(&self) -> bool {
        self.is_killed.load(Ordering::Acquire)
    }

    /// Updates `activity`, which must be this client's, and the server's count of blocked clients.
    #[inline]
    pub fn set_blocked(&self, activity: &mut Activity, is_blocked: bool) {
        let is_blocked = is_blocked && !activity.is_removed;
        match (
            std::mem::replace(&mut activity.is_blocked, is_blocked),
            is_blocked,
        ) {
            (false, true) => _ = self.blocked_count.fetch_add(1, Ordering::Relaxed),
            (true, false) => _ = self.blocked_count.fetch_sub(1, Ordering::Relaxed),
            _ => {}
        }
    }

    /// Returns true if the client was blocked.
    pub fn unblock(&self, reason: Unblock) -> bool {
        let mut activity = self.activity.lock();
        let was_blocked = activity.is_blocked;
        if was_blocked {
            self.set_blocked(&mut activity, false);
            activity.unblock = Some(reason);
            self.waker.wake_by_ref();
        }
        was_blocked
    }
}
