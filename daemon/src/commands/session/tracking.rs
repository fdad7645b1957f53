//! The state of CLIENT TRACKING and CLIENT CACHING.

use std::sync::Arc;

use penstock_engine::Engine;

use crate::commands::spec::{Command, Flags};
use crate::server::clients::tracking::{
    ChangeSource, ChangeSourceGuard, Tracker, TrackingMode, TrackingTable,
};

/// A session's tracking state. Dropping it turns tracking off.
pub struct SessionTracking {
    pub table: Arc<TrackingTable>,
    pub client_id: u64,
    pub tracker: Arc<Tracker>,
    pub caching: CachingOverride,
}

/// The state of CLIENT CACHING, which applies to the next command or transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CachingOverride {
    Unset,
    /// No command other than CLIENT has followed it.
    Pending,
    /// It applies to the current command or transaction.
    Active,
}

impl SessionTracking {
    /// Advances the CLIENT CACHING state at the start of a request. `command` is `None` for an unknown one.
    pub fn begin_request(&mut self, command: Option<&Command>, is_in_multi: bool) {
        self.caching = match self.caching {
            CachingOverride::Pending if command.is_none_or(|command| command.name != "client") => {
                CachingOverride::Active
            }
            CachingOverride::Active if !is_in_multi => CachingOverride::Unset,
            unchanged => unchanged,
        };
    }

    /// Whether the current command's keys are to be registered.
    fn tracks_reads(&self) -> bool {
        match self.tracker.options.mode {
            TrackingMode::Default => true,
            TrackingMode::OptIn => self.caching != CachingOverride::Unset,
            TrackingMode::OptOut => self.caching == CachingOverride::Unset,
            TrackingMode::Broadcast => false,
        }
    }

    /// Registers the keys of a read before it runs. The guard attributes the command's writes to a NOLOOP client, and
    /// must live until the command has run.
    #[inline(never)]
    pub fn begin_command(
        &self,
        command: &Command,
        arguments: &[&[u8]],
        engine: &Engine,
    ) -> Option<ChangeSourceGuard> {
        if command.flags.contains(Flags::READONLY) && self.tracks_reads() {
            for key in &arguments[command.keys.find_indexes(arguments)] {
                self.table.track_key(key, self.client_id, engine);
            }
        }
        self.skips_own_writes()
            .then(|| ChangeSourceGuard::new(ChangeSource::NoLoopClient(self.client_id)))
    }

    pub fn skips_own_writes(&self) -> bool {
        self.tracker.options.skips_own_writes
    }
}

impl Drop for SessionTracking {
    fn drop(&mut self) {
        self.table.disable(self.client_id);
    }
}
