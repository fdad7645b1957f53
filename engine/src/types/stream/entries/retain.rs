//! Retention: automatic plan, in steps of bounded cost.

use super::references::References;
use super::trim::TrimRequest;
use crate::error::Result;
use crate::id::{EntryId, Key};
use crate::log::ordinals::Ordinal;
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::stream::records::StreamChange;
use crate::types::stream::state::retention::Retention;
use crate::types::stream::state::trim_scan::ScanStart;

/// The minimum interval between two trims by age.
pub const AGE_STEP_MS: u64 = 250;
/// The pause between two steps, in which the stream's clients get its lock.
const STEP_INTERVAL_MS: u64 = 2;
/// The maximum number of pending entries, and of ranges between them, that one step visits.
const STEP_VISITS: u64 = 2048;
/// The maximum number of entries whose size one step measures. A fully live index block is measured at once.
const STEP_MEASURED_ENTRIES: u64 = 32_768;

pub fn get_retention(txn: &mut Txn<'_>, key: Key<'_>) -> Result<Option<Retention>> {
    Ok(txn.get_existing_stream(key)?.stream().retention())
}

pub fn is_retention_suspended(txn: &mut Txn<'_>, key: Key<'_>) -> Result<bool> {
    Ok(txn
        .get_existing_stream(key)?
        .stream()
        .is_retention_suspended())
}

pub fn set_retention(txn: &mut Txn<'_>, key: Key<'_>, retention: Option<Retention>) -> Result<()> {
    let mut stream = txn.get_existing_stream(key)?;
    let live = stream.stream().locator.live();
    let bytes = match (
        retention.and_then(|retention| retention.max_bytes),
        stream.stream().bytes(),
    ) {
        (Some(_), None) => {
            stream
                .cursor()
                .measure(
                    live,
                    Ordinal(0)..live.end(),
                    u64::MAX,
                    &stream.write_context.blocking_policy,
                )?
                .1
        }
        (_, counted) => counted.unwrap_or(0),
    };
    stream
        .write_context
        .reserve_space(SpaceEstimate::SMALL_RECORDS)?;
    stream.change_stream(StreamChange::Retain { retention, bytes });
    Ok(())
}

/// Takes one step in trimming a stream to its retention, and returns when the next is due.
pub fn enforce_retention(txn: &mut Txn<'_>, key: Key<'_>) -> Result<Option<u64>> {
    let now_ms = txn.write_context.now_ms;
    let mut stream = txn.get_existing_stream(key)?;
    let Some(retention) = stream
        .stream()
        .retention()
        .filter(|_| !stream.stream().is_retention_suspended())
    else {
        return Ok(None);
    };
    let (mut surplus_end, mut is_partial) = stream.find_surplus_end(retention)?;
    let mut expired = Ordinal(0)..Ordinal(0);
    let mut next_ms = None;
    if let Some(max_age_ms) = retention.max_age_ms {
        let oldest_kept_id =
            EntryId::new(now_ms.saturating_sub(max_age_ms), 0).max(EntryId::FIRST_TIME);
        expired = stream.find_trim_ordinal(EntryId::FIRST_TIME)?
            ..stream.find_trim_ordinal(oldest_kept_id)?;
        if let Some(oldest_kept) = stream.stream().locator.live().iter_from(expired.end).next() {
            let added_ms = stream
                .cursor()
                .read(oldest_kept, &stream.write_context.blocking_policy)?
                .0
                .ms;
            next_ms = Some(
                added_ms
                    .saturating_add(max_age_ms)
                    .max(now_ms + AGE_STEP_MS),
            );
        }
        // The two ranges merge unless live entries without a timestamp lie between them.
        if stream
            .stream()
            .locator
            .live()
            .count(surplus_end..expired.start)
            == 0
        {
            surplus_end = surplus_end.max(expired.end);
            expired = surplus_end..surplus_end;
        }
    }
    for (start, range) in [
        (ScanStart::FirstEntry, Ordinal(0)..surplus_end),
        (ScanStart::FirstTimedEntry, expired),
    ] {
        let references = if retention.force {
            References::Keep
        } else {
            References::Acknowledged
        };
        let quota = if retention.max_bytes.is_some() {
            STEP_MEASURED_ENTRIES
        } else {
            u64::MAX
        };
        let plan = stream.plan_trim_request(TrimRequest {
            start,
            range,
            quota,
            references,
            max_visits: STEP_VISITS,
        })?;
        is_partial |= plan.is_partial || plan.count >= quota;
        stream.reserve_and_apply_trim(plan)?;
    }
    Ok(if is_partial {
        Some(txn.write_context.context.clock.now_ms() + STEP_INTERVAL_MS)
    } else {
        next_ms
    })
}

impl LockedObject<'_, '_> {
    /// Returns the first ordinal that is within the length and size limits, and whether it is only a lower bound
    /// because measuring continues in the next step.
    fn find_surplus_end(&self, retention: Retention) -> Result<(Ordinal, bool)> {
        let stream = self.stream();
        let live = stream.locator.live();
        let by_len = live.select(
            retention
                .max_len
                .map_or(0, |max_len| live.len().saturating_sub(max_len)),
        );
        let Some(prefix) = stream.get_measured_prefix() else {
            return Ok((by_len, false));
        };
        let surplus_bytes = stream
            .bytes()
            .zip(retention.max_bytes)
            .map_or(0, |(bytes, max)| bytes.saturating_sub(max));
        let (start, prefix_bytes) = prefix.get();
        let missing_bytes = surplus_bytes.saturating_sub(prefix_bytes);
        let step_end = live.select(live.rank(start) + STEP_MEASURED_ENTRIES);
        let (by_bytes, bytes) = self.cursor().measure(
            live,
            start..step_end,
            missing_bytes,
            &self.write_context.blocking_policy,
        )?;
        prefix.set((by_bytes, prefix_bytes + bytes));
        Ok((
            by_len.max(by_bytes),
            bytes < missing_bytes && step_end < live.end(),
        ))
    }
}
