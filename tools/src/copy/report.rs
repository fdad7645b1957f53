//! What the user sees: a progress line on a terminal, notes and failures on standard error, and the result.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::{Write, stderr};
use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::remote::Name;

const TEMPLATE: &str = "{spinner} {prefix}: {msg}, {human_pos} entries, {elapsed}";

/// Something about a key that the user must know.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    OtherType(Name),
    Stores,
    Released,
    IdempotentIds,
    Policies,
    Delays,
    IdempotenceSettings,
    OwnPolicies,
    ReleasedTwice,
}

impl Note {
    /// Whether matching data is missing on the target, which fails a run without `--allow-partial`.
    fn is_omission(&self) -> bool {
        !matches!(
            self,
            Self::Released | Self::OwnPolicies | Self::ReleasedTwice
        )
    }
}

impl Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::OtherType(kind) => return write!(f, "keys of type {kind} are not copied"),
            Self::Released => {
                "the target has no XNACK, so released entries went to the consumer \"\", long idle"
            }
            Self::IdempotentIds => {
                "the IDs that idempotent adds remember cannot be read, and are not copied"
            }
            Self::Policies => {
                "the target has no retention or delivery policies, so they are not copied"
            }
            Self::OwnPolicies => "the target keeps its own retention or delivery policy",
            Self::Stores => "message stores are copied only between Penstocks that have MG.DUMP",
            Self::Delays => {
                "the target has no back-off or delayed redelivery, so they are not copied"
            }
            Self::IdempotenceSettings => {
                "the target has no XCFGSET, so its settings are not copied"
            }
            Self::ReleasedTwice => {
                "both servers now have the same deadlines, and each will release those messages; \
                 stop the source, and consume only from the target"
            }
        })
    }
}

/// The keys that a note is about.
struct NoteKeys {
    count: u64,
    latest: Name,
}

pub struct Report {
    progress: ProgressBar,
    notes: BTreeMap<Note, NoteKeys>,
    has_omissions: bool,
    store_count: u64,
    stream_count: u64,
    entry_count: u64,
}

impl Report {
    pub fn new() -> Result<Self> {
        let progress = ProgressBar::no_length().with_style(ProgressStyle::with_template(TEMPLATE)?);
        Ok(Self {
            progress,
            notes: BTreeMap::new(),
            has_omissions: false,
            store_count: 0,
            stream_count: 0,
            entry_count: 0,
        })
    }

    pub fn begin_phase(&self, phase: &'static str) {
        self.progress.reset();
        self.progress.set_prefix(phase);
        self.progress.enable_steady_tick(Duration::from_millis(200));
    }

    pub fn set_stream_progress(&self, visited_count: usize, total_count: usize) {
        self.progress.set_message(format!(
            "{} of {} streams",
            HumanCount(visited_count as u64),
            HumanCount(total_count as u64)
        ));
    }

    pub fn add_progress(&self, entries: u64) {
        self.progress.inc(entries);
    }

    /// Prints a line to standard error. A write error does not stop the copy.
    pub fn print_line(&self, line: impl Display) {
        self.progress.suspend(|| writeln!(stderr(), "{line}").ok());
    }

    pub fn add_note(&mut self, note: Note, key: &Name) {
        self.has_omissions |= note.is_omission();
        let subjects = self.notes.entry(note).or_insert_with(|| NoteKeys {
            count: 1,
            latest: key.clone(),
        });
        if subjects.latest != *key {
            *subjects = NoteKeys {
                count: subjects.count + 1,
                latest: key.clone(),
            };
        }
    }

    pub fn print_notes(&mut self) {
        for (note, NoteKeys { count, latest }) in std::mem::take(&mut self.notes) {
            let label = if note.is_omission() {
                "left out"
            } else {
                "note"
            };
            match count - 1 {
                0 => self.print_line(format_args!("{label}: {note}: {latest}")),
                more => self.print_line(format_args!(
                    "{label}: {note}: {latest} and {} more",
                    HumanCount(more)
                )),
            }
        }
    }

    pub fn count_stream(&mut self, length: i64) {
        self.stream_count += 1;
        self.entry_count += length.unsigned_abs();
    }

    pub fn count_store(&mut self) {
        self.store_count += 1;
    }

    pub fn has_omissions(&self) -> bool {
        self.has_omissions
    }

    pub fn format_summary(&self) -> String {
        let streams = format!(
            "copied and verified: {} streams, {} entries",
            HumanCount(self.stream_count),
            HumanCount(self.entry_count)
        );
        match self.store_count {
            0 => streams,
            count => format!("{streams}, {} message stores", HumanCount(count)),
        }
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
    }
}
