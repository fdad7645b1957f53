//! The keys that WATCH has subscribed to.

use std::collections::BTreeMap;
use std::task::Waker;

use penstock_engine::{Key, Subscription, Topic, Txn};

use crate::commands::error::{CommandError, CommandResult, ErrorCode, require};
use crate::resp::Reservation;
use crate::server::Server;

/// About what the daemon and the engine hold for a watched key, besides its name.
const WATCH_BYTES: usize = 256;

#[derive(Default)]
pub struct Watches {
    by_key: BTreeMap<(u8, Box<[u8]>), Watch>,
    size_bytes: usize,
    memory: Reservation,
}

struct Watch {
    subscription: Subscription,
    existed: bool,
}

impl Watches {
    pub fn add_keys(
        &mut self,
        names: &[&[u8]],
        db: u8,
        server: &Server,
        txn: &mut Txn<'_>,
    ) -> CommandResult {
        let max_bytes = server.settings.limits.max_multi_size.0;
        let size = |name: &&[u8]| WATCH_BYTES + name.len();
        let size_bytes = self.size_bytes + names.iter().map(size).sum::<usize>();
        require(
            size_bytes <= max_bytes,
            "the watched keys are over the max-multi-size",
        )?;
        if self.by_key.is_empty() {
            self.memory = server.memory.create_reservation();
        }
        if !self.memory.try_resize(size_bytes) {
            return Err(CommandError::with_code(
                ErrorCode::OutOfMemory,
                &server.memory.describe_denial("the list of watched keys"),
            ));
        }
        for name in names {
            let key = Key { db, name };
            let existed = txn.get_kind(key)?.is_some();
            self.by_key.entry((db, (*name).into())).or_insert_with(|| {
                self.size_bytes += size(name);
                Watch {
                    subscription: txn.subscribe(key, Topic::Change, Waker::noop()),
                    existed,
                }
            });
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn iter_keys(&self) -> impl Iterator<Item = Key<'_>> {
        self.by_key.keys().map(|(db, name)| Key { db: *db, name })
    }

    pub fn has_changed_key(&self, txn: &mut Txn<'_>) -> CommandResult<bool> {
        for (key, watch) in self.iter_keys().zip(self.by_key.values()) {
            // A key that has just expired is gone before anything tells its subscribers.
            if watch.subscription.is_woken() || watch.existed != txn.get_kind(key)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
