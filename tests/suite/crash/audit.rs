//! Compares what a restarted server holds with what it had confirmed.

use std::collections::{HashMap, HashSet};

use penstock_tests::{Client, Reply};

use super::load::{Confirmed, generate_payload};

pub fn audit(client: &mut Client, confirmed: &Confirmed) {
    let jobs = client.run("XRANGE jobs - +");
    client.check("XLEN jobs", &format!(":{}", jobs.items().len()));
    assert_jobs_intact(jobs.items(), confirmed);
    assert_each_job_in_one_state(client, jobs.items(), confirmed);

    let left = read_values(client, "left");
    assert!(
        left == read_values(client, "right"),
        "a transaction is half applied"
    );
    assert_gapless(&left);
    assert_within(
        &confirmed.mirrored,
        &collect_distinct(&left),
        "a transaction",
    );
}

fn assert_jobs_intact(jobs: &[Reply], confirmed: &Confirmed) {
    let names: Vec<_> = jobs.iter().map(|job| job[1].field("name").text()).collect();
    assert_gapless(&names);
    for (job, name) in jobs.iter().zip(&names) {
        assert!(
            job[1].field("payload").text() == generate_payload(name),
            "{name} is corrupt"
        );
    }
    let stored: HashMap<_, _> = jobs.iter().map(|job| job[0].text()).zip(&names).collect();
    assert_eq!(stored.len(), jobs.len(), "an ID was issued twice");
    for (id, name) in &confirmed.jobs {
        assert_eq!(stored.get(id), Some(&name), "job {id} was lost");
    }
}

/// Up to the group's position a job is either pending or done; past it, neither.
fn assert_each_job_in_one_state(client: &mut Client, jobs: &[Reply], confirmed: &Confirmed) {
    let first_column = |rows: &[Reply]| rows.iter().map(|row| row[0].text()).collect::<Vec<_>>();
    let pending = first_column(client.run("XPENDING jobs workers - + 1000000").items());
    let done = read_values(client, "done");
    let position = client.run("XINFO GROUPS jobs")[0]
        .field("last-delivered-id")
        .text();
    let ids = first_column(jobs);
    let last = ids.iter().position(|id| *id == position);
    let delivered = collect_distinct(&ids[..=last.expect("the group stands at a job")]);

    let pending_or_done = [pending, done.clone()].concat();
    assert!(
        collect_distinct(&pending_or_done) == delivered,
        "a job is neither pending nor done"
    );
    assert_within(
        collect_distinct(&confirmed.delivered),
        &delivered,
        "the delivery of",
    );
    assert_within(
        &confirmed.done,
        &collect_distinct(&done),
        "the completion of",
    );
}

/// The value of the one field of each entry.
fn read_values(client: &mut Client, key: &str) -> Vec<String> {
    let entries = client.run(format!("XRANGE {key} - +"));
    entries
        .items()
        .iter()
        .map(|entry| entry[1][1].text())
        .collect()
}

/// Each client's numbers must run 0, 1, 2 and so on: in order, none missing, none twice.
#[track_caller]
fn assert_gapless(names: &[String]) {
    let mut next = HashMap::new();
    for name in names {
        let (client, number) = name.split_once('/').unwrap();
        let expected = next.entry(client).or_insert(0);
        assert_eq!(number, expected.to_string(), "{name} is out of sequence");
        *expected += 1;
    }
}

#[track_caller]
fn collect_distinct(items: &[String]) -> HashSet<&String> {
    let mut set = HashSet::new();
    for item in items {
        assert!(set.insert(item), "{item} is duplicated");
    }
    set
}

#[track_caller]
fn assert_within<'a>(
    confirmed: impl IntoIterator<Item = &'a String>,
    stored: &HashSet<&String>,
    description: &str,
) {
    for item in confirmed {
        assert!(stored.contains(item), "{description} {item} was lost");
    }
}
