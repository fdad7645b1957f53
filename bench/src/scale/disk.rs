//! A data directory as the disk sees it.

use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::fs::{Advice, fadvise};

use crate::interrupt;

/// Counts preallocated space, and not holes.
pub fn count_allocated_bytes(directory: &Path) -> Result<u64> {
    Ok(list_files(directory)?
        .iter()
        .map(|(_, metadata)| metadata.blocks() * 512)
        .sum())
}

/// Drops the directory's files from the page cache. No process may have them mapped.
pub fn evict_from_page_cache(directory: &Path) -> Result<()> {
    for (path, _) in list_files(directory)? {
        let file = File::open(path)?;
        file.sync_all()?;
        fadvise(&file, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}

/// Times reading every file from the disk, from start to end.
pub fn measure_cold_read_rate(directory: &Path) -> Result<f64> {
    evict_from_page_cache(directory)?;
    let start = Instant::now();
    let mut bytes = 0;
    for (path, _) in list_files(directory)? {
        bytes += io::copy(
            &mut BufReader::with_capacity(1 << 20, File::open(path)?),
            &mut io::sink(),
        )?;
    }
    Ok(bytes as f64 / start.elapsed().as_secs_f64())
}

/// Waits, for up to two minutes, until small syncs beside `directory` have not stalled for five seconds.
///
/// A virtual machine may hand freed memory back to its host for half a minute after an eviction, and the disk then
/// stops for a tenth of a second at a time, whoever uses it.
pub fn wait_for_stable_sync_latency(directory: &Path) -> Result<()> {
    const STALL_THRESHOLD: Duration = Duration::from_millis(15);
    const STABLE_DURATION: Duration = Duration::from_secs(5);
    const TIMEOUT: Duration = Duration::from_secs(120);
    let probe = tempfile::tempfile_in(directory.parent().unwrap_or(directory))?;
    let start = Instant::now();
    let mut stable_since = Instant::now();
    while stable_since.elapsed() < STABLE_DURATION && start.elapsed() < TIMEOUT {
        let before = Instant::now();
        probe.write_all_at(b"probe", 0)?;
        probe.sync_data()?;
        if before.elapsed() > STALL_THRESHOLD {
            stable_since = Instant::now();
        }
        interrupt::sleep(Duration::from_millis(2))?;
    }
    Ok(())
}

fn list_files(directory: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let descendants = fs::symlink_metadata(&path).and_then(|metadata| {
            if metadata.is_dir() {
                list_files(&path)
            } else {
                Ok(vec![(path, metadata)])
            }
        });
        match descendants {
            // A running server deletes files while they are being listed.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            descendants => found.extend(descendants?),
        }
    }
    Ok(found)
}
