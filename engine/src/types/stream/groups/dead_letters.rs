//! Dead letters: an entry that has reached `max_deliveries` and is due again moves to another stream in one commit.

use std::sync::atomic::Ordering;

use crate::error::{Error, RequestError, Result};
use crate::fields::{self, Fields};
use crate::id::{EntryId, Key};
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::stream::entries::Payloads;
use crate::types::stream::records::GroupChange;
use crate::types::stream::state::group::Group;
use crate::types::stream::state::id_list::IdListBuilder;
use crate::types::stream::state::ids::GroupId;
use crate::types::stream::state::pel::{Category, Pending, PendingRun};

/// The remaining work of one transaction. It always moves at least one entry, of any size.
struct StepBudget {
    entries: u64,
    bytes: u64,
}

impl Default for StepBudget {
    fn default() -> Self {
        Self {
            entries: 1024,
            bytes: 1 << 20,
        }
    }
}

impl StepBudget {
    fn is_spent(&self) -> bool {
        self.entries == 0 || self.bytes == 0
    }
}

/// The dead letters of one group that are about to be moved.
struct DeadLetterBatch {
    group: GroupId,
    target: Vec<u8>,
    ids: IdListBuilder,
    letters: Payloads,
}

/// The entries of `group` that are due as dead letters at `now_ms`, in the order in which they became so.
fn iter_due(group: &Group, now_ms: u64) -> impl Iterator<Item = Pending> {
    let released = group
        .pel
        .iter_runs(Category::ExhaustedReleased, 0..=u64::MAX);
    let last_delivered_ms = group
        .policy
        .redeliver_ms
        .and_then(|redeliver_ms| now_ms.checked_sub(redeliver_ms));
    let idle = last_delivered_ms
        .into_iter()
        .flat_map(|last_ms| group.pel.iter_runs(Category::ExhaustedHeld, 0..=last_ms));
    released.chain(idle).flat_map(PendingRun::iter)
}

/// Takes one step in moving the due dead letters of a stream's groups, and returns when the next is due.
pub fn move_due_dead_letters(txn: &mut Txn<'_>, key: Key<'_>) -> Result<Option<u64>> {
    let now_ms = txn.write_context.now_ms;
    let mut budget = StepBudget::default();
    let mut batches = Vec::new();
    let mut failure = None;
    let mut next = txn
        .get_existing_stream(key)?
        .find_next_dead_letter_group(None);
    // All batches are read before the first write, after which a cold read could no longer release the locks.
    while let Some((_, group)) = next.filter(|&(due_ms, _)| due_ms <= now_ms && !budget.is_spent())
    {
        let batch = check_dead_letter_target(txn, key, group).and_then(|target| {
            let stream = txn.get_existing_stream(key)?;
            stream.plan_dead_letters(
                group,
                target,
                iter_due(stream.group(group), now_ms),
                &mut budget,
            )
        });
        match batch {
            Ok(batch) => batches.push(batch),
            Err(Error::WouldBlock) => return Err(Error::WouldBlock),
            // A group with an unusable target must not block the other groups.
            Err(error) => failure = Some(error),
        }
        next = txn
            .get_existing_stream(key)?
            .find_next_dead_letter_group(next);
    }
    if batches.is_empty() {
        return failure.map_or(Ok(next.map(|(due_ms, _)| due_ms)), Err);
    }
    batches
        .into_iter()
        .try_for_each(|batch| write_dead_letters(txn, key, batch))?;
    // More may be due, and retention must run again, since a dead letter counts as acknowledged.
    Ok(Some(now_ms))
}

/// Moves the first of `ids`, which are released and out of deliveries. The timer moves those that do not fit a step.
pub fn move_to_dead_letter_stream(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: GroupId,
    ids: impl IntoIterator<Item = EntryId>,
) -> Result<()> {
    let target = check_dead_letter_target(txn, key, group)?;
    let stream = txn.get_existing_stream(key)?;
    let state = stream.group(group);
    let due = ids
        .into_iter()
        .filter_map(|id| state.pel.get(id))
        .filter(|it| state.policy.is_exhausted(it.deliveries));
    let batch = stream.plan_dead_letters(group, target, due, &mut StepBudget::default())?;
    write_dead_letters(txn, key, batch)
}

/// Locks the group's dead-letter stream, verifies that it accepts entries, and returns its name.
fn check_dead_letter_target(txn: &mut Txn<'_>, key: Key<'_>, group: GroupId) -> Result<Vec<u8>> {
    let dead_letters = txn
        .get_existing_stream(key)?
        .group(group)
        .policy
        .dead_letters
        .clone();
    let name = dead_letters.ok_or(RequestError::TargetNeeded)?.stream;
    // A rename can make a stream its own target.
    if name == key.name {
        return Err(RequestError::OwnDeadLetter.into());
    }
    txn.check_target(Key {
        db: key.db,
        name: &name,
    })?;
    Ok(name)
}

fn write_dead_letters(txn: &mut Txn<'_>, key: Key<'_>, mut batch: DeadLetterBatch) -> Result<()> {
    let target = Key {
        db: key.db,
        name: &batch.target,
    };
    txn.write_context.reserve_space(
        batch
            .letters
            .need(target)
            .and(SpaceEstimate::for_records(batch.ids.bytes())),
    )?;
    let mut stream = txn.get_existing_stream(key)?;
    stream.change_group(
        batch.group,
        GroupChange::Acknowledge {
            ids: batch.ids.finish(),
        },
    );
    stream.group_mut(batch.group).dead_lettered += batch.letters.len();
    txn.write_context
        .context
        .counters
        .dead_letters
        .fetch_add(batch.letters.len(), Ordering::Relaxed);
    Ok(txn.append_to_target(target, &batch.letters)?)
}

impl LockedObject<'_, '_> {
    fn find_next_dead_letter_group(&self, after: Option<(u64, GroupId)>) -> Option<(u64, GroupId)> {
        self.stream()
            .get_group_set()?
            .find_next_dead_letter_due(after)
    }

    fn plan_dead_letters(
        &self,
        group: GroupId,
        target: Vec<u8>,
        due: impl Iterator<Item = Pending>,
        budget: &mut StepBudget,
    ) -> Result<DeadLetterBatch> {
        let group_name = self
            .stream()
            .groups()
            .get_name(group)
            .expect("the group was looked up under this lock");
        let blocking_policy = &self.write_context.blocking_policy;
        let mut cursor = self.cursor();
        let mut near = None;
        let mut batch = DeadLetterBatch {
            group,
            target,
            ids: IdListBuilder::default(),
            letters: Payloads::default(),
        };
        for pending in due {
            if budget.is_spent() {
                break;
            }
            budget.entries -= 1;
            batch.ids.push(pending.id);
            // A deleted entry is only acknowledged.
            let Some(ordinal) =
                cursor.find(&self.stream().locator, pending.id, near, blocking_policy)?
            else {
                continue;
            };
            near = Some(ordinal + 1);
            let id = pending.id.to_string();
            let deliveries = pending.deliveries.to_string();
            let mut letter: Vec<_> =
                Fields::decode(cursor.read(ordinal, blocking_policy)?.1).collect();
            letter.extend([
                b"dead-stream",
                &*self.object.name,
                b"dead-id",
                id.as_bytes(),
            ]);
            letter.extend([
                b"dead-group",
                &**group_name,
                b"dead-deliveries",
                deliveries.as_bytes(),
            ]);
            let old_bytes = batch.letters.bytes();
            batch.letters.push(|out| fields::encode(&letter, out));
            budget.bytes = budget
                .bytes
                .saturating_sub(batch.letters.bytes() - old_bytes);
        }
        Ok(batch)
    }
}
