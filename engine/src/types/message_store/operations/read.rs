//! Reading a group's header and messages, and listing groups.

use super::access::get_store;
use crate::error::Result;
use crate::fields::Fields;
use crate::id::Key;
use crate::log::ordinals::Ordinal;
use crate::transaction::reply::{Claim, Entries, ReadPlan, Row, SelectedEntry};
use crate::transaction::{LockedObject, Txn};
use crate::types::message_store::state::group::{MessageGroup, Phase, Target};
use crate::types::message_store::state::groups::ListBy;
use crate::types::message_store::state::members::{InlineBytes, Member};

/// A listing ends with the header whose name and condition reach this total, and gives a cursor.
const MAX_LISTING_BYTES: usize = 16 << 20;

/// All about a group but its messages. An absent group has the default values.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Header {
    /// Its name.
    pub group: InlineBytes,
    /// The messages that it holds.
    pub size: u64,
    /// The accepted adds that complete it.
    pub expected: Option<u64>,
    /// Whether it is marked complete.
    pub is_complete: bool,
    /// When it was created.
    pub created_ms: u64,
    /// When it last changed, other than by its condition or a lock.
    pub modified_ms: u64,
    /// The last sequence number that was released.
    pub last_sequence: u64,
    /// Text that the engine does not interpret.
    pub condition: Option<InlineBytes>,
    /// Rises with each write and each new holder of its lock, and never repeats.
    pub version: u64,
}

impl Header {
    pub(super) fn from_group(name: &[u8], group: Option<&MessageGroup>) -> Self {
        let absent = Self {
            group: InlineBytes::from(name),
            ..Self::default()
        };
        let Some(group) = group.filter(|group| group.phase != Phase::Closed) else {
            return absent;
        };
        Self {
            size: group.members.len() as u64,
            expected: group.policy.as_ref().and_then(|policy| policy.expected),
            is_complete: group.is_complete,
            created_ms: group.created.at_ms,
            modified_ms: group.modified.at_ms,
            last_sequence: group.last_sequence,
            condition: group.condition.as_deref().cloned(),
            version: group.version,
            ..absent
        }
    }
}

/// How far a group is on the way to its target.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReleaseState {
    /// There is no such group.
    #[default]
    Absent,
    /// It accepts messages.
    Open,
    /// It was released, and waits for a worker to read and delete it.
    Frozen,
    /// It was released, and holds the messages that have yet to reach its target stream.
    Releasing,
    /// It was released, and its name refuses adds until the deadline.
    Closed,
}

impl ReleaseState {
    /// The name of the variant, in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::Open => "open",
            Self::Frozen => "frozen",
            Self::Releasing => "releasing",
            Self::Closed => "closed",
        }
    }
}

/// When and where a group is released.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ReleaseInfo {
    /// How far it is.
    pub state: ReleaseState,
    /// Its deadline, in milliseconds since the Unix epoch.
    pub deadline_ms: Option<u64>,
    /// How far after itself each add puts the deadline.
    pub idle_ms: Option<u64>,
    /// Its target.
    pub target: Option<Target>,
}

/// Which of a group's messages. They always come in order of arrival.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Selection<'a> {
    /// Those after a cursor. 0 is before the first.
    After(u64),
    /// Those with these ids.
    Ids(&'a [&'a [u8]]),
}

/// The exact size of a page of messages, in whatever form the caller will give it.
pub trait PageSizer {
    /// The bytes that do not depend on the messages.
    fn measure_header(&self, header: &Header) -> u64;
    /// The bytes of the cursor, and those around this many messages.
    fn measure_framing(&self, cursor: Option<u64>, messages: u64) -> u64;
    /// The bytes of one message.
    fn measure_message(&self, row: &Row<'_>) -> u64;
}

/// Which messages to read. By default, all.
#[derive(Clone, Copy)]
pub struct PageQuery<'a> {
    /// Among these.
    pub selection: Selection<'a>,
    /// At most this many.
    pub count: u64,
    /// The greatest size of the page, and how to measure it. Only a page of one message can exceed it.
    pub max_size: Option<(u64, &'a dyn PageSizer)>,
}

impl Default for PageQuery<'_> {
    fn default() -> Self {
        Self {
            selection: Selection::After(0),
            count: u64::MAX,
            max_size: None,
        }
    }
}

/// Some of a group's messages.
#[derive(Debug, Default)]
pub struct MessagePage {
    /// The group.
    pub header: Header,
    /// The cursor for the next page, if messages were left out after these.
    pub cursor: Option<u64>,
    /// The messages, each with its [`Row::message_id`].
    pub messages: Entries,
}

/// Which groups to list, oldest first. By default, all.
#[derive(Debug, Clone, Copy)]
pub struct ListQuery {
    /// The timestamp that determines their age and order.
    pub by: ListBy,
    /// Only those at least this old.
    pub older_ms: u64,
    /// Those after a cursor. 0 is before the first.
    pub after: u64,
    /// At most this many.
    pub count: u64,
}

impl Default for ListQuery {
    fn default() -> Self {
        Self {
            by: ListBy::Created,
            older_ms: 0,
            after: 0,
            count: u64::MAX,
        }
    }
}

/// What a store holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct StoreInfo {
    /// Its groups, frozen ones too.
    pub groups: u64,
    /// Their messages.
    pub messages: u64,
    /// Deleted messages that the timer has yet to remove from memory. They are not in `messages`.
    pub discarded_messages: u64,
    /// The groups and markers that wait for a deadline.
    pub timers: u64,
    /// Its locks.
    pub locks: u64,
}

/// Some of a store's groups.
#[derive(Debug, Clone, Default)]
pub struct GroupListing {
    /// The totals of the store.
    pub store: StoreInfo,
    /// The cursor for the next page, if groups were left out after these.
    pub cursor: Option<u64>,
    /// The groups.
    pub headers: Vec<Header>,
}

pub(super) fn get_header(txn: &mut Txn<'_>, key: Key<'_>, name: &[u8]) -> Result<Header> {
    let store = get_store(txn, key)?;
    Ok(Header::from_group(
        name,
        store
            .as_ref()
            .and_then(|store| store.get_message_group(name)),
    ))
}

pub(super) fn get_release_info(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
) -> Result<ReleaseInfo> {
    let now_ms = txn.write_context.now_ms;
    let store = get_store(txn, key)?;
    let group = store
        .as_ref()
        .and_then(|store| store.get_store().groups.get(name));
    let Some(group) = group.filter(|group| !group.is_discarded()) else {
        return Ok(ReleaseInfo::default());
    };
    let state = match group.phase {
        Phase::Open => ReleaseState::Open,
        Phase::Frozen => ReleaseState::Frozen,
        Phase::Releasing => ReleaseState::Releasing,
        Phase::Closed if group.due_ms > Some(now_ms) => ReleaseState::Closed,
        Phase::Closed => return Ok(ReleaseInfo::default()),
    };
    let idle_ms = group.policy.as_ref().and_then(|policy| policy.idle_ms);
    Ok(ReleaseInfo {
        state,
        deadline_ms: group.due_ms,
        idle_ms,
        target: group.get_target().cloned(),
    })
}

pub(super) fn read_messages(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    name: &[u8],
    query: &PageQuery<'_>,
) -> Result<MessagePage> {
    let store = get_store(txn, key)?;
    let group = store
        .as_ref()
        .and_then(|store| store.get_message_group(name));
    let header = Header::from_group(name, group);
    let Some((store, group)) = store.as_ref().zip(group).filter(|_| query.count > 0) else {
        return Ok(MessagePage {
            header,
            ..MessagePage::default()
        });
    };
    let mut selected = Vec::new();
    let mut cursor = store.cursor();
    let mut bytes = query
        .max_size
        .map_or(0, |(_, sizer)| sizer.measure_header(&header));
    let mut candidates = select_members(group, query.selection).peekable();
    let mut next = None;
    while let Some(member) = candidates.next() {
        store.write_context.blocking_policy.charge_steps(1)?;
        let after = candidates.peek().map(|_| member.ordinal.0 + 1);
        if let Some((max_size, sizer)) = query.max_size {
            let (id, payload) =
                cursor.read(member.ordinal, &store.write_context.blocking_policy)?;
            store
                .write_context
                .blocking_policy
                .charge_entry(payload.len())?;
            bytes += sizer.measure_message(&Row {
                message_id: Some(&member.id),
                ..Row::of(id, Some(Fields::decode(payload)))
            });
            if !selected.is_empty()
                && sizer.measure_framing(after, selected.len() as u64 + 1) + bytes > max_size
            {
                break;
            }
        }
        selected.push(member);
        next = after;
        if selected.len() as u64 >= query.count {
            break;
        }
    }
    Ok(MessagePage {
        header,
        cursor: next,
        messages: store.create_entries(&selected),
    })
}

pub(super) fn get_store_info(txn: &mut Txn<'_>, key: Key<'_>) -> Result<StoreInfo> {
    Ok(get_store(txn, key)?
        .map(|store| store.get_store_info())
        .unwrap_or_default())
}

pub(super) fn list_groups(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    query: ListQuery,
) -> Result<GroupListing> {
    let Some(store) = get_store(txn, key)? else {
        return Ok(GroupListing::default());
    };
    let mut listing = GroupListing {
        store: store.get_store_info(),
        ..GroupListing::default()
    };
    // A group that was stamped before the clock stepped back has age 0.
    let max_time_ms = if query.older_ms == 0 {
        Some(u64::MAX)
    } else {
        store.write_context.now_ms.checked_sub(query.older_ms)
    };
    let Some(max_time_ms) = max_time_ms else {
        return Ok(listing);
    };
    let groups = store
        .get_store()
        .groups
        .list_until(query.by, query.after, max_time_ms);
    let mut listing_bytes = 0;
    let mut last = None;
    for group in groups.filter(|group| !group.is_discarded()) {
        if listing.headers.len() as u64 >= query.count || listing_bytes >= MAX_LISTING_BYTES {
            listing.cursor = last;
            break;
        }
        let header_bytes = group.name.len()
            + group
                .condition
                .as_ref()
                .map_or(0, |condition| condition.len());
        store
            .write_context
            .blocking_policy
            .charge_steps(4 + header_bytes as u64 / 1024)?;
        listing_bytes += header_bytes;
        listing
            .headers
            .push(Header::from_group(&group.name, Some(group)));
        last = Some(query.by.get_stamp(group).version);
    }
    Ok(listing)
}

pub(super) fn select_members<'a>(
    group: &'a MessageGroup,
    selection: Selection<'_>,
) -> impl Iterator<Item = &'a Member> + use<'a> {
    let (start, ids) = match selection {
        Selection::After(cursor) => (Ordinal(cursor), &[][..]),
        Selection::Ids(ids) => (Ordinal(u64::MAX), ids),
    };
    let mut selected: Vec<_> = ids
        .iter()
        .filter_map(|id| group.members.find_by_id(id))
        .collect();
    selected.sort_unstable_by_key(|member| member.ordinal);
    selected.dedup_by_key(|member| member.ordinal);
    selected.into_iter().chain(group.members.iter_from(start))
}

impl LockedObject<'_, '_> {
    pub(super) fn create_entries(&self, members: &[&Member]) -> Entries {
        let picks = members
            .iter()
            .map(|member| SelectedEntry::Live(member.ordinal, Claim::default()))
            .collect();
        let message_ids = members.iter().map(|member| member.id.clone()).collect();
        Entries::new(
            Some(self.cursor()),
            ReadPlan {
                selected: picks,
                message_ids,
                ..ReadPlan::default()
            },
        )
    }

    fn get_store_info(&self) -> StoreInfo {
        let store = self.get_store();
        let groups = store.groups.count_listed();
        let timers = store.groups.count_timers();
        let discarded_messages = store
            .groups
            .iter_discarded()
            .map(|group| group.members.len() as u64)
            .sum();
        let messages = store.locator.live().len() - discarded_messages;
        StoreInfo {
            groups,
            messages,
            discarded_messages,
            timers,
            locks: store.locks.len(),
        }
    }
}
