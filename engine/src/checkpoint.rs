//! Saves the state of every key in a checkpoint.
//!
//! Writers continue while keys are saved one by one. So each saved key has a stamp: the positions of the log and the
//! journal while it was locked. Recovery skips the key's records before its stamp.

use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::id::KeyId;
use crate::keyspace::object::Object;
use crate::log::maintenance::{CheckpointWriter, Liveness};
use crate::log::manifest::Positions;
use crate::transaction::Context;
use crate::types::message_store::state::groups::Groups;
use crate::types::value::Value;

/// Keys taken from the directory at a time.
const PAGE_KEYS: usize = 256;
/// Enough for most keys.
const ITEM_BYTES: usize = 256;

#[derive(Serialize, Deserialize)]
pub enum Item<O> {
    /// The stamp of the keys that follow. Each frame repeats it, so that repair can use a frame without the others.
    Stamp(Positions),
    Key(O),
    /// The last item. Keys from `next_key` on were created after the commit at which replay starts.
    Counters {
        next_key: KeyId,
        last_version: u64,
    },
}

pub fn save_keys(context: &Context, out: &mut CheckpointWriter) -> Result<()> {
    let keyspace = &context.keyspace;
    let mut last_stamp = None;
    let mut start = KeyId(0);
    let next_key = keyspace.key_index.lock().next_key();
    loop {
        let page: Vec<_> = keyspace
            .key_index
            .lock()
            .iter_from(start)
            .map(|listed| listed.0)
            .take(PAGE_KEYS)
            .collect();
        let Some(last) = page.last().filter(|_| start < next_key) else {
            break;
        };
        start = KeyId(last.0 + 1);
        for id in page.into_iter().filter(|&id| id < next_key) {
            let Some((stamp, item)) = save_key(context, id) else {
                continue;
            };
            if last_stamp.replace(stamp) != Some(stamp) || out.starts_frame() {
                out.push(&Item::<&Object>::Stamp(stamp));
            }
            out.push_encoded(item);
            out.drain()?;
        }
    }
    // A key that was passed over as deleted must have that deletion in a commit before the checkpoint counts.
    keyspace.settle();
    out.push(&Item::<&Object>::Counters {
        next_key,
        last_version: context.last_version.load(Ordering::Relaxed),
    });
    Ok(())
}

/// A key's stamp and its item, unless it is gone. A store, which may hold millions of groups, is locked for only a few
/// of them at a time.
fn save_key(context: &Context, id: KeyId) -> Option<(Positions, Vec<u8>)> {
    fn groups_of(object: &mut Object) -> Option<&mut Groups> {
        if let Value::Store(store) = &mut object.value {
            Some(&mut store.groups)
        } else {
            None
        }
    }

    let (stamp, mut item, mut is_complete) = context.keyspace.inspect(id, |object| {
        let groups = groups_of(object).map(std::mem::take);
        let mut item = Vec::with_capacity(ITEM_BYTES);
        postcard::to_io(&Item::Key(&*object), &mut item).expect("plain data serializes");
        let is_complete = groups.is_none();
        if let Some((groups, index)) = groups.zip(groups_of(object)) {
            *index = groups;
            index.begin_save();
            // The item ends in a count of no groups, and the save starts with the true one.
            item.pop();
        }
        (context.storage.writer.positions(), item, is_complete)
    })?;
    while !is_complete {
        let (bytes, is_last) = context
            .keyspace
            .inspect(id, |object| groups_of(object).map(Groups::continue_save))??;
        item.extend(bytes);
        is_complete = is_last;
    }
    Some((stamp, item))
}
