//! One file, twice: as the page cache shows it, and as the disk has it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use fastrand::Rng;
use rustix::fs::{MemfdFlags, memfd_create};

/// Which of the unsynced changes reach the disk.
#[derive(Debug, Clone, Copy)]
pub enum CrashOutcome {
    /// Each sector, size and directory entry on its own, with this chance in a hundred.
    Percent(u8),
    /// Of each write, only the first sector.
    Heads,
    /// Of each write, all but the first sector.
    Tails,
}

impl CrashOutcome {
    pub fn random(rng: &mut Rng) -> Self {
        let all = [0, 0, 20, 50, 80, 95, 100]
            .map(Self::Percent)
            .into_iter()
            .chain([Self::Heads, Self::Tails]);
        rng.choice(all.collect::<Vec<_>>()).unwrap()
    }

    pub fn keeps(self, rng: &mut Rng) -> bool {
        self.keeps_sector(rng, matches!(self, Self::Heads))
    }

    fn keeps_sector(self, rng: &mut Rng, is_first: bool) -> bool {
        match self {
            Self::Percent(chance) => rng.u8(..100) < chance,
            Self::Heads => is_first,
            Self::Tails => !is_first,
        }
    }
}

enum Change {
    Write { offset: usize, bytes: Vec<u8> },
    Resize(usize),
}

pub struct Inode {
    /// A file in memory, because the engine maps it.
    pub cache: Arc<File>,
    pub len: u64,
    on_disk: Vec<u8>,
    unsynced: Vec<Change>,
    /// A failed sync has left pages in the cache that no later sync will write.
    has_dropped_pages: bool,
}

impl Inode {
    pub fn new() -> Self {
        let cache = Arc::new(File::from(
            memfd_create("simulated", MemfdFlags::CLOEXEC).unwrap(),
        ));
        Self {
            cache,
            len: 0,
            on_disk: Vec::new(),
            unsynced: Vec::new(),
            has_dropped_pages: false,
        }
    }

    pub fn write(&mut self, bytes: &[u8], offset: u64) {
        if !bytes.is_empty() {
            self.cache.write_all_at(bytes, offset).unwrap();
            self.len = self.len.max(offset + bytes.len() as u64);
            self.unsynced.push(Change::Write {
                offset: offset as usize,
                bytes: bytes.to_vec(),
            });
        }
    }

    pub fn resize(&mut self, len: u64) {
        self.cache.set_len(len).unwrap();
        self.len = len;
        self.unsynced.push(Change::Resize(len as usize));
    }

    pub fn sync(&mut self) {
        for change in std::mem::take(&mut self.unsynced) {
            match change {
                Change::Write { offset, bytes } => self.store(&bytes, offset),
                Change::Resize(len) => self.on_disk.resize(len, 0),
            }
        }
    }

    /// As on Linux, the pages that were not written count as clean, and are still served.
    pub fn fail_sync(&mut self, crash_outcome: CrashOutcome, sector_bytes: usize, rng: &mut Rng) {
        let cuts = self.unsynced.iter().filter_map(|it| {
            if let Change::Resize(len) = it {
                Some(*len)
            } else {
                None
            }
        });
        let sizes: Vec<_> = cuts
            .min()
            .into_iter()
            .chain([self.len as usize])
            .map(Change::Resize)
            .collect();
        self.write_back(crash_outcome, sector_bytes, rng);
        (self.unsynced, self.has_dropped_pages) = (sizes, true);
    }

    pub fn cut_power(&mut self, crash_outcome: CrashOutcome, sector_bytes: usize, rng: &mut Rng) {
        if std::mem::take(&mut self.has_dropped_pages) || !self.unsynced.is_empty() {
            self.write_back(crash_outcome, sector_bytes, rng);
            self.len = self.on_disk.len() as u64;
            self.cache.set_len(self.len).unwrap();
            self.cache.write_all_at(&self.on_disk, 0).unwrap();
        }
    }

    fn write_back(&mut self, crash_outcome: CrashOutcome, sector_bytes: usize, rng: &mut Rng) {
        for change in std::mem::take(&mut self.unsynced) {
            match change {
                Change::Resize(len) if crash_outcome.keeps(rng) => self.on_disk.resize(len, 0),
                Change::Resize(_) => {}
                Change::Write { offset, bytes } => {
                    let (head, rest) =
                        bytes.split_at(bytes.len().min(sector_bytes - offset % sector_bytes));
                    let mut at = offset;
                    for sector in [head].into_iter().chain(rest.chunks(sector_bytes)) {
                        if crash_outcome.keeps_sector(rng, at == offset) {
                            self.store(sector, at);
                        } else if at >= self.on_disk.len() && rng.u8(..4) == 0 {
                            // The file's new size got there, and shows what the sector held before.
                            self.store(&Vec::from_iter(sector.iter().map(|_| rng.u8(..))), at);
                        }
                        at += sector.len();
                    }
                }
            }
        }
    }

    fn store(&mut self, bytes: &[u8], offset: usize) {
        self.on_disk
            .resize(self.on_disk.len().max(offset + bytes.len()), 0);
        self.on_disk[offset..offset + bytes.len()].copy_from_slice(bytes);
    }
}
