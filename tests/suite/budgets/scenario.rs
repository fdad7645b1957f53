//! A random set of streams with new, pending, idle, released and deleted entries, and a read of them.

use fastrand::Rng;
use penstock_tests::{Client, Reply};

/// Idle times are set above this and stay at seven digits, so that the two databases' replies have one size.
pub const CLAIM_IDLE_MS: i64 = 1_000_000;

pub struct Scenario {
    pub keys: Vec<String>,
    pub count: Option<usize>,
    setup: Vec<String>,
    /// The read, up to where the budgets go.
    read_prefix: String,
    ids: Vec<&'static str>,
}

impl Scenario {
    pub fn generate(rng: &mut Rng) -> Self {
        // Ten streams or more make the outer header a byte longer.
        let streams = if rng.u8(..10) == 0 {
            11
        } else {
            rng.usize(1..=4)
        };
        let key = |n| format!("s{n}{}", "k".repeat(rng.usize(..12)));
        let keys: Vec<_> = (0..streams).map(key).collect();
        let mut setup = vec![format!("DEL {}", keys.join(" "))];
        setup.extend(keys.iter().flat_map(|key| generate_setup(key, rng)));

        let (command, starts): (_, &[_]) = match rng.u8(..6) {
            0 => ("XREAD", &["0", "3", "+"]),
            1 => ("XREADGROUP GROUP g me NOACK", &[">"]),
            2 => ("XREADGROUP GROUP g me", &["0", "0", "2"]),
            3 => ("XREADGROUP GROUP g me", &[">", ">", "0"]),
            _ => (
                &*format!("XREADGROUP GROUP g me CLAIM {CLAIM_IDLE_MS}"),
                &[">", ">", ">", "0"],
            ),
        };
        let count = (rng.u8(..3) == 0).then(|| rng.usize(1..6));
        let read_prefix = match count {
            Some(count) => format!("{command} COUNT {count}"),
            None => command.into(),
        };
        let ids = keys
            .iter()
            .map(|_| starts[rng.usize(..starts.len())])
            .collect();
        Self {
            keys,
            count,
            setup,
            read_prefix,
            ids,
        }
    }

    pub fn build(&self, client: &mut Client) {
        for reply in client.run_pipeline(self.setup.clone()).unwrap() {
            assert!(!matches!(reply, Reply::Error(_)), "{reply}");
        }
    }

    pub fn read(&self, budgets: &str) -> String {
        let keys = self.keys.join(" ");
        let ids = self.ids.join(" ");
        format!("{} {budgets}STREAMS {keys} {ids}", self.read_prefix)
    }
}

/// Counts and lengths cross 10 and 100, where their headers grow by a byte.
fn generate_setup(key: &str, rng: &mut Rng) -> Vec<String> {
    let length = match rng.u8(..40) {
        0 => rng.usize(100..120),
        1..=6 => 0,
        _ => rng.usize(1..16),
    };
    let mut commands = vec![format!("XGROUP CREATE {key} g 0 MKSTREAM")];
    for ms in 1..=length {
        let fields = rng.usize(1..=6);
        let mut field = |_| {
            let longest = [3, 12, 120][rng.usize(..3)];
            format!(" f \"{}\"", "v".repeat(rng.usize(..longest)))
        };
        commands.push(format!(
            "XADD {key} {ms}{}",
            (0..fields).map(&mut field).collect::<String>()
        ));
    }
    let delivered = rng.usize(..=length);
    if delivered > 0 {
        commands.push(format!(
            "XREADGROUP GROUP g me COUNT {delivered} STREAMS {key} >"
        ));
    }
    // Distinct idle times, far apart, so that the order of claiming is the same in both databases.
    let mut idle: Vec<_> = (0..length as i64)
        .map(|n| 2 * CLAIM_IDLE_MS + n * 60_000)
        .collect();
    rng.shuffle(&mut idle);
    for (ms, idle) in (1..=length).zip(idle) {
        let retries = rng.u8(..20);
        commands.push(match rng.u8(..10) {
            0 => format!("XACK {key} g {ms}"),
            1 => format!("XNACK {key} g FAIL IDS 1 {ms}"),
            2 => format!("XDEL {key} {ms}"),
            3 | 4 => format!("XCLAIM {key} g other 0 {ms} IDLE {idle} RETRYCOUNT {retries}"),
            5 => format!("XCLAIM {key} g me 0 {ms} IDLE {idle}"),
            _ => continue,
        });
    }
    commands
}
