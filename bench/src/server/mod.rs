//! Servers that the benchmark starts on loopback, and what they use of the machine.

mod cgroup;
mod kind;
mod launcher;
mod process;
mod running;

pub use cgroup::Cgroup;
pub use kind::{Fsync, ServerKind};
pub use launcher::Launcher;
pub use process::{CpuTime, Process};
pub use running::Server;
