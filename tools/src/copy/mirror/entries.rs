//! Adds the entries that a copy lacks, and removes those that its source no longer has.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use penstock_engine::EntryId;
use penstock_resp::Command;

use super::{format_ids, groups};
use crate::copy::pair::{Difference, Pair};
use crate::copy::remote::{Entry, PageItem};
use crate::copy::report::Report;

/// Returns the number of entries added, placeholders among them.
pub fn append_entries(pair: &mut Pair, report: &mut Report) -> Result<i64> {
    let Some(start) = pair.copy.last_id.next() else {
        return Ok(0);
    };
    let mut cursor = pair.create_cursor(start..=pair.original.get_max_id());
    let mut appended_count = 0;
    let mut id = Vec::new();
    while let Some(mut request) = cursor.get_next_request() {
        let mut page = pair.source.read_entries(request)?;
        let bytes = page.iter().map(Entry::estimate_bytes).sum();
        request.end = request.get_covered_end(&page);

        // Read after the entries: what was missing from them cannot become pending any more.
        let mut deleted = BTreeSet::new();
        for group in pair.original.groups.keys() {
            let pending = pair.source.read_pending(group, request)?;
            request.end = request.get_covered_end(&pending);
            let ids = pending.iter().map(PageItem::id);
            deleted.extend(ids.filter(|id| page.binary_search_by_key(id, PageItem::id).is_err()));
        }
        page.retain(|entry| entry.id <= request.end);
        report.add_progress(page.len() as u64);
        page.extend(
            deleted
                .range(..=request.end)
                .map(|&id| create_placeholder(id)),
        );
        page.sort_by_key(PageItem::id);

        for entry in &page {
            id.clear();
            write!(id, "{}", entry.id)?;
            // Should the stream be deleted meanwhile, it must not come back without its marker.
            pair.write(
                Command::new("XADD")
                    .arg(pair.key)
                    .arg("NOMKSTREAM")
                    .arg(&id)
                    .extend(&entry.fields),
            )?;
        }
        appended_count += page.len() as i64;
        cursor.advance(request.end, bytes);
    }
    Ok(appended_count)
}

fn create_placeholder(id: EntryId) -> Entry {
    Entry {
        id,
        fields: vec![b"penstock-copy".into(), b"placeholder".into()],
    }
}

/// Shortens a copy of `length` entries, and returns its new length.
pub fn remove_extra_entries(pair: &mut Pair, mut length: i64, report: &mut Report) -> Result<i64> {
    let key = pair.key;
    let original = pair.original;
    // Trimming, unlike XDEL, leaves the greatest deleted ID alone.
    let Some(first) = original.first_id() else {
        pair.write(Command::new("XTRIM").arg(key).arg("MAXLEN").arg(0))?;
        return Ok(0);
    };
    if pair.copy.first_id().is_none_or(|copied| copied < first) {
        pair.write(
            Command::new("XTRIM")
                .arg(key)
                .arg("MINID")
                .arg(first.to_string()),
        )?;
        length = pair.target.server.read_length(key)?;
    }
    // XSETID could not take that ID back to 0-0. The holes that an ACKED trim leaves are for verification to find.
    if original.max_deleted_id == EntryId::MIN {
        return Ok(length);
    }

    pair.target.bypass_snapshot();
    let mut cursor = pair.create_cursor(first..=original.last_id);
    while length > original.length
        && let Some(comparison) = pair.compare_entries(&mut cursor)?
    {
        let extra_entries = comparison
            .differences
            .iter()
            .filter(|entry| matches!(entry, Difference::OnlyInTarget(_)));
        let ids: Vec<EntryId> = extra_entries.map(Difference::id).collect();
        if let Some((&low, &high)) = ids.first().zip(ids.last()) {
            if pair.is_source_lost()? {
                break;
            }
            // One may have been delivered since the pending entries were read. This is the last chance to claim it.
            groups::mirror_pending(pair, low..=high, report)?;
            pair.write(Command::new("XDEL").arg(key).extend(format_ids(&ids)))?;
            length -= ids.len() as i64;
        }
    }
    Ok(length)
}
