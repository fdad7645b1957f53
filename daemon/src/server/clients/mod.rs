//! The registry of connected clients, for CLIENT LIST, KILL and UNBLOCK.

mod client;
mod pushes;
pub mod tracking;
mod unknown_commands;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::task::Waker;

use parking_lot::Mutex;

pub use self::client::{Activity, Client, Origin, Unblock};
use self::pushes::PushQueue;
use self::tracking::TrackingTable;
use self::unknown_commands::UnknownCommands;

pub struct Clients {
    pub tracking: Arc<TrackingTable>,
    pub unknown_commands: UnknownCommands,
    by_id: Mutex<BTreeMap<u64, Arc<Client>>>,
    last_id: AtomicU64,
    max_client_count: usize,
    blocked_count: Arc<AtomicUsize>,
    /// The bytes in all push queues.
    push_bytes: Arc<AtomicUsize>,
}

impl Clients {
    pub fn new(limit: usize) -> Self {
        Self {
            tracking: Arc::default(),
            unknown_commands: UnknownCommands::default(),
            by_id: Mutex::default(),
            last_id: AtomicU64::new(0),
            max_client_count: limit,
            blocked_count: Arc::default(),
            push_bytes: Arc::default(),
        }
    }

    /// Returns the new client, and false if `maxclients` kept it from being registered.
    pub fn register(&self, origin: Origin, waker: Waker) -> (Arc<Client>, bool) {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let pushes = PushQueue::new(waker.clone(), Arc::clone(&self.push_bytes));
        let client = Arc::new(Client::new(
            id,
            origin,
            waker,
            pushes,
            Arc::clone(&self.blocked_count),
        ));
        let mut by_id = self.by_id.lock();
        let is_registered = by_id.len() < self.max_client_count;
        if is_registered {
            by_id.insert(client.id, Arc::clone(&client));
        }
        (client, is_registered)
    }

    pub fn remove(&self, id: u64) {
        let Some(client) = self.by_id.lock().remove(&id) else {
            return;
        };
        client.mark_removed();
    }

    pub fn get(&self, id: u64) -> Option<Arc<Client>> {
        self.by_id.lock().get(&id).cloned()
    }

    pub fn list_all(&self) -> Vec<Arc<Client>> {
        self.by_id.lock().values().cloned().collect()
    }

    /// Returns the numbers of connected and of blocked clients.
    pub fn count_clients(&self) -> (usize, usize) {
        (
            self.by_id.lock().len(),
            self.blocked_count.load(Ordering::Relaxed),
        )
    }
}
