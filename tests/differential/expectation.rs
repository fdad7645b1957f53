//! Turns Redis's reply into what Penstock must answer: the same, but for clock values and the
//! deliberate differences.

use penstock_tests::{Command, Pattern, Reply};

/// How far apart two servers' readings of one duration may be. Durations that the generator sets
/// are much further apart than this.
const TOLERANCE_MS: i64 = 60_000;

/// A time above this is a timestamp. Any later one matches, so that a saved transcript stays valid.
const MIN_TIMESTAMP_MS: i64 = 1_000_000_000_000;

#[derive(Default)]
pub struct Expectations {
    queued: Vec<Command>,
    /// A `~` trim may have left the streams at different lengths, until the next exact trim.
    lengths_differ: bool,
}

impl Expectations {
    pub fn derive_pattern(&mut self, command: &Command, reply: &Reply) -> Pattern {
        let mut pattern = Pattern::from(reply);
        if *reply == Reply::Simple("QUEUED".into()) {
            self.queued.push(command.clone());
            return pattern;
        }
        match command.keyword(0).as_str() {
            "MULTI" => self.queued.clear(),
            "EXEC" if matches!(reply, Reply::Array(_)) => {
                let results = std::mem::take(&mut self.queued)
                    .into_iter()
                    .zip(reply.items());
                for ((command, reply), part) in results.zip(get_children(&mut pattern)) {
                    *part = self.derive_pattern(&command, reply);
                }
            }
            "XADD" if command.has("~") => self.lengths_differ = true,
            "XTRIM" if self.lengths_differ || command.has("~") => {
                self.lengths_differ = command.has("~");
                allow_any_count(&mut pattern);
            }
            // The order of keys is each server's own.
            "KEYS" if get_children(&mut pattern).len() > 1 => {
                get_children(&mut pattern).fill_with(|| Pattern::Any)
            }
            "XREADGROUP" => add_read_tolerance(&mut pattern),
            "XPENDING" => add_row_tolerance(&mut pattern),
            "XINFO" => add_field_tolerance(&mut pattern),
            "TTL" | "EXPIRETIME" => add_time_tolerance(&mut pattern, 1000),
            "PTTL" | "PEXPIRETIME" => add_time_tolerance(&mut pattern, 1),
            _ => {}
        }
        pattern
    }
}

fn get_children(pattern: &mut Pattern) -> &mut [Pattern] {
    match pattern {
        Pattern::List(_, items) => items,
        _ => &mut [],
    }
}

fn get_integer(pattern: &Pattern) -> Option<i64> {
    match pattern {
        Pattern::Exact(Reply::Integer(number)) => Some(*number),
        _ => None,
    }
}

fn allow_any_count(pattern: &mut Pattern) {
    if get_integer(pattern).is_some() {
        *pattern = Pattern::Between(0..=i64::MAX);
    }
}

/// Widens a time, in units of `unit_ms`. Negative values are markers, and stay exact.
fn add_time_tolerance(pattern: &mut Pattern, unit_ms: i64) {
    if let Some(time @ 0..) = get_integer(pattern) {
        let tolerance = TOLERANCE_MS / unit_ms;
        let min_timestamp = MIN_TIMESTAMP_MS / unit_ms;
        *pattern = Pattern::Between(if time < min_timestamp {
            (time - tolerance).max(0)..=time + tolerance
        } else {
            min_timestamp..=i64::MAX
        });
    }
}

/// Rows of four hold a time at index 2: `[ID consumer time count]`, `[ID fields idle count]`.
/// Rows of three, a consumer's in XINFO, hold it at index 1.
fn add_row_tolerance(rows: &mut Pattern) {
    for row in get_children(rows) {
        if let [_, _, time, _] | [_, time, _] = get_children(row) {
            add_time_tolerance(time, 1);
        }
    }
}

/// Entries lie two levels down in RESP3 and three in RESP2. No other integer is third of four.
fn add_read_tolerance(pattern: &mut Pattern) {
    add_row_tolerance(pattern);
    get_children(pattern)
        .iter_mut()
        .for_each(add_read_tolerance);
}

fn add_field_tolerance(pattern: &mut Pattern) {
    for pair in get_children(pattern).as_chunks_mut::<2>().0 {
        let [Pattern::Exact(Reply::Bulk(name)), value] = pair else {
            continue;
        };
        match name.as_slice() {
            b"idle" | b"inactive" | b"seen-time" | b"active-time" => add_time_tolerance(value, 1),
            b"pending" => add_row_tolerance(value),
            b"radix-tree-keys" | b"radix-tree-nodes" => allow_any_count(value),
            b"lag" if get_integer(value).is_some_and(|lag| lag < 0) => allow_any_count(value),
            _ => {}
        }
    }
    get_children(pattern)
        .iter_mut()
        .for_each(add_field_tolerance);
}
