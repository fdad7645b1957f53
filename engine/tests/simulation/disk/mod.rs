//! The faulty disk, as the engine sees it.

mod inode;
mod machine;

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use penstock_engine::{Disk, DiskFile};

pub use self::inode::CrashOutcome;
pub use self::machine::Fault;
use self::machine::{InodeNumber, Machine};

/// Called with a file's name just before the engine creates or renames it.
pub type Interruption = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub struct FaultyDisk {
    machine: Arc<Mutex<Machine>>,
    interruption: Arc<Mutex<Option<Interruption>>>,
}

impl FaultyDisk {
    pub fn new(rng: Rng) -> Self {
        Self {
            machine: Arc::new(Mutex::new(Machine::new(rng))),
            interruption: Arc::default(),
        }
    }

    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.machine.lock()
    }

    /// Schedules a fault for when `calls` more have changed something.
    pub fn schedule(&self, fault: Fault, calls: u32) {
        self.machine().faults.push((fault, calls));
    }

    /// Lets another program take all but `free_bytes` of the space.
    pub fn fill(&self, free_bytes: u64) {
        let mut machine = self.machine();
        (machine.capacity, machine.was_ever_short) = (machine.used_bytes() + free_bytes, true);
    }

    /// Flips one bit of a file's byte, and back if it is called again.
    pub fn flip_bit(&self, name: &str, offset: u64) {
        let machine = &mut *self.machine();
        let mut byte = [0];
        let inode = machine.inode(machine.names[name]);
        inode.cache.read_exact_at(&mut byte, offset).unwrap();
        inode.write(&[byte[0] ^ 1 << (offset % 8)], offset);
        inode.sync();
    }

    /// Runs `call` with every read failing after the first `read_count`. With `None`, no read fails.
    pub fn run_with_read_errors<T>(&self, read_count: Option<u32>, call: impl FnOnce() -> T) -> T {
        let previous = std::mem::replace(&mut self.machine().reads_before_failure, read_count);
        let outcome = call();
        self.machine().reads_before_failure = previous;
        outcome
    }

    pub fn set_interruption(&self, interruption: Option<Interruption>) {
        *self.interruption.lock() = interruption;
    }

    fn interrupt(&self, name: &str) {
        let interruption = self.interruption.lock().clone();
        interruption.inspect(|interrupt| interrupt(name));
    }
}

impl fmt::Debug for FaultyDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let machine = &mut *self.machine();
        let names = machine.names.clone();
        f.debug_map()
            .entries(
                names
                    .into_iter()
                    .map(|(name, number)| (name, machine.inode(number).len)),
            )
            .finish()
    }
}

impl Disk for FaultyDisk {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.machine().names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        self.interrupt(name);
        self.machine().create(name)?;
        self.open(name)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut machine = self.machine();
        let number = machine.find(name)?;
        let cache = machine.inode(number).cache.clone();
        Ok(Arc::new(FaultyFile {
            disk: self.clone(),
            name: name.into(),
            number,
            cache,
        }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.interrupt(from);
        self.machine().rename(from, Some(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.machine().rename(name, None)
    }

    fn sync(&self) -> io::Result<()> {
        self.machine().sync_directory()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(self.machine().free_bytes().min(1 << 40))
    }
}

#[derive(Debug)]
struct FaultyFile {
    disk: FaultyDisk,
    name: String,
    number: InodeNumber,
    cache: Arc<File>,
}

impl DiskFile for FaultyFile {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.disk.machine().write(self.number, bytes, offset)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.disk.machine().allocate(self.number, len)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.disk.machine().truncate(self.number, len)
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.machine().sync(self.number, &self.name)
    }

    fn size(&self) -> io::Result<u64> {
        // The engine asks for the size before it maps a file, and a read through a map cannot be intercepted.
        let mut machine = self.disk.machine();
        machine.check_read_fault(&self.name)?;
        Ok(machine.inode(self.number).len)
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.cache.as_fd()
    }
}
