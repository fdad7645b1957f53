//! Reading a whole store in pages of opaque items, from which another engine restores it.

use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::access::get_store;
use crate::error::{RequestError, Result};
use crate::id::Key;
use crate::log::ordinals::Ordinal;
use crate::transaction::{LockedObject, Txn};
use crate::types::message_store::state::RESTORE_LOCK;
use crate::types::message_store::state::group::GroupState;
use crate::types::message_store::state::members::InlineBytes;

/// A page ends with the item that reaches this size.
const PAGE_BYTES: usize = 1 << 20;
/// The most items and free slots that a page visits.
const PAGE_VISITS: usize = 4096;
/// Seeds the checksum, so that an engine with another layout of [`Item`] rejects these.
const LAYOUT_VERSION: u32 = 1;

/// A group's messages precede its state. Equal stores give equal items, with the groups in any order.
#[derive(Serialize, Deserialize)]
pub(super) enum Item<'a> {
    Message {
        group: &'a [u8],
        /// The position in the group's order of arrival.
        index: u64,
        id: &'a [u8],
        seq: u64,
        #[serde(with = "serde_bytes")]
        payload: &'a [u8],
    },
    Group {
        name: &'a [u8],
        state: Box<GroupState>,
    },
    Lock {
        group: &'a [u8],
        owner: &'a [u8],
        until_ms: u64,
        token: u64,
    },
}

/// Where a page starts.
#[derive(Serialize, Deserialize)]
enum Position<'a> {
    Group {
        slot: usize,
        ordinal: Ordinal,
        index: u64,
    },
    Lock {
        name: &'a [u8],
    },
}

/// A page of [`Txn::dump_store`].
#[derive(Debug, Clone, Default)]
pub struct DumpPage {
    /// The greatest version that the engine has issued, in any store.
    pub last_version: u64,
    /// A number that no other key of this data directory has had, or `None` if the store is missing.
    pub store_id: Option<u64>,
    /// Rises with each change of the store while the engine runs. Pages belong together only if this is equal.
    pub change_count: u64,
    /// The groups and markers that the timer will act on, once it runs.
    pub timer_count: u64,
    /// The marker of [`Txn::begin_restore`], if the store is being restored.
    pub restore_marker: Option<InlineBytes>,
    /// Where the next page starts, unless this is the last.
    pub cursor: Option<Vec<u8>>,
    /// The arguments for [`Txn::restore_item`], in order.
    pub items: Vec<Vec<u8>>,
}

pub(super) fn dump_store(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    cursor: Option<&[u8]>,
) -> Result<DumpPage> {
    let position = cursor.map(decode_checked).transpose()?;
    let last_version = txn
        .write_context
        .context
        .last_version
        .load(Ordering::Relaxed);
    let Some(store) = get_store(txn, key)? else {
        return Ok(DumpPage {
            last_version,
            ..DumpPage::default()
        });
    };
    let mut builder = PageBuilder::default();
    let next_position = match position {
        None => Some(Position::Group {
            slot: 0,
            ordinal: Ordinal(0),
            index: 0,
        }),
        Some(Position::Group {
            slot,
            ordinal,
            index,
        }) => store
            .dump_groups(slot, ordinal, index, &mut builder)?
            .or_else(|| store.dump_locks(b"", &mut builder)),
        Some(Position::Lock { name }) => store.dump_locks(name, &mut builder),
    };
    Ok(DumpPage {
        last_version,
        store_id: Some(store.id().0),
        change_count: store.get_store().change_count,
        timer_count: store.get_store().groups.count_timers(),
        restore_marker: store
            .get_store()
            .get_restore_lock()
            .map(|lock| lock.owner.clone()),
        cursor: next_position.as_ref().map(encode_checked),
        items: builder.items,
    })
}

#[derive(Default)]
struct PageBuilder {
    items: Vec<Vec<u8>>,
    bytes: usize,
    visit_count: usize,
}

impl PageBuilder {
    /// Counts a visit, unless the page is full.
    fn try_visit(&mut self) -> bool {
        self.visit_count += 1;
        self.bytes < PAGE_BYTES && self.visit_count <= PAGE_VISITS
    }

    fn push_item(&mut self, item: &Item<'_>) {
        let encoded = encode_checked(item);
        self.bytes += encoded.len();
        self.items.push(encoded);
    }
}

impl LockedObject<'_, '_> {
    /// Returns the next position, if the page is full before the last group.
    fn dump_groups(
        &self,
        start_slot: usize,
        mut ordinal: Ordinal,
        mut index: u64,
        builder: &mut PageBuilder,
    ) -> Result<Option<Position<'_>>> {
        let mut cursor = self.cursor();
        for (slot, group) in self.get_store().groups.iter_slots(start_slot) {
            if !builder.try_visit() {
                return Ok(Some(Position::Group {
                    slot,
                    ordinal,
                    index,
                }));
            }
            if let Some(group) = group.filter(|group| !group.is_discarded()) {
                for member in group.members.iter_from(ordinal) {
                    if !builder.try_visit() {
                        return Ok(Some(Position::Group {
                            slot,
                            ordinal: member.ordinal,
                            index,
                        }));
                    }
                    let (_, payload) =
                        cursor.read(member.ordinal, &self.write_context.blocking_policy)?;
                    self.write_context
                        .blocking_policy
                        .charge_entry(payload.len())?;
                    builder.push_item(&Item::Message {
                        group: &group.name,
                        index,
                        id: &member.id,
                        seq: member.seq,
                        payload,
                    });
                    index = index.saturating_add(1);
                }
                builder.push_item(&Item::Group {
                    name: &group.name,
                    state: Box::new(group.to_state()),
                });
            }
            ordinal = Ordinal(0);
            index = 0;
        }
        Ok(None)
    }

    fn dump_locks(&self, start_name: &[u8], builder: &mut PageBuilder) -> Option<Position<'_>> {
        for (name, lock) in self
            .get_store()
            .locks
            .iter_from(start_name)
            .filter(|(name, _)| name[..] != *RESTORE_LOCK)
        {
            if !builder.try_visit() {
                return Some(Position::Lock { name });
            }
            builder.push_item(&Item::Lock {
                group: name,
                owner: &lock.owner,
                until_ms: lock.until_ms,
                token: lock.token,
            });
        }
        None
    }
}

pub(super) fn compute_checksum(bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(LAYOUT_VERSION);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

fn encode_checked(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_stdvec(value).expect("plain data serializes");
    bytes.extend(compute_checksum(&bytes));
    bytes
}

pub(super) fn decode_checked<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, RequestError> {
    let (body, _) = bytes
        .split_last_chunk()
        .filter(|(body, checksum)| compute_checksum(body) == **checksum)
        .ok_or(RequestError::InvalidDump)?;
    postcard::from_bytes(body).map_err(|_| RequestError::InvalidDump)
}
