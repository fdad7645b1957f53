//! Whether a stream on the target may be written to.
//!
//! An unfinished copy carries a *marker*: a consumer group named after the source, created with the stream and
//! destroyed once the copy is verified. It lets a later run trim and delete there, as the source has done since. Its
//! position is raised before entries are added, so an entry above it was added by another client.
//!
//! A stream without the marker is taken over only if the source has everything that it has.

use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::quality::FixedState;
use penstock_engine::EntryId;

use super::pair::{ALL_IDS, Difference, Pair};
use super::remote::{Endpoint, Name, Pending, Snapshot, is_replaced};

const MARKER_PREFIX: &str = "penstock-copy:";

/// The reason why a key on the target must not be written to.
pub type Conflict = String;

pub fn format_marker_name(source: &Endpoint) -> Name {
    Name(format!("{MARKER_PREFIX}{source}").into_bytes())
}

/// The name of a group that has read nothing. It prevents trims by a suspended retention that the marker resumes.
pub fn format_guard_name(marker: &Name) -> Name {
    Name([&marker.0[..], b"#guard"].concat())
}

/// The marker that some copy left on the stream.
pub fn find_marker(stream: &Snapshot) -> Option<&Name> {
    stream
        .groups
        .keys()
        .find(|name| name.0.starts_with(MARKER_PREFIX.as_bytes()))
}

/// A hash of the positions of a stream's groups, to detect a consumer on the target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct GroupPositionsHash(u64);

impl GroupPositionsHash {
    pub fn from_snapshot(stream: &Snapshot) -> Self {
        let positions: Vec<_> = stream
            .groups
            .iter()
            .map(|(name, group)| (name, group.position))
            .collect();
        Self(FixedState::default().hash_one(positions))
    }
}

/// Whether the two streams have different fields under one ID.
pub fn has_unequal_entry(pair: &mut Pair) -> Result<bool> {
    let mut cursor = pair.create_cursor(ALL_IDS);
    while let Some(comparison) = pair.compare_entries(&mut cursor)? {
        if comparison
            .differences
            .iter()
            .any(|difference| matches!(difference, Difference::Unequal { .. }))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For a stream with the marker, at `high_watermark`. `previous_positions` are those that this run last wrote.
pub fn find_resume_conflict(
    pair: &Pair,
    high_watermark: EntryId,
    previous_positions: Option<GroupPositionsHash>,
    may_delete: bool,
) -> Option<Conflict> {
    if pair.copy.last_id > high_watermark {
        return Some("a client has added entries to it on the target".into());
    }
    if let Some(previous_positions) = previous_positions {
        return (previous_positions != GroupPositionsHash::from_snapshot(pair.copy))
            .then(|| "a client reads from it on the target".into());
    }
    // Whether such a copy is deleted is a separate decision.
    if is_replaced(pair.original, pair.copy) {
        return None;
    }
    // Between two runs, the source may have restarted from a snapshot that lacks the group.
    let lost_group = pair
        .copy
        .groups
        .keys()
        .find(|name| !may_delete && !pair.original.groups.contains_key(name));
    let lost_group = lost_group
        .map(|name| format!("only the target has the group {name}; to discard it, pass --delete"));
    lost_group.or_else(|| find_progress_conflict(pair))
}

/// For a stream without the marker.
pub fn find_takeover_conflict(pair: &mut Pair) -> Result<Option<Conflict>> {
    let original = pair.original;
    let copy = pair.copy;
    if let Some(marker) = find_marker(copy) {
        return Ok(Some(format!(
            "the target has an unfinished copy from another address, marked {marker}"
        )));
    }
    if let Some(conflict) = find_progress_conflict(pair) {
        return Ok(Some(conflict));
    }
    let is_expiry_renewed = copy.expires_ms.is_some() && copy.expires_ms < original.expires_ms;
    if copy.expires_ms != original.expires_ms && !is_expiry_renewed && copy.entries_added > 0 {
        return Ok(Some("it has another expiry on the target".into()));
    }
    for name in copy.groups.keys() {
        if let Some(conflict) = find_group_takeover_conflict(pair, name)? {
            return Ok(Some(conflict));
        }
    }
    let mut cursor = pair.create_cursor(EntryId::MIN..=copy.last_id);
    while let Some(comparison) = pair.compare_entries(&mut cursor)? {
        if let Some(difference) = comparison.differences.first() {
            return Ok(Some(format!(
                "the target has a different stream: see entry {}",
                difference.id()
            )));
        }
    }
    Ok(None)
}

fn find_group_takeover_conflict(pair: &mut Pair, name: &Name) -> Result<Option<Conflict>> {
    let group = &pair.copy.groups[name];
    let Some(original) = pair.original.groups.get(name) else {
        return Ok(Some(format!("only the target has the group {name}")));
    };
    if let Some(consumer) = group.iter_extra_consumers(original).next() {
        return Ok(Some(format!(
            "only the target has the consumer {consumer} in the group {name}"
        )));
    }
    let is_ahead_on_target = |difference: &&Difference<_>| match difference {
        Difference::OnlyInTarget(_) => false,
        Difference::OnlyInSource(_) => difference.id() <= group.position,
        Difference::Unequal { source, target } => is_later(target, source),
    };
    let mut cursor = pair.create_cursor(ALL_IDS);
    while let Some(comparison) = pair.compare_pending(name, &mut cursor)? {
        if let Some(id) = comparison
            .differences
            .iter()
            .find(is_ahead_on_target)
            .map(Difference::id)
        {
            return Ok(Some(format!(
                "the group {name} has acknowledged or claimed {id} on the target"
            )));
        }
    }
    Ok(None)
}

fn is_later(left: &Pending, right: &Pending) -> bool {
    left.is_released() || (!right.is_released() && left.delivered_ms > right.delivered_ms)
}

fn find_progress_conflict(Pair { original, copy, .. }: &Pair) -> Option<Conflict> {
    if is_replaced(original, copy) {
        return Some("the target has a different stream".into());
    }
    let mut groups = copy.groups.iter();
    let (name, _) = groups.find(|(name, copy)| {
        original
            .groups
            .get(name)
            .is_some_and(|original| copy.position > original.position)
    })?;
    Some(format!("the group {name} has read further on the target"))
}
