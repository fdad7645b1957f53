//! The names of the files in a data directory, and the numbers in them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The position of a segment in the log or the journal.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct SegmentNumber(pub u32);

impl SegmentNumber {
    pub const FIRST: Self = Self(1);

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// A log file. Generation 0 was written by commits; compaction gives the files that it writes later ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SegmentId {
    pub number: SegmentNumber,
    pub generation: u64,
}

impl From<SegmentNumber> for SegmentId {
    fn from(number: SegmentNumber) -> Self {
        Self {
            number,
            generation: 0,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FileName {
    Manifest,
    Ballast,
    Checkpoint(u64),
    Log(SegmentId),
    Index(SegmentId),
    Journal(SegmentNumber),
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manifest => f.write_str("manifest"),
            Self::Ballast => f.write_str("ballast"),
            Self::Checkpoint(generation) => write!(f, "{generation:010}.checkpoint"),
            Self::Log(id) => write!(f, "{:010}-{}.log", id.number.0, id.generation),
            Self::Index(id) => write!(f, "{:010}-{}.index", id.number.0, id.generation),
            Self::Journal(number) => write!(f, "{:010}.journal", number.0),
        }
    }
}

impl FileName {
    /// Recognises exactly the names that the engine gives.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let segment = |stem: &str| {
            let (number, generation) = stem.split_once('-')?;
            Some(SegmentId {
                number: SegmentNumber(number.parse().ok()?),
                generation: generation.parse().ok()?,
            })
        };
        let name = match text.split_once('.').unwrap_or(("", text)) {
            (_, "manifest") => Self::Manifest,
            (_, "ballast") => Self::Ballast,
            (stem, "checkpoint") => Self::Checkpoint(stem.parse().ok()?),
            (stem, "log") => Self::Log(segment(stem)?),
            (stem, "index") => Self::Index(segment(stem)?),
            (stem, "journal") => Self::Journal(SegmentNumber(stem.parse().ok()?)),
            _ => return None,
        };
        (name.to_string() == text).then_some(name)
    }

    pub(super) fn temp_file(self) -> String {
        format!("{self}.new")
    }
}
