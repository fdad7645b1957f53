//! A client that pages through whole streams, with XRANGE or XAUTOCLAIM.

use std::cell::Cell;
use std::mem::take;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::connection::Role;
use super::consumer::format_group_name;
use super::keys::KeyNamespace;
use super::tracker::DeliveryTracker;
use super::workload::Workload;
use crate::resp::{EntryReader, ReadResult, ReplyItem, ReplyShape, Scanner, encode};

#[derive(Clone, Copy, PartialEq)]
pub enum Paging {
    /// XRANGE over each stream once, counted as its delivery.
    ReadBack,
    /// XRANGE without end.
    Range,
    /// XAUTOCLAIM without end.
    AutoClaim,
}

pub struct Pager {
    paging: Paging,
    workload: Workload,
    keys: KeyNamespace,
    /// The number of streams that the pagers have started, shared by all of them.
    started_count: Rc<Cell<usize>>,
    reader: EntryReader,
    stream: Option<usize>,
    /// The request before and after the cursor.
    request_prefix: Vec<u8>,
    request_suffix: Vec<u8>,
    cursor: Vec<u8>,
    page_entries: u64,
    stream_entries: u64,
}

impl Pager {
    pub fn create_roles(
        paging: Paging,
        workload: &Workload,
        keys: &KeyNamespace,
        tracker: &DeliveryTracker,
    ) -> Vec<Box<dyn Role>> {
        let started_count = Rc::new(Cell::new(0));
        let shape = if paging == Paging::AutoClaim {
            ReplyShape::AutoClaim
        } else {
            ReplyShape::Range
        };
        let pager = |_| -> Box<dyn Role> {
            Box::new(Self {
                paging,
                workload: *workload,
                keys: keys.clone(),
                started_count: started_count.clone(),
                reader: EntryReader::new(shape, tracker.payload.wire_bytes()),
                stream: None,
                request_prefix: Vec::new(),
                request_suffix: Vec::new(),
                cursor: Vec::new(),
                page_entries: 0,
                stream_entries: 0,
            })
        };
        (0..workload.clients).map(pager).collect()
    }

    fn start_stream(&mut self, stream: usize) {
        let key = self.keys.format_stream_key(stream);
        let count = self.workload.format_count_option();
        let (request_prefix, request_suffix) = match self.paging {
            Paging::AutoClaim => (
                format!("XAUTOCLAIM {key} {} claimer 0", format_group_name(0)),
                count,
            ),
            Paging::Range | Paging::ReadBack => (format!("XRANGE {key}"), format!("+ {count}")),
        };
        self.request_prefix.clear();
        self.request_suffix.clear();
        encode::write_request_prefix(
            &mut self.request_prefix,
            &request_prefix,
            1 + request_suffix.split_whitespace().count(),
        );
        encode::write_arguments(&mut self.request_suffix, &request_suffix);
        b"-".as_slice().clone_into(&mut self.cursor);
        self.stream = Some(stream);
    }

    fn finish_page(&mut self, tracker: &DeliveryTracker, stream: usize) -> Result<u64> {
        let entries = take(&mut self.page_entries);
        self.stream_entries += entries;
        let is_last = match self.paging {
            Paging::AutoClaim => self.cursor == b"0-0",
            Paging::Range | Paging::ReadBack => {
                self.workload.count == 0 || entries < self.workload.count as u64
            }
        };
        if is_last {
            let found_count = take(&mut self.stream_entries);
            let written = tracker.count_written_to(stream);
            let min_count = written.min(self.workload.max_len.unwrap_or(written));
            ensure!(
                (min_count..=written).contains(&found_count),
                "stream {stream} returned {found_count} entries of {written} written"
            );
            self.stream = None;
        }
        Ok(entries)
    }
}

impl Role for Pager {
    fn start_batch(&mut self, _: &mut DeliveryTracker, _: Instant, output: &mut Vec<u8>) -> bool {
        if self.stream.is_none() {
            let started_count = self.started_count.replace(self.started_count.get() + 1);
            if self.paging == Paging::ReadBack && started_count >= self.workload.streams {
                return false;
            }
            self.start_stream(started_count % self.workload.streams);
        }
        output.extend_from_slice(&self.request_prefix);
        encode::write_bulk(output, &self.cursor);
        output.extend_from_slice(&self.request_suffix);
        true
    }

    fn handle_replies(
        &mut self,
        tracker: &mut DeliveryTracker,
        now: Instant,
        input: &mut Scanner,
        _: &mut Vec<u8>,
    ) -> ReadResult<u64> {
        let stream = self.stream.unwrap_or_default();
        loop {
            match self.reader.read_item(input)? {
                ReplyItem::Entry { id, fields } => {
                    if self.paging == Paging::ReadBack {
                        tracker.deliver(0, stream, fields, now)?;
                    } else {
                        tracker.verify_entry(stream, fields)?;
                    }
                    self.page_entries += 1;
                    if self.paging != Paging::AutoClaim
                        && self.page_entries == self.workload.count as u64
                    {
                        self.cursor.clear();
                        self.cursor.push(b'(');
                        self.cursor.extend_from_slice(Scanner::new(id).read_bulk()?);
                    }
                }
                ReplyItem::Cursor(cursor) => cursor.clone_into(&mut self.cursor),
                ReplyItem::Stream(_) | ReplyItem::End => {
                    return Ok(self.finish_page(tracker, stream)?);
                }
            }
        }
    }
}
