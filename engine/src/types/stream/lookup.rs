//! Finding a stream or a consumer group within a transaction, and accessing its state.

use super::records::{GroupChange, StreamChange};
use super::state::group::Group;
use super::state::idempotence::IdempotenceLimits;
use super::state::ids::GroupId;
use super::state::stream::Stream;
use crate::error::RequestError;
use crate::id::Key;
use crate::transaction::{LockedObject, Txn};
use crate::types::kind::Kind;
use crate::types::record::Change;
use crate::types::value::Value;

impl<'e> Txn<'e> {
    /// Returns the stream at `key`, or `None` if the key does not exist.
    #[inline]
    pub(super) fn find_stream(
        &mut self,
        key: Key<'_>,
    ) -> Result<Option<LockedObject<'_, 'e>>, RequestError> {
        self.object_of_kind(key, Kind::Stream)
    }

    pub(super) fn get_existing_stream(
        &mut self,
        key: Key<'_>,
    ) -> Result<LockedObject<'_, 'e>, RequestError> {
        self.find_stream(key)?.ok_or(RequestError::NoSuchKey)
    }

    /// Returns the stream at `key` and the ID of its group `name`. `position` is the key's index in the request.
    #[inline]
    pub(super) fn find_group(
        &mut self,
        key: Key<'_>,
        name: &[u8],
        position: usize,
    ) -> Result<(LockedObject<'_, 'e>, GroupId), RequestError> {
        let found = self
            .find_stream(key)?
            .and_then(|stream| Some((stream.stream().groups().get_id(name)?, stream)));
        found
            .map(|(group, stream)| (stream, group))
            .ok_or(RequestError::NoSuchGroup { position })
    }

    /// Creates a stream with the engine's defaults, replacing any key. Its space must be reserved.
    pub(super) fn create_stream(
        &mut self,
        key: Key<'_>,
    ) -> Result<LockedObject<'_, 'e>, RequestError> {
        self.create(key, Kind::Stream)?;
        let limits = self
            .write_context
            .context
            .stream_defaults
            .load()
            .idempotence;
        let mut stream = self.get_existing_stream(key)?;
        if limits != IdempotenceLimits::default() {
            stream.change_stream(StreamChange::LimitIdempotence(limits));
        }
        Ok(stream)
    }
}

impl LockedObject<'_, '_> {
    #[inline]
    pub(super) fn stream(&self) -> &Stream {
        let Value::Stream(stream) = &self.object.value else {
            unreachable!("the key was looked up as a stream")
        };
        stream
    }

    /// For the stream's fields that are not stored.
    #[inline]
    pub(super) fn stream_mut(&mut self) -> &mut Stream {
        let Value::Stream(stream) = &mut self.object.value else {
            unreachable!("the key was looked up as a stream")
        };
        stream
    }

    #[inline]
    pub(super) fn group(&self, group: GroupId) -> &Group {
        self.stream()
            .groups()
            .get(group)
            .expect("the group was looked up under this lock")
    }

    /// For the group's fields that are not stored.
    pub(super) fn group_mut(&mut self, group: GroupId) -> &mut Group {
        self.stream_mut()
            .group_mut(group)
            .expect("the group was looked up under this lock")
    }

    pub(super) fn change_stream(&mut self, change: StreamChange<'_>) {
        self.record(Change::Stream(change));
    }

    pub(super) fn change_group(&mut self, group: GroupId, change: GroupChange<'_>) {
        self.record(Change::Group(group, change));
    }
}
