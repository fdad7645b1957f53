//! The statistics that need a scan of every key: the backlog of each consumer group, and the contents of each message
//! store. The manual and the metrics' names call one scan a survey.

mod collector;
mod label;
mod series_stats;
mod top_k;

use std::time::{Duration, Instant};

use penstock_engine::{Engine, Error, Key, Kind, Name, Scope};

pub use collector::KeyspaceCollector;
pub use series_stats::{GroupStats, StoreStats};
pub use top_k::{NameVisibility, OTHER, SeriesStats, TopK};

use self::label::format_label;
use crate::config::DATABASE_COUNT;

/// Keys listed per transaction. Creating or deleting a key waits for at most one such transaction.
const PAGE_KEYS: usize = 128;
/// Consumer groups read in one hold of their stream's lock.
const PAGE_GROUPS: usize = 256;

pub struct KeyspaceStats {
    pub start_time: Instant,
    pub duration: Duration,
    pub stream_count: u64,
    /// Streams that have a retention limit, and are not trimmed because they have no group.
    pub suspended_retention_count: u64,
    /// Keys that were skipped because of a read error.
    pub unreadable_key_count: u64,
    pub groups: TopK<GroupStats>,
    pub stores: TopK<StoreStats>,
}

impl KeyspaceStats {
    /// Visits every key with that key alone locked, and calls `pause` with no lock held after each page of keys or
    /// of groups.
    fn collect(engine: &Engine, max_named_count: usize, mut pause: impl FnMut()) -> Self {
        let mut stats = Self {
            start_time: Instant::now(),
            duration: Duration::ZERO,
            stream_count: 0,
            suspended_retention_count: 0,
            unreadable_key_count: 0,
            groups: TopK::new(max_named_count),
            stores: TopK::new(max_named_count),
        };
        // A statistic acknowledges no write, so none of these reads waits for its commit.
        for db in (0..DATABASE_COUNT).filter(|&db| {
            engine
                .stage(Scope::Keys(&[]), |txn| txn.count_keys(db))
                .value
                .keys
                > 0
        }) {
            let mut cursor = Some(0);
            while let Some(start_cursor) = cursor {
                let mut page = Vec::new();
                let scan = engine.stage(Scope::Keys(&[]), |txn| {
                    txn.scan_keys(db, start_cursor, PAGE_KEYS, |name, kind| {
                        page.push((name.to_vec(), kind))
                    })
                });
                cursor = stats.check_read(scan.value).filter(|&next| next != 0);
                for (name, kind) in &page {
                    let key = Key { db, name };
                    match kind {
                        Kind::Stream => stats.visit_stream(engine, key, &mut pause),
                        Kind::Store => stats.visit_store(engine, key),
                        _ => {}
                    }
                }
                pause();
            }
        }
        stats.duration = stats.start_time.elapsed();
        stats
    }

    fn visit_stream(&mut self, engine: &Engine, key: Key<'_>, pause: &mut impl FnMut()) {
        let mut last_group: Option<Name> = None;
        loop {
            let read = engine.stage(key, |txn| {
                let backlogs = txn.list_backlogs(key, last_group.as_deref(), PAGE_GROUPS)?;
                Ok((backlogs, txn.is_retention_suspended(key)?, txn.now_ms()))
            });
            let Some((backlogs, is_retention_suspended, now_ms)) = self.check_read(read.value)
            else {
                return;
            };
            if last_group.is_none() {
                self.stream_count += 1;
                self.suspended_retention_count += u64::from(is_retention_suspended);
            }
            for backlog in &backlogs {
                let labels = || {
                    vec![
                        key.db.to_string(),
                        format_label(key.name),
                        format_label(&backlog.group),
                    ]
                };
                self.groups
                    .insert(GroupStats::from_backlog(backlog, now_ms), labels);
            }
            let Some(last_of_full_page) = backlogs.get(PAGE_GROUPS - 1) else {
                return;
            };
            last_group = Some(last_of_full_page.group.clone());
            pause();
        }
    }

    fn visit_store(&mut self, engine: &Engine, key: Key<'_>) {
        if let Some(info) = self.check_read(engine.stage(key, |txn| txn.get_store_info(key)).value)
        {
            self.stores.insert(StoreStats(info), || {
                vec![key.db.to_string(), format_label(key.name)]
            });
        }
    }

    /// Counts a failed read. A request error is not one: the key was deleted or replaced since it was listed.
    fn check_read<T>(&mut self, read: Result<T, Error>) -> Option<T> {
        self.unreadable_key_count += u64::from(!matches!(read, Ok(_) | Err(Error::Refused(_))));
        read.ok()
    }
}

#[cfg(test)]
mod tests {
    use penstock_engine::{Durability, NewGroup, Options};

    use super::*;

    #[test]
    fn a_stream_with_many_groups_is_unlocked_after_each_page_and_each_group_is_counted_once() {
        let directory = tempfile::tempdir().unwrap();
        let options = Options {
            durability: Durability::Never,
            segment_bytes: 1 << 20,
            ..Options::default()
        };
        let engine = Engine::open(&directory, options).unwrap();
        let group_count = 4 * PAGE_GROUPS as u64;
        for index in 0..group_count {
            engine
                .stage("s", |txn| {
                    txn.create_group("s", index.to_string(), NewGroup::default())
                })
                .value
                .unwrap();
        }
        // Each pause adds an entry, which only the groups of later pages see.
        let add_entry = || {
            engine
                .stage("s", |txn| txn.add("s", &["f", "v"]))
                .value
                .unwrap();
        };
        let stats = KeyspaceStats::collect(&engine, 0, add_entry);
        assert_eq!((stats.stream_count, stats.groups.count()), (1, group_count));
        let total_lag = stats.groups.list_series(NameVisibility::Hidden)[0].1.lag;
        assert_eq!(total_lag, (1 + 2 + 3) * PAGE_GROUPS as u64);
    }
}
