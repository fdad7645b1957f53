//! Reading entries without a group.

use std::ops::RangeInclusive;

use crate::error::Result;
use crate::fields::Fields;
use crate::id::{EntryId, Key};
use crate::log::ordinals::Ordinal;
use crate::log::read::Cursor;
use crate::transaction::reply::{Budget, Claim, Entries, ReadLimits, ReadPlan, Row, StreamEntries};
use crate::transaction::{LockedObject, Txn};

/// The order of a range's entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Direction {
    /// Oldest first.
    Forward,
    /// Newest first.
    Backward,
}

/// The start position of a stream read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadFrom {
    /// The first entry above this ID.
    After(EntryId),
    /// The last entry.
    Last,
}

pub fn read_range(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    ids: RangeInclusive<EntryId>,
    direction: Direction,
    count: Option<u64>,
) -> Result<Entries> {
    let Some(stream) = txn.find_stream(key)? else {
        return Ok(Entries::default());
    };
    let locator = &stream.stream().locator;
    let blocking_policy = &stream.write_context.blocking_policy;
    let mut cursor = stream.cursor();
    let live = locator.live();
    let count = count.unwrap_or(u64::MAX);
    let end = cursor.seek_after(locator, *ids.end(), blocking_policy)?;
    let start = cursor.seek(locator, *ids.start(), blocking_policy)?;
    let range = match direction {
        Direction::Forward => start..end.min(live.select(live.rank(start).saturating_add(count))),
        Direction::Backward => start.max(live.select(live.rank(end).saturating_sub(count)))..end,
    };
    let plan = ReadPlan {
        run: live.slice(range),
        is_reversed: direction == Direction::Backward,
        ..ReadPlan::default()
    };
    Ok(Entries::new(Some(cursor), plan))
}

pub fn read_streams(
    txn: &mut Txn<'_>,
    streams: &[(Key<'_>, ReadFrom)],
    limits: ReadLimits<'_>,
) -> Result<Vec<StreamEntries>> {
    let mut budget = Budget::new(limits);
    let mut results = Vec::new();
    for (position, &(key, from)) in streams.iter().enumerate() {
        let Some(stream) = txn.find_stream(key)? else {
            continue;
        };
        let locator = &stream.stream().locator;
        let blocking_policy = &stream.write_context.blocking_policy;
        let live = locator.live();
        if budget.count_remaining_rows() == 0
            || matches!(from, ReadFrom::After(id) if id >= locator.last_id())
        {
            continue;
        }
        let mut cursor = stream.cursor();
        let start = match from {
            ReadFrom::After(id) => cursor.seek_after(locator, id, blocking_policy)?,
            ReadFrom::Last => live.last().unwrap_or(live.end()),
        };
        let is_verified = budget.is_measured();
        let end = if is_verified {
            stream.select_entries(start, None, &mut cursor, &mut budget, |_| {})?
        } else {
            let end = live.select(
                live.rank(start)
                    .saturating_add(budget.count_remaining_rows()),
            );
            budget.take(live.count(start..end));
            end
        };
        if budget.end_stream(key.name, position, false) {
            let plan = ReadPlan {
                run: live.slice(start..end),
                is_verified,
                ..ReadPlan::default()
            };
            results.push(StreamEntries {
                position,
                entries: Entries::new(Some(cursor), plan),
            });
        }
    }
    Ok(results)
}

impl LockedObject<'_, '_> {
    /// Adds the live entries from `start` to `budget` while they fit, and calls `on_selected` with each ID.
    /// Returns the ordinal after the last selected entry.
    #[inline]
    pub(crate) fn select_entries(
        &self,
        start: Ordinal,
        claim: Option<Claim>,
        cursor: &mut Cursor,
        budget: &mut Budget<'_>,
        mut on_selected: impl FnMut(EntryId),
    ) -> Result<Ordinal> {
        let mut end = start;
        for ordinal in self.stream().locator.live().iter_from(start) {
            if budget.count_remaining_rows() == 0 {
                break;
            }
            let (id, payload) = cursor.read(ordinal, &self.write_context.blocking_policy)?;
            self.write_context
                .blocking_policy
                .charge_entry(payload.len())?;
            if !budget.offer(
                &self.object.name,
                &Row {
                    claim,
                    ..Row::of(id, Some(Fields::decode(payload)))
                },
            ) {
                break;
            }
            on_selected(id);
            end = ordinal + 1;
        }
        Ok(end)
    }
}
