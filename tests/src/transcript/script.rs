//! Parses a transcript into cases and steps.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Pattern;
use super::notation::parse_entry_range;
use crate::{Command, Stop};

pub struct Case {
    pub name: String,
    /// Penstock deliberately differs from Redis 8.8 in this case.
    pub differs_from_redis: bool,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub line: usize,
    pub text: String,
    pub action: Action,
}

pub enum Action {
    /// Sends a command, if there is one, and checks the response.
    Exchange {
        connection: String,
        command: Option<Command>,
        expectation: Expectation,
    },
    Fill {
        key: String,
        range: RangeInclusive<u64>,
    },
    Wait(Duration),
    Close {
        connection: String,
    },
    Restart(Stop),
}

pub enum Expectation {
    Reply(Pattern),
    Blocks,
    Closes,
}

pub fn parse(text: &str) -> Result<Vec<Case>, String> {
    let mut cases: Vec<Case> = Vec::new();
    for (line, text) in join_continued_lines(text) {
        if let Some(name) = text.strip_prefix("== ") {
            let name = name.into();
            cases.push(Case {
                name,
                differs_from_redis: false,
                steps: Vec::new(),
            });
            continue;
        }
        let case = cases
            .last_mut()
            .ok_or(format!("line {line}: no `== case` above"))?;
        if text.starts_with("@differs ") {
            case.differs_from_redis = true;
        } else {
            let action = parse_action(&text).map_err(|error| format!("line {line}: {error}"))?;
            case.steps.push(Step { line, text, action });
        }
    }
    Ok(cases)
}

/// Numbered lines without comments, each joined with the indented lines that continue it.
fn join_continued_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        match lines.last_mut() {
            _ if line.trim().is_empty() || line.starts_with('#') => {}
            Some((_, last)) if line.starts_with(' ') => *last = format!("{last} {}", line.trim()),
            _ => lines.push((number, line.into())),
        }
    }
    lines
}

fn parse_action(text: &str) -> Result<Action, String> {
    if !text.starts_with('@') {
        return parse_exchange(text);
    }
    Ok(match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["@fill", key, range] => Action::Fill {
            key: key.into(),
            range: parse_entry_range(range).ok_or("expected a range such as 1..3")?,
        },
        ["@wait", ms] => {
            let ms = ms.parse().map_err(|_| "expected milliseconds")?;
            Action::Wait(Duration::from_millis(ms))
        }
        ["@close", connection] => Action::Close {
            connection: connection.into(),
        },
        ["@restart"] => Action::Restart(Stop::Terminate),
        ["@crash"] => Action::Restart(Stop::Kill),
        _ => return Err(format!("unknown directive {text}")),
    })
}

fn parse_exchange(text: &str) -> Result<Action, String> {
    let (request, expectation) = match text.split_once(" -> ") {
        None => (text, Expectation::Reply(Pattern::Any)),
        Some((request, "blocks")) => (request, Expectation::Blocks),
        Some((request, "closes")) => (request, Expectation::Closes),
        Some((request, reply)) => (request, Expectation::Reply(reply.parse()?)),
    };
    let (connection, request) = match request.split_once(':') {
        Some((name, rest)) if !name.contains(' ') => (name, rest.trim()),
        _ => ("", request),
    };
    Ok(Action::Exchange {
        connection: connection.into(),
        command: (!request.is_empty()).then(|| request.parse()).transpose()?,
        expectation,
    })
}
