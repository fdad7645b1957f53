//! Sends the same random commands to Penstock and to Redis 8.8, and compares the replies.
//!
//! An episode is a run of steps from one seed, on empty servers. The first reply that differs ends
//! it; the episode is then shrunk and printed as a transcript.

mod comparable;
mod episode;
mod expectation;
mod generator;
mod shrink;

use std::process::ExitCode;

use clap::Parser;
use penstock_tests::server::Program;
use penstock_tests::{Protocol, Server};

use episode::EpisodeRunner;
use generator::Generator;

/// Compares Penstock (PENSTOCK_BIN, or this workspace's) with the redis-server on the PATH.
#[derive(Parser)]
struct Arguments {
    /// Seed of the first episode; each later one takes the next. Odd seeds speak RESP3
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many episodes to run
    #[arg(long, default_value_t = 100)]
    episodes: u64,
    /// Steps in each episode
    #[arg(long, default_value_t = 300)]
    length: usize,
    /// Restarts of Penstock in each episode, by SIGKILL or SIGTERM
    #[arg(long, default_value_t = 2)]
    restarts: usize,
    /// Stop after this many divergences
    #[arg(long, default_value_t = 1)]
    max_divergences: usize,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let redis = Server::start_program(Program::Redis, &[("--appendfsync", "no")]);
    let version = redis.connect().run("HELLO").field("version").text();
    if !version.starts_with("8.8.") {
        eprintln!("the redis-server on the PATH is {version}; the reference is 8.8");
        return ExitCode::FAILURE;
    }

    let mut episodes = 0;
    let mut replies = 0;
    let mut divergences = 0;
    for seed in (arguments.seed..).take(arguments.episodes as usize) {
        let protocol = [Protocol::Resp2, Protocol::Resp3][(seed % 2) as usize];
        let runner = EpisodeRunner {
            redis: &redis,
            protocol,
        };
        let steps = Generator::new(seed).generate_episode(arguments.length, arguments.restarts);
        episodes += 1;
        match runner.run_episode(&steps) {
            Ok(compared_count) => replies += compared_count,
            Err(divergence) => {
                let smallest = shrink::shrink(&runner, steps, divergence);
                println!("== seed {seed}, length {}\n{smallest}", arguments.length);
                divergences += 1;
                if divergences == arguments.max_divergences {
                    break;
                }
            }
        }
    }
    eprintln!(
        "{episodes} episodes, {divergences} diverged; the others had {replies} equal replies"
    );
    ExitCode::from(u8::from(divergences > 0))
}
