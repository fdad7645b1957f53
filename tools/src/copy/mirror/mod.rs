//! Brings a copy up to its source's snapshot. An interruption anywhere leaves a state that the next call repairs.
//!
//! The order matters. XCLAIM makes an entry pending only while the entry exists, so entries are added first, with
//! placeholders for those that are deleted but still pending; then come the pending entries; then what the source
//! lacks is removed; and the counters, which all that has moved, are set last.

mod entries;
mod groups;

use std::borrow::Borrow;

use anyhow::Result;
use penstock_engine::EntryId;
use penstock_resp::Command;

use super::pair::Pair;
use super::remote::Name;
use super::report::Report;

/// `high_watermark` is the position of the marker, if the copy has it.
pub fn mirror_stream(
    pair: &mut Pair,
    marker: &Name,
    high_watermark: Option<EntryId>,
    report: &mut Report,
) -> Result<()> {
    let key = pair.key;
    let original = pair.original;
    let copy = pair.copy;
    let max_id = original.get_max_id();
    match high_watermark {
        None => pair.write(
            create_xgroup("CREATE", key, marker)
                .arg(max_id.to_string())
                .arg("MKSTREAM"),
        )?,
        Some(high_watermark) if high_watermark < max_id => {
            pair.write(create_xgroup("SETID", key, marker).arg(max_id.to_string()))?
        }
        Some(_) => {}
    }
    groups::mirror_group_names(pair)?;
    let appended_count = entries::append_entries(pair, report)?;
    groups::mirror_pending(pair, EntryId::MIN..=max_id, report)?;
    let mut length = copy.length + appended_count;
    if length > original.length {
        length = entries::remove_extra_entries(pair, length, report)?;
    }

    let has_changed = appended_count > 0 || length != copy.length;
    let counters = [original, copy]
        .map(|stream| (stream.last_id, stream.entries_added, stream.max_deleted_id));
    if has_changed || counters[0] != counters[1] {
        let set = Command::new("XSETID")
            .arg(key)
            .arg(original.last_id.to_string())
            .arg("ENTRIESADDED")
            .arg(original.entries_added.max(length));
        pair.write(
            set.arg("MAXDELETEDID")
                .arg(original.max_deleted_id.to_string()),
        )?;
    }
    groups::mirror_consumers_and_positions(pair)
}

pub fn create_xgroup(subcommand: &str, key: &Name, group: &Name) -> Command {
    Command::new("XGROUP").arg(subcommand).arg(key).arg(group)
}

fn format_ids(ids: &[EntryId]) -> Vec<String> {
    ids.iter().map(EntryId::to_string).collect()
}

impl Pair<'_> {
    fn write(&mut self, command: impl Borrow<Command>) -> Result<()> {
        self.target.server.write(self.key, command)
    }
}
