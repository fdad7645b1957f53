//! Counts and logs the commands that clients send and Penstock does not have.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The most names that are counted apart, which bounds the metric's cardinality.
const MAX_NAMES: usize = 64;
/// A name is cut to this length before it is escaped.
const MAX_NAME_BYTES: usize = 48;
/// The name under which all further commands are counted.
const OVERFLOW_NAME: &str = "(other)";
/// The least time between two log lines for one counted name.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct UnknownCommands {
    by_name: Mutex<BTreeMap<String, Occurrences>>,
}

#[derive(Default)]
struct Occurrences {
    count: u64,
    logged_at: Option<Instant>,
}

impl UnknownCommands {
    /// Records one request. `name_parts` are its command and, if that is known, its subcommand: never an argument.
    #[cold]
    pub fn record(&self, name_parts: &[&[u8]], peer: &str) {
        let name = format_name(name_parts);
        if self.count_and_check_log_interval(&name, Instant::now()) {
            tracing::warn!(command = %name, peer, "a client sent an unknown command");
        }
    }

    /// The count for each name, in printable ASCII.
    pub fn get_counts(&self) -> Vec<(String, u64)> {
        self.by_name
            .lock()
            .iter()
            .map(|(name, occurrences)| (name.clone(), occurrences.count))
            .collect()
    }

    pub fn reset(&self) {
        self.by_name.lock().clear();
    }

    /// Returns true if a log line is due.
    fn count_and_check_log_interval(&self, name: &str, now: Instant) -> bool {
        let mut by_name = self.by_name.lock();
        let has_slot = by_name.len() < MAX_NAMES || by_name.contains_key(name);
        let occurrences = by_name
            .entry(if has_slot { name } else { OVERFLOW_NAME }.to_owned())
            .or_default();
        occurrences.count += 1;
        let is_due = occurrences
            .logged_at
            .is_none_or(|logged_at| now - logged_at >= LOG_INTERVAL);
        if is_due {
            occurrences.logged_at = Some(now);
        }
        is_due
    }
}

/// Joins the parts with `|`, in lower case. Spaces are escaped too, so that a name cannot imitate a log field.
fn format_name(name_parts: &[&[u8]]) -> String {
    let parts = name_parts
        .iter()
        .map(|part| &part[..part.len().min(MAX_NAME_BYTES)]);
    let mut name = parts.collect::<Vec<_>>().join(&b'|');
    name.truncate(MAX_NAME_BYTES);
    name.make_ascii_lowercase();
    if name.is_empty() {
        "(empty)".into()
    } else {
        name.escape_ascii().to_string().replace(' ', r"\x20")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_logged_once_in_each_interval() {
        let commands = UnknownCommands::default();
        let start_time = Instant::now();
        let is_logged = |name, seconds| {
            commands.count_and_check_log_interval(name, start_time + Duration::from_secs(seconds))
        };
        let logged = [("a", 0), ("a", 59), ("b", 59), ("a", 60), ("a", 61)]
            .map(|(name, seconds)| is_logged(name, seconds));
        assert_eq!(logged, [true, false, true, true, false]);
        assert_eq!(commands.get_counts(), [("a".into(), 4), ("b".into(), 1)]);
    }

    #[test]
    fn names_past_the_limit_share_one_count() {
        let commands = UnknownCommands::default();
        for index in (0..1000).chain([0]) {
            commands.record(&[format!("c{index}").as_bytes()], "peer");
        }
        let counts = BTreeMap::from_iter(commands.get_counts());
        assert_eq!(
            (counts.len(), counts["c0"], counts[OVERFLOW_NAME]),
            (MAX_NAMES + 1, 2, 1000 - MAX_NAMES as u64)
        );
    }
}
