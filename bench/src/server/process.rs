//! What the kernel says that a process has used. See proc(5).

use std::fs;
use std::ops::Sub;

use anyhow::{Context, Result};
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Process(pub u32);

/// In seconds. The kernel knows the sum exactly, but may split it by sampling at each clock tick.
#[derive(Clone, Copy, Serialize)]
pub struct CpuTime {
    pub user: f64,
    pub kernel: f64,
}

impl CpuTime {
    pub fn total(self) -> f64 {
        self.user + self.kernel
    }
}

impl Sub for CpuTime {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            user: self.user - earlier.user,
            kernel: self.kernel - earlier.kernel,
        }
    }
}

impl Process {
    /// The time of all threads, past and present, to the nearest clock tick.
    pub fn read_cpu_time(self) -> Result<CpuTime> {
        let stat = self.read_proc_file("stat")?;
        // The name, field 2, may hold spaces; utime and stime are fields 14 and 15.
        let (_, from_state) = stat.rsplit_once(')').context("no name in /proc/PID/stat")?;
        let parse_seconds = |field: usize| -> Result<f64> {
            let ticks: f64 = from_state
                .split_whitespace()
                .nth(field - 3)
                .context("/proc/PID/stat has too few fields")?
                .parse()?;
            Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
        };
        Ok(CpuTime {
            user: parse_seconds(14)?,
            kernel: parse_seconds(15)?,
        })
    }

    /// Resident memory that no file backs.
    pub fn read_heap_bytes(self) -> Result<u64> {
        Ok(self.read_number("status", "RssAnon:")? << 10)
    }

    pub fn read_resident_bytes(self) -> Result<u64> {
        Ok(self.read_number("status", "VmRSS:")? << 10)
    }

    pub fn read_disk_written_bytes(self) -> Result<u64> {
        self.read_number("io", "write_bytes:")
    }

    fn read_number(self, file: &str, label: &str) -> Result<u64> {
        self.read_proc_file(file)?
            .lines()
            .find_map(|line| {
                line.strip_prefix(label)?
                    .split_whitespace()
                    .next()?
                    .parse()
                    .ok()
            })
            .with_context(|| format!("no {label} in /proc/{}/{file}", self.0))
    }

    fn read_proc_file(self, file: &str) -> Result<String> {
        let path = format!("/proc/{}/{file}", self.0);
        fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
    }
}
