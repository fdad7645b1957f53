//! Groups, their consumers and their pending entries.

use std::ops::RangeInclusive;

use anyhow::Result;
use penstock_engine::EntryId;
use penstock_resp::Command;

use super::{create_xgroup, format_ids};
use crate::copy::pair::{Difference, Pair};
use crate::copy::remote::{Group, Name, Pending};
use crate::copy::report::{Note, Report};

/// Creates the groups that the copy lacks, and destroys those that the source no longer has.
pub fn mirror_group_names(pair: &mut Pair) -> Result<()> {
    let expected = &pair.original.groups;
    let existing = &pair.copy.groups;
    for name in existing.keys().filter(|name| !expected.contains_key(name)) {
        pair.write(create_xgroup("DESTROY", pair.key, name))?;
    }
    for (name, group) in expected
        .iter()
        .filter(|(name, _)| !existing.contains_key(name))
    {
        pair.write(create_xgroup("CREATE", pair.key, name).arg(group.position.to_string()))?;
    }
    Ok(())
}

/// Makes the pending entries in `range` equal, in every group.
pub fn mirror_pending(
    pair: &mut Pair,
    range: RangeInclusive<EntryId>,
    report: &mut Report,
) -> Result<()> {
    for group in pair.original.groups.keys() {
        let mut cursor = pair.create_cursor(range.clone());
        while let Some(comparison) = pair.compare_pending(group, &mut cursor)? {
            let mut acknowledged = Vec::new();
            let mut delivered = Vec::new();
            for difference in comparison.differences {
                match difference {
                    Difference::OnlyInTarget(pending) => acknowledged.push(pending.id),
                    Difference::OnlyInSource(source) | Difference::Unequal { source, .. } => {
                        delivered.push(source)
                    }
                }
            }
            if !acknowledged.is_empty() {
                if pair.is_source_lost()? {
                    return Ok(());
                }
                pair.write(
                    Command::new("XACK")
                        .arg(pair.key)
                        .arg(group)
                        .extend(format_ids(&acknowledged)),
                )?;
            }
            let has_same_delivery = |a: &Pending, b: &Pending| {
                (&a.owner, a.delivered_ms, a.deliveries) == (&b.owner, b.delivered_ms, b.deliveries)
            };
            delivered
                .chunk_by(has_same_delivery)
                .try_for_each(|run| restore_pending(pair, group, run, report))?;
        }
    }
    Ok(())
}

/// Makes entries pending that differ only in their IDs.
fn restore_pending(
    pair: &mut Pair,
    group: &Name,
    run: &[Pending],
    report: &mut Report,
) -> Result<()> {
    let key = pair.key;
    let first = &run[0];
    let ids = format_ids(&run.iter().map(|pending| pending.id).collect::<Vec<_>>());
    // Unlike FAIL, SILENT starts no back-off.
    let mut command;
    if first.is_released() && pair.target.server.capabilities.has_xnack {
        command = Command::new("XNACK")
            .arg(key)
            .arg(group)
            .arg("SILENT")
            .arg("IDS")
            .arg(ids.len());
        command.extend(ids);
    } else {
        if first.is_released() {
            report.add_note(Note::Released, key);
        }
        command = Command::new("XCLAIM")
            .arg(key)
            .arg(group)
            .arg(&first.owner)
            .arg(0);
        command
            .extend(ids)
            .push(("TIME", first.delivered_ms, "JUSTID"));
    }
    pair.write(command.arg("RETRYCOUNT").arg(first.deliveries).arg("FORCE"))
}

/// Sets consumers and positions. Servers clamp `entries-read` to `entries-added`, which must be set by now.
pub fn mirror_consumers_and_positions(pair: &mut Pair) -> Result<()> {
    let key = pair.key;
    let absent = Group::default();
    for (name, group) in &pair.original.groups {
        let copy = pair.copy.groups.get(name).unwrap_or(&absent);
        for consumer in group.consumers.difference(&copy.consumers) {
            pair.write(create_xgroup("CREATECONSUMER", key, name).arg(consumer))?;
        }
        for consumer in copy.iter_extra_consumers(group) {
            pair.write(create_xgroup("DELCONSUMER", key, name).arg(consumer))?;
        }
        if (group.position, group.entries_read) != (copy.position, copy.entries_read) {
            let set = create_xgroup("SETID", key, name);
            pair.write(
                set.arg(group.position.to_string())
                    .arg("ENTRIESREAD")
                    .arg(group.entries_read.unwrap_or(-1)),
            )?;
        }
    }
    Ok(())
}
