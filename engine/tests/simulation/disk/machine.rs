//! A directory with a page cache, a limited capacity, and faults that strike at a chosen call.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use fastrand::Rng;

use super::inode::{CrashOutcome, Inode};

pub type InodeNumber = u64;
type Names = BTreeMap<String, InodeNumber>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The process gets no further: this call is cut short, and no later one has any effect.
    Halt,
    /// The same, at the next sync.
    HaltAtSync,
    /// This call fails.
    Error,
    /// The next sync fails.
    SyncError,
}

/// One change of the directory. It reaches the disk whole or not at all, whatever becomes of the others.
struct Relink {
    from: Option<String>,
    to: Option<(String, InodeNumber)>,
}

impl Relink {
    fn apply(&self, names: &mut Names) {
        self.from.iter().for_each(|name| _ = names.remove(name));
        names.extend(self.to.clone());
    }
}

pub struct Machine {
    rng: Rng,
    sector_bytes: usize,
    inodes: BTreeMap<InodeNumber, Inode>,
    pub names: Names,
    names_on_disk: Names,
    unsynced: Vec<Relink>,
    pub capacity: u64,
    pub was_ever_short: bool,
    /// Faults, each with the number of changing calls that still pass before it.
    pub faults: Vec<(Fault, u32)>,
    pub is_halted: bool,
    /// If it is set, this many more reads succeed, and all later ones fail.
    pub reads_before_failure: Option<u32>,
    /// The reads of segments and their indexes that were made to fail, over all restarts.
    pub failed_segment_reads: u64,
    /// Every read of this file fails.
    pub unreadable_file: Option<String>,
    /// The calls that were made to fail since the last restart.
    pub errors: u32,
    /// The syncs of files with this in their name report success and do nothing. The directory's own name is `/`.
    pub ignored_syncs: Option<&'static str>,
}

impl Machine {
    pub fn new(mut rng: Rng) -> Self {
        Self {
            // Commits are small here, so sectors that are smaller than real ones tear more of them.
            sector_bytes: rng.choice([16, 64, 512]).unwrap(),
            rng,
            inodes: BTreeMap::new(),
            names: Names::new(),
            names_on_disk: Names::new(),
            unsynced: Vec::new(),
            capacity: u64::MAX,
            was_ever_short: false,
            faults: Vec::new(),
            is_halted: false,
            reads_before_failure: None,
            failed_segment_reads: 0,
            unreadable_file: None,
            errors: 0,
            ignored_syncs: None,
        }
    }

    /// Readies the machine for a new process. The page cache stays.
    pub fn restart(&mut self) {
        (self.faults, self.is_halted, self.errors) = (Vec::new(), false, 0);
        self.inodes.retain(|number, _| {
            self.names
                .values()
                .chain(self.names_on_disk.values())
                .any(|named| named == number)
                || self
                    .unsynced
                    .iter()
                    .any(|relink| relink.to.as_ref().is_some_and(|to| to.1 == *number))
        });
    }

    /// Loses what was not synced. Without a given `crash_outcome`, the directory and each file have their own.
    pub fn cut_power(&mut self, crash_outcome: Option<CrashOutcome>) {
        let rng = &mut self.rng;
        let directory_outcome = crash_outcome.unwrap_or_else(|| CrashOutcome::random(rng));
        let spared = self
            .unsynced
            .drain(..)
            .filter(|_| directory_outcome.keeps(rng));
        spared.for_each(|relink| relink.apply(&mut self.names_on_disk));
        self.names = self.names_on_disk.clone();
        for inode in self.inodes.values_mut() {
            inode.cut_power(
                crash_outcome.unwrap_or_else(|| CrashOutcome::random(rng)),
                self.sector_bytes,
                rng,
            );
        }
        self.restart();
    }

    pub fn used_bytes(&self) -> u64 {
        self.names
            .values()
            .map(|number| self.inodes[number].len)
            .sum()
    }

    pub fn free_bytes(&self) -> u64 {
        self.capacity.saturating_sub(self.used_bytes())
    }

    pub fn inode(&mut self, number: InodeNumber) -> &mut Inode {
        self.inodes
            .get_mut(&number)
            .expect("no file stays open across a restart")
    }

    pub fn find(&self, name: &str) -> io::Result<InodeNumber> {
        Ok(*self.names.get(name).ok_or(ErrorKind::NotFound)?)
    }

    /// Counts a call that starts to read a file, and fails it if that is due.
    pub fn check_read_fault(&mut self, name: &str) -> io::Result<()> {
        let is_due =
            self.reads_before_failure == Some(0) || self.unreadable_file.as_deref() == Some(name);
        self.reads_before_failure = self
            .reads_before_failure
            .map(|count| count.saturating_sub(1));
        if !is_due {
            return Ok(());
        }
        self.errors += 1;
        self.failed_segment_reads += u64::from(name.ends_with(".log") || name.ends_with(".index"));
        Err(io::Error::other("a simulated read error"))
    }

    pub fn create(&mut self, name: &str) -> io::Result<()> {
        self.check_space(false)?;
        if self.names.contains_key(name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let number = self.inodes.last_key_value().map_or(0, |last| last.0 + 1);
        self.inodes.insert(number, Inode::new());
        self.relink(Relink {
            from: None,
            to: Some((name.into(), number)),
        });
        Ok(())
    }

    /// Renames a file, or removes it.
    pub fn rename(&mut self, from: &str, to: Option<&str>) -> io::Result<()> {
        let number = self.find(from)?;
        self.check_space(false)?;
        self.relink(Relink {
            from: Some(from.into()),
            to: to.map(|to| (to.into(), number)),
        });
        Ok(())
    }

    pub fn sync_directory(&mut self) -> io::Result<()> {
        self.check_space(true)?;
        if self.ignored_syncs != Some("/") {
            self.unsynced
                .drain(..)
                .for_each(|relink| relink.apply(&mut self.names_on_disk));
        }
        Ok(())
    }

    pub fn write(&mut self, number: InodeNumber, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (done, outcome) = self.attempt(number, offset, offset + bytes.len() as u64);
        self.inode(number)
            .write(&bytes[..(done - offset) as usize], offset);
        outcome
    }

    pub fn allocate(&mut self, number: InodeNumber, len: u64) -> io::Result<()> {
        let (done, outcome) = self.attempt(number, 0, len);
        if done > self.inode(number).len {
            self.inode(number).resize(done);
        }
        outcome
    }

    pub fn truncate(&mut self, number: InodeNumber, len: u64) -> io::Result<()> {
        self.check_space(false)?;
        self.inode(number).resize(len);
        Ok(())
    }

    pub fn sync(&mut self, number: InodeNumber, name: &str) -> io::Result<()> {
        let outcome = self.check_space(true);
        let inode = self.inodes.get_mut(&number).unwrap();
        match outcome {
            Ok(()) if self.ignored_syncs.is_some_and(|part| name.contains(part)) => {}
            Ok(()) => inode.sync(),
            Err(_) if self.is_halted => {}
            Err(_) => inode.fail_sync(
                CrashOutcome::random(&mut self.rng),
                self.sector_bytes,
                &mut self.rng,
            ),
        }
        outcome
    }

    /// How far a call gets that fills a file from `start` to `end`. One that fails may have done a part.
    fn attempt(&mut self, number: InodeNumber, start: u64, end: u64) -> (u64, io::Result<()>) {
        let was_halted = self.is_halted;
        let len = self.inode(number).len;
        let fits = if end <= len {
            end
        } else {
            len.saturating_add(self.free_bytes()).clamp(start, end)
        };
        match self.check_space(false) {
            Err(error) => (
                if was_halted {
                    start
                } else {
                    self.rng.u64(start..=fits)
                },
                Err(error),
            ),
            Ok(()) if fits < end => (
                if self.rng.bool() { start } else { fits },
                Err(ErrorKind::StorageFull.into()),
            ),
            Ok(()) => (end, Ok(())),
        }
    }

    /// Counts a call that changes something, and fails it if a fault is due.
    fn check_space(&mut self, is_sync: bool) -> io::Result<()> {
        let is_due = |&(fault, left): &(Fault, u32)| {
            left == 0 && (is_sync || matches!(fault, Fault::Halt | Fault::Error))
        };
        let struck = self
            .faults
            .iter()
            .position(is_due)
            .map(|index| self.faults.remove(index).0);
        self.faults
            .iter_mut()
            .for_each(|(_, left)| *left = left.saturating_sub(1));
        self.is_halted |= matches!(struck, Some(Fault::Halt | Fault::HaltAtSync));
        if self.is_halted || struck.is_some() {
            self.errors += 1;
            return Err(io::Error::other("a simulated fault"));
        }
        Ok(())
    }

    fn relink(&mut self, relink: Relink) {
        relink.apply(&mut self.names);
        self.unsynced.push(relink);
    }
}
