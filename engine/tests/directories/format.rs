//! Directories of this format always open, and those of another never do.

use std::assert_matches;
use std::fs;
use std::path::Path;

use penstock_engine::offline::{self, Contents, OfflineError, Progress, Step};
use penstock_engine::{Engine, OpenError};

use crate::files::{Files, create_temp_directory};
use crate::{contents, sample};

#[test]
fn the_sample_opens_whole() {
    let directory = sample::files().write();
    for _ in 0..2 {
        assert_eq!(
            contents::list_directory(&directory).unwrap(),
            sample::contents()
        );
    }
}

#[test]
fn the_first_start_upgrades_the_manifest_and_rewrites_no_sealed_file() {
    let before = sample::files();
    let directory = before.write();
    let engine = Engine::open(&directory, contents::options()).unwrap();
    let after = Files::read(&directory);
    drop(engine);
    assert_eq!((before.0["manifest"][8], after.0["manifest"][8]), (1, 2));
    for name in [
        "0000000001-2.log",
        "0000000001-2.index",
        "0000000002-0.log",
        "0000000004.checkpoint",
    ] {
        assert_eq!(after.0[name], before.0[name], "{name}");
    }
    let report = offline::check(&directory, drop).unwrap();
    assert!(
        report.is_servable() && report.damage.is_empty(),
        "{report:?}"
    );
    assert_eq!(
        crate::corruption::repair_and_list(&Files::read(&directory)).1,
        sample::contents()
    );
}

#[test]
fn the_same_history_still_gives_the_same_contents() {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sample");
    if directory.exists() {
        fs::remove_dir_all(&directory).unwrap();
    }
    sample::generate(&directory).unwrap();
    let contents = contents::list_directory(Files::read(&directory).write()).unwrap();
    fs::write(directory.with_extension("txt"), contents.join("\n") + "\n").unwrap();
    assert_eq!(contents, sample::contents());
}

#[test]
fn the_checksums_are_those_of_the_manual() {
    let mut files = sample::files();
    for frame in files.frames() {
        files.bytes(&frame.file)[frame.at.start..][..4].fill(0);
        files.reseal(&frame);
        files.reseal_header(&frame.file);
    }
    assert!(files.frames().len() > 100);
    assert_eq!(files, sample::files());
}

#[test]
fn check_shows_what_the_sample_holds_and_writes_nothing() {
    let directory = sample::files().write();
    let mut seen = Vec::<Progress>::new();
    let report = offline::check(&directory, |progress| seen.push(progress)).unwrap();
    assert!(
        report.is_servable() && report.damage.is_empty() && report.torn.is_empty(),
        "{report:?}"
    );
    let of = |name: &str| {
        report
            .keys
            .iter()
            .find(|it| *it.key.name == *name.as_bytes())
            .unwrap()
            .contents
    };
    assert_eq!(
        of("orders"),
        Contents::Stream {
            entries: 16,
            last_id: sample::id(16),
            groups: 1,
            pending: 5
        }
    );
    assert_eq!(
        of("tail-store"),
        Contents::Store {
            groups: 3,
            messages: 4
        }
    );
    assert_eq!(
        report.keys.len(),
        sample::contents()
            .iter()
            .filter(|line| line.contains(" expires "))
            .count()
    );
    assert_eq!(Files::read(&directory), sample::files());

    let last = seen.last().unwrap();
    assert!(
        last.step == Step::Entries && last.done == last.total && last.total > 0,
        "{last:?}"
    );
}

#[test]
fn an_unknown_version_is_refused_and_left_alone() {
    let mut files = sample::files();
    files.bytes("manifest")[8] = 3;
    files.reseal_header("manifest");
    let directory = files.write();
    let parent = create_temp_directory();
    let to = parent.path().join("to");
    let errors = [
        contents::list_directory(&directory).unwrap_err().into(),
        offline::check(&directory, drop).unwrap_err(),
        offline::repair(&directory, &to, drop).unwrap_err(),
        offline::backup(&directory, &to, drop).unwrap_err(),
    ];
    for error in errors {
        assert_matches!(
            error,
            OfflineError::DataDirectory(OpenError::UnknownVersion { version: 3, .. })
        );
    }
    assert_eq!(Files::read(&directory), files);
    assert!(Files::read(&parent).0.is_empty());
}
