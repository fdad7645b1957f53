//! A control group that limits a server's memory, its page cache included.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::process::Process;

/// The file that holds the limit, in version 2 and in version 1.
const LIMIT_FILES: [&str; 2] = ["memory.max", "memory.limit_in_bytes"];

/// Dropping it removes the group, which has to be empty by then.
pub struct Cgroup(PathBuf);

impl Cgroup {
    pub fn create(parent: &Path) -> Result<Self> {
        let directory = parent.join(format!("penstock-bench-{}", std::process::id()));
        fs::create_dir(&directory)
            .with_context(|| format!("cannot create a cgroup in {}", parent.display()))?;
        let cgroup = Self(directory);
        cgroup.find_limit_file()?;
        Ok(cgroup)
    }

    pub fn set_memory_limit(&self, bytes: u64) -> Result<()> {
        fs::write(self.find_limit_file()?, bytes.to_string()).context("cannot set the memory limit")
    }

    pub(super) fn add_process(&self, process: Process) -> Result<()> {
        fs::write(self.0.join("cgroup.procs"), process.0.to_string())
            .context("cannot move the server into the cgroup")
    }

    fn find_limit_file(&self) -> Result<PathBuf> {
        let file = LIMIT_FILES
            .iter()
            .map(|name| self.0.join(name))
            .find(|path| path.exists());
        file.context("--cgroup must name a cgroup whose children have the memory controller")
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            eprintln!("cannot remove {}: {error}", self.0.display());
        }
    }
}
