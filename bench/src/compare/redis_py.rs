//! Runs the load that has redis-py as its client.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::load::Measurement;
use crate::server::Server;

pub fn ensure_installed(python: &Path) -> Result<()> {
    run_python(python, &["import redis"])
        .map(drop)
        .context("redis-py is needed: install it, or give --python")
}

pub fn measure(python: &Path, server: &Server, duration: Duration) -> Result<Measurement> {
    let port = server.target().address.port();
    let seconds = duration.as_secs_f64();
    let cpu_before = server.process().read_cpu_time()?;
    let stdout = run_python(
        python,
        &[
            include_str!("redis_py.py"),
            &port.to_string(),
            &seconds.to_string(),
        ],
    )?;
    let [entries, seconds, cpu_seconds] = Vec::from_iter(stdout.split_whitespace())[..] else {
        bail!("the redis-py client printed {stdout:?}");
    };
    Ok(Measurement {
        entries: entries.parse()?,
        seconds: seconds.parse()?,
        latency: Vec::new(),
        generator_cpu_seconds: cpu_seconds.parse()?,
        server_cpu_seconds: Some(server.process().read_cpu_time()? - cpu_before),
    })
}

fn run_python(python: &Path, script_and_arguments: &[&str]) -> Result<String> {
    let output = Command::new(python)
        .arg("-c")
        .args(script_and_arguments)
        .output();
    let output = output.with_context(|| format!("cannot run {}", python.display()))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "Python failed: {:?}",
        stderr.lines().last().unwrap_or_default()
    );
    Ok(String::from_utf8(output.stdout)?)
}
