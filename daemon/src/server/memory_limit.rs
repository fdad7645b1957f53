//! The default of `client-memory`, from the memory that the process may use.

use rustix::process::{Resource, getrlimit};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// Clients get one part in this many. The engine copies what they write into the open commit while the previous
/// commit is written, so their data can take three parts.
const SHARE_DIVISOR: u64 = 4;

pub fn compute_default_client_memory() -> usize {
    let limits = [
        read_physical_limit(),
        getrlimit(Resource::Data).current,
        getrlimit(Resource::As).current,
    ];
    let limit_bytes = limits.into_iter().flatten().min().unwrap_or(u64::MAX);
    (limit_bytes / SHARE_DIVISOR) as usize
}

/// The memory limit of this process's cgroup and its ancestors, or else the host's memory. Needs /proc.
fn read_physical_limit() -> Option<u64> {
    let pid = Pid::from_u32(std::process::id());
    let mut system = System::new().ok()?;
    system.refresh_memory();
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing(),
    );
    let cgroup_limits = system.process(pid)?.cgroup_limits();
    Some(cgroup_limits.map_or(system.total_memory(), |limits| limits.total_memory))
}
