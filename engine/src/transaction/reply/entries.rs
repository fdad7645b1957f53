//! The entries that a read has settled on, read out one by one from the log.

use std::fmt;

use crate::error::{Error, Result};
use crate::fields::Fields;
use crate::id::EntryId;
use crate::log::ordinals::{Members, Ordinal, Ordinals};
use crate::log::read::{BlockingPolicy, Cursor, StallReason};
use crate::types::message_store::state::members::InlineBytes;

/// A plan that has checked at most this many entries is read out before they can leave memory.
const RECENT_ROWS: u64 = 16_384;

/// One entry of a reply.
#[derive(Debug, Clone)]
pub struct Row<'a> {
    /// Its ID.
    pub id: EntryId,
    /// Its fields, unless it is a pending entry that has been deleted.
    pub fields: Option<Fields<'a>>,
    /// Its past, in a read that claims.
    pub claim: Option<Claim>,
    /// Its id, if it is a message of a message group. Its entry ID then means nothing.
    pub message_id: Option<&'a [u8]>,
}

impl<'a> Row<'a> {
    #[inline]
    pub(crate) fn of(id: EntryId, fields: Option<Fields<'a>>) -> Self {
        Self {
            id,
            fields,
            claim: None,
            message_id: None,
        }
    }
}

/// How an entry stood when it was claimed. Both numbers are zero for a new one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Claim {
    /// The time since its last delivery.
    pub idle_ms: u64,
    /// Its deliveries before this one.
    pub deliveries: u64,
}

/// An entry chosen by its ID.
#[derive(Debug, Clone, Copy)]
pub enum SelectedEntry {
    Live(Ordinal, Claim),
    Deleted(EntryId),
}

/// Which entries a reply has: some picked one by one, then a set of them in order.
#[derive(Default)]
pub struct ReadPlan {
    pub selected: Vec<SelectedEntry>,
    /// The id of each pick, if they are messages.
    pub message_ids: Vec<InlineBytes>,
    pub run: Ordinals,
    pub is_reversed: bool,
    pub shows_claims: bool,
    /// Planning has read and checked every one of them.
    pub is_verified: bool,
}

/// The result of a read. It holds no lock and little memory, however many entries it has, and later changes to the
/// stream do not show in it. It does keep their files from being deleted, so do not keep it for long.
pub struct Entries {
    cursor: Option<Cursor>,
    selected: std::vec::IntoIter<SelectedEntry>,
    message_ids: Vec<InlineBytes>,
    /// The run until its first member is needed. `Members` can be iterated only once.
    unstarted_run: Option<Ordinals>,
    run: Members,
    /// The entry that a stall interrupted.
    interrupted: Option<SelectedEntry>,
    left: u64,
    is_reversed: bool,
    shows_claims: bool,
    is_verified: bool,
    blocking_policy: BlockingPolicy,
}

impl Entries {
    pub(crate) fn new(mut cursor: Option<Cursor>, plan: ReadPlan) -> Self {
        if let Some(cursor) = &mut cursor {
            let picked = plan.selected.iter().filter_map(|pick| match pick {
                SelectedEntry::Live(ordinal, _) => Some(*ordinal),
                SelectedEntry::Deleted(_) => None,
            });
            cursor.restrict(picked.chain(plan.run.first()).chain(plan.run.last()));
        }
        let left = plan.selected.len() as u64 + plan.run.len();
        Self {
            cursor,
            selected: plan.selected.into_iter(),
            message_ids: plan.message_ids,
            unstarted_run: Some(plan.run),
            run: Ordinals::default().into_iter(),
            interrupted: None,
            left,
            is_reversed: plan.is_reversed,
            shows_claims: plan.shows_claims,
            is_verified: plan.is_verified && left <= RECENT_ROWS,
            blocking_policy: BlockingPolicy::default(),
        }
    }

    /// How many entries are left.
    pub fn len(&self) -> usize {
        self.left as usize
    }

    /// Whether none is left.
    pub fn is_empty(&self) -> bool {
        self.left == 0
    }

    /// Whether these entries keep a deleted file from being freed.
    pub fn pins_removed_segments(&self) -> bool {
        self.cursor
            .as_ref()
            .is_some_and(Cursor::pins_removed_segments)
    }

    /// The next entry, waiting for the disk if need be.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        self.blocking_policy.allow_blocking();
        self.try_next()
    }

    /// The next entry, or [`Error::WouldBlock`] if it is not in memory: call [`fetch`](Self::fetch), and try again.
    #[inline]
    pub fn try_next(&mut self) -> Result<Option<Row<'_>>> {
        self.try_next_if(|_, _| true)
    }

    /// Like [`try_next`](Self::try_next), but first passes an entry that has fields to `accept`, with its stored size
    /// in bytes. If that returns false, the result is `None` and the entry remains the next one.
    #[inline]
    pub fn try_next_if(
        &mut self,
        accept: impl FnOnce(&Row<'_>, usize) -> bool,
    ) -> Result<Option<Row<'_>>> {
        let next = self
            .interrupted
            .or_else(|| self.selected.next())
            .or_else(|| {
                if self.unstarted_run.is_some() {
                    self.run = self.unstarted_run.take()?.into_iter();
                }
                let ordinal = if self.is_reversed {
                    self.run.next_back()
                } else {
                    self.run.next()
                };
                Some(SelectedEntry::Live(ordinal?, Claim::default()))
            });
        self.interrupted = next;
        let row = match (next, &mut self.cursor) {
            (Some(SelectedEntry::Deleted(id)), _) => Row::of(id, None),
            (Some(SelectedEntry::Live(ordinal, claim)), Some(cursor)) => {
                let (id, payload) =
                    cursor.read_if_verified(ordinal, self.is_verified, &self.blocking_policy)?;
                let message_id = self
                    .message_ids
                    .get(self.message_ids.len().wrapping_sub(self.left as usize));
                let row = Row {
                    id,
                    fields: Some(Fields::decode(payload)),
                    claim: self.shows_claims.then_some(claim),
                    message_id: message_id.map(|id| &id[..]),
                };
                if !accept(&row, payload.len()) {
                    return Ok(None);
                }
                row
            }
            _ => return Ok(None),
        };
        (self.interrupted, self.left) = (None, self.left - 1);
        Ok(Some(row))
    }

    /// Checks every entry against its checksum, before the first has been read.
    ///
    /// With `None` it waits for the disk. Otherwise it subtracts what it reads from `remaining_bytes`, and returns
    /// [`Error::WouldBlock`] if that runs out or an entry is not in memory.
    pub fn verify(&mut self, mut remaining_bytes: Option<&mut usize>) -> Result<()> {
        /// Locating an entry takes about as long as checking this many bytes.
        const ENTRY_COST_BYTES: usize = 64;

        let Some(cursor) = self.cursor.as_mut().filter(|_| !self.is_verified) else {
            return Ok(());
        };
        let blocking_policy = BlockingPolicy::default();
        blocking_policy.set_may_block(remaining_bytes.is_none());
        let picked = self
            .selected
            .as_slice()
            .iter()
            .filter_map(|pick| match pick {
                SelectedEntry::Live(ordinal, _) => Some(*ordinal),
                SelectedEntry::Deleted(_) => None,
            });
        for ordinal in picked.chain(
            self.unstarted_run
                .iter()
                .flat_map(|run| run.iter_from(Ordinal(0))),
        ) {
            let cost_bytes = ENTRY_COST_BYTES + cursor.read(ordinal, &blocking_policy)?.1.len();
            if let Some(remaining) = remaining_bytes.as_deref_mut() {
                *remaining = remaining.checked_sub(cost_bytes).ok_or(Error::WouldBlock)?;
            }
        }
        self.is_verified = self.left <= RECENT_ROWS;
        Ok(())
    }

    /// An estimate of the heap that lists the entries, before the first has been read.
    #[inline]
    pub fn estimate_heap_bytes(&self) -> usize {
        let bitmap_bytes = self.unstarted_run.as_ref().and_then(|run| {
            let span = run.last()?.0 - run.first()?.0 + 1;
            // A compressed bitmap takes two bytes for each member, or one bit for each ordinal in its span.
            (span > run.len()).then(|| (2 * run.len()).min(span / 8))
        });
        size_of_val(self.selected.as_slice())
            + size_of_val(&self.message_ids[..])
            + bitmap_bytes.unwrap_or(0) as usize
    }

    /// Brings into memory what [`try_next`](Self::try_next) lacked, and more of what follows. It waits for the disk.
    pub fn fetch(&mut self) -> Result<(), Error> {
        self.is_verified = false;
        match self.blocking_policy.take_stall() {
            Some(StallReason::Cold(fetch)) => fetch.run(),
            _ => Ok(()),
        }
    }
}

/// No entries.
impl Default for Entries {
    fn default() -> Self {
        Self::new(None, ReadPlan::default())
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entries")
            .field("left", &self.left)
            .finish_non_exhaustive()
    }
}
