//! Reads the small text files that settings name.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

/// Several times the size of a system's bundle of certificate authorities.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Decodes the file as UTF-8, or as its byte-order mark says. Invalid bytes become U+FFFD.
pub fn read_text_file(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "the file is larger than {} MiB",
        MAX_FILE_BYTES >> 20
    );
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
