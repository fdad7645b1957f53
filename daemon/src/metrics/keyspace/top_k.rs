//! A bounded set of series: the K with the greatest weight have their own labels, and the rest are merged into one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// Every label of the shared series. No database has this number, so no name can collide with it.
pub const OTHER: &str = "(other)";

/// Whether a scrape may see the names that clients chose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NameVisibility {
    Visible,
    Hidden,
}

pub trait SeriesStats: Copy + Default {
    const LABELS: &[&str];

    fn get_weight(&self) -> u64;

    fn merge(&mut self, other: &Self);
}

pub struct TopK<F> {
    max_named_count: usize,
    /// The earlier insertion wins a tie, so that the named set is stable from one scan to the next.
    named: BTreeMap<(Reverse<u64>, u64), (Vec<String>, F)>,
    other: Option<F>,
    all: F,
    /// Like `all`, but its counters continue from the previous scan.
    total: F,
    count: u64,
}

impl<F: SeriesStats> TopK<F> {
    pub(super) fn new(max_named_count: usize) -> Self {
        Self {
            max_named_count,
            named: BTreeMap::new(),
            other: None,
            all: F::default(),
            total: F::default(),
            count: 0,
        }
    }

    pub(super) fn insert(&mut self, stats: F, labels: impl FnOnce() -> Vec<String>) {
        let rank = (Reverse(stats.get_weight()), self.count);
        self.count += 1;
        self.all.merge(&stats);
        self.total.merge(&stats);
        if self.named.len() < self.max_named_count {
            self.named.insert(rank, (labels(), stats));
            return;
        }
        let mut unnamed = stats;
        if let Some(lowest) = self
            .named
            .last_entry()
            .filter(|lowest| rank < *lowest.key())
        {
            unnamed = lowest.remove().1;
            self.named.insert(rank, (labels(), stats));
        }
        self.other.get_or_insert_default().merge(&unnamed);
    }

    /// Continues `counter` of the shared series from `previous`, by the increase that no named series has.
    /// A plain sum would jump when the set of members changes, which Prometheus would report as a rate.
    pub(super) fn continue_counter(&mut self, previous: &Self, counter: fn(&mut F) -> &mut u64) {
        let get_counter = |mut stats: F| *counter(&mut stats);
        *counter(&mut self.total) = get_counter(previous.total)
            + get_counter(self.all).saturating_sub(get_counter(previous.all));
        let (Some(other), Some(previous_other)) = (&mut self.other, previous.other) else {
            return;
        };
        let previous_named: HashMap<_, _> = previous
            .named
            .values()
            .map(|(labels, it)| (labels, get_counter(*it)))
            .collect();
        let mut unnamed_count = get_counter(self.all);
        let mut previous_unnamed_count = get_counter(previous.all);
        for (labels, stats) in self.named.values() {
            if let Some(previous_count) = previous_named.get(labels) {
                unnamed_count -= get_counter(*stats);
                previous_unnamed_count = previous_unnamed_count.saturating_sub(*previous_count);
            }
        }
        *counter(other) =
            get_counter(previous_other) + unnamed_count.saturating_sub(previous_unnamed_count);
    }

    /// The number of insertions, named or not.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// If `names` are hidden, everything is in the shared series.
    pub fn list_series(&self, names: NameVisibility) -> Vec<(Vec<(&str, &str)>, &F)> {
        let shared_labels = || F::LABELS.iter().map(|&label| (label, OTHER)).collect();
        if names == NameVisibility::Hidden {
            return Vec::from_iter((self.count > 0).then(|| (shared_labels(), &self.total)));
        }
        // A key that is deleted and recreated during a scan is inserted twice.
        let named: BTreeMap<_, _> = self
            .named
            .values()
            .map(|(values, stats)| (values, stats))
            .collect();
        let named = named.into_iter().map(|(values, stats)| {
            (
                F::LABELS
                    .iter()
                    .copied()
                    .zip(values.iter().map(String::as_str))
                    .collect(),
                stats,
            )
        });
        named
            .chain(self.other.iter().map(|stats| (shared_labels(), stats)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::GroupStats;

    /// Each group is given as its name, lag and redelivery count.
    fn build_top_k(max_named_count: usize, groups: &[(&str, u64, u64)]) -> TopK<GroupStats> {
        let mut top_k = TopK::new(max_named_count);
        for &(name, lag, redelivered) in groups {
            top_k.insert(
                GroupStats {
                    lag,
                    redelivered,
                    ..GroupStats::default()
                },
                || vec![name.into()],
            );
        }
        top_k
    }

    fn list_rows(top_k: &TopK<GroupStats>) -> Vec<(&str, u64, u64)> {
        let series = top_k.list_series(NameVisibility::Visible).into_iter();
        series
            .map(|(labels, stats)| (labels[0].1, stats.lag, stats.redelivered))
            .collect()
    }

    #[test]
    fn the_top_k_are_named_and_the_rest_are_summed() {
        let groups = [("a", 1, 1), ("b", 5, 2), ("c", 9, 4), ("d", 5, 8)];
        assert_eq!(
            list_rows(&build_top_k(2, &groups)),
            [("b", 5, 2), ("c", 9, 4), (OTHER, 6, 9)]
        );
        assert_eq!(list_rows(&build_top_k(0, &groups)), [(OTHER, 20, 15)]);
        assert_eq!(list_rows(&build_top_k(4, &groups)), groups);
    }

    #[test]
    fn with_hidden_names_one_series_has_the_sum_and_its_counter_never_decreases() {
        let previous = build_top_k(2, &[("a", 1, 10), ("b", 2, 20)]);
        let mut current = build_top_k(2, &[("a", 4, 10), ("c", 5, 0)]);
        current.continue_counter(&previous, |group| &mut group.redelivered);
        let [(labels, stats)] = &current.list_series(NameVisibility::Hidden)[..] else {
            panic!("expected one series")
        };
        assert!(labels.iter().all(|(_, value)| *value == OTHER));
        assert_eq!((stats.lag, stats.redelivered), (9, 30));
    }

    #[test]
    fn a_duplicate_name_gives_one_series() {
        assert_eq!(
            list_rows(&build_top_k(2, &[("a", 1, 0), ("a", 1, 0)])),
            [("a", 1, 0)]
        );
    }

    #[test]
    fn the_shared_counter_does_not_jump_when_its_members_change() {
        let previous = build_top_k(2, &[("a", 9, 10), ("b", 8, 1000), ("c", 0, 100)]);
        let mut current = build_top_k(2, &[("a", 9, 17), ("b", 0, 1001), ("c", 8, 102)]);
        current.continue_counter(&previous, |group| &mut group.redelivered);
        assert_eq!(
            list_rows(&current),
            [("a", 9, 17), ("c", 8, 102), (OTHER, 0, 103)]
        );
    }
}
