//! Reads the whole log for the entries that are live, and brings each key in line with those that it finds.
//!
//! The survivors are numbered anew from zero, so that a key's locator is as if they were all that it ever had.

use std::ops::RangeInclusive;

use hashbrown::HashMap;
use roaring::RoaringTreemap;
use zerocopy::IntoBytes;

use super::fit::LOST_AND_FOUND;
use super::source::Source;
use crate::id::{EntryId, KeyId};
use crate::keyspace::object::Object;
use crate::log::directory::{FileName, HEADER_BYTES, SegmentId, SegmentNumber};
use crate::log::frame::{EntryHead, Frame};
use crate::log::index::OpenIndex;
use crate::log::locator::{EntryLocator, SegmentRange};
use crate::log::ordinals::Ordinal;
use crate::offline::Result;
use crate::offline::progress::Step;
use crate::offline::report::{
    Contents, KeyName, KeySummary, Loss, PossibleLoss, Reconstruction, Report,
};
use crate::types::kind::Kind;
use crate::types::message_store::state::MessageStore;
use crate::types::message_store::state::group::{MessageGroup, Stamp};
use crate::types::message_store::state::groups::ListBy;
use crate::types::message_store::state::members::{InlineBytes, Member};
use crate::types::record::StreamChange;
use crate::types::stream::state::stream::Stream;
use crate::types::value::Value;

/// Takes the entries that survive.
pub trait EntrySink {
    /// Returns the segment that it put the entry in.
    fn push(&mut self, head: EntryHead, payload: &[u8]) -> Result<SegmentNumber>;
}

/// A key, and what has been found of it so far.
struct Finding {
    object: Object,
    survivors: EntryLocator,
    bytes: u64,
    /// The old ordinal after that of the last survivor.
    next: Ordinal,
    /// The old ordinals of a store's survivors.
    kept: RoaringTreemap,
    /// The runs of a stream's entries that are lost.
    losses: Vec<Loss>,
}

pub fn collect_entries(
    source: &mut Source<'_>,
    objects: Vec<Object>,
    mut sink: Option<&mut dyn EntrySink>,
) -> Result<Vec<Object>> {
    let indexes: HashMap<KeyId, usize> = objects.iter().map(|object| object.id).zip(0..).collect();
    let mut findings: Vec<_> = objects.into_iter().map(Finding::new).collect();
    let sealed = source
        .manifest
        .iter()
        .flat_map(|manifest| &manifest.segments);
    let sealed: HashMap<_, _> = sealed.map(|segment| (segment.id, segment.last)).collect();
    let segments = source.data_files(|name| matches!(name, FileName::Log(_)));
    let rest = source
        .names
        .iter()
        .filter(|name| matches!(name, FileName::Index(_) | FileName::Ballast));
    source.begin(
        Step::Entries,
        &Vec::from_iter(rest.chain(&segments).copied()),
    );
    for name in segments {
        let FileName::Log(id) = name else { continue };
        let mut index = OpenIndex::default();
        let numbers = id.number..=sealed.get(&id).copied().unwrap_or(id.number);
        let mut misplaced_offset = None;
        let is_complete = source.walk(name, |frame, at| {
            let Some(Frame::Entry(head, payload)) = frame else {
                return Ok(());
            };
            index.push(head, at.start, at.end);
            let Some(finding) = indexes.get(&head.key).map(|&index| &mut findings[index]) else {
                return Ok(());
            };
            if !is_reachable(finding.object.locator(), head, &numbers) {
                misplaced_offset.get_or_insert(at.start);
            }
            finding.offer(head, payload, &mut sink)
        })?;
        // A locator that was rebuilt from a corrupt history is not meant to be read through.
        if let Some(offset) = misplaced_offset.filter(|_| source.report.possible_losses.is_empty())
        {
            source.record_harmful_corruption(
                name,
                offset,
                "a live entry is not where the state of its key says",
            );
        }
        if sealed.contains_key(&id) {
            verify_index(source, id, is_complete.then_some(&index))?;
        }
    }
    let is_log_incomplete = source.report.possible_losses.iter().any(|possible_loss| {
        matches!(
            possible_loss,
            PossibleLoss::Log { .. } | PossibleLoss::Checkpoint
        )
    });
    Ok(findings
        .into_iter()
        .filter_map(|finding| finding.finish_key(&mut source.report, is_log_incomplete))
        .collect())
}

/// Whether a reader would look for an entry, if it is live, in the segment that stands in for these `numbers`.
fn is_reachable(
    locator: &EntryLocator,
    head: EntryHead,
    numbers: &RangeInclusive<SegmentNumber>,
) -> bool {
    let span = locator.segment_ranges().get(
        locator
            .segment_ranges()
            .partition_point(|span| span.ordinals.end <= head.ordinal),
    );
    let leads_there = |span: &SegmentRange| {
        span.ordinals.contains(&head.ordinal)
            && (span.first_id..=locator.last_id()).contains(&head.id)
            && span.first_segment <= *numbers.end()
            && span.last_segment >= *numbers.start()
    };
    span.is_some_and(leads_there) || !locator.live().contains(head.ordinal)
}

/// An engine rebuilds an index that fails its checksums, but trusts one that passes them.
fn verify_index(
    source: &mut Source<'_>,
    id: SegmentId,
    expected: Option<&OpenIndex>,
) -> Result<()> {
    let name = FileName::Index(id);
    let tables = expected.map(OpenIndex::flatten);
    let tables = tables
        .as_ref()
        .map(|(blocks, offsets)| [blocks.as_bytes(), offsets.as_bytes()]);
    let mut count = 0;
    let mut end = HEADER_BYTES;
    let mut wrong = None;
    let is_complete = source.walk(name, |frame, at| {
        if tables
            .is_some_and(|tables| frame != tables.get(count).map(|table| Frame::Records(table)))
        {
            wrong.get_or_insert(at.start);
        }
        (count, end) = (count + 1, at.end);
        Ok(())
    })?;
    match wrong {
        _ if !is_complete => {}
        _ if count < 2 => source.note(name, end, "the file ends early"),
        Some(offset) => {
            source.record_harmful_corruption(name, offset, "the index does not match its segment")
        }
        None => {}
    }
    Ok(())
}

impl Finding {
    fn new(object: Object) -> Self {
        let (survivors, kept) = Default::default();
        Self {
            object,
            survivors,
            bytes: 0,
            next: Ordinal(0),
            kept,
            losses: Vec::new(),
        }
    }

    fn offer(
        &mut self,
        head: EntryHead,
        payload: &[u8],
        sink: &mut Option<&mut dyn EntrySink>,
    ) -> Result<()> {
        let is_store = self.object.kind() == Kind::Store;
        let ordinal = self.survivors.live().end();
        let id = if is_store {
            EntryId::new(0, ordinal.0 + 1)
        } else {
            head.id
        };
        if head.ordinal < self.next
            || !self.object.locator().live().contains(head.ordinal)
            || Some(id) <= self.last_id()
        {
            return Ok(());
        }
        if is_store {
            self.kept.insert(head.ordinal.0);
        } else if self.next < head.ordinal {
            self.record_loss(head.ordinal, Some(id));
        }
        self.next = head.ordinal + 1;
        let head = EntryHead {
            key: head.key,
            ordinal,
            id,
        };
        let segment = sink
            .as_mut()
            .map_or(Ok(SegmentNumber::FIRST), |sink| sink.push(head, payload))?;
        self.survivors.append(id, segment.into());
        self.bytes += head.frame_len(payload.len());
        Ok(())
    }

    fn last_id(&self) -> Option<EntryId> {
        (!self.survivors.live().is_empty()).then(|| self.survivors.last_id())
    }

    fn record_loss(&mut self, end: Ordinal, before: Option<EntryId>) {
        let count = self.object.locator().live().count(self.next..end);
        if count > 0 {
            self.losses.push(Loss::Entries {
                key: KeyName::of(&self.object),
                count,
                after: self.last_id(),
                before,
            });
        }
    }

    /// The key with its survivors, unless it is a store that is left empty.
    fn finish_key(mut self, report: &mut Report, is_log_incomplete: bool) -> Option<Object> {
        if self.object.kind() == Kind::Stream {
            self.record_loss(self.object.locator().live().end(), None);
        }
        let key = KeyName::of(&self.object);
        let old = std::mem::replace(self.object.locator_mut(), self.survivors);
        match &mut self.object.value {
            Value::Stream(stream) => {
                reconcile_stream(stream, self.bytes, &self.losses, is_log_incomplete);
                report.losses.append(&mut self.losses);
            }
            Value::Store(store) => {
                reconcile_store(store, &key, &old, &self.kept, report);
                if store.is_empty() {
                    return None;
                }
            }
        }
        report.keys.push(KeySummary {
            key,
            contents: Contents::of(&self.object),
            bytes: self.bytes,
        });
        Some(self.object)
    }
}

/// Lost entries count as deleted, and stay pending where they were.
fn reconcile_stream(stream: &mut Stream, bytes: u64, losses: &[Loss], is_log_incomplete: bool) {
    if is_log_incomplete {
        // A pending ID was given out, even if its entry is lost. It must not be given out again.
        let pending = stream
            .groups()
            .values()
            .filter_map(|group| Some(group.pel.last()?.id));
        stream.last_id = pending.fold(stream.last_id, EntryId::max);
    }
    stream.last_id = stream.last_id.max(stream.locator.last_id());
    stream.entries_added = stream.entries_added.max(stream.len());
    // A group's lag must not be counted across a hole. The greatest ID that could have been in it says where it is.
    if let Some(Loss::Entries {
        after: Some(_),
        before,
        ..
    }) = losses.last()
    {
        stream.max_deleted_id = stream
            .max_deleted_id
            .max(before.and_then(EntryId::previous).unwrap_or(stream.last_id));
    }
    if let Some(retention) = stream.retention() {
        stream.apply(StreamChange::Retain {
            retention: Some(retention),
            bytes,
        });
    }
}

/// Renumbers each group's messages, takes out those that are lost, and finds a group for those that have none.
fn reconcile_store(
    store: &mut MessageStore,
    key: &KeyName,
    old: &EntryLocator,
    kept: &RoaringTreemap,
    report: &mut Report,
) {
    let renumbered = |ordinal: u64| Ordinal(kept.rank(ordinal) - 1);
    let mut orphans = kept.clone();
    let mut unnamed = old.live().len().saturating_sub(kept.len());
    let groups: Vec<_> = store
        .groups
        .list(ListBy::Created, 0)
        .map(|group| group.name.clone())
        .collect();
    for name in groups {
        store.groups.update(&name, |group| {
            for member in std::mem::take(&mut group.members).iter() {
                if orphans.remove(member.ordinal.0) {
                    group.members.push(Member {
                        ordinal: renumbered(member.ordinal.0),
                        ..member.clone()
                    });
                } else {
                    // The group must wait for it, rather than be released as complete without it.
                    group.accepted_count = group.accepted_count.saturating_sub(1);
                    unnamed = unnamed.saturating_sub(1);
                    report.losses.push(Loss::Message {
                        key: key.clone(),
                        group: name[..].into(),
                        id: member.id[..].into(),
                    });
                }
            }
        });
    }
    if unnamed > 0 {
        report.losses.push(Loss::Messages {
            key: key.clone(),
            count: unnamed,
        });
    }
    if orphans.is_empty() {
        return;
    }
    report.possible_losses.push(PossibleLoss::Key(
        key.clone(),
        Reconstruction::OrphanedMessages(orphans.len()),
    ));
    // The least version lists it first.
    let name = InlineBytes::from(LOST_AND_FOUND.as_bytes());
    let stamp = Stamp {
        at_ms: 0,
        version: 1,
    };
    let new = MessageGroup {
        name,
        created: stamp,
        modified: stamp,
        version: 1,
        ..MessageGroup::default()
    };
    let mut group = store.groups.remove(&new.name).unwrap_or(new);
    let mut members: Vec<_> = std::mem::take(&mut group.members).iter().cloned().collect();
    for ordinal in &orphans {
        let id = format!("{LOST_AND_FOUND}:{}:{ordinal}", report.commit);
        members.push(Member {
            ordinal: renumbered(ordinal),
            id: id.as_bytes().into(),
            seq: 0,
        });
    }
    members.sort_by_key(|member| member.ordinal);
    members
        .into_iter()
        .for_each(|member| group.members.push(member));
    group.accepted_count = group.accepted_count.saturating_add(orphans.len());
    store.groups.insert(group);
}
