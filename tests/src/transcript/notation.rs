//! Reads and writes replies and patterns as one line of text.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::{Bracket, Pattern};
use crate::wire::quoting;
use crate::{Command, Reply};

const BRACKETS: [(Bracket, &str, &str); 4] = [
    (Bracket::Array, "[", "]"),
    (Bracket::Map, "{", "}"),
    (Bracket::Set, "~[", "]"),
    (Bracket::Push, ">[", "]"),
];

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // An error that is the whole reply runs to the end of the line and needs no quotes.
        if let Some(error) = text.strip_prefix('-').filter(|e| !e.starts_with('"')) {
            return Ok(match error.strip_suffix("...") {
                Some(start) => Self::ErrorStarting(start.into()),
                None => Self::Exact(Reply::Error(error.into())),
            });
        }
        if let Some(parts) = text.strip_prefix("contains ") {
            let parts = parts.parse::<Command>()?.arguments;
            return Ok(Self::Contains(
                parts.iter().map(|p| decode_lossy(p)).collect(),
            ));
        }
        let mut rest = text;
        let pattern = parse_pattern(&mut rest)?;
        match rest.trim() {
            "" => Ok(pattern),
            extra => Err(format!("unexpected {extra:?} after the reply")),
        }
    }
}

fn parse_pattern(text: &mut &str) -> Result<Pattern, String> {
    for (bracket, open, close) in BRACKETS {
        if let Some(rest) = text.strip_prefix(open) {
            *text = rest;
            return Ok(Pattern::List(bracket, parse_list(text, close)?));
        }
    }
    if let Some(marker @ ("+" | "-" | "=")) = text.get(..1) {
        *text = &text[1..];
        let bytes = quoting::parse_argument(text, quoting::BRACKETS)?;
        return Ok(Pattern::Exact(match marker {
            "+" => Reply::Simple(decode_lossy(&bytes)),
            "-" => Reply::Error(decode_lossy(&bytes)),
            _ => Reply::Verbatim(bytes),
        }));
    }
    let quoted = text.starts_with('"');
    let bytes = quoting::parse_argument(text, quoting::BRACKETS)?;
    let bare = decode_lossy(&bytes);
    Ok(match bare.as_str() {
        _ if quoted => Pattern::Exact(Reply::Bulk(bytes)),
        "" => return Err("a value is missing, or a bracket is not closed".into()),
        "?" => Pattern::Any,
        "..." => Pattern::Rest,
        "(nil)" => Pattern::Exact(Reply::Nil),
        "(nil-array)" => Pattern::Exact(Reply::NilArray),
        "(null)" => Pattern::Exact(Reply::Null),
        _ if bare.starts_with(':') => {
            parse_integer(&bare[1..]).ok_or(format!("bad integer {bare}"))?
        }
        _ if bare.starts_with('<') => Pattern::Capture(bare),
        _ => Pattern::Exact(Reply::Bulk(bytes)),
    })
}

fn parse_list(text: &mut &str, close: &str) -> Result<Vec<Pattern>, String> {
    let mut items = Vec::new();
    loop {
        *text = text.trim_start();
        if let Some(rest) = text.strip_prefix(close) {
            *text = rest;
            return Ok(items);
        }
        let start = *text;
        let item = parse_pattern(text)?;
        match parse_entry_range(&start[..start.len() - text.len()]) {
            Some(range) => {
                for ms in range {
                    items.push(format!("[{ms}-0 [f v]]").parse()?);
                }
            }
            None => items.push(item),
        }
    }
}

/// Reads `1..3`, which stands for the entries that `@fill` adds.
pub(super) fn parse_entry_range(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once("..")?;
    Some(first.parse().ok()?..=last.parse().ok()?)
}

fn parse_integer(text: &str) -> Option<Pattern> {
    Some(match text.split_once("..") {
        None => Pattern::Exact(Reply::Integer(text.parse().ok()?)),
        Some((low, "")) => Pattern::Between(low.parse().ok()?..=i64::MAX),
        Some((low, high)) => Pattern::Between(low.parse().ok()?..=high.parse().ok()?),
    })
}

fn decode_lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exact(Reply::Error(text)) if !text.ends_with("...") => write!(f, "-{text}"),
            other => write_nested(f, other),
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Pattern::from(self).fmt(f)
    }
}

fn write_nested(f: &mut fmt::Formatter, pattern: &Pattern) -> fmt::Result {
    match pattern {
        Pattern::Exact(reply) => write_scalar(f, reply),
        Pattern::List(bracket, items) => {
            let (_, open, close) = BRACKETS[*bracket as usize];
            f.write_str(open)?;
            for (index, item) in items.iter().enumerate() {
                f.write_str(if index == 0 { "" } else { " " })?;
                write_nested(f, item)?;
            }
            f.write_str(close)
        }
        Pattern::Any => f.write_str("?"),
        Pattern::Rest => f.write_str("..."),
        Pattern::Between(range) if *range.end() == i64::MAX => write!(f, ":{}..", range.start()),
        Pattern::Between(range) => write!(f, ":{}..{}", range.start(), range.end()),
        Pattern::Capture(name) => f.write_str(name),
        Pattern::ErrorStarting(start) => write!(f, "-{start}..."),
        Pattern::Contains(parts) => {
            f.write_str("contains")?;
            parts.iter().try_for_each(|part| write!(f, " {part:?}"))
        }
    }
}

fn write_scalar(f: &mut fmt::Formatter, reply: &Reply) -> fmt::Result {
    let (marker, bytes) = match reply {
        Reply::Simple(text) => ("+", text.as_bytes()),
        Reply::Error(text) => ("-", text.as_bytes()),
        Reply::Bulk(bytes) => ("", &bytes[..]),
        Reply::Verbatim(bytes) => ("=", &bytes[..]),
        Reply::Integer(number) => return write!(f, ":{number}"),
        Reply::Nil => return f.write_str("(nil)"),
        Reply::NilArray => return f.write_str("(nil-array)"),
        Reply::Null => return f.write_str("(null)"),
        list => return write_nested(f, &list.into()),
    };
    f.write_str(marker)?;
    quoting::write_argument(f, bytes, |text| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && !text.contains(|c| quoting::BRACKETS.contains(c))
            && !text.contains("..")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_written_as_it_was_read() {
        for text in [
            "-ERR no such key",
            r#"[+OK -"ERR no" :-1 :0..9 :5.. ? ... <id> (nil) (nil-array) (null)]"#,
            r#"{"" ~[a] "a b\r\n\xff\"" "1..2" ":1" =txt:a}"#,
        ] {
            assert_eq!(text.parse::<Pattern>().unwrap().to_string(), text);
        }
    }
}
