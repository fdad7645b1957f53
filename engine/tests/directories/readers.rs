//! The body of both fuzzers: any bytes are a list of edits to a directory, which every reader then has to survive.

use penstock_engine::offline;

use crate::contents;
use crate::files::{Files, HEADER, create_temp_directory};

/// Each six bytes of `edits` are one edit: its kind, a frame, a place in that frame, and a value.
pub fn run_all_readers(sound: &Files, edits: &[u8]) {
    let mut files = sound.clone();
    let frames = sound.frames();
    let mut cuts = Vec::new();
    let names: Vec<_> = sound.0.keys().collect();
    for &[kind, a, b, c, d, value] in edits.as_chunks().0 {
        let index = usize::from(u16::from_le_bytes([a, b]));
        let place = usize::from(u16::from_le_bytes([c, d]));
        // Going by file first gives the checkpoint and the manifest their share.
        let file = names[index % names.len()];
        let within: Vec<_> = frames.iter().filter(|frame| frame.file == *file).collect();
        let bytes = files.bytes(file);
        match (
            kind % 16,
            within.get(index / names.len() % within.len().max(1)),
        ) {
            (0, _) => cuts.push((file, place % bytes.len())),
            (1, _) => bytes
                .iter_mut()
                .skip(place % sound.0[file].len())
                .take(value.into())
                .for_each(|it| *it = kind),
            (2, _) | (_, None) => {
                bytes[place % HEADER] = value;
                files.reseal_header(file);
            }
            // With its checksum made valid again, the edit reaches the decoders.
            (kind, Some(frame)) => {
                let byte = &mut bytes[frame.body + place % (frame.at.end - frame.body)];
                *byte = if kind < 9 {
                    *byte ^ 1 << (value % 8)
                } else {
                    value
                };
                files.reseal(frame);
            }
        }
    }
    cuts.into_iter()
        .for_each(|(file, len)| files.bytes(file).truncate(len));

    let directory = files.write();
    let parent = create_temp_directory();
    let repaired = parent.path().join("repaired");
    let copy = parent.path().join("copy");
    // The one thing that stops a check or a repair is an unknown version.
    let Ok(report) = offline::check(&directory, drop) else {
        return assert!(contents::list_directory(&directory).is_err());
    };
    offline::repair(&directory, &repaired, drop).unwrap();
    contents::list_directory(&repaired).unwrap();
    let backup = offline::backup(&directory, copy, drop);
    let served = contents::list_directory(&directory);
    if report.damage.is_empty() && report.is_servable() {
        assert!(
            backup.is_ok() && served.is_ok(),
            "check found nothing, but: {backup:?}, {:?}",
            served.err()
        );
    }
}
