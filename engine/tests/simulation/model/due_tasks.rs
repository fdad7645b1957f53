//! What the engine does by itself when the time comes: expiry, retention, dead letters and releases.
//!
//! When it does each is its own choice. So the model does a task only if it is due and the engine shows a trace of it,
//! and then does all of it, or as many whole steps of a release as show. One that is early, half done or done twice
//! leaves the two different. No two keys or groups share a target, so the order does not matter.

use super::{Keys, MessageGroup, Model, Store, Stream, Value};

impl Model {
    /// Does the tasks that are due and of which `seen` shows a trace.
    ///
    /// If `is_thorough`, the engine has reported that no work is left, so it does all that are due.
    pub fn run_due_tasks(&mut self, seen: &Keys, is_thorough: bool) {
        for (key, object) in self.keys.clone() {
            let seen = seen.get(&key).map(|object| &object.value);
            let seen = (!is_thorough).then_some(seen);
            match (&object.value, seen) {
                (value, Some(Some(seen))) if value == seen => {}
                (_, None | Some(None)) if self.object(&key).is_none() => _ = self.keys.remove(&key),
                _ if self.object(&key).is_none() => {}
                (Value::Stream(_), None) => self.run_stream_tasks(&key, None),
                (Value::Stream(_), Some(Some(Value::Stream(seen)))) => {
                    self.run_stream_tasks(&key, Some(seen))
                }
                (Value::Store(store), None) => self.run_store_tasks(&key, store, None),
                (Value::Store(store), Some(None)) => {
                    self.run_store_tasks(&key, store, Some(&Store::default()))
                }
                (Value::Store(store), Some(Some(Value::Store(seen)))) => {
                    self.run_store_tasks(&key, store, Some(seen))
                }
                _ => {}
            }
        }
    }

    fn run_stream_tasks(&mut self, key: &str, seen: Option<&Stream>) {
        let now_ms = self.now_ms;
        let stream = self.get_or_create_stream(key).unwrap();
        if seen.is_none_or(|seen| seen.entries.len() < stream.entries.len()) {
            stream.enforce_retention(now_ms);
        }
        if seen.is_none_or(|seen| seen.tokens.len() < stream.tokens.len()) {
            while stream
                .tokens
                .pop_front_if(|token| token.expires_at_ms <= now_ms)
                .is_some()
            {}
        }
        for (name, group) in stream.groups.clone() {
            if seen.is_none_or(|seen| seen.groups.get(&name) != Some(&group)) {
                self.move_dead_letters(key, &name, &group.list_in_dead_letter_order());
            }
        }
    }

    fn run_store_tasks(&mut self, key: &str, before: &Store, seen: Option<&Store>) {
        let now_ms = self.now_ms;
        let mut store = before.clone();
        store.locks.retain(|name, lock| {
            lock.until_ms > now_ms || seen.is_some_and(|it| it.locks.contains_key(name))
        });
        let is_seen_closed =
            |name| seen.is_some_and(|seen| seen.closed_until_ms.contains_key(name));
        store
            .closed_until_ms
            .retain(|name, until_ms| **until_ms > now_ms || is_seen_closed(*name));
        for name in before.groups.keys() {
            let is_behind = |group: &MessageGroup| {
                seen.is_none_or(|seen| {
                    seen.groups
                        .get(name)
                        .is_none_or(|seen| seen.messages != group.messages)
                })
            };
            while store.groups.get(name).is_some_and(is_behind)
                && self.advance(&mut store, key, name, true)
            {}
        }
        for stream in Vec::from_iter(store.releasing.keys().cloned()) {
            let count_left = |store: &Store| {
                store
                    .releasing
                    .get(&stream)
                    .map_or(0, |release| release.count_messages())
            };
            while count_left(&store) > seen.map_or(0, count_left)
                && self.continue_release(&mut store, &stream)
            {}
        }
        store.discarded_count = store
            .discarded_count
            .min(seen.map_or(0, |seen| seen.discarded_count));
        self.put_store(key, store);
    }
}
