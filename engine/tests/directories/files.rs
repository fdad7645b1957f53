//! A directory's files in memory, taken apart as `docs/format.md` says, without the engine's help.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use tempfile::TempDir;

pub const HEADER: usize = 18;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Files(pub BTreeMap<String, Vec<u8>>);

#[derive(Debug, Clone)]
pub struct Frame {
    pub file: String,
    pub at: Range<usize>,
    /// Where its tag is.
    pub body: usize,
}

/// A directory in memory. These tests make thousands of syncs, and none depends on one.
pub fn create_temp_directory() -> TempDir {
    TempDir::new_in("/dev/shm").unwrap()
}

impl Files {
    pub fn read(directory: impl AsRef<Path>) -> Self {
        let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
        // The lock files are empty, and an engine creates them even where it then refuses the directory.
        let entries = entries.filter(|it| !it.file_name().to_string_lossy().ends_with("lock"));
        Self(
            entries
                .map(|it| {
                    (
                        it.file_name().into_string().unwrap(),
                        fs::read(it.path()).unwrap(),
                    )
                })
                .collect(),
        )
    }

    /// A new directory with these files.
    pub fn write(&self) -> TempDir {
        let directory = create_temp_directory();
        self.0
            .iter()
            .for_each(|(name, bytes)| fs::write(directory.path().join(name), bytes).unwrap());
        directory
    }

    pub fn bytes(&mut self, file: &str) -> &mut Vec<u8> {
        self.0.get_mut(file).unwrap()
    }

    /// Every frame of every file. The files must be valid.
    pub fn frames(&self) -> Vec<Frame> {
        let mut frames = Vec::new();
        for (file, bytes) in &self.0 {
            let mut start = HEADER;
            while let Some(rest) = bytes
                .get(start + 4..)
                .filter(|rest| rest.first().is_some_and(|&byte| byte != 0))
            {
                let digits = &rest[..=rest.iter().position(|byte| byte & 0x80 == 0).unwrap()];
                let len = digits
                    .iter()
                    .rev()
                    .fold(0, |len, byte| len << 7 | usize::from(byte & 0x7f));
                let body = start + 4 + digits.len();
                frames.push(Frame {
                    file: file.clone(),
                    at: start..body + len,
                    body,
                });
                start = body + len;
            }
        }
        frames
    }

    /// Gives a frame the checksum of the bytes that it has now.
    pub fn reseal(&mut self, Frame { file, at, .. }: &Frame) {
        let bytes = self.bytes(file);
        let salt = u32::from_le_bytes(bytes[10..14].try_into().unwrap());
        let place = (at.start as u32).wrapping_mul(0x9e37_79b1);
        let check = crc32fast::hash(&bytes[at.start + 4..at.end]) ^ salt ^ place;
        bytes[at.start..][..4].copy_from_slice(&check.to_le_bytes());
    }

    pub fn reseal_header(&mut self, file: &str) {
        let bytes = self.bytes(file);
        let check = crc32fast::hash(&[&bytes[..14], file.as_bytes()].concat());
        bytes[14..HEADER].copy_from_slice(&check.to_le_bytes());
    }
}
