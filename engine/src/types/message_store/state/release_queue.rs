//! The index of the groups whose release is under way.
//!
//! Such a group is named `~frozen:<version>:<original name>`. Those with the same original name and target stream form
//! a queue in order of version, so that a later group of a name never overtakes an earlier one.

use std::collections::BTreeMap;

use super::group::{FROZEN_PREFIX, MessageGroup, Phase};
use super::members::InlineBytes;
use crate::types::order::Slot;

/// The target stream (`None` for deletion), the original name, and the version at which the release began.
type QueueKey = (Option<InlineBytes>, InlineBytes, u64);

pub fn format_detached_name(version: u64, original_name: &[u8]) -> Vec<u8> {
    [
        format!("{FROZEN_PREFIX}{version}:").as_bytes(),
        original_name,
    ]
    .concat()
}

/// The inverse of [`format_detached_name`].
pub fn parse_detached_name(name: &[u8]) -> Option<(u64, &[u8])> {
    let suffix = name.strip_prefix(FROZEN_PREFIX.as_bytes())?;
    let (digits, rest) = suffix.split_at(memchr::memchr(b':', suffix)?);
    Some((str::from_utf8(digits).ok()?.parse().ok()?, &rest[1..]))
}

#[derive(Debug, Default)]
pub struct ReleaseQueues(BTreeMap<QueueKey, Slot>);

impl ReleaseQueues {
    /// Does nothing unless `group` is in [`Phase::Releasing`].
    #[inline]
    pub fn insert(&mut self, group: &MessageGroup, slot: Slot) {
        if let Some(key) = get_queue_key(group) {
            self.0.insert(key, slot);
        }
    }

    #[inline]
    pub fn remove(&mut self, group: &MessageGroup) {
        if let Some(key) = get_queue_key(group) {
            self.0.remove(&key);
        }
    }

    #[inline]
    pub fn get_head(&self, stream: &[u8], original_name: &[u8]) -> Option<Slot> {
        if self.0.is_empty() {
            return None;
        }
        let key_at = |version| {
            (
                Some(InlineBytes::from(stream)),
                InlineBytes::from(original_name),
                version,
            )
        };
        self.0
            .range(key_at(0)..=key_at(u64::MAX))
            .next()
            .map(|(_, &slot)| slot)
    }

    /// The groups whose messages are being deleted.
    pub fn iter_discarded(&self) -> impl Iterator<Item = Slot> {
        self.0
            .iter()
            .take_while(|((stream, ..), _)| stream.is_none())
            .map(|(_, &slot)| slot)
    }
}

#[inline]
fn get_queue_key(group: &MessageGroup) -> Option<QueueKey> {
    if group.phase != Phase::Releasing {
        return None;
    }
    let (version, original_name) = parse_detached_name(&group.name)?;
    Some((
        group.get_target()?.sink.stream().map(InlineBytes::from),
        original_name.into(),
        version,
    ))
}
