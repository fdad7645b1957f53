//! What one transaction writes, as a private value with no file positions.
//!
//! Frames are encoded and checksummed here, with no lock held. The log gives them their offsets when the batch is
//! appended. Until then, and in any reply that it plans, the transaction reads its own entries from the batch.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::frame::{EntryHead, Frame, FrameBuffer, RawFrame};
use super::index::IndexedEntry;
use super::ordinals::Ordinal;
use crate::id::{EntryId, KeyId};

/// Buffers that a large transaction has grown past this are freed, and not reused.
const REUSED_BUFFER_BYTES: usize = 2 << 20;

thread_local! {
    static SPARE_BUFFERS: Cell<Option<Box<BatchBuffers>>> = const { Cell::new(None) };
}

/// Which files a record may be written to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RecordClass {
    /// The log. It keeps its order among the entries.
    Log,
    /// The journal, unless its commit writes to the log anyway. It may move behind the commit's other records.
    Journal,
}

#[derive(Default)]
pub struct WriteBatch {
    contents: RefCell<Contents>,
    /// The size of its entries and records.
    size_bytes: u64,
    /// The part of that which is journal records.
    journal_bytes: u64,
    /// What replaying it costs, in bytes of log or their equivalent.
    replay_cost: u64,
}

#[derive(Default)]
enum Contents {
    #[default]
    Empty,
    Private(Box<BatchBuffers>),
    /// A cursor may read the entries.
    Shared(BatchEntries),
}

#[derive(Default)]
pub(super) struct BatchBuffers {
    pub log_frames: FrameBuffer,
    pub journal_frames: FrameBuffer,
    /// The entries in `log_frames`, with their offsets there.
    pub entries: Vec<IndexedEntry>,
    pub keys_with_deletes: Vec<KeyId>,
    /// The records that are not in a frame yet.
    log_records: Vec<u8>,
    journal_records: Vec<u8>,
    /// For each key, the indexes of its entries among the first `looked_up_count` of `entries`.
    entries_by_key: HashMap<KeyId, Vec<usize>>,
    looked_up_count: usize,
}

/// A cursor's access to the entries of a batch. It stays valid after the batch is appended.
#[derive(Clone)]
pub struct BatchEntries(Arc<Mutex<Box<BatchBuffers>>>);

impl WriteBatch {
    pub fn is_empty(&self) -> bool {
        self.replay_cost == 0
    }

    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// How much the batch would write to the journal with `added_bytes` more of journal records: nothing, if it
    /// has anything for the log.
    pub fn predict_journal_bytes(&self, added_bytes: u64) -> u64 {
        if self.journal_bytes == self.size_bytes {
            self.journal_bytes + added_bytes
        } else {
            0
        }
    }

    /// It grows with every entry and record.
    pub fn work(&self) -> u64 {
        self.replay_cost
    }

    /// Adds a record, which `encode` appends. `extra_cost` is what replaying it costs beyond its size.
    #[inline]
    pub fn push_record(
        &mut self,
        class: RecordClass,
        extra_cost: u64,
        encode: impl FnOnce(&mut Vec<u8>),
    ) {
        let record_bytes = self.with_buffers(|buffers| {
            let records = match class {
                RecordClass::Log => &mut buffers.log_records,
                RecordClass::Journal => &mut buffers.journal_records,
            };
            let start = records.len();
            encode(records);
            (records.len() - start) as u64
        });
        self.size_bytes += record_bytes;
        self.journal_bytes += if class == RecordClass::Journal {
            record_bytes
        } else {
            0
        };
        self.replay_cost += record_bytes + extra_cost;
    }

    /// Adds an entry whose payload, of `payload_len` bytes, `encode` appends. Returns the size of its frame.
    #[inline]
    pub fn push_entry(
        &mut self,
        head: EntryHead,
        payload_len: usize,
        encode: impl FnOnce(&mut Vec<u8>),
    ) -> u64 {
        let frame_bytes = self.with_buffers(|buffers| {
            frame_records(&mut buffers.log_records, &mut buffers.log_frames);
            let start = buffers.log_frames.end();
            buffers.log_frames.push_entry(head, payload_len, encode);
            buffers
                .entries
                .push((head, start, buffers.log_frames.end()));
            buffers.log_frames.end() - start
        });
        debug_assert_eq!(
            frame_bytes,
            head.frame_len(payload_len),
            "encode must append payload_len bytes"
        );
        self.size_bytes += frame_bytes;
        self.replay_cost += frame_bytes;
        frame_bytes
    }

    /// Notes that a key has lost entries, so that compaction looks at the segments that hold it.
    pub fn record_deletion(&mut self, key: KeyId) {
        self.with_buffers(|buffers| buffers.keys_with_deletes.push(key));
    }

    /// Gives a cursor access to the batch's entries, if there are any.
    #[inline]
    pub fn share_entries(&self) -> Option<BatchEntries> {
        let mut contents = self.contents.borrow_mut();
        *contents = match std::mem::take(&mut *contents) {
            Contents::Private(buffers) if !buffers.entries.is_empty() => {
                Contents::Shared(BatchEntries(Arc::new(Mutex::new(buffers))))
            }
            unchanged => unchanged,
        };
        if let Contents::Shared(entries) = &*contents {
            Some(entries.clone())
        } else {
            None
        }
    }

    /// Completes the frames, passes them to `append`, and empties the batch. `append` is also told whether it may
    /// take the buffers apart, which it may not while a cursor can read them.
    #[inline]
    pub(super) fn drain<T>(&mut self, append: impl FnOnce(&mut BatchBuffers, bool) -> T) -> T {
        let Self { contents, .. } = std::mem::take(self);
        let finish = |buffers: &mut BatchBuffers, is_private| {
            frame_records(&mut buffers.log_records, &mut buffers.log_frames);
            frame_records(&mut buffers.journal_records, &mut buffers.journal_frames);
            append(buffers, is_private)
        };
        let mut buffers = match contents.into_inner() {
            Contents::Empty => Box::default(),
            Contents::Private(buffers) => buffers,
            Contents::Shared(BatchEntries(shared)) => match Arc::try_unwrap(shared) {
                Ok(buffers) => buffers.into_inner(),
                Err(shared) => return finish(&mut shared.lock(), false),
            },
        };
        let outcome = finish(&mut buffers, true);
        buffers.recycle();
        outcome
    }

    #[inline]
    fn with_buffers<T>(&mut self, change: impl FnOnce(&mut BatchBuffers) -> T) -> T {
        let contents = self.contents.get_mut();
        if matches!(contents, Contents::Empty) {
            *contents = Contents::Private(
                SPARE_BUFFERS
                    .try_with(Cell::take)
                    .ok()
                    .flatten()
                    .unwrap_or_default(),
            );
        }
        let mut guard;
        change(match contents {
            Contents::Private(buffers) => buffers,
            Contents::Shared(entries) => {
                guard = entries.0.lock();
                &mut guard
            }
            Contents::Empty => unreachable!("the buffers were just set"),
        })
    }
}

#[inline]
fn frame_records(records: &mut Vec<u8>, frames: &mut FrameBuffer) {
    if !records.is_empty() {
        frames.push_records(records);
        records.clear();
    }
}

impl BatchBuffers {
    /// Keeps the buffers for this thread's next transaction, so that a small one allocates nothing.
    #[inline]
    fn recycle(mut self: Box<Self>) {
        let buffers = [
            &self.log_frames.bytes,
            &self.journal_frames.bytes,
            &self.log_records,
            &self.journal_records,
        ];
        let capacity = buffers
            .iter()
            .map(|buffer| buffer.capacity())
            .sum::<usize>()
            + self.entries.capacity() * size_of::<IndexedEntry>()
            + self.keys_with_deletes.capacity() * size_of::<KeyId>();
        if capacity <= REUSED_BUFFER_BYTES {
            self.log_frames.bytes.clear();
            self.journal_frames.bytes.clear();
            self.entries.clear();
            self.keys_with_deletes.clear();
            if std::mem::take(&mut self.looked_up_count) > 0 {
                self.entries_by_key.clear();
            }
            // This fails only while the thread exits.
            let _ = SPARE_BUFFERS.try_with(|preallocated| preallocated.set(Some(self)));
        }
    }

    /// The indexes in `entries` of the entries of `key`, whose ordinals are consecutive.
    fn find_entries(&mut self, key: KeyId) -> &[usize] {
        for (index, (head, ..)) in self.entries.iter().enumerate().skip(self.looked_up_count) {
            self.entries_by_key.entry(head.key).or_default().push(index);
        }
        self.looked_up_count = self.entries.len();
        self.entries_by_key.get(&key).map_or(&[], Vec::as_slice)
    }
}

impl BatchEntries {
    /// The ordinal of the first entry that the batch adds to `key`.
    pub fn find_first_ordinal(&self, key: KeyId) -> Option<Ordinal> {
        let mut buffers = self.0.lock();
        // Most batches are for one key, and need no table.
        let index = if buffers.entries[0].0.key == key {
            0
        } else {
            *buffers.find_entries(key).first()?
        };
        Some(buffers.entries[index].0.ordinal)
    }

    /// Copies the payload of the entry that the batch adds to `key` after `rank` others, and returns its ID.
    pub fn read_entry(&self, key: KeyId, rank: usize, payload: &mut Vec<u8>) -> Option<EntryId> {
        let mut buffers = self.0.lock();
        let index = *buffers.find_entries(key).get(rank)?;
        let frame = RawFrame::at(&buffers.log_frames.bytes, buffers.entries[index].1 as usize)?;
        let Frame::Entry(head, bytes) = frame.decode()? else {
            return None;
        };
        bytes.clone_into(payload);
        Some(head.id)
    }
}
