//! The engine on a faulty disk, checked against a plain model. `docs/durability.md` says what is simulated.
//!
//! | Variable             | Meaning                                                       |
//! |----------------------|---------------------------------------------------------------|
//! | `SIMULATION_SEED`    | the first seed. Each is good for a hundred crashes            |
//! | `SIMULATION_CRASHES` | how many crashes in all                                       |
//! | `SIMULATION_TRACE`   | if it is set, every step is printed                           |

mod client;
mod clock;
mod disk;
mod full_disk;
mod host;
mod known_losses;
mod model;
mod observe;
mod op;
mod perform;
mod racing;
mod simulator;
mod timers;
mod upgrade;
mod workload;

use std::sync::LazyLock;
use std::{env, fmt};

use crate::simulator::{EventCounts, Simulator};

const CRASHES_PER_SEED: u64 = 100;

fn read_setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} must be a whole number"))
    })
}

fn trace(step: fmt::Arguments<'_>) {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| env::var_os("SIMULATION_TRACE").is_some());
    if *IS_ON {
        println!("{step}");
    }
}

#[test]
fn every_crash_recovers_a_promised_state() {
    let first = read_setting("SIMULATION_SEED", 0);
    let seeds = first..first + read_setting("SIMULATION_CRASHES", 500).div_ceil(CRASHES_PER_SEED);
    let mut event_counts = EventCounts::default();
    seeds
        .clone()
        .for_each(|seed| event_counts += Simulator::new(seed).run(CRASHES_PER_SEED));
    println!("seeds {seeds:?}: {event_counts:?}");
    assert!(
        event_counts.counts().iter().all(|count| **count > 0),
        "the run has missed a kind of event"
    );
}

/// The simulation can fail: it notices each kind of sync going missing.
mod without_syncs {
    use super::*;

    fn run_without_syncs(name: &'static str) {
        for seed in 0..10 {
            let mut simulator = Simulator::new(seed);
            simulator.host.disk.machine().ignored_syncs = Some(name);
            simulator.run(CRASHES_PER_SEED);
        }
    }

    #[test]
    #[should_panic(expected = "recovery")]
    fn of_the_log_data_is_lost() {
        run_without_syncs("-0.log");
    }

    #[test]
    #[should_panic(expected = "recovery")]
    fn of_the_journal_data_is_lost() {
        run_without_syncs(".journal");
    }

    #[test]
    #[should_panic(expected = "recovery")]
    fn of_the_manifest_data_is_lost() {
        run_without_syncs("manifest");
    }

    #[test]
    #[should_panic(expected = "recovery")]
    fn of_checkpoints_data_is_lost() {
        run_without_syncs(".checkpoint");
    }

    #[test]
    #[should_panic(expected = "recovery")]
    fn of_the_directory_data_is_lost() {
        run_without_syncs("/");
    }
}
