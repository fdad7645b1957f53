//! Damage of every kind, in every file: it is named, it is never served, and repair accounts for it.

use std::path::Path;

use penstock_engine::offline::{self, Loss, Report};
use penstock_engine::{EntryId, Error, OpenError};

use crate::files::{Files, HEADER, create_temp_directory};
use crate::{contents, sample};

/// Repairs a directory, and returns the report and what the new directory holds.
pub fn repair_and_list(files: &Files) -> (Report, Vec<String>) {
    let directory = files.write();
    let parent = create_temp_directory();
    let to = parent.path().join("to");
    let foreseen = offline::check(&directory, drop).unwrap();
    let report = offline::repair(&directory, &to, drop).unwrap();
    assert_eq!(report, foreseen);
    assert!(Files::read(&directory) == *files, "the source has changed");
    let after = offline::check(&to, drop).unwrap();
    assert!(after.is_servable() && after.damage.is_empty(), "{after:?}");
    assert_eq!(after.keys, report.keys);
    (report, contents::list_directory(to).unwrap())
}

/// The places that a report names, corrupt or torn.
fn list_locations(report: &Report) -> Vec<(&str, usize)> {
    let torn = report.torn.iter().map(|torn| (&torn.file, torn.offset));
    let list_locations = report
        .damage
        .iter()
        .map(|it| (&it.place.file, it.place.offset))
        .chain(torn);
    list_locations
        .map(|(file, offset)| (get_file_name(file), offset as usize))
        .collect()
}

fn get_file_name(file: &Path) -> &str {
    file.file_name().unwrap().to_str().unwrap()
}

fn is_covered_by(loss: &Loss, words: &[&str]) -> bool {
    let (Loss::Entries { key, .. } | Loss::Message { key, .. } | Loss::Messages { key, .. }) = loss
    else {
        return false;
    };
    words[0] == format!("{}/{}", key.db, key.name.escape_ascii())
        && match (loss, words[1]) {
            (Loss::Entries { after, before, .. }, "entry") => {
                let (ms, seq) = words[2].split_once('-').unwrap();
                let id = EntryId::new(ms.parse().unwrap(), seq.parse().unwrap());
                *after < Some(id) && before.is_none_or(|before| id < before)
            }
            (Loss::Message { group, id, .. }, "message") => {
                **group == *words[2].as_bytes() && **id == *words[3].as_bytes()
            }
            _ => false,
        }
}

/// What must hold whatever the corruption to `file`. Returns the report.
fn assert_accounted_for(files: &Files, file: &str) -> Report {
    let (report, kept) = repair_and_list(files);
    let whole = sample::contents();
    match contents::list_directory(files.write()) {
        Ok(served) => assert_eq!(served, whole, "{report:?}"),
        Err(OpenError::Failed(Error::Corrupt(damage))) => {
            assert!(
                get_file_name(&damage.file) == file && !report.is_servable(),
                "{damage}, but {report:?}"
            );
        }
        Err(error) => panic!("{error}"),
    }
    let words = |line: &String| Vec::from_iter(line.split(' ').map(String::from));
    for line in kept
        .iter()
        .map(words)
        .filter(|it| it[1] == "message" && it[2] != "lost+found")
    {
        assert!(
            line[5].ends_with(&line[3].to_uppercase()),
            "a message has the fields of another: {line:?}"
        );
    }
    if report.is_lossless() {
        assert_eq!(kept, whole, "{report:?}");
    } else if report.possible_losses.is_empty() {
        let is_lost = |line: &String| {
            report
                .losses
                .iter()
                .any(|it| is_covered_by(it, &Vec::from_iter(line.split(' '))))
        };
        let count = |loss: &Loss| {
            if let Loss::Entries { count, .. } = loss {
                *count as usize
            } else {
                1
            }
        };
        assert_eq!(
            whole.iter().filter(|line| is_lost(line)).count(),
            report.losses.iter().map(count).sum()
        );
        let is_not_length = |line: &&String| !line.contains(" length ");
        let expected = whole
            .iter()
            .filter(is_not_length)
            .filter(|line| !is_lost(line));
        assert_eq!(
            Vec::from_iter(kept.iter().filter(is_not_length)),
            Vec::from_iter(expected)
        );
    }
    report
}

/// Flips a bit, chosen by a seed, in each frame of the files whose names end in one of `suffixes`.
fn flip_each_frame(suffixes: &[&str]) {
    let mut random = fastrand::Rng::with_seed(1);
    let frames = sample::files().frames();
    for frame in frames
        .iter()
        .filter(|frame| suffixes.iter().any(|suffix| frame.file.ends_with(suffix)))
    {
        let mut files = sample::files();
        files.bytes(&frame.file)[random.usize(frame.at.clone())] ^= 1 << random.u8(..8);
        println!("{frame:?}");
        let report = assert_accounted_for(&files, &frame.file);
        assert_eq!(list_locations(&report), [(&*frame.file, frame.at.start)]);
    }
}

#[test]
fn a_flipped_bit_in_any_frame_of_the_log_is_named_and_accounted_for() {
    flip_each_frame(&[".log"]);
}

#[test]
fn a_flipped_bit_in_any_other_frame_is_named_and_accounted_for() {
    flip_each_frame(&[".journal", ".checkpoint", ".index", "manifest"]);
}

#[test]
fn a_flipped_bit_in_any_header_is_named_and_costs_nothing() {
    for file in sample::files().0.keys() {
        // The magic, the version, the salt and the checksum.
        for offset in [3, 8, 11, 16] {
            let mut files = sample::files();
            files.bytes(file)[offset] ^= 2;
            let report = assert_accounted_for(&files, file);
            assert_eq!(list_locations(&report), [(&**file, 0)]);
            assert!(report.is_lossless(), "{file} at {offset}: {report:?}");
        }
    }
}

#[test]
fn a_flipped_bit_in_unused_space_is_named_and_costs_nothing() {
    let sample = sample::files();
    for file in sample.0.keys() {
        let mut files = sample.clone();
        let end = sample
            .frames()
            .iter()
            .rfind(|frame| frame.file == *file)
            .map_or(HEADER, |frame| frame.at.end);
        files.bytes(file).resize(end + 100, 0);
        files.bytes(file)[end + 50] = 4;
        let report = offline::check(files.write(), drop).unwrap();
        assert_eq!(list_locations(&report), [(&**file, end)]);
        assert!(repair_and_list(&files).1 == sample::contents(), "{file}");
    }
}

#[test]
fn a_missing_file_is_named_and_accounted_for() {
    let frames = sample::files().frames();
    for file in sample::files()
        .0
        .keys()
        .filter(|&file| frames.iter().any(|frame| frame.file == *file))
    {
        let mut files = sample::files();
        files.0.remove(file);
        let report = assert_accounted_for(&files, file);
        assert_eq!(list_locations(&report), [(&**file, 0)], "{report:?}");
    }
}

#[test]
fn a_truncated_file_is_named_and_accounted_for() {
    let frames = sample::files().frames();
    for frames in frames.chunk_by(|a, b| a.file == b.file) {
        let file = &frames[0].file;
        let middle = &frames[frames.len() / 2].at;
        for len in [0, HEADER, middle.start, middle.start + 5] {
            let mut files = sample::files();
            files.bytes(file).truncate(len);
            println!("{file} cut to {len}");
            let report = assert_accounted_for(&files, file);
            assert!(
                !report.damage.is_empty() && list_locations(&report).iter().all(|it| it.0 == file),
                "{report:?}"
            );
        }
    }
}

#[test]
fn frames_are_salvaged_after_the_header_and_the_first_of_them_are_wiped() {
    let frame = sample::find_frame(".log", "order-03");
    let mut files = sample::files();
    files.bytes(&frame.file)[..frame.at.start].fill(0);
    let report = assert_accounted_for(&files, &frame.file);
    assert_eq!(
        report
            .losses
            .iter()
            .map(Loss::to_string)
            .collect::<Vec<_>>(),
        ["\"orders\": 2 entries before 3-0"]
    );
}

#[test]
fn a_file_copied_over_another_is_not_believed() {
    let [from, to] = ["order-01", "order-07"].map(|text| sample::find_frame(".log", text).file);
    let mut files = sample::files();
    *files.bytes(&to) = files.0[&from].clone();
    assert!(list_locations(&assert_accounted_for(&files, &to)).contains(&(&to, 0)));
}

#[test]
fn a_corrupt_or_missing_index_is_rebuilt() {
    let mut files = sample::files();
    let indexes: Vec<_> = files
        .0
        .keys()
        .filter(|file| file.ends_with(".index"))
        .cloned()
        .collect();
    files.bytes(&indexes[0])[HEADER + 9] ^= 1;
    files.0.remove(&indexes[1]);
    let directory = files.write();
    let report = offline::check(&directory, drop).unwrap();
    assert!(
        report.is_servable() && report.damage.len() == 2,
        "{report:?}"
    );
    assert_eq!(
        contents::list_directory(&directory).unwrap(),
        sample::contents()
    );
    assert_eq!(offline::check(&directory, drop).unwrap().damage, []);
}

#[test]
fn an_index_that_passes_its_checksums_is_still_compared_with_its_segment() {
    let mut files = sample::files();
    let offsets = files
        .frames()
        .into_iter()
        .filter(|frame| frame.file.ends_with(".index"))
        .nth(1)
        .unwrap();
    files.bytes(&offsets.file)[offsets.body + 1] ^= 1;
    files.reseal(&offsets);
    let (report, kept) = repair_and_list(&files);
    assert_eq!(
        (list_locations(&report), report.is_servable()),
        (vec![(&*offsets.file, offsets.at.start)], false)
    );
    assert_eq!(kept, sample::contents());
}
