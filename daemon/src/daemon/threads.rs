//! Starts the daemon's named threads.

use std::thread::JoinHandle;

use anyhow::{Context, Result};

pub fn spawn_thread(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = std::thread::Builder::new().name(name.to_owned()).spawn(run);
    thread.context("cannot start a thread; lower --threads, or raise the limit on processes")
}
