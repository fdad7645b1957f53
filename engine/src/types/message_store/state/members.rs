//! The messages of one group, in order of arrival. Their fields are in the log, under their ordinals.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::id_table::IdTable;
use crate::log::ordinals::Ordinal;

/// Up to this many messages are searched one by one. Most groups never have more.
const MAX_LINEAR_MEMBERS: usize = 32;

/// A name or an id, inline if it is short.
pub type InlineBytes = SmallVec<u8, 16>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Member {
    pub ordinal: Ordinal,
    pub id: InlineBytes,
    /// Its sequence number, or 0 for none.
    pub seq: u64,
}

#[derive(Debug)]
pub enum Members {
    Few(SmallVec<Member, 1>),
    Many(Box<Indexed>),
}

#[derive(Debug, Default)]
pub struct Indexed {
    by_arrival: BTreeMap<Ordinal, Member>,
    by_id: IdTable,
    by_seq: BTreeMap<u64, Ordinal>,
    /// No message below this ordinal lacks a sequence number. It keeps the steps of a release from rescanning them.
    unsequenced_start: Cell<Ordinal>,
}

impl Indexed {
    fn iter_by_sequence(&self) -> impl Iterator<Item = &Member> {
        let candidates = self
            .by_arrival
            .range(self.unsequenced_start.get()..)
            .map(|(_, member)| member);
        let unsequenced = candidates
            .filter(|member| member.seq == 0)
            .take(self.by_arrival.len() - self.by_seq.len());
        let mut unsequenced = unsequenced.peekable();
        if let Some(first) = unsequenced.peek() {
            self.unsequenced_start.set(first.ordinal);
        }
        unsequenced.chain(
            self.by_seq
                .values()
                .map(|ordinal| &self.by_arrival[ordinal]),
        )
    }
}

impl Default for Members {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

impl Members {
    pub fn len(&self) -> usize {
        match self {
            Self::Few(few) => few.len(),
            Self::Many(many) => many.by_arrival.len(),
        }
    }

    pub fn find_by_id(&self, id: &[u8]) -> Option<&Member> {
        match self {
            Self::Few(few) => few.iter().find(|member| *member.id == *id),
            Self::Many(many) => {
                let mut same_hash = many
                    .by_id
                    .iter_candidates(id)
                    .filter_map(|ordinal| many.by_arrival.get(&ordinal));
                same_hash.find(|member| *member.id == *id)
            }
        }
    }

    /// The message with the least sequence number that is at least `seq`.
    pub fn find_next_in_sequence(&self, seq: u64) -> Option<&Member> {
        match self {
            Self::Few(few) => few
                .iter()
                .filter(|member| member.seq >= seq.max(1))
                .min_by_key(|member| member.seq),
            Self::Many(many) => many.by_arrival.get(many.by_seq.range(seq..).next()?.1),
        }
    }

    /// The greatest sequence number, or 0 if no message has one.
    pub fn get_max_sequence(&self) -> u64 {
        match self {
            Self::Few(few) => few.iter().map(|member| member.seq).max(),
            Self::Many(many) => many.by_seq.keys().next_back().copied(),
        }
        .unwrap_or(0)
    }

    /// The messages without a sequence number in order of arrival, then the others in order of sequence.
    pub fn iter_by_sequence(&self) -> impl Iterator<Item = &Member> {
        let (mut few, many) = match self {
            Self::Few(few) => (Vec::from_iter(few), None),
            Self::Many(many) => (Vec::new(), Some(many.iter_by_sequence())),
        };
        few.sort_by_key(|member| member.seq);
        few.into_iter().chain(many.into_iter().flatten())
    }

    /// The messages whose sequence numbers follow `last_sequence` without a gap, after any at or below it.
    pub fn iter_run(&self, mut last_sequence: u64) -> impl Iterator<Item = &Member> {
        let get_next = |member: &&Member| self.find_next_in_sequence(member.seq.checked_add(1)?);
        std::iter::successors(self.find_next_in_sequence(0), get_next).take_while(move |member| {
            let is_next = member.seq - 1 <= last_sequence;
            last_sequence = last_sequence.max(member.seq);
            is_next
        })
    }

    /// The messages that arrived at `start` or later.
    pub fn iter_from(&self, start: Ordinal) -> impl Iterator<Item = &Member> {
        let (few, many) = match self {
            Self::Few(few) => (
                &few[few.partition_point(|member| member.ordinal < start)..],
                None,
            ),
            Self::Many(many) => (
                &[][..],
                Some(many.by_arrival.range(start..).map(|entry| entry.1)),
            ),
        };
        few.iter().chain(many.into_iter().flatten())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.iter_from(Ordinal(0))
    }

    pub fn push(&mut self, member: Member) {
        match self {
            Self::Few(few) if few.len() < MAX_LINEAR_MEMBERS => few.push(member),
            Self::Few(few) => {
                let few = std::mem::take(few);
                *self = Self::Many(Box::default());
                few.into_iter()
                    .chain([member])
                    .for_each(|member| self.push(member));
            }
            Self::Many(many) => {
                many.by_id.insert(&member.id, member.ordinal);
                many.by_seq
                    .extend((member.seq > 0).then_some((member.seq, member.ordinal)));
                many.by_arrival.insert(member.ordinal, member);
            }
        }
    }

    pub fn remove(&mut self, ordinal: Ordinal) {
        match self {
            Self::Few(few) => few.retain(|member| member.ordinal != ordinal),
            Self::Many(many) => {
                if let Some(member) = many.by_arrival.remove(&ordinal) {
                    many.by_id.remove(&member.id, ordinal);
                    many.by_seq.remove(&member.seq);
                }
                if many.by_arrival.is_empty() {
                    *self = Self::default();
                }
            }
        }
    }
}

impl Serialize for Members {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.iter()
            .collect::<SmallVec<_, MAX_LINEAR_MEMBERS>>()
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut members = Self::default();
        Vec::deserialize(deserializer)?
            .into_iter()
            .for_each(|member| members.push(member));
        Ok(members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequence_order_starts_with_unsequenced_messages_after_any_removal() {
        let mut random = fastrand::Rng::with_seed(9);
        let mut members = Members::default();
        let mut expected = Vec::new();
        for ordinal in (0..200).map(Ordinal) {
            let seq = if random.bool() { 0 } else { 1000 - ordinal.0 };
            members.push(Member {
                ordinal,
                id: ordinal.0.to_le_bytes()[..].into(),
                seq,
            });
            expected.push((seq, ordinal));
            expected.sort_unstable();
            if random.u8(..3) == 0 {
                members.remove(expected.remove(0).1);
            }
            assert!(
                members
                    .iter_by_sequence()
                    .map(|member| (member.seq, member.ordinal))
                    .eq(expected.iter().copied())
            );
            assert_eq!(
                members.get_max_sequence(),
                expected.last().map_or(0, |last| last.0)
            );
        }
    }

    #[test]
    fn few_or_many_members_agree_with_a_plain_list() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut members = Members::default();
        let mut list = Vec::new();
        for step in 0..6000 {
            let seq = random.u64(1..4 * MAX_LINEAR_MEMBERS as u64);
            let id = seq.to_le_bytes();
            let is_filling = step / 1500 % 2 == 0;
            let index = list.iter().position(|&(_, other)| other == seq);
            assert_eq!(
                members.find_by_id(&id).map(|member| member.ordinal),
                index.map(|index| list[index].0)
            );
            match index {
                Some(index) => members.remove(list.remove(index).0),
                None if is_filling => {
                    members.push(Member {
                        ordinal: Ordinal(step),
                        id: id[..].into(),
                        seq,
                    });
                    list.push((Ordinal(step), seq));
                }
                None => {}
            }
            assert!(
                members
                    .iter()
                    .map(|member| (member.ordinal, member.seq))
                    .eq(list.iter().copied())
            );
            let next = list
                .iter()
                .map(|member| member.1)
                .filter(|&other| other >= seq)
                .min();
            assert_eq!(
                members.find_next_in_sequence(seq).map(|member| member.seq),
                next
            );
        }
    }
}
