//! All that an engine serves from a directory, as lines of text.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use penstock_engine::{
    Clock, Direction, Engine, Entries, EntryId, Key, Kind, ListQuery, OpenError, Options,
    PageQuery, PendingQuery, Result, Scope, Txn,
};

/// The time in the sample directory when it was closed.
pub const END_MS: u64 = 1_700_000_100_000;

#[derive(Debug)]
pub struct SetClock(pub AtomicU64);

impl SetClock {
    #[allow(
        dead_code,
        reason = "the fuzzer shares this file, and has no use for it"
    )]
    pub fn advance(&self, duration_ms: u64) {
        self.0.fetch_add(duration_ms, Ordering::Relaxed);
    }
}

impl Clock for SetClock {
    fn now_ms(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Small segments, and nothing that happens by itself.
pub fn options() -> Options {
    Options {
        segment_bytes: 4096,
        background: false,
        clock: Arc::new(SetClock(END_MS.into())),
        ..Options::default()
    }
}

pub fn list_directory(directory: impl AsRef<Path>) -> Result<Vec<String>, OpenError> {
    Ok(list_engine(&Engine::open(&directory, options())?)?)
}

/// Each line is a key, a word for what the line is about, and the details.
pub fn list_engine(engine: &Engine) -> Result<Vec<String>> {
    engine.transact(Scope::Everything, |txn| {
        let mut keys = Vec::new();
        let mut lines = Vec::new();
        for db in 0..2 {
            txn.scan_keys(db, 0, usize::MAX, |name, kind| {
                keys.push((db, name.to_vec(), kind))
            })?;
        }
        for (db, name, kind) in keys {
            let key = Key { db, name: &name };
            let mut add_line =
                |line: String| lines.push(format!("{db}/{} {line}", name.escape_ascii()));
            add_line(format!("expires {:?}", txn.get_expiry_ms(key)?));
            match kind {
                Kind::Stream => stream(txn, key, &mut add_line)?,
                Kind::Store => store(txn, key, &mut add_line)?,
                other => panic!("no listing for {other:?}"),
            }
        }
        Ok(lines)
    })
}

fn stream(txn: &mut Txn<'_>, key: Key<'_>, add_line: &mut dyn FnMut(String)) -> Result<()> {
    let it = txn.get_stream_info(key)?;
    add_line(format!(
        "counters last {} added {}",
        it.last_id, it.entries_added
    ));
    add_line(format!(
        "length {} greatest deleted {}",
        it.len, it.max_deleted_id
    ));
    add_line(format!(
        "tokens {} of {} within {:?}",
        it.tokens_tracked, it.tokens_added, it.idempotence_limits
    ));
    add_line(format!("retention {:?}", txn.get_retention(key)?));
    rows(
        txn.read_range(key, EntryId::MIN..=EntryId::MAX, Direction::Forward, None)?,
        "entry",
        add_line,
    )?;
    for group in txn.list_consumer_groups(key)? {
        let name = group.name.escape_ascii();
        let policy = txn.get_delivery_policy(key, &group.name)?;
        add_line(format!(
            "group {name} at {} read {:?} {policy:?}",
            group.last_delivered, group.entries_read
        ));
        for it in txn.list_consumers(key, &group.name)? {
            add_line(format!(
                "consumer {name} {} seen {} active {:?}",
                it.name.escape_ascii(),
                it.seen_ms,
                it.active_ms
            ));
        }
        for it in txn.list_pending(key, &group.name, &PendingQuery::default())? {
            let owner = it.consumer.as_deref().unwrap_or(b"-").escape_ascii();
            add_line(format!(
                "pending {name} {} {owner} at {} times {}",
                it.id, it.delivered_ms, it.deliveries
            ));
        }
    }
    Ok(())
}

fn store(txn: &mut Txn<'_>, key: Key<'_>, add_line: &mut dyn FnMut(String)) -> Result<()> {
    let listing = txn.list_groups(key, ListQuery::default())?;
    add_line(format!(
        "store timers {} locks {}",
        listing.store.timers, listing.store.locks
    ));
    for it in listing.headers {
        let name = it.group.escape_ascii();
        let condition = it.condition.as_deref().unwrap_or(b"-").escape_ascii();
        add_line(format!(
            "header {name} of {:?} complete {} if {condition}",
            it.expected, it.is_complete
        ));
        add_line(format!(
            "stamps {name} {} {} version {} sequence {}",
            it.created_ms, it.modified_ms, it.version, it.last_sequence
        ));
        rows(
            txn.read_messages(key, &it.group, &PageQuery::default())?
                .messages,
            &format!("message {name}"),
            add_line,
        )?;
    }
    Ok(())
}

fn rows(mut entries: Entries, word: &str, add_line: &mut dyn FnMut(String)) -> Result<()> {
    while let Some(row) = entries.next_row()? {
        let id = row
            .message_id
            .map_or(row.id.to_string(), |id| id.escape_ascii().to_string());
        let fields: Vec<_> = row
            .fields
            .into_iter()
            .flatten()
            .map(|field| field.escape_ascii().to_string())
            .collect();
        add_line(format!("{word} {id} {}", fields.join(" ")));
    }
    Ok(())
}
