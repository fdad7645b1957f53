//! From IDs to ordinals, by way of the sparse index.

use std::ops::Range;

use super::blocking_policy::BlockingPolicy;
use super::cursor::Cursor;
use crate::error::Result;
use crate::id::EntryId;
use crate::log::index::Block;
use crate::log::locator::EntryLocator;
use crate::log::ordinals::Ordinal;

/// Where an ID belongs among a key's entries.
struct SeekResult {
    ordinal: Ordinal,
    /// The entry there has exactly this ID. It may have been deleted.
    is_exact: bool,
}

impl SeekResult {
    fn before(ordinal: Ordinal) -> Self {
        Self {
            ordinal,
            is_exact: false,
        }
    }
}

impl Cursor {
    /// The ordinal that parts the live entries below `id` from the others.
    pub fn seek(
        &mut self,
        locator: &EntryLocator,
        id: EntryId,
        blocking_policy: &BlockingPolicy,
    ) -> Result<Ordinal> {
        Ok(self.seek_result(locator, id, blocking_policy)?.ordinal)
    }

    /// The ordinal that parts the live entries up to `id` from those above it.
    pub fn seek_after(
        &mut self,
        locator: &EntryLocator,
        id: EntryId,
        blocking_policy: &BlockingPolicy,
    ) -> Result<Ordinal> {
        id.next().map_or(Ok(locator.live().end()), |next| {
            self.seek(locator, next, blocking_policy)
        })
    }

    /// The live entry with this ID. `near` is tried first: callers mostly ask for one entry after another.
    pub fn find(
        &mut self,
        locator: &EntryLocator,
        id: EntryId,
        near: Option<Ordinal>,
        blocking_policy: &BlockingPolicy,
    ) -> Result<Option<Ordinal>> {
        blocking_policy.charge_steps(1)?;
        if let Some(near) = near.filter(|&near| locator.live().contains(near))
            && self
                .window
                .as_ref()
                .is_some_and(|window| window.block.ordinals().contains(&near))
            && self.read(near, blocking_policy)?.0 == id
        {
            return Ok(Some(near));
        }
        let seek_result = self.seek_result(locator, id, blocking_policy)?;
        Ok(
            (seek_result.is_exact && locator.live().contains(seek_result.ordinal))
                .then_some(seek_result.ordinal),
        )
    }

    fn seek_result(
        &mut self,
        locator: &EntryLocator,
        id: EntryId,
        blocking_policy: &BlockingPolicy,
    ) -> Result<SeekResult> {
        let first_live = match locator.live().first() {
            Some(first) if id < locator.last_id() => first,
            Some(_) if id == locator.last_id() => {
                return Ok(SeekResult {
                    ordinal: Ordinal(locator.live().end().0 - 1),
                    is_exact: true,
                });
            }
            _ => return Ok(SeekResult::before(locator.live().end())),
        };
        let Some(span) = self.segment_ranges[..self
            .segment_ranges
            .partition_point(|span| span.first_id <= id)]
            .last()
            .cloned()
        else {
            return Ok(SeekResult::before(first_live));
        };
        if let Some(first_own) = self
            .get_first_own_ordinal()
            .map(|first| first.max(span.ordinals.start))
            && first_own < span.ordinals.end
            && self.read(first_own, blocking_policy)?.0 <= id
        {
            return self.bisect(
                first_own.max(first_live)..span.ordinals.end,
                None,
                id,
                blocking_policy,
            );
        }
        // IDs rise only within a span, so blocks outside it are placed by their ordinals.
        let is_before_target = |block: &Block| match block.ordinals().start {
            first if span.ordinals.contains(&first) => block.first_id() <= id,
            first => first < span.ordinals.start,
        };
        self.locate(
            &span,
            None,
            is_before_target,
            |block| block.first_id() == id && span.ordinals.contains(&block.ordinals().start),
            blocking_policy,
        )?;
        let floor = first_live.max(span.ordinals.start);
        let Some(block) = self.window.as_ref().map(|window| window.block) else {
            return Ok(SeekResult::before(floor));
        };
        let candidates =
            block.ordinals().start.max(floor)..block.ordinals().end.min(span.ordinals.end);
        // Within a millisecond, sequence numbers mostly count up as ordinals do.
        let first = block.first_id();
        let estimate =
            (first.ms == id.ms).then(|| block.ordinals().start + id.seq.saturating_sub(first.seq));
        self.bisect(candidates, estimate, id, blocking_policy)
    }

    fn bisect(
        &mut self,
        mut range: Range<Ordinal>,
        mut estimate: Option<Ordinal>,
        id: EntryId,
        blocking_policy: &BlockingPolicy,
    ) -> Result<SeekResult> {
        while !range.is_empty() {
            let middle = estimate.take().filter(|estimate| range.contains(estimate));
            let middle = middle.unwrap_or(range.start + (range.end - range.start) / 2);
            let found = self.read(middle, blocking_policy)?.0;
            if found == id {
                return Ok(SeekResult {
                    ordinal: middle,
                    is_exact: true,
                });
            }
            range = if found < id {
                middle + 1..range.end
            } else {
                range.start..middle
            };
        }
        Ok(SeekResult::before(range.start))
    }
}
