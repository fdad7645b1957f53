//! Reads a stream and its copy in full, and finds where they differ.

use anyhow::Result;

use super::pair::{ALL_IDS, Pair};
use super::remote::{Group, Name, Snapshot};
use super::report::Report;

/// Describes the first difference. The cheap comparisons come first.
pub fn find_difference(pair: &mut Pair, report: &Report) -> Result<Option<String>> {
    if let Some(difference) = find_snapshot_difference(pair.original, pair.copy) {
        return Ok(Some(difference));
    }
    for (name, _) in pair
        .original
        .groups
        .iter()
        .filter(|(_, group)| group.pending_count > 0)
    {
        let mut cursor = pair.create_cursor(ALL_IDS);
        while let Some(comparison) = pair.compare_pending(name, &mut cursor)? {
            if let Some(difference) = comparison.differences.first() {
                return Ok(Some(format!(
                    "pending entry {} of the group {name}",
                    difference.id()
                )));
            }
        }
    }
    let mut cursor = pair.create_cursor(ALL_IDS);
    while let Some(comparison) = pair.compare_entries(&mut cursor)? {
        if let Some(difference) = comparison.differences.first() {
            return Ok(Some(format!("entry {}", difference.id())));
        }
        report.add_progress(comparison.equal_count);
    }
    Ok(None)
}

fn find_snapshot_difference(original: &Snapshot, copy: &Snapshot) -> Option<String> {
    let stream_difference = find_failed_check([
        ("the length", original.length == copy.length),
        ("the last ID", original.last_id == copy.last_id),
        (
            "entries-added",
            original.entries_added == copy.entries_added,
        ),
        (
            "max-deleted-entry-id",
            original.max_deleted_id == copy.max_deleted_id,
        ),
        (
            "the list of groups",
            original.groups.keys().eq(copy.groups.keys()),
        ),
    ]);
    stream_difference.map(String::from).or_else(|| {
        original
            .groups
            .iter()
            .zip(copy.groups.values())
            .find_map(find_group_difference)
    })
}

fn find_group_difference(((name, original), copy): ((&Name, &Group), &Group)) -> Option<String> {
    let has_same_consumers = copy.consumers.is_superset(&original.consumers)
        && copy.iter_extra_consumers(original).count() == 0;
    let property = find_failed_check([
        ("the position", original.position == copy.position),
        ("entries-read", original.entries_read == copy.entries_read),
        (
            "the number of pending entries",
            original.pending_count == copy.pending_count,
        ),
        ("the list of consumers", has_same_consumers),
    ])?;
    Some(format!("{property} of the group {name}"))
}

fn find_failed_check<const N: usize>(checks: [(&'static str, bool); N]) -> Option<&'static str> {
    checks
        .into_iter()
        .find(|(_, is_equal)| !is_equal)
        .map(|(property, _)| property)
}
