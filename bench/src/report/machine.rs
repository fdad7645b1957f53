//! The hardware and the programs that a set of results was measured with.

use std::{fmt, fs, thread};

use anyhow::Result;
use serde::Serialize;

use crate::server::{Launcher, ServerKind};

#[derive(Serialize)]
pub struct Machine {
    processor: Option<String>,
    cores: usize,
    kernel: String,
    servers: Vec<String>,
}

impl Machine {
    /// Fails if one of `server_kinds` cannot be run.
    pub fn describe(launcher: &Launcher, server_kinds: &[ServerKind]) -> Result<Self> {
        let processor = fs::read_to_string("/proc/cpuinfo")?
            .lines()
            .find_map(|line| {
                Some(
                    line.strip_prefix("model name")?
                        .split_once(':')?
                        .1
                        .trim()
                        .to_owned(),
                )
            });
        let mut servers: Vec<_> = server_kinds
            .iter()
            .map(|&server| launcher.read_version(server))
            .collect::<Result<_>>()?;
        servers.sort();
        servers.dedup();
        Ok(Self {
            processor,
            cores: thread::available_parallelism()?.get(),
            kernel: fs::read_to_string("/proc/sys/kernel/osrelease")?
                .trim()
                .to_owned(),
            servers,
        })
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        let processor = self.processor.as_deref().unwrap_or("Unnamed processor");
        writeln!(
            output,
            "- {processor}, {} cores, Linux {}",
            self.cores, self.kernel
        )?;
        self.servers
            .iter()
            .try_for_each(|server| writeln!(output, "- {server}"))
    }
}
