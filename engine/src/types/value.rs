//! A key's value: the dispatch to each data type's state.

use serde::{Deserialize, Serialize};

use super::data_type::{DataType, InvalidRecord};
use super::kind::Kind;
use super::message_store::state::MessageStore;
use super::record::Change;
use super::stream::state::stream::Stream;

/// postcard numbers the variants by their order: add new ones at the end.
#[derive(Debug, Serialize, Deserialize)]
pub enum Value {
    Stream(Stream),
    Store(Box<MessageStore>),
}

impl Value {
    pub fn new(kind: Kind) -> Self {
        match kind {
            Kind::Stream => Self::Stream(Stream::default()),
            Kind::Store => Self::Store(Box::default()),
        }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        match self {
            Self::Stream(_) => Kind::Stream,
            Self::Store(_) => Kind::Store,
        }
    }

    /// Calls `read` with the state. Each arm passes a concrete type, so an inlined call needs no virtual dispatch.
    #[inline(always)]
    pub fn with_state<'a, T>(&'a self, read: impl FnOnce(&'a dyn DataType) -> T) -> T {
        match self {
            Self::Stream(stream) => read(stream),
            Self::Store(store) => read(&**store),
        }
    }

    /// Like [`with_state`](Self::with_state), for a change.
    #[inline(always)]
    pub fn with_state_mut<'a, T>(
        &'a mut self,
        change: impl FnOnce(&'a mut dyn DataType) -> T,
    ) -> T {
        match self {
            Self::Stream(stream) => change(stream),
            Self::Store(store) => change(&mut **store),
        }
    }

    /// Applies a record of the value's own type.
    pub fn apply(&mut self, change: Change<'_>) -> Result<(), InvalidRecord> {
        match (self, change) {
            (Self::Stream(stream), Change::Stream(change)) => stream.apply(change),
            (Self::Stream(stream), Change::Group(group, change)) => {
                stream.apply_to_group(group, change)?
            }
            (Self::Store(store), Change::Store(group, change)) => store.apply(group, change)?,
            _ => return Err(InvalidRecord),
        }
        Ok(())
    }
}
