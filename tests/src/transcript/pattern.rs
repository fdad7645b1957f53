//! An expected reply, with wildcards for what depends on the clock.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::Reply;

/// What each `<name>` of a case stood for when it was first seen.
pub type Captures = HashMap<String, Reply>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bracket {
    Array,
    Map,
    Set,
    Push,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// A reply that is not a list.
    Exact(Reply),
    List(Bracket, Vec<Pattern>),
    /// Any one value except an error.
    Any,
    /// Any run of elements in a list, even an empty one.
    Rest,
    Between(RangeInclusive<i64>),
    /// The same value wherever the name is used, and a different one from every other name.
    Capture(String),
    ErrorStarting(String),
    /// A string or an error that holds all of these.
    Contains(Vec<String>),
}

impl Pattern {
    pub fn matches(&self, reply: &Reply) -> bool {
        self.matches_capturing(reply, &mut Captures::new())
    }

    pub(super) fn matches_capturing(&self, reply: &Reply, captures: &mut Captures) -> bool {
        match (self, reply) {
            (Self::Exact(expected), _) => expected == reply,
            (Self::List(Bracket::Array, patterns), Reply::Array(items))
            | (Self::List(Bracket::Map, patterns), Reply::Map(items))
            | (Self::List(Bracket::Push, patterns), Reply::Push(items))
            | (Self::List(Bracket::Set, patterns), Reply::Set(items)) => {
                matches_list(patterns, items, captures)
            }
            (Self::Between(range), Reply::Integer(number)) => range.contains(number),
            (Self::ErrorStarting(start), Reply::Error(text)) => text.starts_with(start),
            (Self::Contains(parts), Reply::Error(text)) => contains_all(text, parts),
            (Self::Contains(parts), Reply::Bulk(_) | Reply::Verbatim(_)) => {
                contains_all(&reply.text(), parts)
            }
            (_, Reply::Error(_)) => false,
            (Self::Any, _) => true,
            (Self::Capture(name), _) => match captures.get(name) {
                Some(known) => known == reply,
                None if captures.values().any(|other| other == reply) => false,
                None => captures.insert(name.clone(), reply.clone()).is_none(),
            },
            _ => false,
        }
    }
}

fn contains_all(text: &str, parts: &[String]) -> bool {
    parts.iter().all(|part| text.contains(part))
}

fn matches_list(patterns: &[Pattern], items: &[Reply], captures: &mut Captures) -> bool {
    let fixed = patterns.iter().take_while(|&p| *p != Pattern::Rest).count();
    let mut pairs = patterns[..fixed].iter().zip(items);
    if items.len() < fixed || !pairs.all(|(p, item)| p.matches_capturing(item, captures)) {
        return false;
    }
    let Some(after_rest) = patterns.get(fixed + 1..) else {
        return items.len() == fixed;
    };
    (fixed..=items.len()).any(|start| {
        let mut attempt = captures.clone();
        let matched = matches_list(after_rest, &items[start..], &mut attempt);
        if matched {
            *captures = attempt;
        }
        matched
    })
}

/// The pattern that matches this reply alone.
impl From<&Reply> for Pattern {
    fn from(reply: &Reply) -> Self {
        let (bracket, items) = match reply {
            Reply::Array(items) => (Bracket::Array, items),
            Reply::Map(items) => (Bracket::Map, items),
            Reply::Set(items) => (Bracket::Set, items),
            Reply::Push(items) => (Bracket::Push, items),
            scalar => return Self::Exact(scalar.clone()),
        };
        Self::List(bracket, items.iter().map(Self::from).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, wire: &str) -> bool {
        let reply = Reply::read(&mut wire.replace(' ', "\r\n").as_bytes()).unwrap();
        pattern.parse::<Pattern>().unwrap().matches(&reply)
    }

    #[test]
    fn a_pattern_accepts_its_reply_and_refuses_a_near_miss() {
        for (pattern, accepted, refused) in [
            ("1", "$1 1 ", ":1 "),
            ("(nil)", "$-1 ", "*-1 "),
            ("{a :1}", "%1 $1 a :1 ", "*2 $1 a :1 "),
            ("[:1]", "*1 :1 ", "*2 :1 :1 "),
            ("[... :2]", "*2 :1 :2 ", "*2 :2 :1 "),
            ("[:1 :2 ...]", "*2 :1 :2 ", "*1 :1 "),
            ("?", "_ ", "-ERR "),
            (":5..", ":5 ", ":4 "),
            ("[<a> <a>]", "*2 :1 :1 ", "*2 :1 :2 "),
            ("[<a> <b>]", "*2 :1 :2 ", "*2 :1 :1 "),
            ("-ERR...", "-ERRx ", "-NOGROUP "),
            ("contains a b", "$2 ba ", "$2 aa "),
            ("[2..2]", "*1 *2 $3 2-0 *2 $1 f $1 v ", "*0 "),
        ] {
            assert!(matches(pattern, accepted), "{pattern} refuses {accepted}");
            assert!(!matches(pattern, refused), "{pattern} accepts {refused}");
        }
    }
}
