//! Adding a message to a group.

use std::borrow::Cow;

use super::access::{admit_to_store, check_not_frozen, get_writable_store};
use super::plan::prepare_release;
use super::read::Header;
use super::release::advance_or_postpone;
use crate::error::{RequestError, Result};
use crate::fields;
use crate::id::{EntryId, Key};
use crate::transaction::{LockedObject, SpaceEstimate, Txn};
use crate::types::message_store::state::group::{
    Deadline, MessageGroup, Phase, ReleasePolicy, Sink, Stamp, Target,
};
use crate::types::record::StoreChange;

/// A message's identity, and the release policy of its group. Only a group's first add sets the policy.
#[derive(Debug, Clone, Copy, Default)]
pub struct NewMessage<'a> {
    /// Its id within the group. Without one, it gets a new one, and is never a duplicate by id.
    pub id: Option<&'a [u8]>,
    /// Its position in the group's sequence, from 1.
    pub seq: Option<u64>,
    /// How many accepted adds complete the group.
    pub expected: Option<u64>,
    /// When the group is released if it is not complete by then. It needs a target.
    pub deadline: Option<Deadline>,
    /// Where the group goes. Without one, the engine only stores it.
    pub target: Option<&'a Target>,
}

/// The result of an add.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Added {
    /// The group holds the message.
    Stored,
    /// The group has, or has released, a message with this id or sequence number. Nothing changed.
    Duplicate,
    /// The message was accepted, and the group, or a run of it, was released. What exceeds one step follows later.
    Released,
    /// The group was released, and is kept closed. Nothing changed.
    Closed,
}

impl Added {
    /// The status in the reply to MG.ADD.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stored => "added",
            Self::Duplicate => "duplicate",
            Self::Released => "released",
            Self::Closed => "closed",
        }
    }
}

pub(super) fn add_message(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    message: &NewMessage<'_>,
    fields: &[impl AsRef<[u8]>],
) -> Result<(Added, Header)> {
    let name = check_not_frozen(name)?;
    let len = fields::compute_encoded_len(fields)?;
    let now_ms = txn.write_context.now_ms;
    let store = get_writable_store(txn, key)?;
    let group = store
        .as_ref()
        .and_then(|store| store.get_store().groups.get(name));
    if let Some(rejection) =
        group.and_then(|group| check_duplicate_or_closed(group, message, now_ms))
    {
        return Ok((rejection, Header::from_group(name, group)));
    }
    let existing_policy = group
        .filter(|group| group.accepted_count > 0)
        .map(|group| group.policy.clone().unwrap_or_default());
    let new_policy = if existing_policy.is_none() {
        message.build_policy(key, now_ms)?
    } else {
        None
    };
    let target = existing_policy
        .as_deref()
        .or(new_policy.as_ref().map(|policy| &policy.0))
        .and_then(|policy| policy.target.as_ref());
    if message.seq == Some(0)
        || message.seq.is_none()
            && matches!(
                target,
                Some(Target {
                    sink: Sink::Ordered(_),
                    ..
                })
            )
    {
        return Err(RequestError::SequenceNeeded.into());
    }
    let completes = group.is_some_and(|group| group.is_releasable(1))
        || existing_policy.is_none() && message.expected.is_some_and(|size| size <= 1);
    let emitting_target =
        target.filter(|target| completes || matches!(target.sink, Sink::Ordered(_)));
    if let Some(target) = emitting_target {
        prepare_release(txn, key, name, target, message.seq)?;
    }
    let may_emit = emitting_target.is_some();
    let name_bytes = 3 * name.len()
        + message.id.map_or(0, <[u8]>::len)
        + target
            .and_then(|target| target.sink.stream())
            .map_or(0, <[u8]>::len);
    let mut store = admit_to_store(
        txn,
        key,
        SpaceEstimate::for_new_data(len + name_bytes + 128),
    )?;

    store.add_message(name, message, new_policy, fields, len);
    let header = Header::from_group(name, store.get_message_group(name));
    if !may_emit {
        store.set_timer();
        return Ok((Added::Stored, header));
    }
    Ok(
        match advance_or_postpone(txn, key, name, Some(&|out| fields::encode(fields, out))) {
            Some(released) => (Added::Released, released),
            None => (Added::Stored, header),
        },
    )
}

fn check_duplicate_or_closed(
    group: &MessageGroup,
    message: &NewMessage<'_>,
    now_ms: u64,
) -> Option<Added> {
    if group.phase == Phase::Closed {
        return (group.due_ms > Some(now_ms)).then_some(Added::Closed);
    }
    let has_id = |id| group.members.find_by_id(id).is_some();
    let has_seq = |seq| {
        seq <= group.last_sequence
            || group
                .members
                .find_next_in_sequence(seq)
                .is_some_and(|member| member.seq == seq)
    };
    (message.id.is_some_and(has_id) || message.seq.filter(|&seq| seq > 0).is_some_and(has_seq))
        .then_some(Added::Duplicate)
}

impl NewMessage<'_> {
    /// The policy that it gives a new group, and that group's deadline.
    fn build_policy(
        &self,
        store: Key<'_>,
        now_ms: u64,
    ) -> Result<Option<(ReleasePolicy, Option<u64>)>, RequestError> {
        match self.target {
            None if self.deadline.is_some() => Err(RequestError::TargetNeeded),
            None if self.expected.is_none() => Ok(None),
            Some(target) if target.sink.stream() == Some(store.name) => {
                Err(RequestError::TargetNotStream)
            }
            target => {
                let policy = ReleasePolicy {
                    expected: self.expected,
                    idle_ms: None,
                    target: target.cloned(),
                };
                Ok(Some(policy.with_deadline(self.deadline, now_ms)))
            }
        }
    }
}

impl LockedObject<'_, '_> {
    fn add_message(
        &mut self,
        name: &[u8],
        message: &NewMessage<'_>,
        policy: Option<(ReleasePolicy, Option<u64>)>,
        fields: &[impl AsRef<[u8]>],
        len: usize,
    ) {
        let mut stamp = self.next_stamp();
        let mut generated_id = String::new();
        while message.id.is_none() {
            generated_id = format!("*{}", stamp.version);
            if self
                .get_message_group(name)
                .is_none_or(|group| group.members.find_by_id(generated_id.as_bytes()).is_none())
            {
                break;
            }
            stamp = self.next_stamp();
        }
        self.append_message(len, |out| fields::encode(fields, out));
        self.open_group(name, stamp);
        if let Some((policy, due_ms)) = policy {
            self.change_store(
                name,
                StoreChange::SetReleasePolicy {
                    policy: Cow::Owned(policy),
                    due_ms,
                },
            );
        }
        let id = message.id.unwrap_or(generated_id.as_bytes());
        self.change_store(
            name,
            StoreChange::Add {
                id,
                seq: message.seq.unwrap_or(0),
                stamp,
            },
        );
    }

    /// Writes the fields of a message, which `encode` appends in `len` bytes. A [`StoreChange::Add`] must follow.
    #[inline]
    pub(super) fn append_message(&mut self, len: usize, encode: impl FnOnce(&mut Vec<u8>)) {
        // The log requires increasing IDs. A message has no other use for one.
        self.append(
            EntryId::new(0, self.object.locator().live().end().0 + 1),
            len,
            encode,
        );
    }

    /// Creates a group unless it exists, replacing an expired marker.
    pub(super) fn open_group(&mut self, name: &[u8], stamp: Stamp) {
        match self.get_store().groups.get(name).map(|group| group.phase) {
            Some(Phase::Open | Phase::Frozen | Phase::Releasing) => return,
            Some(Phase::Closed) => self.change_store(name, StoreChange::Drop),
            None => {}
        }
        self.change_store(name, StoreChange::Create(stamp));
    }
}
