//! Formats a report as lines of text. Names are escaped, so that none can inject a terminal control sequence.

use std::cmp::Reverse;
use std::io::{Result, Write};

use indicatif::BinaryBytes;
use penstock_engine::offline::{Contents, Report};

/// Writes the totals, and the `max_key_count` largest keys.
pub fn write_keys(out: &mut impl Write, report: &Report, max_key_count: usize) -> Result<()> {
    let mut entry_count = 0;
    let mut pending_count = 0;
    let mut message_count = 0;
    for key in &report.keys {
        match key.contents {
            Contents::Stream {
                entries, pending, ..
            } => {
                entry_count += entries;
                pending_count += pending;
            }
            Contents::Store { messages, .. } => message_count += messages,
            _ => {}
        }
    }
    let key_count = report.keys.len();
    let live_bytes = BinaryBytes(report.keys.iter().map(|key| key.bytes).sum());
    writeln!(
        out,
        "Keys: {key_count}, entries: {entry_count}, pending: {pending_count}, messages: {message_count}"
    )?;
    writeln!(
        out,
        "Live: {live_bytes}, files: {}, last commit: {}",
        BinaryBytes(report.bytes),
        report.commit
    )?;

    let mut largest: Vec<_> = report.keys.iter().collect();
    largest.sort_by_key(|key| Reverse(key.bytes));
    for key in largest.into_iter().take(max_key_count) {
        write!(
            out,
            "{:>12}  {}  ",
            BinaryBytes(key.bytes).to_string(),
            key.key
        )?;
        match key.contents {
            Contents::Stream {
                entries,
                last_id,
                groups,
                pending,
            } => {
                writeln!(
                    out,
                    "stream, entries: {entries}, last ID: {last_id}, groups: {groups}, pending: {pending}"
                )?;
            }
            Contents::Store { groups, messages } => {
                writeln!(out, "store, groups: {groups}, messages: {messages}")?
            }
            other => writeln!(out, "{other:?}")?,
        }
    }
    if (1..key_count).contains(&max_key_count) {
        writeln!(
            out,
            "{:>12}  and {} more; --keys lists them",
            "",
            key_count - max_key_count
        )?;
    }
    Ok(())
}

/// Writes one line for each finding, prefixed with its kind.
pub fn write_findings(out: &mut impl Write, report: &Report) -> Result<()> {
    for damage in &report.damage {
        writeln!(
            out,
            "{}: {}",
            if damage.is_harmless {
                "harmless"
            } else {
                "damage"
            },
            damage.place
        )?;
    }
    report
        .torn
        .iter()
        .try_for_each(|torn| writeln!(out, "torn: {torn}"))?;
    report
        .losses
        .iter()
        .try_for_each(|loss| writeln!(out, "lost: {loss}"))?;
    report
        .possible_losses
        .iter()
        .try_for_each(|doubt| writeln!(out, "unknown: {doubt}"))
}
