//! Waiting for a condition, so that no test depends on how fast the machine is.

use std::time::Duration;

/// The longest any single wait may take. Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// Polls until `probe` gives a value, or returns `None` after [`TIMEOUT`].
pub fn wait_until<T>(probe: impl FnMut() -> Option<T>) -> Option<T> {
    penstock_launcher::poll_until(TIMEOUT, probe)
}
