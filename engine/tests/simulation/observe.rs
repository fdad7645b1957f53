//! Reads all that the engine holds, in the shape of the model.

use std::sync::Arc;

use penstock_engine::{
    Added, Direction, Engine, Entries, EntryId, FROZEN_PREFIX, InlineBytes, Key, Kind, ListQuery,
    Locking, NewMessage, PageQuery, PendingQuery, Result, Scope, Txn,
};

use crate::model::{
    Group, Hidden, IssuedNumber, Keys, Lock, Message, MessageGroup, Object, Pending, Store, Stream,
    Value,
};
use crate::op::{Fields, MESSAGE_GROUPS, Row, text};

/// Every key of a database. The clock must be at a time when nothing has expired.
pub fn keys(engine: &Engine, db: u8) -> Result<Keys> {
    let mut keys = Keys::new();
    for (name, kind, number) in engine
        .stage(Scope::Keys(&[]), |txn| listing(txn, db))
        .value?
    {
        let key = Key {
            db,
            name: name.as_bytes(),
        };
        let read = |txn: &mut Txn<'_>| -> Result<_> {
            let value = match kind {
                Kind::Stream => Value::Stream(stream(txn, key)?),
                Kind::Store => Value::Store(store(txn, key)?),
                other => panic!("the model does not cover {other:?}"),
            };
            Ok(Object {
                number,
                expires_at_ms: txn.get_expiry_ms(key)?,
                value,
            })
        };
        let object = engine.stage(key, read).value?;
        assert!(
            keys.insert(name, Arc::new(object)).is_none(),
            "two keys have one name"
        );
    }
    Ok(keys)
}

/// A scan's cursor is the number of the key that it will visit next.
fn listing(txn: &mut Txn<'_>, db: u8) -> Result<Vec<(String, Kind, IssuedNumber)>> {
    let mut listing = Vec::new();
    let mut cursor = 0;
    loop {
        let mut found = None;
        let next = txn.scan_keys(db, cursor, 1, |name, kind| found = Some((text(name), kind)))?;
        if let Some((name, kind)) = found {
            let number = if cursor == 0 {
                find_first_key_id(txn, db, next)?
            } else {
                cursor
            };
            listing.push((name, kind, Some(number)));
        }
        if next == 0 {
            return Ok(listing);
        }
        cursor = next;
    }
}

/// No cursor names the first key. Its number is the last from which a scan finds what one from the start does.
fn find_first_key_id(txn: &mut Txn<'_>, db: u8, second: u64) -> Result<u64> {
    let mut step = |cursor| {
        let mut found = false;
        txn.scan_keys(db, cursor, 1, |_, _| found = true)
            .map(|next| (next, found))
    };
    let from_start = step(0)?;
    let mut numbers = 0..if second == 0 { 1 << 24 } else { second };
    while numbers.end - numbers.start > 1 {
        let middle = numbers.start.midpoint(numbers.end);
        numbers = if step(middle)? == from_start {
            middle..numbers.end
        } else {
            numbers.start..middle
        };
    }
    Ok(numbers.start)
}

pub fn stream(txn: &mut Txn<'_>, key: Key<'_>) -> Result<Stream> {
    let info = txn.get_stream_info(key)?;
    let entries =
        rows(txn.read_range(key, EntryId::MIN..=EntryId::MAX, Direction::Forward, None)?)?;
    assert_eq!(
        (info.len, info.first_id),
        (entries.len() as u64, entries.first().map(|first| first.0))
    );
    assert!(
        entries.is_sorted_by(|a, b| a.0 < b.0),
        "IDs do not rise: {entries:?}"
    );
    let mut stream = Stream {
        entries: entries
            .into_iter()
            .map(|(id, fields)| (id, fields.expect("a live entry has fields")))
            .collect(),
        last_id: info.last_id,
        max_deleted_id: info.max_deleted_id,
        entries_added: info.entries_added,
        retention: txn.get_retention(key)?,
        tokens: (0..info.tokens_tracked)
            .map(|_| Hidden::default())
            .collect(),
        duplicates: info.duplicates,
        ..Stream::default()
    };
    for (info, backlog) in txn
        .list_consumer_groups(key)?
        .into_iter()
        .zip(txn.list_backlogs(key, None, usize::MAX)?)
    {
        let pending = txn
            .list_pending(key, &*info.name, &PendingQuery::default())?
            .into_iter()
            .map(|it| {
                let consumer = it.consumer.as_deref().map(text);
                let delivered_ms = it.delivered_ms;
                let deliveries = it.deliveries;
                (
                    it.id,
                    Pending {
                        consumer,
                        delivered_ms,
                        due_ms: it.due_ms,
                        deliveries,
                        delivery_sequence: Hidden::default(),
                    },
                )
            });
        let group = Group {
            last_delivered: info.last_delivered,
            pending: pending.collect(),
            consumers: txn
                .list_consumers(key, &*info.name)?
                .iter()
                .map(|consumer| text(&consumer.name))
                .collect(),
            policy: txn.get_delivery_policy(key, &*info.name)?,
            last_sequence: Hidden::default(),
        };
        let unread = stream
            .entries
            .keys()
            .filter(|&&id| id > info.last_delivered)
            .count();
        assert_eq!(
            (backlog.unread, backlog.pending),
            (unread as u64, group.pending.len() as u64)
        );
        stream.groups.insert(text(&info.name), group);
    }
    Ok(stream)
}

fn store(txn: &mut Txn<'_>, key: Key<'_>) -> Result<Store> {
    let mut store = Store::default();
    for (_, messages) in list_frozen_groups(txn, key)? {
        store.frozen.insert(messages[0].fields.clone(), messages);
    }
    for name in MESSAGE_GROUPS {
        let page = txn.read_messages(key, name, &PageQuery::default())?;
        if page.header.version > 0 {
            let group = MessageGroup {
                messages: messages(page.messages)?,
                is_complete: page.header.is_complete,
                last_sequence: page.header.last_sequence,
                modified_ms: page.header.modified_ms,
                version: Some(page.header.version),
                rule: Hidden::default(),
            };
            store.groups.insert(name, group);
        }
        // Only a write that is turned away shows a marker or a lock. A dry run stops the others.
        txn.dry_run(|txn| {
            if let Ok((Added::Closed, _)) =
                txn.add_message(key, name, &NewMessage::default(), &["", ""])
            {
                store.closed_until_ms.insert(name, Hidden::default());
            }
            if let Ok(Locking::Busy { until_ms }) = txn.lock_group(key, name, "observer", 1) {
                store.locks.insert(
                    name,
                    Lock {
                        until_ms,
                        owner: Hidden::default(),
                    },
                );
            }
        });
    }
    let held = store
        .groups
        .values()
        .map(|group| &group.messages)
        .chain(store.frozen.values());
    assert_eq!(
        txn.get_store_info(key)?.messages,
        held.map(Vec::len).sum::<usize>() as u64
    );
    Ok(store)
}

/// The frozen groups of a store, with their messages.
pub fn list_frozen_groups(
    txn: &mut Txn<'_>,
    key: Key<'_>,
) -> Result<Vec<(InlineBytes, Vec<Message>)>> {
    let names = txn
        .list_groups(key, ListQuery::default())?
        .headers
        .into_iter()
        .map(|header| header.group);
    let frozen = names.filter(|name| name.starts_with(FROZEN_PREFIX.as_bytes()));
    frozen
        .map(|name| {
            Ok((
                name.clone(),
                messages(
                    txn.read_messages(key, name, &PageQuery::default())?
                        .messages,
                )?,
            ))
        })
        .collect()
}

pub fn rows(mut entries: Entries) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    while let Some(row) = entries.next_row()? {
        rows.push((row.id, row.fields.map(join_fields)));
    }
    Ok(rows)
}

pub fn messages(mut entries: Entries) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    while let Some(row) = entries.next_row()? {
        let (id, fields) = row
            .message_id
            .zip(row.fields)
            .expect("a message has an id and fields");
        messages.push(Message {
            id: text(id),
            fields: join_fields(fields),
            seq: Hidden::default(),
        });
    }
    Ok(messages)
}

/// The name of a frozen group is the engine's choice, so only its prefix is kept.
fn join_fields(fields: penstock_engine::Fields<'_>) -> Fields {
    let prefix = FROZEN_PREFIX.as_bytes();
    text(
        &Vec::from_iter(fields.map(|it| if it.starts_with(prefix) { prefix } else { it }))
            .join(&b' '),
    )
    .into()
}
