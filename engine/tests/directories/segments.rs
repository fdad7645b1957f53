//! Many segments: how many are mapped, which of them a reader pins, and what background work reads.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use penstock_engine::{
    Direction, Durability, Engine, Entries, EntryId, Error, Options, References, Threshold,
};
use tempfile::TempDir;

use crate::contents::{self, END_MS, SetClock};
use crate::files::create_temp_directory;
use crate::sample::id;

const MAPPED_SEGMENT_LIMIT: usize = 64;

struct Fixture {
    engine: Engine,
    clock: Arc<SetClock>,
    directory: TempDir,
}

impl Fixture {
    fn open(directory: TempDir) -> Self {
        let clock = Arc::new(SetClock(END_MS.into()));
        let options = Options {
            clock: clock.clone(),
            durability: Durability::Never,
            max_mapped_segments: MAPPED_SEGMENT_LIMIT,
            ..contents::options()
        };
        Self {
            engine: Engine::open(&directory, options).unwrap(),
            clock,
            directory,
        }
    }

    /// Gives each of `keys` in turn one entry that fills a segment. Entry N has the ID `N-0`, and is in segment N.
    fn with_segments<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        let fixture = Self::open(create_temp_directory());
        for (key, number) in keys.into_iter().zip(1..) {
            let add = penstock_engine::AddOptions {
                id: penstock_engine::NewId::Exact(id(number)),
                ..Default::default()
            };
            fixture
                .engine
                .transact(key, |txn| {
                    txn.add_with(key, &add, &["field", &"v".repeat(4096)])
                })
                .unwrap();
            fixture.engine.maintain().unwrap();
        }
        fixture.engine.checkpoint().unwrap();
        fixture.run_maintenance();
        fixture
    }

    fn restart(self) -> Self {
        drop(self.engine);
        Self::open(self.directory)
    }

    fn run_maintenance(&self) {
        while self.engine.maintain().unwrap() {}
    }

    fn read_range(&self, key: &str, first: EntryId, last: EntryId) -> Entries {
        self.engine
            .transact(key, |txn| {
                txn.read_range(key, first..=last, Direction::Forward, None)
            })
            .unwrap()
    }

    /// Which of the segments 1 to `last` that commits wrote are still on disk.
    fn list_segments(&self, last: u64) -> Vec<u64> {
        (1..=last)
            .filter(|number| {
                self.directory
                    .path()
                    .join(format!("{number:010}-0.log"))
                    .exists()
            })
            .collect()
    }

    /// The maps of this process of files in the directory whose names end in `suffix`.
    fn count_maps(&self, suffix: &str) -> usize {
        let directory = self.directory.path().to_str().unwrap();
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        maps.lines()
            .filter(|line| line.contains(directory) && line.ends_with(suffix))
            .count()
    }

    fn count_descriptors(&self) -> usize {
        let targets = fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        targets
            .filter(|target| target.starts_with(&self.directory))
            .count()
    }
}

/// Reads the entries as a reactor does, with a fetch whenever one is not in memory.
fn collect_ids(mut entries: Entries) -> Vec<u64> {
    let mut ids = Vec::new();
    for _ in 0..10_000 {
        match entries.try_next().map(|row| row.map(|row| row.id.ms)) {
            Ok(Some(id)) => ids.push(id),
            Ok(None) => return ids,
            Err(Error::WouldBlock) => entries.fetch().unwrap(),
            Err(error) => panic!("{error}"),
        }
    }
    panic!("the reader makes no progress after {ids:?}");
}

fn measure_directory(directory: &Path) -> u64 {
    fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().metadata().unwrap().len())
        .sum()
}

#[test]
fn a_bounded_number_of_segments_is_open_and_mapped() {
    let fixture = Fixture::with_segments(["jobs"; 200]).restart();
    assert_eq!(
        collect_ids(fixture.read_range("jobs", EntryId::MIN, EntryId::MAX)),
        Vec::from_iter(1..=200)
    );
    fixture.run_maintenance();
    assert_eq!(fixture.count_maps(".index"), MAPPED_SEGMENT_LIMIT);
    assert!(fixture.count_maps(".log") <= MAPPED_SEGMENT_LIMIT + 2);

    let parent = create_temp_directory();
    let mut descriptor_count = 0;
    let count = |_| descriptor_count = fixture.count_descriptors().max(descriptor_count);
    penstock_engine::offline::backup(&fixture.directory, parent.path().join("backup"), count)
        .unwrap();
    assert!(descriptor_count < 16, "{descriptor_count}");
}

#[test]
fn a_search_completes_across_more_segments_without_the_key_than_can_be_mapped() {
    let fixture = Fixture::with_segments(
        (0..301).map(|index| if index % 3 == 0 { "sparse" } else { "other" }),
    );
    let deleted = Vec::from_iter((4..301).step_by(3).map(id));
    fixture
        .engine
        .transact("sparse", |txn| {
            txn.delete_entries("sparse", &deleted, References::Keep)
        })
        .unwrap();
    fixture.run_maintenance();
    assert_eq!(fixture.list_segments(301).len(), 202);
    let fixture = fixture.restart();
    assert_eq!(
        collect_ids(fixture.read_range("sparse", EntryId::MIN, EntryId::MAX)),
        [1, 301]
    );
}

#[test]
fn a_slow_reader_pins_only_the_segments_of_its_own_entries() {
    let fixture = Fixture::with_segments(["jobs", "other"].repeat(10));
    let slow_reader = fixture.read_range("jobs", id(5), id(9));
    fixture
        .engine
        .transact("other", |txn| txn.delete_key("other"))
        .unwrap();
    fixture.run_maintenance();
    assert_eq!(
        fixture.list_segments(20),
        Vec::from_iter((1..20).step_by(2))
    );
    assert!(!slow_reader.pins_removed_segments());

    fixture
        .engine
        .transact("jobs", |txn| txn.trim_stream("jobs", Threshold::MaxLen(0)))
        .unwrap();
    fixture.run_maintenance();
    assert_eq!(fixture.list_segments(20), [5, 7, 9]);
    assert!(slow_reader.pins_removed_segments());
    assert_eq!(collect_ids(slow_reader), [5, 7, 9]);
    fixture.run_maintenance();
    assert_eq!(fixture.list_segments(20), []);
}

#[test]
fn a_trim_has_only_the_segments_up_to_the_new_first_entry_read_again() {
    let fixture = Fixture::with_segments(["jobs"; 40]);
    for _ in 0..2 {
        fixture.clock.advance(10_000);
        fixture.run_maintenance();
    }
    assert_eq!(fixture.count_maps(".index"), 0);
    fixture
        .engine
        .transact("jobs", |txn| txn.trim_stream("jobs", Threshold::MaxLen(37)))
        .unwrap();
    fixture.run_maintenance();
    assert_eq!(fixture.list_segments(40), Vec::from_iter(4..=40));
    assert!(fixture.count_maps(".index") <= 1);
}

#[test]
fn a_read_error_in_the_middle_of_a_merge_sets_only_that_segment_aside() {
    let fixture = Fixture::open(create_temp_directory());
    for _ in 0..4 {
        let add_both = |txn: &mut penstock_engine::Txn<'_>| {
            txn.add("dropped", &["field", &"v".repeat(200_000)])?;
            txn.add("kept", &["field", "value"])
        };
        fixture
            .engine
            .transact(penstock_engine::Scope::Everything, add_both)
            .unwrap();
        fixture.run_maintenance();
    }
    fixture
        .engine
        .transact("dropped", |txn| txn.delete_key("dropped"))
        .unwrap();
    fixture.engine.checkpoint().unwrap();
    fixture.run_maintenance();
    // The segment is mapped by now, and reading its lost pages fails as on a bad sector.
    let second = fs::File::options()
        .write(true)
        .open(fixture.directory.path().join("0000000002-0.log"));
    second.unwrap().set_len(4096).unwrap();
    fixture.clock.advance(6000);
    fixture.run_maintenance();
    assert_eq!(fixture.list_segments(4), [2]);
}

#[test]
fn the_tracked_disk_usage_follows_the_files() {
    let fixture = Fixture::with_segments(["jobs"; 5]);
    for round in 0..30 {
        assert_eq!(
            fixture.engine.disk_usage().unwrap().used_bytes,
            measure_directory(fixture.directory.path())
        );
        fixture
            .engine
            .transact("jobs", |txn| txn.add("jobs", &["field", &"v".repeat(1500)]))
            .unwrap();
        if round % 10 == 9 {
            fixture
                .engine
                .transact("jobs", |txn| txn.trim_stream("jobs", Threshold::MaxLen(1)))
                .unwrap();
        }
        fixture.clock.advance(3000);
        fixture.run_maintenance();
    }
    assert!(fixture.engine.stats().compactions > 0);
}
