//! MAXCOUNT and MAXSIZE give the longest prefix of the unlimited reply that fits, and leave the rest
//! untouched.
//!
//! Each random scenario is built twice, in two databases. The read runs without budgets in one, and
//! that reply is the model for the same read with budgets in the other.

mod scenario;

use std::collections::BTreeMap;

use fastrand::Rng;
use penstock_tests::{Client, Protocol, Reply, Server};

use scenario::{CLAIM_IDLE_MS, Scenario};

const SCENARIO_COUNT: u64 = 120;

#[test]
fn resp2_replies_are_the_longest_prefix_that_fits() {
    check_scenarios(Protocol::Resp2, 0);
}

#[test]
fn resp3_replies_are_the_longest_prefix_that_fits() {
    check_scenarios(Protocol::Resp3, SCENARIO_COUNT);
}

fn check_scenarios(protocol: Protocol, first_seed: u64) {
    let server = Server::start_with(&[("--appendfsync", "no")]);
    let mut clients = [0, 1].map(|db| {
        let mut client = server.connect();
        client.run(protocol.hello());
        client.run(format!("SELECT {db}"));
        client
    });
    let mut truncated_count = 0;
    for seed in first_seed..first_seed + SCENARIO_COUNT {
        truncated_count += u64::from(check_scenario(&mut clients, seed));
    }
    assert!(
        truncated_count > SCENARIO_COUNT / 3,
        "only {truncated_count} replies met their budget"
    );
}

/// Returns true if a budget truncated the reply.
fn check_scenario([model, subject]: &mut [Client; 2], seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let scenario = Scenario::generate(&mut rng);
    scenario.build(model);
    scenario.build(subject);
    let before = GroupState::read(subject, &scenario);

    let unlimited = model.run(scenario.read(""));
    let budget = Budget::generate_near(&unlimited, scenario.count, &mut rng);
    let command = scenario.read(&budget.format_options());
    let limited = subject.run(command.as_str());
    let context = format!("seed {seed}: {command}\n     gave {limited}\nunlimited {unlimited}");

    let all = list_entries(&unlimited);
    let returned = list_entries(&limited);
    let count = returned.len();
    let size = limited.wire_size();
    assert!(all.starts_with(&returned), "not a prefix; {context}");
    assert!(count <= budget.count, "over MAXCOUNT; {context}");
    let unavoidable = limited.streams().len() <= 1 && count <= 1;
    assert!(
        size <= budget.size || unavoidable,
        "{size} bytes; {context}"
    );
    if count < all.len() {
        let next_fits =
            count < budget.count && compute_prefix_size(&unlimited, count + 1) <= budget.size;
        assert!(count > 0 && !next_fits, "stopped early; {context}");
    }
    let mut all_keys = list_keys(&unlimited).into_iter();
    let in_order = list_keys(&limited)
        .iter()
        .all(|key| all_keys.any(|other| other == *key));
    assert!(in_order, "an extra row; {context}");
    if all.len() < budget.count && unlimited.wire_size() <= budget.size {
        assert_eq!(
            list_keys(&limited),
            list_keys(&unlimited),
            "a row that fits is missing; {context}"
        );
    }

    let returned = returned
        .into_iter()
        .map(|(key, entry)| (key, parse_id(&entry[0])))
        .collect();
    let expected = before.apply_deliveries(GroupState::read(model, &scenario), returned);
    assert_eq!(GroupState::read(subject, &scenario), expected, "{context}");
    count < all.len()
}

/// `usize::MAX` stands for an option that is left out.
struct Budget {
    count: usize,
    size: usize,
}

impl Budget {
    /// Sizes fall within a byte of where an entry ends more often than not: off-by-one errors show there.
    fn generate_near(unlimited: &Reply, per_stream: Option<usize>, rng: &mut Rng) -> Self {
        let total = unlimited.entries().len();
        let count = rng.usize(1..=total + 1).max(per_stream.unwrap_or(0));
        let size = match rng.u8(..4) {
            0 => rng.usize(1..unlimited.wire_size() + 20),
            _ => compute_prefix_size(unlimited, rng.usize(1..=total + 1)) - 1 + rng.usize(..3),
        };
        match rng.u8(..4) {
            0 => Self {
                count,
                size: usize::MAX,
            },
            1 => Self { count, size },
            _ => Self {
                count: usize::MAX,
                size,
            },
        }
    }

    fn format_options(&self) -> String {
        let options = [("MAXCOUNT", self.count), ("MAXSIZE", self.size)].into_iter();
        let returned = options.filter(|option| option.1 != usize::MAX);
        returned
            .map(|(name, value)| format!("{name} {value} "))
            .collect()
    }
}

fn list_keys(reply: &Reply) -> Vec<String> {
    reply.streams().into_iter().map(|row| row.0).collect()
}

/// Each entry with its key, and without the idle time, which differs between the two databases.
fn list_entries(reply: &Reply) -> Vec<(String, Vec<Reply>)> {
    let mut all = Vec::new();
    for (key, entries) in reply.streams() {
        for entry in entries {
            let parts = entry.items().iter().enumerate().filter(|part| part.0 != 2);
            all.push((key.clone(), parts.map(|part| part.1.clone()).collect()));
        }
    }
    all
}

/// The wire size of `reply` if it ended with its first `count` entries.
fn compute_prefix_size(reply: &Reply, mut count: usize) -> usize {
    let mut rows = Vec::new();
    for (key, entries) in reply.streams() {
        if count > 0 {
            let kept = &entries[..count.min(entries.len())];
            count -= kept.len();
            rows.push(vec![Reply::Bulk(key.into()), Reply::Array(kept.to_vec())]);
        }
    }
    match reply {
        Reply::Map(_) => Reply::Map(rows.concat()),
        _ => Reply::Array(rows.into_iter().map(Reply::Array).collect()),
    }
    .wire_size()
}

/// A key and an entry ID.
type EntryKey = (String, u64);

#[derive(Debug, Default, PartialEq)]
struct GroupState {
    /// Owner, delivery count, and whether the entry is idle enough to claim.
    pending: BTreeMap<EntryKey, (String, i64, bool)>,
    /// The last ID delivered from each key.
    positions: BTreeMap<String, u64>,
}

impl GroupState {
    fn read(client: &mut Client, scenario: &Scenario) -> Self {
        let create_queries = |key| {
            [
                format!("XPENDING {key} g - + 1000"),
                format!("XINFO GROUPS {key}"),
            ]
        };
        let replies = client
            .run_pipeline(scenario.keys.iter().flat_map(create_queries))
            .unwrap();
        let mut state = Self::default();
        for (key, replies) in scenario.keys.iter().zip(replies.chunks(2)) {
            for row in replies[0].items() {
                let pending_state = (
                    row[1].text(),
                    row[3].integer(),
                    row[2].integer() >= CLAIM_IDLE_MS,
                );
                state
                    .pending
                    .insert((key.clone(), parse_id(&row[0])), pending_state);
            }
            state.positions.insert(
                key.clone(),
                parse_id(replies[1][0].field("last-delivered-id")),
            );
        }
        state
    }

    /// This state, with the `returned` entries alone changed as the unlimited read changed them.
    fn apply_deliveries(mut self, mut unlimited: Self, returned: Vec<EntryKey>) -> Self {
        for entry_key in returned {
            let (key, id) = &entry_key;
            let position = self.positions[key].max(unlimited.positions[key].min(*id));
            self.positions.insert(key.clone(), position);
            self.pending
                .extend(unlimited.pending.remove_entry(&entry_key));
        }
        self
    }
}

/// Every ID in a scenario has the form `N-0`.
fn parse_id(id: &Reply) -> u64 {
    id.text().strip_suffix("-0").unwrap().parse().unwrap()
}
