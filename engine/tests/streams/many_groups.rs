//! With many groups, trims and deletions go by an index over all of them. It must agree with the groups themselves.

use std::collections::BTreeSet;

use fastrand::Rng;
use penstock_engine::{
    Direction, EntryId, GroupStart, NackOptions, NewGroup, PendingQuery, References, Result,
    Threshold, Trim, Txn,
};

use crate::fixture::{Fixture, KEY, read_ids};

/// What the stream and its groups show, one at a time.
struct Snapshot {
    entries: BTreeSet<EntryId>,
    pending: BTreeSet<EntryId>,
    slowest_position: EntryId,
}

impl Snapshot {
    fn take(txn: &mut Txn<'_>) -> Result<Self> {
        let mut snapshot = Self {
            entries: BTreeSet::new(),
            pending: BTreeSet::new(),
            slowest_position: EntryId::MAX,
        };
        let mut entries =
            txn.read_range(KEY, EntryId::MIN..=EntryId::MAX, Direction::Forward, None)?;
        while let Some(row) = entries.next_row()? {
            snapshot.entries.insert(row.id);
        }
        for group in txn.list_consumer_groups(KEY)? {
            snapshot.slowest_position = snapshot.slowest_position.min(group.last_delivered);
            snapshot.pending.extend(
                txn.list_pending(KEY, &*group.name, &PendingQuery::default())?
                    .iter()
                    .map(|it| it.id),
            );
        }
        Ok(snapshot)
    }

    fn is_consumed(&self, id: EntryId) -> bool {
        id <= self.slowest_position && !self.pending.contains(&id)
    }
}

fn change_a_group(txn: &mut Txn<'_>, rng: &mut Rng, group: &str, should_grow: bool) -> Result<()> {
    if !txn.has_group(KEY, group)? {
        let new = NewGroup {
            start: GroupStart::End,
            ..NewGroup::default()
        };
        return if should_grow {
            txn.create_group(KEY, group, new)
        } else {
            Ok(())
        };
    }
    let pending = txn.list_pending(KEY, group, &PendingQuery::default())?;
    let ids = Vec::from_iter(
        pending
            .iter()
            .map(|entry| entry.id)
            .filter(|_| rng.u8(..10) > 0),
    );
    match rng.u8(..40) {
        0 => txn.destroy_group(KEY, group).map(drop),
        1..10 if !should_grow => txn.destroy_group(KEY, group).map(drop),
        1 => txn.delete_consumer(KEY, group, "worker").map(drop),
        2 => txn.nack(KEY, group, &ids, NackOptions::default()).map(drop),
        3..20 => txn.acknowledge(KEY, group, &ids).map(drop),
        _ => read_ids(txn, group, 100).map(drop),
    }
}

#[test]
fn trims_and_deletions_agree_with_each_groups_own_state() {
    let fixture = Fixture::new();
    let mut rng = Rng::with_seed(11);
    let mut consumed_count = 0;
    for round in 0..300 {
        fixture.add_entries(2);
        for _ in 0..60 {
            let group = rng.u8(..30).to_string();
            fixture.run(|txn| change_a_group(txn, &mut rng, &group, round % 100 < 90));
        }
        let before = fixture.run(Snapshot::take);
        let unconsumed_before = fixture.engine.stats().trimmed_unconsumed;
        let references = rng
            .choice([
                References::Acknowledged,
                References::Acknowledged,
                References::Delete,
            ])
            .unwrap();
        let may_go = |id: &&EntryId| references == References::Delete || before.is_consumed(**id);
        let is_trim = rng.bool();
        let expected: BTreeSet<_> = if is_trim {
            let quota = rng.usize(..=before.entries.len().min(4));
            let trim = Trim {
                references,
                ..Threshold::MaxLen((before.entries.len() - quota) as u64).into()
            };
            fixture.run(|txn| txn.trim_stream(KEY, trim));
            before
                .entries
                .iter()
                .filter(may_go)
                .take(quota)
                .copied()
                .collect()
        } else {
            let ids = rng.choose_multiple(before.entries.iter().copied(), 2);
            fixture.run(|txn| txn.delete_entries(KEY, &ids, references));
            ids.iter().filter(may_go).copied().collect()
        };
        let after = fixture.run(Snapshot::take);
        assert_eq!(&before.entries - &after.entries, expected, "round {round}");
        assert_eq!(after.pending, &before.pending - &expected, "round {round}");
        let unconsumed_count = expected
            .iter()
            .filter(|&&id| is_trim && !before.is_consumed(id))
            .count() as u64;
        assert_eq!(
            fixture.engine.stats().trimmed_unconsumed - unconsumed_before,
            unconsumed_count,
            "round {round}"
        );
        consumed_count += expected
            .iter()
            .filter(|&&id| before.is_consumed(id))
            .count();
    }
    assert!(
        consumed_count > 50,
        "only {consumed_count} consumed entries were removed"
    );
}
