//! Adds do not yield to woken readers, which keeps their batches whole. So a trim must not reach an entry that those
//! readers have not seen, and the consumers of a group must share the batch.

use penstock_engine::{Direction, EntryId, Key, ReadLimits, Subscription, Txn};

use crate::commands::args::{Args, Keyword};
use crate::commands::{Call, ids};

impl Call<'_> {
    /// Limits a woken group reader to its share of the adds that arrived while it and others were blocked.
    pub(super) fn limit_to_fair_share<'l>(&self, mut limits: ReadLimits<'l>) -> ReadLimits<'l> {
        let Some(wait) = &self.session.wait else {
            return limits;
        };
        let mut add_count = 0;
        let mut reader_count = usize::MAX;
        let woken = wait
            .subscriptions
            .iter()
            .filter(|subscription| subscription.is_woken());
        for (adds, readers) in woken.map(Subscription::count_adds_and_readers) {
            add_count += adds;
            reader_count = reader_count.min(readers);
        }
        if add_count > 1 && reader_count > 1 {
            let share = (add_count / reader_count as u64).max(1);
            limits.max_count = Some(
                limits
                    .max_count
                    .map_or(share, |max_count| max_count.min(share)),
            );
        }
        limits
    }
}

/// Whether the trimming option of the XADD in `arguments` could remove an entry that a woken reader has not seen.
pub fn may_trim_unserved_entries(arguments: &[&[u8]], db: u8, txn: &mut Txn<'_>) -> bool {
    let key = Key {
        db,
        name: arguments[1],
    };
    let mut args = Args(&arguments[2..]);
    // A field that is named like an option can only cause a needless yield.
    while let Some(argument) = args.take_optional().filter(|&argument| argument != b"*") {
        let option = Keyword::from_argument(argument);
        match option.as_bytes() {
            b"MAXLEN" | b"MINID" => _ = args.take_keyword("~") || args.take_keyword("="),
            b"IDMP" => _ = args.0.split_off(..2),
            b"IDMPAUTO" => _ = args.take_optional(),
            _ => {}
        }
        let kept_count = match option.as_bytes() {
            b"MAXLEN" => args
                .take_optional()
                .and_then(ids::parse_number)
                .map(|max_len| max_len.saturating_sub(1)),
            b"MINID" => args
                .take_optional()
                .and_then(|argument| ids::parse_id(argument, 0))
                .and_then(|min_id| {
                    let kept = txn.read_range(key, min_id..=EntryId::MAX, Direction::Forward, None);
                    Some(kept.ok()?.len() as u64)
                }),
            _ => continue,
        };
        return txn
            .count_unserved_adds(key)
            .is_some_and(|add_count| kept_count.is_none_or(|kept| kept < add_count));
    }
    false
}
