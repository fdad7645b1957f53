//! Where a handler writes its reply. It writes values, in order, and does not know how they are encoded.

use penstock_engine::{Entries, EntryId};
use penstock_resp::encode::Protocol;

/// A value that contains the values written after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Array,
    /// Its length counts pairs.
    Map,
    Set,
    /// An out-of-band message.
    Push,
}

/// Receives the values of replies. Handlers call the methods of [`Reply`], which convert their arguments.
pub trait ReplySink {
    /// The protocol decides the shape of a few replies, and what MAXSIZE counts.
    fn get_protocol(&self) -> Protocol;
    fn set_protocol(&mut self, protocol: Protocol);
    fn put_status(&mut self, text: &str);
    fn put_error(&mut self, code: &str, message: &[u8]);
    fn put_integer(&mut self, value: i64);
    fn put_bulk(&mut self, value: &[u8]);
    fn put_id(&mut self, id: EntryId);
    /// Human-readable text, which is a verbatim string in RESP3.
    fn put_text(&mut self, text: &str);
    fn put_null(&mut self);
    fn put_null_array(&mut self);
    fn begin_aggregate(&mut self, aggregate: Aggregate, length: usize);
    /// One value for each entry. They can be read after the keys are unlocked.
    fn put_entries(&mut self, entries: Entries);
    /// Charges a value of `size_bytes` that a handler allocates before it can write its reply. If this returns false,
    /// the reply will be refused, and the value should not be allocated.
    fn reserve_scratch(&mut self, size_bytes: usize) -> bool;
    /// Whether the current reply will be refused, so that the rest need not be written.
    fn is_denied(&self) -> bool;
}

pub type Reply = dyn ReplySink;

impl Reply {
    pub fn write_ok(&mut self) {
        self.put_status("OK");
    }

    pub fn write_status(&mut self, text: &str) {
        self.put_status(text);
    }

    /// Clients read integers as signed 64 bits, so a larger `value` is written as `i64::MAX`.
    pub fn write_integer(&mut self, value: impl TryInto<i64>) {
        self.put_integer(value.try_into().unwrap_or(i64::MAX));
    }

    pub fn write_integer_or_minus_one(&mut self, value: Option<u64>) {
        self.write_integer(value.map_or(-1, i128::from));
    }

    pub fn write_bulk(&mut self, value: impl AsRef<[u8]>) {
        self.put_bulk(value.as_ref());
    }

    pub fn write_id(&mut self, id: EntryId) {
        self.put_id(id);
    }

    pub fn write_text(&mut self, text: &str) {
        self.put_text(text);
    }

    pub fn write_null(&mut self) {
        self.put_null();
    }

    pub fn write_null_array(&mut self) {
        self.put_null_array();
    }

    /// Writes `value` with `write`, or null.
    pub fn write_optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        match value {
            Some(value) => write(self, value),
            None => self.put_null(),
        }
    }

    pub fn begin_array(&mut self, length: usize) {
        self.begin_aggregate(Aggregate::Array, length);
    }

    pub fn begin_map(&mut self, pair_count: usize) {
        self.begin_aggregate(Aggregate::Map, pair_count);
    }

    pub fn begin_set(&mut self, length: usize) {
        self.begin_aggregate(Aggregate::Set, length);
    }

    /// Writes an array, each element with `write`.
    pub fn write_list<I>(&mut self, items: I, mut write: impl FnMut(&mut Self, I::Item))
    where
        I: IntoIterator<IntoIter: ExactSizeIterator>,
    {
        let items = items.into_iter();
        self.begin_array(items.len());
        for item in items {
            if self.is_denied() {
                break;
            }
            write(self, item);
        }
    }

    /// Writes the key of a map's next pair. The caller writes its value.
    pub fn write_field(&mut self, name: &str) -> &mut Self {
        self.put_bulk(name.as_bytes());
        self
    }

    /// Writes an array of stream entries.
    pub fn write_entries(&mut self, entries: Entries) {
        self.begin_array(entries.len());
        self.put_entries(entries);
    }
}
