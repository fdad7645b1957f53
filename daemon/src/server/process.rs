//! The process's memory and CPU usage, from /proc.

use std::fs::read_to_string;
use std::io;

pub struct ProcessUsage {
    pub resident_bytes: u64,
    /// The resident part that is not a mapped file, and so cannot be evicted.
    pub heap_bytes: u64,
    pub user_seconds: f64,
    pub system_seconds: f64,
}

impl ProcessUsage {
    pub fn read() -> io::Result<Self> {
        let statm = read_to_string("/proc/self/statm")?;
        let stat = read_to_string("/proc/self/stat")?;
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        let parse_bytes = |index| {
            Ok::<_, io::Error>(parse_column(&statm, index)? * rustix::param::page_size() as u64)
        };
        let ticks_per_second = rustix::param::clock_ticks_per_second() as f64;
        let resident_bytes = parse_bytes(1)?;
        let file_bytes = parse_bytes(2)?;
        Ok(Self {
            resident_bytes,
            heap_bytes: resident_bytes.saturating_sub(file_bytes),
            user_seconds: parse_column(after_name, 11)? as f64 / ticks_per_second,
            system_seconds: parse_column(after_name, 12)? as f64 / ticks_per_second,
        })
    }
}

fn parse_column(line: &str, index: usize) -> io::Result<u64> {
    let text = line.split_whitespace().nth(index).unwrap_or_default();
    text.parse().map_err(io::Error::other)
}
