//! A client that reads as a member of a group, then acknowledges in a second round trip, as a
//! worker would.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt::NumBuffer;
use std::mem::take;
use std::rc::Rc;
use std::time::Instant;

use anyhow::anyhow;
use penstock_resp::{ScanError, Token};

use super::connection::Role;
use super::keys::KeyNamespace;
use super::tracker::DeliveryTracker;
use super::workload::{AckMode, Workload};
use crate::resp::{EntryReader, ReadResult, ReplyItem, ReplyShape, Scanner, encode};

/// Longer than any run, so that CLAIM looks at the pending entries and takes none.
const CLAIM_IDLE_MS: u64 = 3_600_000;
const SCATTERED_ACKS: usize = 10;

pub fn format_group_name(group: usize) -> String {
    format!("g{group}")
}

/// One group on the streams of one read.
struct ReadTarget {
    group: usize,
    group_name: String,
    /// The request before and after the consumer's name.
    request_prefix: Vec<u8>,
    request_suffix: Vec<u8>,
    is_drained: Cell<bool>,
}

/// Consumers take the read targets round-robin.
type ReadTargets = Rc<RefCell<VecDeque<Rc<ReadTarget>>>>;

/// The IDs of one acknowledgement, encoded.
#[derive(Clone, Default)]
struct EncodedIds {
    bytes: Vec<u8>,
    count: usize,
}

pub struct Consumer {
    name: String,
    keys: KeyNamespace,
    acks: AckMode,
    /// Whether it waits for entries that are yet to be written.
    is_blocking: bool,
    read_targets: ReadTargets,
    read_target: Rc<ReadTarget>,
    reader: EntryReader,
    is_reading: bool,
    key: Vec<u8>,
    stream: usize,
    unacked_ids: Vec<EncodedIds>,
    pending_reply_count: usize,
    entry_count: u64,
    acked_count: u64,
}

impl Consumer {
    /// Makes `count` consumers that share the streams and groups of `workload`.
    pub fn create_roles(
        count: usize,
        workload: &Workload,
        keys: &KeyNamespace,
        tracker: &DeliveryTracker,
        is_blocking: bool,
    ) -> Vec<Box<dyn Role>> {
        let read_targets = create_read_targets(workload, keys, is_blocking);
        let first = read_targets[0].clone();
        let read_targets = Rc::new(RefCell::new(read_targets));
        let acks_per_read = match workload.acks {
            AckMode::Batch | AckMode::Delete => 1,
            AckMode::Scattered => SCATTERED_ACKS,
            AckMode::Never => 0,
        };
        let consumer = |index| -> Box<dyn Role> {
            Box::new(Self {
                name: format!("c{index}"),
                keys: keys.clone(),
                acks: workload.acks,
                is_blocking,
                read_targets: read_targets.clone(),
                read_target: first.clone(),
                reader: EntryReader::new(ReplyShape::Streams, tracker.payload.wire_bytes()),
                is_reading: false,
                key: Vec::new(),
                stream: 0,
                unacked_ids: vec![EncodedIds::default(); acks_per_read],
                pending_reply_count: 0,
                entry_count: 0,
                acked_count: 0,
            })
        };
        (0..count).map(consumer).collect()
    }

    fn take_next_read_target(&self) -> Option<Rc<ReadTarget>> {
        let mut read_targets = self.read_targets.borrow_mut();
        while read_targets.front()?.is_drained.get() {
            read_targets.pop_front();
        }
        read_targets.rotate_left(1);
        read_targets.back().cloned()
    }

    fn read_entries(
        &mut self,
        tracker: &mut DeliveryTracker,
        now: Instant,
        input: &mut Scanner,
        output: &mut Vec<u8>,
    ) -> ReadResult<()> {
        loop {
            match self.reader.read_item(input)? {
                ReplyItem::Entry { id, fields } => {
                    tracker.deliver(self.read_target.group, self.stream, fields, now)?;
                    let ack = if self.acks == AckMode::Scattered {
                        self.entry_count as usize % SCATTERED_ACKS
                    } else {
                        0
                    };
                    if let Some(ids) = self.unacked_ids.get_mut(ack) {
                        ids.bytes.extend_from_slice(id);
                        ids.count += 1;
                    }
                    self.entry_count += 1;
                }
                ReplyItem::Stream(key) => {
                    self.acknowledge(output);
                    self.stream = self.keys.parse_stream_index(key)?;
                    key.clone_into(&mut self.key);
                }
                ReplyItem::Cursor(_) | ReplyItem::End => {
                    self.acknowledge(output);
                    return Ok(());
                }
            }
        }
    }

    fn acknowledge(&mut self, output: &mut Vec<u8>) {
        let is_deleting = self.acks == AckMode::Delete;
        for ids in self
            .unacked_ids
            .iter_mut()
            .rev()
            .filter(|ids| ids.count > 0)
        {
            let (command, arguments) = if is_deleting {
                ("XACKDEL", 5)
            } else {
                ("XACK", 3)
            };
            encode::write_array_header(output, arguments + ids.count);
            encode::write_bulk(output, command.as_bytes());
            encode::write_bulk(output, &self.key);
            encode::write_bulk(output, self.read_target.group_name.as_bytes());
            if is_deleting {
                encode::write_bulk(output, b"IDS");
                encode::write_bulk(
                    output,
                    ids.count.format_into(&mut NumBuffer::new()).as_bytes(),
                );
            }
            output.append(&mut ids.bytes);
            ids.count = 0;
            self.pending_reply_count += 1;
        }
    }
}

impl Role for Consumer {
    fn start_batch(
        &mut self,
        tracker: &mut DeliveryTracker,
        _: Instant,
        output: &mut Vec<u8>,
    ) -> bool {
        let Some(read_target) = self
            .take_next_read_target()
            .filter(|_| self.is_blocking || tracker.count_outstanding() > 0)
        else {
            return false;
        };
        output.extend_from_slice(&read_target.request_prefix);
        encode::write_bulk(output, self.name.as_bytes());
        output.extend_from_slice(&read_target.request_suffix);
        self.read_target = read_target;
        self.is_reading = true;
        true
    }

    fn handle_replies(
        &mut self,
        tracker: &mut DeliveryTracker,
        now: Instant,
        input: &mut Scanner,
        output: &mut Vec<u8>,
    ) -> ReadResult<u64> {
        if self.is_reading {
            self.read_entries(tracker, now, input, output)?;
            self.is_reading = false;
        }
        while self.pending_reply_count > 0 {
            self.acked_count += input.scan_atomically(read_count_sum)?;
            self.pending_reply_count -= 1;
        }
        let entry_count = take(&mut self.entry_count);
        let acked_count = take(&mut self.acked_count);
        if self.acks != AckMode::Never && acked_count != entry_count {
            return Err(anyhow!(
                "the server acknowledged {acked_count} of {entry_count} pending entries"
            )
            .into());
        }
        if entry_count == 0 && !self.is_blocking {
            self.read_target.is_drained.set(true);
        }
        Ok(entry_count)
    }
}

/// Reads a count, or the sum of an array of counts.
fn read_count_sum(input: &mut Scanner) -> Result<u64, ScanError> {
    match input.read_token()? {
        Token::Integer(count @ 0..) => Ok(count.unsigned_abs()),
        Token::Array(length) => (0..length).map(|_| read_count_sum(input)).sum(),
        other => Err(other.to_unexpected_error("a count").into()),
    }
}

fn create_read_targets(
    workload: &Workload,
    keys: &KeyNamespace,
    is_blocking: bool,
) -> VecDeque<Rc<ReadTarget>> {
    let mut options = workload.format_count_option();
    if let Some(bytes) = workload.max_size {
        options += &format!(" MAXSIZE {bytes}");
    }
    if workload.claim {
        options += &format!(" CLAIM {CLAIM_IDLE_MS}");
    }
    // A consumer that blocked on some of the streams would leave the others unread.
    let (block, per_read) = if is_blocking {
        ("BLOCK 0", workload.streams)
    } else {
        ("", workload.streams_per_read)
    };
    let streams = Vec::from_iter((0..workload.streams).map(|index| keys.format_stream_key(index)));
    let mut read_targets = VecDeque::new();
    for streams in streams.chunks(per_read) {
        let suffix_text = format!(
            "{options} {block} STREAMS {}{}",
            streams.join(" "),
            " >".repeat(streams.len())
        );
        for group in 0..workload.groups {
            let mut request_prefix = Vec::new();
            let mut request_suffix = Vec::new();
            let group_name = format_group_name(group);
            let remaining_count = 1 + suffix_text.split_whitespace().count();
            encode::write_request_prefix(
                &mut request_prefix,
                &format!("XREADGROUP GROUP {group_name}"),
                remaining_count,
            );
            encode::write_arguments(&mut request_suffix, &suffix_text);
            read_targets.push_back(Rc::new(ReadTarget {
                group,
                group_name,
                request_prefix,
                request_suffix,
                is_drained: Cell::new(false),
            }));
        }
    }
    read_targets
}
