//! The queue of unsent replies. Each waits until the commit that it depends on is
//! confirmed, and a large one is encoded piece by piece as the socket drains.

use std::collections::VecDeque;
use std::mem;
use std::task::Waker;
use std::time::{Duration, Instant};

use penstock_engine::{CommitNumber, Error};
use smallvec::SmallVec;

use super::Context;
use crate::metrics::CommandEvent;
use crate::resp::{Encoded, Mark, Overdraft, Protocol, ReplyBuffer, Reservation, Rows};
use crate::server::Job;

/// Entries are encoded ahead of the socket by about this much.
const PIECE_BYTES: usize = 256 << 10;
/// The same while the memory budget is under pressure. A client's commands then also pause at this much output.
pub const SMALL_PIECE_BYTES: usize = 16 << 10;
/// How often a large entry that waits for memory tries again.
const MEMORY_RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub struct Output {
    /// Where commands write. It is sealed into a part once per round.
    pub reply: ReplyBuffer,
    commit: CommitNumber,
    calls: Calls,
    parts: VecDeque<Part>,
    parts_bytes: usize,
    /// Covers `parts`, and the bytes last taken until the next are.
    memory: Reservation,
    taken_bytes: usize,
    overdraft: Option<Overdraft>,
    /// The size of the next entry, if it waits for memory, and when it tries again.
    denied_entry: Option<(usize, Instant)>,
}

struct Part {
    commit: CommitNumber,
    body: Body,
    /// The calls whose replies end in this part.
    calls: Calls,
}

enum Body {
    Bytes(Vec<u8>),
    Rows(Box<Rows>),
    Fetching(Job<Result<Box<Rows>, Error>>),
}

/// A command, when its requests were read, and how many there were.
type Calls = SmallVec<(&'static str, Instant, u64), 2>;

impl Output {
    pub fn new(cx: &Context) -> Self {
        Self {
            reply: ReplyBuffer::with_memory(
                Protocol::default(),
                cx.server.memory.create_reservation(),
            ),
            commit: CommitNumber::default(),
            calls: Calls::new(),
            parts: VecDeque::new(),
            parts_bytes: 0,
            memory: cx.server.memory.create_reservation(),
            taken_bytes: 0,
            overdraft: None,
            denied_entry: None,
        }
    }

    pub fn get_reserved_bytes(&self) -> usize {
        self.memory.get_size_bytes() + self.reply.get_reserved_bytes()
    }

    /// When [`Output::take`] should be called again, if an entry waits for memory.
    pub fn get_retry_time(&self) -> Option<Instant> {
        self.denied_entry.map(|(_, retry_at)| retry_at)
    }

    /// Whether unsent entries keep a deleted segment from being freed.
    pub fn pins_removed_segments(&self) -> bool {
        self.parts
            .iter()
            .any(|part| matches!(&part.body, Body::Rows(rows) if rows.pins_removed_segments()))
    }

    /// Continues with a reply that a worker wrote, without copying it. Returns its start.
    pub fn replace_reply(&mut self, reply: ReplyBuffer, cx: &mut Context) -> Mark {
        self.seal_reply();
        cx.recycle_buffer(mem::replace(&mut self.reply, reply).bytes);
        Mark::default()
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.reply.bytes.is_empty()
    }

    pub fn get_queued_bytes(&self) -> usize {
        self.parts_bytes + self.reply.bytes.len()
    }

    /// The commit that the next bytes depend on.
    pub fn get_next_commit(&self) -> Option<CommitNumber> {
        let open = (!self.reply.bytes.is_empty()).then_some(self.commit);
        self.parts.front().map(|part| part.commit).or(open)
    }

    /// Provides a buffer for the next reply, and returns where that reply starts.
    #[inline]
    pub fn begin_reply(&mut self, cx: &mut Context) -> Mark {
        if self.reply.bytes.capacity() == 0 {
            self.reply.bytes = cx.take_buffer();
        }
        self.reply.create_mark()
    }

    #[inline]
    pub fn depend_on(&mut self, commit: CommitNumber, cx: &mut Context) {
        self.commit = self.commit.max(commit);
        cx.staged = cx.staged.max(commit);
    }

    /// Times the replies just written, from `since` until they are sent.
    #[inline]
    pub fn record_calls(&mut self, command: &'static str, since: Instant, calls: u64) {
        let mut recent = self.calls.iter_mut().rev().take(4);
        match recent.find(|call| std::ptr::eq(call.0, command) && call.1 == since) {
            Some((.., count)) => *count += calls,
            None => self.calls.push((command, since, calls)),
        }
    }

    /// Encodes the entries of the reply just written, or queues them if they are many or cold.
    /// On an error nothing has been queued, so the reply can still be taken back.
    pub fn encode_entries(&mut self, cx: &mut Context) -> Result<(), Error> {
        if !self.reply.has_entries_since(Mark::default()) {
            return Ok(());
        }
        let deferred = self.reply.take_deferred();
        let first = deferred[0].0;
        let after = self.reply.bytes.split_off(first);
        if after.len() > PIECE_BYTES {
            self.reply.bytes.shrink_to_fit();
        }
        let mut copied = 0;
        let mut remaining_bytes = get_piece_bytes(cx).saturating_sub(self.parts_bytes);
        for (at, mut rows) in deferred {
            self.reply
                .bytes
                .extend_from_slice(&after[copied..at - first]);
            copied = at - first;
            cx.meter.traffic.entries_sent += rows.count_entries() as u64;
            // An entry larger than a piece waits until it is the next to be sent.
            let reserve = |size_bytes| size_bytes <= remaining_bytes;
            if rows.encode(&mut self.reply.bytes, remaining_bytes, reserve)? != Encoded::All {
                self.seal_reply();
                let size_bytes = rows.get_size_bytes();
                self.push_part(Body::Rows(Box::new(rows)), size_bytes, Calls::new());
                remaining_bytes = 0;
            }
        }
        self.reply.bytes.extend_from_slice(&after[copied..]);
        self.reply.update_reservation();
        Ok(())
    }

    fn seal_reply(&mut self) {
        if !self.reply.bytes.is_empty() || !self.calls.is_empty() {
            let bytes = mem::take(&mut self.reply.bytes);
            let calls = mem::take(&mut self.calls);
            let size_bytes = size_of::<Part>() + bytes.capacity();
            self.reply.update_reservation();
            self.push_part(Body::Bytes(bytes), size_bytes, calls);
        }
    }

    fn update_reservation(&mut self) {
        self.memory.resize(self.parts_bytes + self.taken_bytes);
    }

    fn push_part(&mut self, body: Body, size_bytes: usize, calls: Calls) {
        self.parts_bytes += size_bytes;
        self.update_reservation();
        let commit = self.commit;
        self.parts.push_back(Part {
            commit,
            body,
            calls,
        });
    }

    /// The next bytes that may leave, which may be none. Those taken before must have been sent.
    pub fn take(&mut self, waker: &Waker, cx: &mut Context) -> Result<Vec<u8>, Error> {
        // Sealed replies keep their commit, so a client that never pauses still gets answers.
        self.taken_bytes = 0;
        self.overdraft = None;
        self.seal_reply();
        self.update_reservation();
        let piece_bytes = get_piece_bytes(cx);
        let confirmed = cx.server.engine.confirmed();
        let mut out = Vec::new();
        while out.len() < piece_bytes
            && let Some(mut part) = self.parts.pop_front_if(|part| part.commit <= confirmed)
        {
            if let Some(rest) = self.drain_body(part.body, &mut out, piece_bytes, waker, cx)? {
                part.body = rest;
                self.parts.push_front(part);
                break;
            }
            for (command, since, calls) in part.calls {
                let latency = cx.now - since;
                cx.meter
                    .record_event(command, CommandEvent::Replied { calls, latency });
            }
        }
        if self.parts.is_empty() {
            self.parts.shrink_to(4);
        }
        self.taken_bytes = out.capacity();
        self.update_reservation();
        Ok(out)
    }

    /// Moves what it can of `body` to `out`, and returns the rest.
    fn drain_body(
        &mut self,
        body: Body,
        out: &mut Vec<u8>,
        piece_bytes: usize,
        waker: &Waker,
        cx: &mut Context,
    ) -> Result<Option<Body>, Error> {
        let mut rows = match body {
            // A large buffer leaves by itself, so that it is not copied.
            Body::Bytes(bytes) if !out.is_empty() && bytes.len() > piece_bytes => {
                return Ok(Some(Body::Bytes(bytes)));
            }
            Body::Bytes(bytes) => {
                self.parts_bytes -= size_of::<Part>() + bytes.capacity();
                if out.is_empty() {
                    *out = bytes;
                } else {
                    out.extend_from_slice(&bytes);
                    cx.recycle_buffer(bytes);
                }
                return Ok(None);
            }
            Body::Rows(rows) => rows,
            Body::Fetching(job) => match job.take_result() {
                Some(fetched) => fetched?,
                None => return Ok(Some(Body::Fetching(job))),
            },
        };
        // Reading the entry again would verify its checksum again, so its memory is reserved first.
        let mut reserved_bytes = 0;
        if let Some((size_bytes, _)) = self.denied_entry.take() {
            if !self.reserve_entry(size_bytes, cx) {
                self.denied_entry = Some((size_bytes, cx.now + MEMORY_RETRY_INTERVAL));
                return Ok(Some(Body::Rows(rows)));
            }
            reserved_bytes = size_bytes;
        }
        if out.capacity() == 0 {
            *out = cx.take_buffer();
        }
        let reserve = |size_bytes| {
            mem::take(&mut reserved_bytes) >= size_bytes || self.reserve_entry(size_bytes, cx)
        };
        Ok(match rows.encode(out, piece_bytes, reserve)? {
            Encoded::All => {
                self.parts_bytes -= rows.get_size_bytes();
                None
            }
            Encoded::UpToLimit => Some(Body::Rows(rows)),
            Encoded::UpToLargeEntry(size_bytes) => {
                // With bytes to send, the next call comes when they have left.
                self.denied_entry = out
                    .is_empty()
                    .then(|| (size_bytes, cx.now + MEMORY_RETRY_INTERVAL));
                Some(Body::Rows(rows))
            }
            Encoded::UpToColdData => {
                let fetch = move || rows.fetch().map(|()| rows);
                Some(Body::Fetching(cx.server.workers.run(waker, fetch)))
            }
        })
    }

    fn reserve_entry(&mut self, size_bytes: usize, cx: &Context) -> bool {
        if self.memory.try_grow(size_bytes) {
            return true;
        }
        let Some(overdraft) = cx.server.memory.try_overdraw() else {
            return false;
        };
        self.overdraft = Some(overdraft);
        true
    }
}

#[inline]
fn get_piece_bytes(cx: &Context) -> usize {
    if cx.server.memory.is_under_pressure() {
        SMALL_PIECE_BYTES
    } else {
        PIECE_BYTES
    }
}
