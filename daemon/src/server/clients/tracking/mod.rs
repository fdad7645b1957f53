//! The server side of client-side caching: which clients to tell when a key changes.
//!
//! A key is registered before it is read, and a push is never written ahead of the reply of a running command. So a
//! change either precedes the read, or its invalidation follows the reply. As in Redis, names ignore the database.
//!
//! The engine's change listener is installed only once a key or a prefix is tracked, and is removed with the last
//! tracking client. Lock order: `listener_guard`, the engine's waiters, a shard, `registry`, a push queue.

mod keys;
mod prefixes;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use penstock_engine::Engine;

use self::keys::{ClientIds, TrackedKeys};
use self::prefixes::{PrefixIndex, estimate_prefix_bytes};
use super::Client;

const SHARD_COUNT: usize = 64;
/// The limit on the table of tracked keys. Past it, keys are invalidated although they have not changed.
const MAX_TABLE_BYTES: usize = 32 << 20;
/// The limit on the BCAST prefixes of all clients.
const MAX_PREFIX_INDEX_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TrackingMode {
    /// Every key that the client reads.
    #[default]
    Default,
    /// Only reads that follow `CLIENT CACHING YES`.
    OptIn,
    /// All reads but those that follow `CLIENT CACHING NO`.
    OptOut,
    /// Every key that has one of the client's prefixes, read or not.
    Broadcast,
}

#[derive(Default)]
pub struct TrackingOptions {
    pub mode: TrackingMode,
    /// NOLOOP: the client's own writes cause no push.
    pub skips_own_writes: bool,
    /// The client that receives the pushes, if it is another.
    pub redirect: Option<Arc<Client>>,
    pub prefixes: BTreeSet<Box<[u8]>>,
}

/// A client that has tracking on.
pub struct Tracker {
    pub options: TrackingOptions,
    client: Arc<Client>,
    is_redirect_broken: AtomicBool,
}

impl Tracker {
    /// The ID of the REDIRECT target, or 0 if there is none.
    pub fn get_redirect_id(&self) -> u64 {
        self.options.redirect.as_ref().map_or(0, |target| target.id)
    }

    pub fn is_redirect_broken(&self) -> bool {
        self.is_redirect_broken.load(Ordering::Relaxed)
    }

    /// Queues the invalidation of `key`, or of every key for `None`.
    fn invalidate(&self, key: Option<&[u8]>) {
        match &self.options.redirect {
            None => _ = self.client.pushes.invalidate(key),
            Some(target) if target.pushes.invalidate(key) => {}
            Some(target) => {
                self.is_redirect_broken.store(true, Ordering::Relaxed);
                self.client.pushes.report_broken_redirect(target.id);
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the BCAST prefixes of all clients would exceed the limit of {MAX_PREFIX_INDEX_BYTES} bytes"
)]
pub struct PrefixLimitError;

pub struct TrackingStats {
    pub client_count: usize,
    pub key_count: usize,
    pub prefix_count: usize,
}

/// What causes the changes that this thread makes. The engine calls its listener on the writer's thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChangeSource {
    Other,
    /// The client with this ID, which has set NOLOOP.
    NoLoopClient(u64),
    /// A flush, which ends in one invalidation of everything.
    Flush,
}

thread_local! {
    static CHANGE_SOURCE: Cell<ChangeSource> = const { Cell::new(ChangeSource::Other) };
}

/// Sets this thread's [`ChangeSource`] until it is dropped.
pub struct ChangeSourceGuard {
    previous: ChangeSource,
}

impl ChangeSourceGuard {
    pub fn new(source: ChangeSource) -> Self {
        Self {
            previous: CHANGE_SOURCE.replace(source),
        }
    }
}

impl Drop for ChangeSourceGuard {
    fn drop(&mut self) {
        CHANGE_SOURCE.set(self.previous);
    }
}

#[derive(Default)]
struct Registry {
    trackers: HashMap<u64, Arc<Tracker>>,
    prefixes: PrefixIndex,
}

impl Registry {
    /// Tells `client_ids` that `key` is invalid. IDs of clients that no longer track are ignored.
    fn invalidate(&self, client_ids: &ClientIds, key: &[u8], skipped_id: Option<u64>) {
        let client_ids = client_ids
            .iter()
            .filter(|&&client_id| Some(client_id) != skipped_id);
        client_ids
            .filter_map(|client_id| self.trackers.get(client_id))
            .for_each(|tracker| tracker.invalidate(Some(key)));
    }
}

pub struct TrackingTable {
    shards: [CachePadded<Mutex<TrackedKeys>>; SHARD_COUNT],
    hasher: foldhash::fast::RandomState,
    registry: RwLock<Registry>,
    has_prefixes: AtomicBool,
    /// Keeps the engine's change listener installed. Its lock also orders `enable` and `disable`.
    listener_guard: Mutex<Option<Box<dyn Send + Sync>>>,
    is_listening: AtomicBool,
}

impl Default for TrackingTable {
    fn default() -> Self {
        Self {
            shards: std::array::from_fn(|_| CachePadded::default()),
            hasher: Default::default(),
            registry: RwLock::default(),
            has_prefixes: AtomicBool::new(false),
            listener_guard: Mutex::default(),
            is_listening: AtomicBool::new(false),
        }
    }
}

impl TrackingTable {
    /// Turns tracking on for `client`, or replaces its options. `options.prefixes` must include its earlier prefixes.
    pub fn enable(
        self: &Arc<Self>,
        client: &Arc<Client>,
        options: TrackingOptions,
        engine: &Engine,
    ) -> Result<Arc<Tracker>, PrefixLimitError> {
        let tracker = Arc::new(Tracker {
            options,
            client: Arc::clone(client),
            is_redirect_broken: false.into(),
        });
        let prefixes = &tracker.options.prefixes;
        {
            let _listener_guard = self.listener_guard.lock();
            let mut registry = self.registry.write();
            let previous = registry.trackers.get(&client.id);
            let is_new =
                |prefix: &&[u8]| previous.is_none_or(|old| !old.options.prefixes.contains(*prefix));
            let added_bytes: usize = prefixes
                .iter()
                .map(Box::as_ref)
                .filter(is_new)
                .map(estimate_prefix_bytes)
                .sum();
            if registry.prefixes.get_size_bytes() + added_bytes > MAX_PREFIX_INDEX_BYTES {
                return Err(PrefixLimitError);
            }
            prefixes
                .iter()
                .for_each(|prefix| registry.prefixes.insert(prefix, client.id));
            registry.trackers.insert(client.id, Arc::clone(&tracker));
            self.has_prefixes
                .store(registry.prefixes.len() > 0, Ordering::Release);
        }
        if !prefixes.is_empty() {
            self.install_listener(engine);
        }
        Ok(tracker)
    }

    /// Turns tracking off for a client. Its keys leave the table when they change, are evicted, or nobody tracks.
    pub fn disable(&self, client_id: u64) {
        let mut listener_guard = self.listener_guard.lock();
        let mut registry = self.registry.write();
        let Some(tracker) = registry.trackers.remove(&client_id) else {
            return;
        };
        tracker
            .options
            .prefixes
            .iter()
            .for_each(|prefix| registry.prefixes.remove(prefix, client_id));
        self.has_prefixes
            .store(registry.prefixes.len() > 0, Ordering::Release);
        let is_last = registry.trackers.is_empty();
        drop(registry);
        if is_last && listener_guard.take().is_some() {
            self.is_listening.store(false, Ordering::Release);
            self.clear_keys();
        }
    }

    /// Records that a client with tracking on is about to read `key`.
    pub fn track_key(self: &Arc<Self>, key: &[u8], client_id: u64, engine: &Engine) {
        self.install_listener(engine);
        let mut shard = self.get_shard(key).lock();
        shard.insert(key, client_id);
        while let Some((evicted_key, client_ids)) = shard.evict_over(MAX_TABLE_BYTES / SHARD_COUNT)
        {
            self.registry
                .read()
                .invalidate(&client_ids, &evicted_key, None);
        }
    }

    /// Tells every tracking client to drop its whole cache.
    pub fn invalidate_all(&self) {
        // Clearing comes first: it must not remove a key that a client registers after it has had the push.
        self.clear_keys();
        self.registry
            .read()
            .trackers
            .values()
            .for_each(|tracker| tracker.invalidate(None));
    }

    pub fn get_tracker(&self, client_id: u64) -> Option<Arc<Tracker>> {
        self.registry.read().trackers.get(&client_id).cloned()
    }

    pub fn get_stats(&self) -> TrackingStats {
        let key_count = self.shards.iter().map(|shard| shard.lock().len()).sum();
        let registry = self.registry.read();
        TrackingStats {
            client_count: registry.trackers.len(),
            key_count,
            prefix_count: registry.prefixes.len(),
        }
    }

    fn install_listener(self: &Arc<Self>, engine: &Engine) {
        if self.is_listening.load(Ordering::Acquire) {
            return;
        }
        let mut listener_guard = self.listener_guard.lock();
        listener_guard.get_or_insert_with(|| {
            let table = Arc::clone(self);
            engine.listen_for_changes(Arc::new(move |key| table.invalidate_key(key.name)))
        });
        self.is_listening.store(true, Ordering::Release);
    }

    fn invalidate_key(&self, key: &[u8]) {
        let skipped_id = match CHANGE_SOURCE.get() {
            ChangeSource::Other => None,
            ChangeSource::NoLoopClient(client_id) => Some(client_id),
            ChangeSource::Flush => return,
        };
        let mut shard = self.get_shard(key).lock();
        if let Some(client_ids) = shard.remove(key) {
            self.registry
                .read()
                .invalidate(&client_ids, key, skipped_id);
            // The writer gets no push, so it may still hold a cached reply and must stay registered.
            if let Some(client_id) = skipped_id.filter(|client_id| client_ids.contains(client_id)) {
                shard.insert(key, client_id);
            }
        }
        drop(shard);
        if self.has_prefixes.load(Ordering::Acquire) {
            let registry = self.registry.read();
            registry.prefixes.visit_matches(key, |client_ids| {
                registry.invalidate(client_ids, key, skipped_id)
            });
        }
    }

    fn clear_keys(&self) {
        for shard in &self.shards {
            let keys = std::mem::take(&mut *shard.lock());
            drop(keys);
        }
    }

    fn get_shard(&self, key: &[u8]) -> &Mutex<TrackedKeys> {
        &self.shards[self.hasher.hash_one(key) as usize % SHARD_COUNT]
    }
}
