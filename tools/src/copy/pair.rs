//! A stream on both servers, compared in pages so that memory does not grow with its length.

use std::ops::RangeInclusive;
use std::thread;

use anyhow::Result;
use penstock_engine::EntryId;

use super::page_sizer::PageSizer;
use super::remote::{
    Entry, KeyState, Name, PageItem, PageRequest, Pending, ReadOnly, Server, Snapshot, Source,
    Target, Writable, is_replaced,
};

pub const ALL_IDS: RangeInclusive<EntryId> = EntryId::MIN..=EntryId::MAX;

/// From this page size on, reading the two sides at once is worth spawning a thread.
const PARALLEL_COUNT: usize = 512;

/// A stream on one server.
pub struct StreamReader<'a, Access> {
    pub server: &'a mut Server<Access>,
    key: &'a Name,
    /// Serves reads instead of the server, if it holds the entire stream.
    complete_snapshot: Option<&'a Snapshot>,
}

impl<'a, Access> StreamReader<'a, Access> {
    fn new(server: &'a mut Server<Access>, key: &'a Name, snapshot: &'a Snapshot) -> Self {
        Self {
            server,
            key,
            complete_snapshot: snapshot.is_complete().then_some(snapshot),
        }
    }

    /// Reads from the server from now on, to see what was written since the snapshot.
    pub fn bypass_snapshot(&mut self) {
        self.complete_snapshot = None;
    }

    pub fn read_entries(&mut self, request: PageRequest) -> Result<Vec<Entry>> {
        match self.complete_snapshot {
            Some(complete_snapshot) => Ok(request.select_page(&complete_snapshot.first_entries)),
            None => self.server.read_entries(self.key, request),
        }
    }

    pub fn read_pending(&mut self, group: &Name, request: PageRequest) -> Result<Vec<Pending>> {
        match self.complete_snapshot {
            Some(complete_snapshot) => Ok(complete_snapshot
                .groups
                .get(group)
                .map_or(vec![], |group| request.select_page(&group.first_pending))),
            None => self.server.read_pending(self.key, group, request),
        }
    }
}

/// Iterates over a range of IDs in pages.
pub struct RangeCursor {
    next: Option<EntryId>,
    end: EntryId,
    page_sizer: PageSizer,
}

impl RangeCursor {
    pub fn get_next_request(&self) -> Option<PageRequest> {
        let start = self.next.filter(|&start| start <= self.end)?;
        Some(PageRequest {
            start,
            end: self.end,
            count: self.page_sizer.get_count(),
        })
    }

    /// Moves past `covered_end`, after a request whose replies took `bytes`.
    pub fn advance(&mut self, covered_end: EntryId, bytes: usize) {
        self.next = covered_end.next();
        self.page_sizer.record_page_bytes(bytes);
    }
}

pub enum Difference<T> {
    OnlyInSource(T),
    OnlyInTarget(T),
    Unequal { source: T, target: T },
}

impl<T: PageItem> Difference<T> {
    pub fn id(&self) -> EntryId {
        let (Self::OnlyInSource(item)
        | Self::OnlyInTarget(item)
        | Self::Unequal { source: item, .. }) = self;
        item.id()
    }
}

/// The result of comparing one page.
pub struct PageComparison<T> {
    pub equal_count: u64,
    pub differences: Vec<Difference<T>>,
}

pub struct Pair<'a> {
    pub key: &'a Name,
    pub source: StreamReader<'a, ReadOnly>,
    pub target: StreamReader<'a, Writable>,
    /// The two snapshots. A target without the key has an empty one.
    pub original: &'a Snapshot,
    pub copy: &'a Snapshot,
}

impl<'a> Pair<'a> {
    pub fn new(
        key: &'a Name,
        (source, original): (&'a mut Source, &'a Snapshot),
        (target, copy): (&'a mut Target, &'a Snapshot),
    ) -> Self {
        Self {
            key,
            source: StreamReader::new(source, key, original),
            target: StreamReader::new(target, key, copy),
            original,
            copy,
        }
    }

    pub fn create_cursor(&self, range: RangeInclusive<EntryId>) -> RangeCursor {
        let max_entry_bytes = self
            .original
            .first_entries
            .iter()
            .map(Entry::estimate_bytes)
            .max();
        RangeCursor {
            next: Some(*range.start()),
            end: *range.end(),
            page_sizer: PageSizer::for_item_bytes(max_entry_bytes.unwrap_or(0)),
        }
    }

    /// Whether the source has lost or replaced the stream since `original` was read. Its pages then read as empty, so
    /// check this between reading a page and removing from the copy what the page lacks.
    pub fn is_source_lost(&mut self) -> Result<bool> {
        if self.source.complete_snapshot.is_some() {
            return Ok(false);
        }
        let states = self
            .source
            .server
            .read_snapshots(std::slice::from_ref(self.key))?;
        Ok(
            !matches!(&states[..], [KeyState::Stream(current)] if !is_replaced(current, self.original)),
        )
    }

    /// Compares the entries of the next page, if there is one.
    pub fn compare_entries(
        &mut self,
        cursor: &mut RangeCursor,
    ) -> Result<Option<PageComparison<Entry>>> {
        compare_page(
            cursor,
            |request| self.source.read_entries(request),
            |request| self.target.read_entries(request),
        )
    }

    /// Compares the pending entries of the next page, if there is one.
    pub fn compare_pending(
        &mut self,
        group: &Name,
        cursor: &mut RangeCursor,
    ) -> Result<Option<PageComparison<Pending>>> {
        compare_page(
            cursor,
            |request| self.source.read_pending(group, request),
            |request| self.target.read_pending(group, request),
        )
    }
}

fn compare_page<T: PageItem>(
    cursor: &mut RangeCursor,
    read_source: impl FnOnce(PageRequest) -> Result<Vec<T>>,
    read_target: impl FnOnce(PageRequest) -> Result<Vec<T>> + Send,
) -> Result<Option<PageComparison<T>>> {
    let Some(request) = cursor.get_next_request() else {
        return Ok(None);
    };
    let (source, target) = if request.count < PARALLEL_COUNT {
        (read_source(request), read_target(request))
    } else {
        thread::scope(|scope| {
            let target = scope.spawn(|| read_target(request));
            (
                read_source(request),
                target
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        })
    };
    let source = source?;
    let target = target?;
    let covered_end = request
        .get_covered_end(&source)
        .min(request.get_covered_end(&target));
    cursor.advance(
        covered_end,
        source.iter().chain(&target).map(T::estimate_bytes).sum(),
    );

    let take_covered = |page: Vec<T>| {
        page.into_iter()
            .take_while(move |item| item.id() <= covered_end)
            .peekable()
    };
    let mut target = take_covered(target);
    let mut comparison = PageComparison {
        equal_count: 0,
        differences: Vec::new(),
    };
    for source in take_covered(source) {
        while let Some(extra) = target.next_if(|item| item.id() < source.id()) {
            comparison.differences.push(Difference::OnlyInTarget(extra));
        }
        match target.next_if(|item| item.id() == source.id()) {
            Some(target) if source.matches(&target) => comparison.equal_count += 1,
            Some(target) => comparison
                .differences
                .push(Difference::Unequal { source, target }),
            None => comparison
                .differences
                .push(Difference::OnlyInSource(source)),
        }
    }
    comparison
        .differences
        .extend(target.map(Difference::OnlyInTarget));
    Ok(Some(comparison))
}
