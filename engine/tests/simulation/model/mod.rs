//! What the engine should hold, in plain maps. It knows nothing of files, commits or crashes.

mod due_tasks;
mod group;
mod store;
mod stream;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use penstock_engine::{NewId, RequestError};

pub use self::group::{Group, Pending};
pub use self::store::{Lock, Message, MessageGroup, Store};
pub use self::stream::Stream;
use crate::op::{Action, Fields, Op, Reply};

pub type Keys = BTreeMap<String, Arc<Object>>;
type Outcome<T = Reply> = Result<T, RequestError>;

/// A number that the engine chooses, and must never choose again. The model learns it when it next looks.
pub type IssuedNumber = Option<u64>;

/// State that shows only in later behaviour, and so takes no part in comparisons.
#[derive(Debug, Clone, Default)]
pub struct Hidden<T>(pub T);

impl<T> PartialEq for Hidden<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Hidden<T> {}

impl<T> Deref for Hidden<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Hidden<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub number: IssuedNumber,
    pub expires_at_ms: Option<u64>,
    pub value: Value,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Stream(Stream),
    Store(Store),
}

/// Cheap to clone: a key is copied when it changes.
#[derive(Debug, Clone, Default)]
pub struct Model {
    pub keys: Keys,
    pub now_ms: u64,
    /// Whether the disk may have refused the dead letters or the release that an operation sets off.
    pub may_postpone: bool,
    last_key_number: u64,
    last_version: u64,
}

impl Model {
    pub fn apply(&mut self, Op { key, action }: &Op) -> Outcome {
        match action {
            Action::Delete => {
                return Ok(Reply::Count(
                    (self.object(key).is_some() && self.keys.remove(key).is_some()).into(),
                ));
            }
            Action::Rename { to } => {
                self.object(key).ok_or(RequestError::NoSuchKey)?;
                let object = self.keys.remove(key).unwrap();
                self.keys.insert(to.clone(), object);
            }
            Action::Expire { at_ms } => {
                self.object(key)
                    .ok_or(RequestError::NoSuchKey)?
                    .expires_at_ms = *at_ms;
                if self.object(key).is_none() {
                    self.keys.remove(key);
                }
            }
            Action::Flush => self.keys.clear(),
            Action::Stream(action) => return self.apply_stream_action(key, action),
            Action::Group(group, action) => return self.apply_group_action(key, group, action),
            Action::Store(group, action) => return self.apply_store_action(key, group, action),
        }
        Ok(Reply::Done)
    }

    /// Learns the numbers that the engine has issued since the last look, and tells how `seen` differs otherwise.
    pub fn compare(&mut self, seen: &Keys) -> Result<(), String> {
        let old_key_number = self.last_key_number;
        let old_version = self.last_version;
        let learn = |own: &mut IssuedNumber, seen: IssuedNumber, old: u64, last: &mut u64| {
            *own = own.or(seen.filter(|&number| number > old));
            *last = own.unwrap_or(0).max(*last);
        };
        for (name, object) in &mut self.keys {
            let Some(seen) = seen.get(name).filter(|&seen| seen != object) else {
                continue;
            };
            let object = Arc::make_mut(object);
            learn(
                &mut object.number,
                seen.number,
                old_key_number,
                &mut self.last_key_number,
            );
            if let (Value::Store(store), Value::Store(seen)) = (&mut object.value, &seen.value) {
                for (name, group) in &mut store.groups {
                    let version = seen.groups.get(name).and_then(|seen| seen.version);
                    learn(
                        &mut group.version,
                        version,
                        old_version,
                        &mut self.last_version,
                    );
                }
            }
        }
        match self
            .keys
            .keys()
            .chain(seen.keys())
            .find(|&name| self.keys.get(name) != seen.get(name))
        {
            Some(name) => Err(format!(
                "key {name}\nexpected {:?}\n   found {:?}",
                self.keys.get(name),
                seen.get(name)
            )),
            None => Ok(()),
        }
    }

    /// A key that exists and has not expired.
    fn object(&mut self, key: &str) -> Option<&mut Object> {
        let object = self
            .keys
            .get_mut(key)
            .filter(|it| it.expires_at_ms.is_none_or(|at_ms| at_ms > self.now_ms));
        object.map(Arc::make_mut)
    }

    fn create(&mut self, key: &str, value: Value) {
        if self.object(key).is_none() {
            self.keys.insert(
                key.into(),
                Arc::new(Object {
                    number: None,
                    expires_at_ms: None,
                    value,
                }),
            );
        }
    }

    fn stream(&mut self, key: &str) -> Outcome<Option<&mut Stream>> {
        match self.object(key).map(|object| &mut object.value) {
            Some(Value::Stream(stream)) => Ok(Some(stream)),
            Some(Value::Store(_)) => Err(RequestError::WrongKind),
            None => Ok(None),
        }
    }

    fn get_or_create_stream(&mut self, key: &str) -> Outcome<&mut Stream> {
        self.create(key, Value::Stream(Stream::default()));
        self.stream(key).map(Option::unwrap)
    }

    /// Adds dead letters or released messages to their target.
    fn emit(&mut self, target: &str, entries: Vec<Fields>) -> Outcome<()> {
        let now_ms = self.now_ms;
        self.stream(target)
            .map_err(|_| RequestError::TargetNotStream)?;
        entries.into_iter().try_for_each(|fields| {
            self.get_or_create_stream(target)?
                .add(NewId::Auto, fields, now_ms)
                .map(drop)
        })
    }
}
