//! Ordinals number a key's entries from 0, so that length and trimming are arithmetic on a set of them.

use std::ops::{Add, Range, Sub};

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Ordinal(pub u64);

impl Add<u64> for Ordinal {
    type Output = Self;

    fn add(self, count: u64) -> Self {
        Self(self.0.saturating_add(count))
    }
}

impl Sub for Ordinal {
    type Output = u64;

    fn sub(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A set of ordinals: an unbroken range, and below it whatever deletions in the middle have left.
///
/// It stores survivors, not deletions, so it shrinks back to two numbers once they are gone.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ordinals {
    scattered: Option<Box<RoaringTreemap>>,
    dense: Range<u64>,
    len: u64,
}

impl Ordinals {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether a set that was read from a file agrees with itself. All arithmetic here relies on that.
    pub fn is_coherent(&self) -> bool {
        let (count, max) = self
            .scattered
            .as_ref()
            .map_or((0, None), |set| (set.len(), set.max()));
        let dense = self.dense.end.checked_sub(self.dense.start);
        max < Some(self.dense.start) && dense.map(|dense| dense + count) == Some(self.len)
    }

    /// For a [`slice`](Self::slice): true implies that the sliced set has every ordinal from the slice's end to its
    /// own.
    pub fn has_dense_members(&self) -> bool {
        !self.dense.is_empty()
    }

    /// The ordinal that the next entry gets.
    pub fn end(&self) -> Ordinal {
        Ordinal(self.dense.end)
    }

    pub fn push(&mut self) {
        self.dense.end += 1;
        self.len += 1;
    }

    /// Adds all ordinals from the end up to `end`.
    pub fn grow_to(&mut self, end: Ordinal) {
        let count = end - self.end();
        self.dense.end += count;
        self.len += count;
    }

    pub fn contains(&self, Ordinal(ordinal): Ordinal) -> bool {
        self.dense.contains(&ordinal)
            || self
                .scattered
                .as_ref()
                .is_some_and(|set| set.contains(ordinal))
    }

    pub fn first(&self) -> Option<Ordinal> {
        self.scattered
            .as_deref()
            .and_then(RoaringTreemap::min)
            .or(self.dense.clone().next())
            .map(Ordinal)
    }

    pub fn last(&self) -> Option<Ordinal> {
        self.dense
            .clone()
            .next_back()
            .or_else(|| self.scattered.as_deref()?.max())
            .map(Ordinal)
    }

    /// The member that has `rank` members below it, or the end if there is none.
    pub fn select(&self, rank: u64) -> Ordinal {
        let scattered = self.len - (self.dense.end - self.dense.start);
        match rank.checked_sub(scattered) {
            Some(rank) => (Ordinal(self.dense.start) + rank).min(self.end()),
            None => self
                .scattered
                .as_ref()
                .and_then(|set| set.select(rank))
                .map_or(self.end(), Ordinal),
        }
    }

    /// How many members are below `ordinal`.
    pub fn rank(&self, ordinal: Ordinal) -> u64 {
        self.count(Ordinal(0)..ordinal)
    }

    pub fn count(&self, range: Range<Ordinal>) -> u64 {
        let (low, dense) = self.split(range);
        let scattered = match &self.scattered {
            Some(_) if low == (0..self.dense.start) => {
                self.len - (self.dense.end - self.dense.start)
            }
            Some(set) if !low.is_empty() => set.range_cardinality(low),
            _ => 0,
        };
        scattered + (dense.end - dense.start)
    }

    /// The members from `start` on.
    pub fn iter_from(&self, start: Ordinal) -> impl Iterator<Item = Ordinal> {
        let (low, dense) = self.split(start..self.end());
        let scattered = self
            .scattered
            .as_ref()
            .filter(|_| !low.is_empty())
            .map(|set| {
                let mut members = set.iter();
                members.advance_to(low.start);
                members
            });
        scattered.into_iter().flatten().chain(dense).map(Ordinal)
    }

    /// A copy of the members within `range`.
    pub fn slice(&self, range: Range<Ordinal>) -> Self {
        let (low, dense) = self.split(range);
        let scattered = self
            .scattered
            .as_deref()
            .filter(|_| !low.is_empty())
            .map(|set| {
                let mut within = RoaringTreemap::new();
                within.insert_range(low.start.max(set.min().unwrap_or(0))..low.end);
                Box::new(within & set)
            });
        let len = scattered.as_ref().map_or(0, |set| set.len()) + (dense.end - dense.start);
        Self {
            scattered,
            dense,
            len,
        }
    }

    pub fn remove(&mut self, range: Range<Ordinal>) {
        let (low, dense) = self.split(range);
        if let Some(set) = &mut self.scattered {
            self.len -= match low.end - low.start {
                0 => 0,
                1 => set.remove(low.start).into(),
                _ => set.remove_range(low),
            };
        }
        if !dense.is_empty() {
            if self.dense.start < dense.start {
                self.scattered
                    .get_or_insert_default()
                    .insert_range(self.dense.start..dense.start);
            }
            self.dense.start = dense.end;
            self.len -= dense.end - dense.start;
        }
        if self.len == self.dense.end - self.dense.start {
            self.scattered = None;
        }
    }

    /// The parts of `range` below and within the dense range. Neither is reversed.
    fn split(&self, range: Range<Ordinal>) -> (Range<u64>, Range<u64>) {
        let start = range.start.0;
        let end = range.end.0.max(range.start.0);
        let within = |ordinal: u64| ordinal.max(self.dense.start).min(self.dense.end);
        (
            start.min(self.dense.start)..end.min(self.dense.start),
            within(start)..within(end),
        )
    }
}

/// The members of a set, from either end.
pub struct Members {
    scattered: Option<Box<roaring::treemap::IntoIter>>,
    dense: Range<u64>,
}

impl IntoIterator for Ordinals {
    type Item = Ordinal;
    type IntoIter = Members;

    fn into_iter(self) -> Members {
        Members {
            scattered: self.scattered.map(|set| Box::new(set.into_iter())),
            dense: self.dense,
        }
    }
}

impl Iterator for Members {
    type Item = Ordinal;

    #[inline]
    fn next(&mut self) -> Option<Ordinal> {
        self.scattered
            .as_mut()
            .and_then(Iterator::next)
            .or_else(|| self.dense.next())
            .map(Ordinal)
    }
}

impl DoubleEndedIterator for Members {
    fn next_back(&mut self) -> Option<Ordinal> {
        self.dense
            .next_back()
            .or_else(|| self.scattered.as_mut()?.next_back())
            .map(Ordinal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_set_agrees_with_a_plain_list() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut set = Ordinals::default();
        let mut list = Vec::new();
        for _ in 0..3000 {
            for _ in 0..random.u32(..4) {
                list.push(set.end());
                set.push();
            }
            let start = Ordinal(random.u64(..set.end().0 + 3));
            let range = start
                ..start
                    + if random.u32(..50) == 0 {
                        500
                    } else {
                        random.u64(..4)
                    };
            let within: Vec<_> = list
                .iter()
                .copied()
                .filter(|ordinal| range.contains(ordinal))
                .collect();
            assert_eq!(set.count(range.clone()), within.len() as u64);
            assert!(
                set.slice(range.clone())
                    .into_iter()
                    .rev()
                    .eq(within.into_iter().rev())
            );
            set.remove(range.clone());
            list.retain(|ordinal| !range.contains(ordinal));

            let rank = list.partition_point(|&ordinal| ordinal < start);
            assert_eq!(
                (set.len(), set.rank(start)),
                (list.len() as u64, rank as u64)
            );
            assert_eq!(
                (set.first(), set.last()),
                (list.first().copied(), list.last().copied())
            );
            assert_eq!(
                set.select(rank as u64),
                list.get(rank).copied().unwrap_or(set.end())
            );
            assert!(
                set.iter_from(start)
                    .take(5)
                    .eq(list[rank..].iter().copied().take(5))
            );
        }
    }
}
