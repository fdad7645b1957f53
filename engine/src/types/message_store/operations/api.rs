//! The public operations on message stores.

use super::add::{self, Added, NewMessage};
use super::dump::{self, DumpPage};
use super::lock::{self, Locking};
use super::read::{
    self, GroupListing, Header, ListQuery, MessagePage, PageQuery, ReleaseInfo, StoreInfo,
};
use super::update::{self, HeaderUpdate, Removal, Removed};
use super::{access, release, restore, timer};
use crate::error::Result;
use crate::id::Key;
use crate::transaction::Txn;
use crate::types::message_store::state::group::Target;

/// Message stores.
impl Txn<'_> {
    /// Adds a message to `group`, and creates the group and the store if they are missing.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// let target = Target { sink: Sink::Each(b"packing".into()), keep_ms: None };
    /// let message = NewMessage { expected: Some(2), target: Some(&target), ..NewMessage::default() };
    /// let add_item = |item| {
    ///     engine.transact("orders", |txn| txn.add_message("orders", "order-7", &message, &["item", item]))
    /// };
    /// assert_eq!(add_item("tea")?.0, Added::Stored);
    /// assert_eq!(add_item("milk")?.0, Added::Released);
    /// assert_eq!(engine.transact("orders", |txn| txn.get_store_info("orders"))?.messages, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn add_message<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        message: &NewMessage<'_>,
        fields: &[impl AsRef<[u8]>],
    ) -> Result<(Added, Header)> {
        add::add_message(self, store.into(), group.as_ref(), message, fields)
    }

    /// The header of `group`.
    pub fn get_group_header<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
    ) -> Result<Header> {
        read::get_header(self, store.into(), group.as_ref())
    }

    /// The state, deadline and target of `group`.
    pub fn get_release_info<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
    ) -> Result<ReleaseInfo> {
        read::get_release_info(self, store.into(), group.as_ref())
    }

    /// The header of `group`, and the messages that `query` selects.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let message = NewMessage { id: Some(b"line-1"), ..NewMessage::default() };
    /// # engine.transact("orders", |txn| txn.add_message("orders", "order-7", &message, &["item", "tea"]))?;
    /// let mut page = engine.transact("orders", |txn| txn.read_messages("orders", "order-7", &PageQuery::default()))?;
    /// let row = page.messages.next_row()?.unwrap();
    /// assert_eq!(row.message_id, Some(&b"line-1"[..]));
    /// assert_eq!(row.fields.unwrap().get("item"), Some(&b"tea"[..]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read_messages<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        query: &PageQuery<'_>,
    ) -> Result<MessagePage> {
        read::read_messages(self, store.into(), group.as_ref(), query)
    }

    /// The totals of `store`. Those of a missing one are 0.
    pub fn get_store_info<'k>(&mut self, store: impl Into<Key<'k>>) -> Result<StoreInfo> {
        read::get_store_info(self, store.into())
    }

    /// Lists the groups of `store`, at a cost in proportion to the result.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let message = NewMessage { id: Some(b"line-1"), ..NewMessage::default() };
    /// # engine.transact("orders", |txn| txn.add_message("orders", "order-7", &message, &["item", "tea"]))?;
    /// let query = ListQuery { by: ListBy::Modified, older_ms: 3_600_000, ..ListQuery::default() };
    /// let listing = engine.transact("orders", |txn| txn.list_groups("orders", query))?;
    /// assert_eq!((listing.store.groups, listing.headers.len()), (1, 0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn list_groups<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        query: ListQuery,
    ) -> Result<GroupListing> {
        read::list_groups(self, store.into(), query)
    }

    /// Changes the header of `group`. An absent group is created empty, and a closed one is left unchanged.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let message = NewMessage { id: Some(b"line-1"), ..NewMessage::default() };
    /// # engine.transact("orders", |txn| txn.add_message("orders", "order-7", &message, &["item", "tea"]))?;
    /// let update = HeaderUpdate { complete: true, ..HeaderUpdate::default() };
    /// assert!(engine.transact("orders", |txn| txn.update_group_header("orders", "order-7", update))?.is_complete);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn update_group_header<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        update: HeaderUpdate<'_>,
    ) -> Result<Header> {
        update::update_header(self, store.into(), group.as_ref(), update)
    }

    /// Removes messages from `group`, and returns them if `returns_messages`.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let message = NewMessage { id: Some(b"line-1"), ..NewMessage::default() };
    /// # engine.transact("orders", |txn| txn.add_message("orders", "order-7", &message, &["item", "tea"]))?;
    /// let removed = engine.transact("orders", |txn| txn.remove_messages("orders", "order-7", Removal::Group, false))?;
    /// assert_eq!(removed.count, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn remove_messages<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        removal: Removal<'_>,
        returns_messages: bool,
    ) -> Result<Removed> {
        update::remove_messages(
            self,
            store.into(),
            group.as_ref(),
            removal,
            returns_messages,
        )
    }

    /// Releases `group` now, into `target` or else its own, and returns its message count and its last header.
    ///
    /// The messages of a large group reach the target stream afterwards, in steps.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let message = NewMessage { id: Some(b"line-1"), ..NewMessage::default() };
    /// # engine.transact("orders", |txn| txn.add_message("orders", "order-7", &message, &["item", "tea"]))?;
    /// let target = Target { sink: Sink::Each(b"packing".into()), keep_ms: None };
    /// let (count, _) = engine.transact("orders", |txn| txn.release_group("orders", "order-7", Some(&target)))?;
    /// assert_eq!(count, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn release_group<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        target: Option<&Target>,
    ) -> Result<(u64, Header)> {
        release::release_group(self, store.into(), group.as_ref(), target)
    }

    /// Fails with [`Conflict`](crate::RequestError::Conflict) unless `group` has `version`. Call it before the write
    /// that depends on it.
    ///
    /// An absent group has version 0. If it is locked, the version that its holder got is accepted too.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let message = NewMessage { id: Some(b"line-1"), ..NewMessage::default() };
    /// # engine.transact("orders", |txn| txn.add_message("orders", "order-7", &message, &["item", "tea"]))?;
    /// let version = engine.transact("orders", |txn| txn.get_group_header("orders", "order-7"))?.version;
    /// engine.transact("orders", |txn| {
    ///     txn.expect_version("orders", "order-7", version)?;
    ///     txn.remove_messages("orders", "order-7", Removal::Group, false)
    /// })?;
    /// assert!(engine.transact("orders", |txn| txn.expect_version("orders", "order-7", version)).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn expect_version<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        version: u64,
    ) -> Result<()> {
        access::expect_version(self, store.into(), group.as_ref(), version)
    }

    /// Acquires or renews the lock of `group` for `ttl_ms`. The group need not exist.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// let acquire = |owner| engine.transact("orders", |txn| txn.lock_group("orders", "order-7", owner, 60_000));
    /// assert!(matches!(acquire("worker-1")?, Locking::Held(_)));
    /// assert!(matches!(acquire("worker-2")?, Locking::Busy { .. }));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn lock_group<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        owner: impl AsRef<[u8]>,
        ttl_ms: u64,
    ) -> Result<Locking> {
        lock::lock_group(self, store.into(), group.as_ref(), owner.as_ref(), ttl_ms)
    }

    /// Releases the lock of `group`, and returns the group's header if `owner` held it.
    pub fn unlock_group<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        group: impl AsRef<[u8]>,
        owner: impl AsRef<[u8]>,
    ) -> Result<Option<Header>> {
        lock::unlock_group(self, store.into(), group.as_ref(), owner.as_ref())
    }

    /// Reads about 1 MiB of `store`, from `cursor`. Without one, the page has no items and gives the first cursor.
    ///
    /// ```
    /// # use penstock_engine::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let engine = Engine::open(&directory, Options::default())?;
    /// # let message = NewMessage { id: Some(b"line-1"), ..NewMessage::default() };
    /// # engine.transact("orders", |txn| txn.add_message("orders", "order-7", &message, &["item", "tea"]))?;
    /// let mut page = engine.transact("orders", |txn| txn.dump_store("orders", None))?;
    /// engine.transact("copy", |txn| txn.begin_restore("copy", b"example", page.last_version))?;
    /// while let Some(cursor) = page.cursor {
    ///     page = engine.transact("orders", |txn| txn.dump_store("orders", Some(&cursor)))?;
    ///     for item in &page.items {
    ///         engine.transact("copy", |txn| txn.restore_item("copy", item))?;
    ///     }
    /// }
    /// engine.transact("copy", |txn| txn.end_restore("copy"))?;
    /// assert_eq!(engine.transact("copy", |txn| txn.get_store_info("copy"))?.messages, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn dump_store<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        cursor: Option<&[u8]>,
    ) -> Result<DumpPage> {
        dump::dump_store(self, store.into(), cursor)
    }

    /// Creates `store`, which must not exist, for [`restore_item`](Self::restore_item). `marker` names the restore.
    ///
    /// `last_version` is that of the dump. Every version that this engine issues from now on is above it, so the
    /// fencing tokens of the dumped engine stay valid.
    pub fn begin_restore<'k>(
        &mut self,
        store: impl Into<Key<'k>>,
        marker: &[u8],
        last_version: u64,
    ) -> Result<()> {
        restore::begin_restore(self, store.into(), marker, last_version)
    }

    /// Adds the next `item` of [`dump_store`](Self::dump_store) to a store that is being restored.
    pub fn restore_item<'k>(&mut self, store: impl Into<Key<'k>>, item: &[u8]) -> Result<()> {
        restore::restore_item(self, store.into(), item)
    }

    /// Makes a restored `store` writable and starts its timers. If it is empty, it is deleted.
    pub fn end_restore<'k>(&mut self, store: impl Into<Key<'k>>) -> Result<()> {
        restore::end_restore(self, store.into())
    }

    /// Releases the groups that are due, and expires markers and locks. Remaining work keeps the store's timer due.
    pub(crate) fn release_all_due(&mut self, store: Key<'_>) -> Result<()> {
        timer::run_due_tasks(self, store)
    }
}
