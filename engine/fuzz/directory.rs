//! Edits the sample directory, and has every reader read it. From `engine/`: `cargo fuzz run --sanitizer none directory`.
#![no_main]

#[path = "../tests/directories/contents.rs"]
mod contents;
#[path = "../tests/directories/files.rs"]
mod files;
#[path = "../tests/directories/readers.rs"]
mod readers;

use std::sync::LazyLock;

use files::Files;

static SAMPLE: LazyLock<Files> = LazyLock::new(|| {
    Files::read(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/directories/format-1"
    ))
});

libfuzzer_sys::fuzz_target!(|edits: &[u8]| readers::run_all_readers(&SAMPLE, edits));
