//! What repair keeps, and what it says, for each kind of loss.

use std::assert_matches;

use penstock_engine::offline::{self, OfflineError, PossibleLoss, Report};
use penstock_engine::{Added, Engine, NewMessage, OpenError, Scope};

use crate::corruption::repair_and_list;
use crate::files::{Files, create_temp_directory};
use crate::{contents, sample};

/// The sample with a bit flipped in the frame that holds each text.
fn corrupt_copy(frames: &[(&str, &str)]) -> Files {
    let mut files = sample::files();
    for frame in frames
        .iter()
        .map(|(suffix, text)| sample::find_frame(suffix, text))
    {
        files.bytes(&frame.file)[frame.body] ^= 0x40;
    }
    files
}

fn texts<T: ToString>(findings: &[T]) -> Vec<String> {
    findings.iter().map(T::to_string).collect()
}

fn list_lines(lines: &[String], start: &str) -> Vec<String> {
    lines
        .iter()
        .filter_map(|line| line.strip_prefix(start))
        .map(String::from)
        .collect()
}

fn list_reconstructions(report: &Report) -> Vec<String> {
    report
        .possible_losses
        .iter()
        .filter(|doubt| matches!(doubt, PossibleLoss::Key(..)))
        .map(PossibleLoss::to_string)
        .collect()
}

#[test]
fn a_valid_directory_comes_through_unchanged() {
    let (report, kept) = repair_and_list(&sample::files());
    assert!(report.is_lossless() && report.damage.is_empty());
    assert_eq!(kept, sample::contents());
}

#[test]
fn lost_entries_of_sealed_segments_are_reported_exactly() {
    let texts_lost = [
        "order-01",
        "order-06",
        "order-07",
        "order-09",
        "saved-4",
        "saved-PEAR",
    ];
    let (report, kept) = repair_and_list(&corrupt_copy(&texts_lost.map(|text| (".log", text))));
    let expected = [
        "\"orders\": 1 entry before 2-0",
        "\"orders\": 2 entries between 5-0 and 8-0",
        "\"orders\": 1 entry between 8-0 and 10-0",
        "\"saved-store\": message \"pear\" of group \"cart\"",
    ];
    assert_eq!(
        (
            texts(&report.losses),
            report.damage.len(),
            report.possible_losses
        ),
        (texts(&expected), 6, vec![])
    );
    for start in ["0/orders counters", "0/orders group", "0/orders pending"] {
        assert_eq!(
            list_lines(&kept, start),
            list_lines(&sample::contents(), start)
        );
    }
}

#[test]
fn commits_after_a_corrupt_one_are_kept() {
    let (report, kept) = repair_and_list(&corrupt_copy(&[(".log", "order-14")]));
    assert_eq!(
        texts(&report.losses),
        ["\"orders\": 1 entry between 13-0 and 15-0"]
    );
    assert_matches!(report.possible_losses[..], [PossibleLoss::Log { first, last }] if last == Some(first));
    let gone: Vec<_> = sample::contents()
        .into_iter()
        .filter(|line| !kept.contains(line))
        .collect();
    assert_eq!(
        gone,
        [
            "0/orders length 16 greatest deleted 0-0",
            "0/orders entry 14-0 value order-14"
        ]
    );
}

#[test]
fn the_newest_entry_of_a_key_is_lost_with_a_doubt() {
    let (report, kept) = repair_and_list(&corrupt_copy(&[(".log", "order-16")]));
    assert_matches!(
        (&report.losses[..], &report.possible_losses[..]),
        ([], [PossibleLoss::Log { .. }])
    );
    assert_eq!(list_lines(&kept, "0/orders entry").len(), 15);
}

#[test]
fn a_key_that_has_lost_its_creation_keeps_its_entries_and_groups_under_a_made_up_name() {
    let (report, kept) = repair_and_list(&corrupt_copy(&[(".log", "\x04tail\0")]));
    let name = report
        .keys
        .iter()
        .map(|it| it.key.name.escape_ascii().to_string())
        .find(|it| it.starts_with("lost+"));
    let name = name.unwrap();
    assert_eq!(
        list_reconstructions(&report),
        [format!(
            "\"{name}\": its name is made up, since its own is lost or taken"
        )]
    );
    assert_eq!(
        list_lines(&kept, &format!("0/{name} ")),
        list_lines(&sample::contents(), "0/tail ")
    );
}

#[test]
fn a_consumer_that_has_lost_its_name_keeps_its_pending_entries() {
    // The record adds consumer 2 of the group. Giving it another number stands for its loss.
    let frame = sample::find_frame(".journal", "\x03bob");
    let mut files = sample::files();
    let at = memchr::memmem::rfind(files.bytes(&frame.file), b"\x03bob").unwrap();
    files.bytes(&frame.file)[at - 1] = 9;
    files.reseal(&frame);
    let (report, kept) = repair_and_list(&files);
    assert_eq!(
        list_reconstructions(&report),
        ["\"orders\": a consumer of group \"billing\" has lost its name"]
    );
    assert_eq!(
        list_lines(&kept, "0/orders pending")
            .iter()
            .filter(|line| line.contains("lost+found:2"))
            .count(),
        2
    );
}

#[test]
fn a_lost_acknowledgement_leaves_its_entry_pending_and_later_deliveries_in_place() {
    let mut files = sample::files();
    let frames = sample::files().frames();
    // The journal ends in the acknowledgement, a mark, the delivery and a mark.
    let frame = frames
        .iter()
        .rev()
        .filter(|frame| frame.file.ends_with(".journal"))
        .nth(3)
        .unwrap();
    files.bytes(&frame.file)[frame.body + 1] ^= 1;
    let (report, kept) = repair_and_list(&files);
    assert_matches!(
        (&report.losses[..], &report.possible_losses[..]),
        ([], [PossibleLoss::Journal { .. }])
    );
    let (same, added): (Vec<_>, Vec<_>) = kept
        .into_iter()
        .partition(|line| sample::contents().contains(line));
    assert_eq!(same, sample::contents());
    assert_matches!(&added[..], [line] if line.starts_with("0/orders pending billing 1-0 ann"));
}

#[test]
fn a_message_that_has_lost_its_record_is_kept_as_a_stray() {
    let (report, kept) = repair_and_list(&corrupt_copy(&[(
        &sample::find_frame(".log", "tail-PEAR").file,
        "\x04pear",
    )]));
    assert_eq!(
        list_reconstructions(&report),
        ["\"tail-store\": 1 of its messages lost their group, and are in \"lost+found\""]
    );
    assert!(list_lines(&kept, "0/tail-store message lost+found")[0].ends_with("tail-PEAR"));
}

#[test]
fn a_lost_message_can_be_added_again_and_versions_do_not_repeat() {
    let directory = corrupt_copy(&[(".log", "tail-PEAR")]).write();
    let parent = create_temp_directory();
    let report = offline::repair(&directory, parent.path().join("to"), drop).unwrap();
    assert_eq!(
        texts(&report.losses),
        ["\"tail-store\": message \"pear\" of group \"cart\""]
    );
    let engine = Engine::open(parent.path().join("to"), contents::options()).unwrap();
    let pear = NewMessage {
        id: Some(b"pear"),
        ..NewMessage::default()
    };
    let add = engine.transact(Scope::Everything, |txn| {
        txn.add_message("tail-store", "cart", &pear, &["again", "!"])
    });
    let (added, header) = add.unwrap();
    assert!(
        added == Added::Stored && header.size == 2 && header.version > 1 << 40,
        "{header:?}"
    );
    let cart = list_lines(
        &contents::list_engine(&engine).unwrap(),
        "0/tail-store message cart ",
    );
    assert_eq!(cart, ["apple value tail-APPLE", "pear again !"]);
}

#[test]
fn without_a_manifest_everything_is_kept_with_a_doubt() {
    let mut files = sample::files();
    files.0.remove("manifest");
    let (report, kept) = repair_and_list(&files);
    assert_eq!(
        (report.losses, report.possible_losses),
        (vec![], vec![PossibleLoss::Manifest])
    );
    assert_eq!(kept, sample::contents());
}

#[test]
fn without_a_checkpoint_every_entry_and_message_is_kept() {
    for lost in [&[".checkpoint"][..], &[".checkpoint", "manifest"]] {
        let mut files = sample::files();
        files
            .0
            .retain(|file, _| !lost.iter().any(|suffix| file.ends_with(suffix)));
        let (report, kept) = repair_and_list(&files);
        let whole = sample::contents();
        assert!(
            report.possible_losses.contains(&PossibleLoss::Checkpoint) && report.losses.is_empty(),
            "{report:?}"
        );
        // Only the name of the key whose first segment was compacted is lost.
        let kept: Vec<_> = kept
            .iter()
            .map(|line| line.replace("lost+found:1 ", "orders "))
            .collect();
        let is_wanted = |line: &&String| {
            [" entry ", " message ", "0/tail"]
                .iter()
                .any(|word| line.contains(word))
        };
        assert_eq!(
            Vec::from_iter(kept.iter().filter(is_wanted)),
            Vec::from_iter(whole.iter().filter(is_wanted))
        );
    }
}

#[test]
fn a_corrupt_frame_of_a_checkpoint_costs_only_the_state_of_its_own_keys() {
    let directory = create_temp_directory();
    let engine = Engine::open(&directory, contents::options()).unwrap();
    let keys: Vec<_> = (0..150).map(|n| format!("{n:01000}")).collect();
    engine
        .transact(Scope::Everything, |txn| {
            keys.iter()
                .try_for_each(|key| txn.add(key, &["f", "v"]).map(drop))
        })
        .unwrap();
    engine.checkpoint().unwrap();
    let whole = contents::list_engine(&engine).unwrap();
    drop(engine);

    let mut files = Files::read(&directory);
    let frames: Vec<_> = files
        .frames()
        .into_iter()
        .filter(|frame| frame.file.ends_with(".checkpoint"))
        .collect();
    files.bytes(&frames[0].file)[frames[0].body + 50] ^= 1;
    let (report, kept) = repair_and_list(&files);
    assert!(
        frames.len() > 50 && (1..=3).contains(&list_reconstructions(&report).len()),
        "{}",
        list_reconstructions(&report).len()
    );
    assert!(kept == whole);
}

#[test]
fn a_torn_tail_is_cut_where_recovery_cuts_it() {
    // A crash lost the last commit's part in the journal, and the seal that would have named it as synced.
    let mut files = sample::files();
    let frames = sample::files().frames();
    for (suffix, count) in [(".log", 1), (".journal", 2)] {
        let first = frames
            .iter()
            .rev()
            .filter(|frame| frame.file.ends_with(suffix))
            .nth(count - 1)
            .unwrap();
        files.bytes(&first.file).truncate(first.at.start);
    }
    let (report, kept) = repair_and_list(&files);
    let torn = sample::find_frame(".log", "order-16");
    assert!(
        report.is_servable() && report.damage.is_empty(),
        "{report:?}"
    );
    assert_eq!(
        Vec::from_iter(report.torn.iter().map(|torn| torn.offset as usize)),
        [torn.at.start]
    );
    assert_eq!(list_lines(&kept, "0/orders entry").len(), 15);
    assert_eq!(kept, contents::list_directory(files.write()).unwrap());
}

#[test]
fn a_source_in_use_or_without_data_and_a_destination_in_the_way_are_refused() {
    let directory = sample::files().write();
    let parent = create_temp_directory();
    let to = parent.path().join("to");
    assert_matches!(
        offline::repair(&parent, &to, drop),
        Err(OfflineError::NoData(_))
    );
    assert_matches!(
        offline::repair(&directory, &parent, drop),
        Err(OfflineError::Exists(_))
    );
    assert_matches!(
        offline::repair(&directory, directory.path().join("to"), drop),
        Err(OfflineError::Inside(_))
    );
    let _engine = Engine::open(&directory, contents::options()).unwrap();
    assert_matches!(
        offline::repair(&directory, &to, drop),
        Err(OfflineError::DataDirectory(OpenError::InUse(_)))
    );
    assert_matches!(
        offline::check(&directory, drop),
        Err(OfflineError::DataDirectory(OpenError::InUse(_)))
    );
    assert!(Files::read(&parent).0.is_empty());
}
