//! A quick, seeded fuzz. Requests are made from the syntax in the command table, so they reach
//! the options of every command, present and future.

use fastrand::Rng;
use penstock::commands::{Command, get_registry};
use penstock_tests::Reply;

use crate::fixture::Fixture;

const NUMBERS: [&str; 10] = [
    "0",
    "1",
    "1",
    "2",
    "2",
    "100",
    "-1",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
];
const IDS: [&str; 12] = [
    "*",
    "*",
    ">",
    ">",
    "0",
    "1-1",
    "5-*",
    "$",
    "-",
    "+",
    "(1",
    "18446744073709551615-18446744073709551615",
];
const NAMES: [&str; 6] = ["a", "a", "a", "b", "", "\r\n\0"];

fn choose_value(rng: &mut Rng, arguments: &[&str]) -> String {
    arguments[rng.usize(..arguments.len())].to_owned()
}

/// Walks the syntax, taking one of each set of alternatives and half of the optional parts.
fn expand_syntax<'a>(rng: &mut Rng, tokens: &mut impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut alternatives = vec![Vec::new()];
    while let Some(token) = tokens.next() {
        let arguments = match token {
            "]" | ")" => break,
            "|" => {
                alternatives.push(Vec::new());
                continue;
            }
            "(" => expand_syntax(rng, tokens),
            "[" => {
                let optional = expand_syntax(rng, tokens);
                if rng.bool() { optional } else { Vec::new() }
            }
            "..." => continue,
            "id" | "start" | "end" => vec![choose_value(rng, &IDS)],
            "key" | "newkey" | "group" | "consumer" | "stream" | "store" | "field" => {
                vec![choose_value(rng, &NAMES)]
            }
            _ if token.starts_with(char::is_lowercase) => vec![choose_value(rng, &NUMBERS)],
            keyword => vec![keyword.to_owned()],
        };
        alternatives.last_mut().unwrap().extend(arguments);
    }
    alternatives.swap_remove(rng.usize(..alternatives.len()))
}

fn generate_request(rng: &mut Rng, command: &Command) -> Vec<u8> {
    let usage = ["[", "]", "(", ")"]
        .iter()
        .fold(command.format_usage(), |text, delimiter| {
            text.replace(delimiter, &format!(" {delimiter} "))
        });
    let mut arguments = expand_syntax(rng, &mut usage.split_whitespace());
    let index = rng.usize(1..=arguments.len());
    match rng.u8(..12) {
        0 => arguments.truncate(index),
        1 => arguments.insert(
            index,
            choose_value(rng, &[&NUMBERS[..], &IDS, &NAMES].concat()),
        ),
        _ => {}
    }
    let bulks = arguments
        .iter()
        .map(|argument| format!("${}\r\n{argument}\r\n", argument.len()));
    format!("*{}\r\n{}", arguments.len(), bulks.collect::<String>()).into_bytes()
}

/// Returns requests that create streams and groups, then random ones, mostly on streams.
fn generate_requests(rng: &mut Rng, is_allowed: impl Fn(&Command) -> bool) -> Vec<Vec<u8>> {
    let mut commands: Vec<_> = get_registry()
        .iter()
        .filter(|command| is_allowed(command))
        .collect();
    commands.extend(
        commands
            .clone()
            .into_iter()
            .filter(|command| command.name.starts_with('x'))
            .cycle()
            .take(200),
    );
    let start = [
        "FLUSHALL\n",
        "XADD a 1-1 a 1\n",
        "XGROUP CREATE a a 0\n",
        "XGROUP CREATE b a 0 MKSTREAM\n",
    ];
    let random = (0..100).map(|_| {
        let command = commands[rng.usize(..commands.len())];
        generate_request(rng, command)
    });
    start.into_iter().map(Vec::from).chain(random).collect()
}

fn count_replies(mut replies: &[u8], seed: u64) -> usize {
    let next = || {
        (!replies.is_empty())
            .then(|| Reply::read(&mut replies).unwrap_or_else(|error| panic!("{seed}: {error}")))
    };
    std::iter::from_fn(next).count()
}

#[test]
fn every_request_gets_exactly_one_complete_reply() {
    let mut fixture = Fixture::new(true);
    for seed in 0..40 {
        // These close the connection, suppress replies, add pushes or block.
        let excluded = [
            "quit",
            "shutdown",
            "client|kill",
            "client|reply",
            "client|tracking",
            "wait",
            "waitaof",
        ];
        let stays_open = |command: &Command| !excluded.contains(&command.name);
        let mut requests = generate_requests(&mut Rng::with_seed(seed), stays_open);
        requests.retain(|request| !request.windows(5).any(|argument| argument == b"BLOCK"));
        let replies = fixture.exchange_bytes(requests.iter().map(Vec::as_slice));
        assert_eq!(count_replies(&replies, seed), requests.len(), "seed {seed}");
    }
}

#[test]
fn corrupted_requests_get_complete_replies_and_the_connection_ends() {
    let mut fixture = Fixture::new(true);
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = generate_requests(rng, |_| true).concat();
        for _ in 0..rng.usize(1..8) {
            let index = rng.usize(10..bytes.len());
            bytes[index] = if rng.bool() {
                rng.u8(..)
            } else {
                rng.choice(*b"*$\r\n-09\"' ").unwrap()
            };
        }
        let replies = fixture.exchange_bytes(bytes.chunks(rng.usize(1..300)));
        assert!(count_replies(&replies, seed) > 0, "seed {seed}");
    }
}
