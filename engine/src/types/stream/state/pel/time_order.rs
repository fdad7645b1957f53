//! Queries on the PEL's time order, which sorts runs by [`Category`] and then by time.

use std::ops::RangeInclusive;

use super::run::Run;
use super::{Category, Pel, Pending};
use crate::id::EntryId;

/// Pending entries that differ only in their IDs.
#[derive(Clone, Copy)]
pub struct PendingRun<'a>(&'a Run);

impl<'a> PendingRun<'a> {
    pub fn first(self) -> Pending {
        self.0.get_pending(0)
    }

    pub fn iter_from(self, start: EntryId) -> impl Iterator<Item = Pending> + 'a {
        self.0.iter_from(start)
    }

    pub fn iter(self) -> impl Iterator<Item = Pending> + 'a {
        self.iter_from(EntryId::MIN)
    }

    /// When the entries were delivered or, if they are released, when they are due.
    pub fn get_time_ms(self) -> u64 {
        self.0.time_ms
    }

    /// Whether this run is claimed before `other`, in whichever categories they are.
    pub fn precedes(&self, other: &Self) -> bool {
        self.0.get_time_key() < other.0.get_time_key()
    }
}

impl Pel {
    /// The categories that hold entries, in order.
    pub fn iter_categories(&self) -> impl Iterator<Item = Category> {
        let find_next = |previous: Option<Category>| {
            let next = self
                .by_time
                .iter_from(|slot| Some(self.classifier.classify(self.run(slot))) <= previous)
                .next();
            next.map(|slot| self.classifier.classify(self.run(slot)))
        };
        std::iter::successors(find_next(None), move |&category| find_next(Some(category)))
    }

    /// The category and the time of the first run.
    #[inline]
    pub fn get_first_in_time_order(&self) -> Option<(Category, u64)> {
        let run = self.run(self.by_time.first()?);
        Some((self.classifier.classify(run), run.time_ms))
    }

    /// The runs of `category` whose time is within `times_ms`, earliest first.
    pub fn iter_runs(
        &self,
        category: Category,
        times_ms: RangeInclusive<u64>,
    ) -> impl Iterator<Item = PendingRun<'_>> {
        let get_key = |run: &Run| (self.classifier.classify(run), run.time_ms);
        let (start_ms, end_ms) = times_ms.into_inner();
        let slots = self
            .by_time
            .iter_from(move |slot| get_key(self.run(slot)) < (category, start_ms));
        slots
            .map(|slot| self.run(slot))
            .take_while(move |run| get_key(run) <= (category, end_ms))
            .map(PendingRun)
    }

    /// The earliest time of a run of `category`, from `start_ms` on.
    pub fn find_first_time_ms(&self, category: Category, start_ms: u64) -> Option<u64> {
        self.iter_runs(category, start_ms..=u64::MAX)
            .next()
            .map(PendingRun::get_time_ms)
    }

    /// The earliest delivery time among the entries that a consumer holds.
    pub fn find_oldest_delivery_ms(&self) -> Option<u64> {
        let held = self
            .iter_categories()
            .filter(|it| matches!(it, Category::ExhaustedHeld | Category::Held(_)));
        held.filter_map(|category| self.find_first_time_ms(category, 0))
            .min()
    }

    /// All runs, in the order in which they are claimed.
    pub fn iter_runs_by_time(&self) -> impl Iterator<Item = PendingRun<'_>> {
        let runs = self
            .iter_categories()
            .map(|category| self.iter_runs(category, 0..=u64::MAX));
        itertools::kmerge_by(runs, PendingRun::precedes)
    }
}
