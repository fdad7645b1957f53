//! Entries and pending entries, read a page at a time.

use anyhow::Result;
use penstock_engine::EntryId;
use penstock_resp::{Command, Value};

use super::{Name, Server, reply};

/// XPENDING gives ages, not times, and the shift between two clocks is known only to a round trip.
const TIME_TOLERANCE_MS: u64 = 250;

/// What a page asks for: the first `count` items from `start` to `end`, both included.
#[derive(Clone, Copy)]
pub struct PageRequest {
    pub start: EntryId,
    pub end: EntryId,
    pub count: usize,
}

impl PageRequest {
    /// The page of `items`, which are in order, as a server would give it.
    pub fn select_page<T: PageItem>(self, items: &[T]) -> Vec<T> {
        items
            .iter()
            .filter(|item| (self.start..=self.end).contains(&item.id()))
            .take(self.count)
            .cloned()
            .collect()
    }

    /// The ID up to which `page` holds every item.
    pub fn get_covered_end<T: PageItem>(self, page: &[T]) -> EntryId {
        page.get(self.count - 1).map_or(self.end, T::id)
    }

    fn format_bounds(self) -> (String, String) {
        (self.start.to_string(), self.end.to_string())
    }
}

pub trait PageItem: Clone + Send {
    fn id(&self) -> EntryId;
    /// About how much memory it takes.
    fn estimate_bytes(&self) -> usize;
    /// Whether it equals `other`, which has the same ID.
    fn matches(&self, other: &Self) -> bool;
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Entry {
    pub id: EntryId,
    /// Fields and values in turn.
    pub fields: Vec<Vec<u8>>,
}

impl Entry {
    pub(super) fn parse(value: Value) -> Result<Self> {
        let [id, fields] = reply::parse_tuple(value)?;
        Ok(Self {
            id: reply::parse_id(id)?,
            fields: reply::parse_array_of(fields, reply::parse_bytes)?,
        })
    }
}

impl PageItem for Entry {
    fn id(&self) -> EntryId {
        self.id
    }

    fn estimate_bytes(&self) -> usize {
        self.fields
            .iter()
            .map(|field| size_of::<Value>() + field.len())
            .sum()
    }

    fn matches(&self, other: &Self) -> bool {
        self.fields == other.fields
    }
}

#[derive(Clone, Hash)]
pub struct Pending {
    pub id: EntryId,
    pub owner: Name,
    /// By the target's clock.
    pub delivered_ms: u64,
    pub deliveries: i64,
}

impl Pending {
    /// Parses a row of XINFO or XPENDING. `time` turns its third column into a time of the server's clock.
    pub(super) fn parse(
        row: Value,
        clock_shift_ms: i64,
        time: impl Fn(i64) -> i64,
    ) -> Result<Self> {
        let [id, owner, time_column, deliveries] = reply::parse_tuple(row)?;
        let owner = reply::parse_name(owner)?;
        let time_ms = time(reply::parse_integer(time_column)?);
        let is_released = owner.0.is_empty() && time_ms.unsigned_abs() <= TIME_TOLERANCE_MS;
        let delivered_ms = if is_released {
            0
        } else {
            (time_ms + clock_shift_ms).max(0).unsigned_abs()
        };
        Ok(Self {
            id: reply::parse_id(id)?,
            owner,
            delivered_ms,
            deliveries: reply::parse_integer(deliveries)?,
        })
    }

    /// XINFO shows an entry that XNACK released as delivered to "" at time 0. A server without XNACK is given just
    /// that, which any consumer can claim at once too.
    pub fn is_released(&self) -> bool {
        self.owner.0.is_empty() && self.delivered_ms == 0
    }
}

impl PageItem for Pending {
    fn id(&self) -> EntryId {
        self.id
    }

    fn estimate_bytes(&self) -> usize {
        size_of::<Self>() + self.owner.0.len()
    }

    fn matches(&self, other: &Self) -> bool {
        (&self.owner, self.deliveries) == (&other.owner, other.deliveries)
            && self.delivered_ms.abs_diff(other.delivered_ms) <= TIME_TOLERANCE_MS
    }
}

/// A stream or a group that has gone reads as empty; the next snapshot shows what became of it.
impl<Access> Server<Access> {
    pub fn read_entries(&mut self, key: &Name, request: PageRequest) -> Result<Vec<Entry>> {
        let range = Command::new("XRANGE")
            .arg(key)
            .arg(request.format_bounds())
            .arg("COUNT")
            .arg(request.count);
        self.read_one(range, |page| {
            if reply::is_missing_error(&page) {
                Ok(vec![])
            } else {
                reply::parse_array_of(page, Entry::parse)
            }
        })
    }

    pub fn read_pending(
        &mut self,
        key: &Name,
        group: &Name,
        request: PageRequest,
    ) -> Result<Vec<Pending>> {
        let range = Command::new("XPENDING")
            .arg(key)
            .arg(group)
            .arg(request.format_bounds())
            .arg(request.count);
        let clock_shift_ms = self.clock_shift_ms;
        self.read(
            &[
                Command::new("MULTI"),
                Command::new("TIME"),
                range,
                Command::new("EXEC"),
            ],
            |replies| {
                let mut replies = replies
                    .into_iter()
                    .map(reply::check_error)
                    .collect::<Result<Vec<_>>>()?;
                let [now, page] = reply::parse_tuple(replies.remove(3))?;
                if reply::is_missing_error(&page) {
                    return Ok(vec![]);
                }
                let now_ms = reply::parse_time_ms(now)?;
                // A released entry has an age of -1.
                let time = |idle_ms| if idle_ms < 0 { 0 } else { now_ms - idle_ms };
                reply::parse_array_of(page, |row| Pending::parse(row, clock_shift_ms, time))
            },
        )
    }

    /// The released entries that wait, each as its ID, its remaining delay in milliseconds and its delivery count.
    pub fn read_delays(
        &mut self,
        key: &Name,
        group: &Name,
        request: PageRequest,
    ) -> Result<Vec<(EntryId, i64, i64)>> {
        let range = Command::new("XPENDING")
            .arg(key)
            .arg(group)
            .arg("DELAYED")
            .arg(request.format_bounds())
            .arg(request.count);
        let parse_row = |row| {
            let [id, delay_ms, deliveries] = reply::parse_tuple(row)?;
            Ok((
                reply::parse_id(id)?,
                reply::parse_integer(delay_ms)?,
                reply::parse_integer(deliveries)?,
            ))
        };
        self.read_one(range, |page| reply::parse_array_of(page, parse_row))
    }

    pub fn read_length(&mut self, key: &Name) -> Result<i64> {
        self.read_one(Command::new("XLEN").arg(key), reply::parse_integer)
    }
}
