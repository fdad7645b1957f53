//! Parses replies. No error shows a value, which could be a payload.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail};
use penstock_engine::EntryId;
use penstock_resp::{Arguments, Command, Value};

/// The name of a key, a group or a consumer: any bytes. It displays in a form that is safe on a terminal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub Vec<u8>);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN_BYTES: usize = 200;
        let (shown, rest) = self.0.split_at(self.0.len().min(SHOWN_BYTES));
        write!(
            f,
            "\"{}{}\"",
            shown.escape_ascii(),
            if rest.is_empty() { "" } else { "…" }
        )
    }
}

impl Arguments for Name {
    fn append_to(&self, command: &mut Command) {
        command.push(&self.0);
    }
}

/// The value itself, unless it is an error.
pub fn check_error(value: Value) -> Result<Value> {
    match value {
        Value::Error(message) => bail!(message.replace(char::is_control, " ")),
        value => Ok(value),
    }
}

pub fn parse_array(value: Value) -> Result<Vec<Value>> {
    match check_error(value)? {
        Value::Array(items) => Ok(items),
        _ => bail!("unexpected reply: not a list"),
    }
}

pub fn parse_array_of<T>(value: Value, item: impl FnMut(Value) -> Result<T>) -> Result<Vec<T>> {
    parse_array(value)?.into_iter().map(item).collect()
}

pub fn parse_tuple<const N: usize>(value: Value) -> Result<[Value; N]> {
    parse_array(value)?
        .try_into()
        .map_err(|_| anyhow!("unexpected reply: not a list of {N}"))
}

pub fn parse_bytes(value: Value) -> Result<Vec<u8>> {
    match check_error(value)? {
        Value::Bulk(bytes) => Ok(bytes),
        Value::Simple(text) => Ok(text.into_bytes()),
        _ => bail!("unexpected reply: not a string"),
    }
}

pub fn parse_name(value: Value) -> Result<Name> {
    parse_bytes(value).map(Name)
}

pub fn parse_integer(value: Value) -> Result<i64> {
    match value {
        Value::Integer(number) => Ok(number),
        text => str::from_utf8(&parse_bytes(text)?)?
            .parse()
            .context("unexpected reply: not a number"),
    }
}

pub fn parse_id(value: Value) -> Result<EntryId> {
    let parse = |text: &[u8]| {
        let (ms, seq) = str::from_utf8(text).ok()?.split_once('-')?;
        Some(EntryId::new(ms.parse().ok()?, seq.parse().ok()?))
    };
    parse(&parse_bytes(value)?).context("unexpected reply: not an ID")
}

/// The reply to TIME, in Unix milliseconds.
pub fn parse_time_ms(value: Value) -> Result<i64> {
    let [seconds, micros] = parse_tuple(value)?;
    Ok(parse_integer(seconds)? * 1000 + parse_integer(micros)? / 1000)
}

/// A reply of names and values in turn. Each value can be taken once.
pub struct ReplyMap(Vec<Value>);

impl ReplyMap {
    pub fn new(value: Value) -> Result<Self> {
        parse_array(value).map(Self)
    }

    /// The value, unless it is null or this server has none of the name.
    pub fn take_optional(&mut self, name: &str) -> Option<Value> {
        let mut pairs = self.0.as_chunks_mut().0.iter_mut();
        let [_, value] =
            pairs.find(|[key, _]| matches!(key, Value::Bulk(key) if key == name.as_bytes()))?;
        Some(std::mem::replace(value, Value::Nil)).filter(|value| !value.is_null())
    }

    pub fn take(&mut self, name: &str) -> Result<Value> {
        self.take_optional(name)
            .with_context(|| format!("unexpected reply: no {name}"))
    }

    pub fn take_optional_integer(&mut self, name: &str) -> Result<Option<i64>> {
        self.take_optional(name).map(parse_integer).transpose()
    }

    pub fn take_optional_name(&mut self, field: &str) -> Result<Option<Name>> {
        self.take_optional(field).map(parse_name).transpose()
    }
}

/// Whether the value is the error for a stream or a group that does not exist, as happens on a live source.
pub fn is_missing_error(value: &Value) -> bool {
    matches!(get_error_code(value), Some("NOGROUP" | "WRONGTYPE"))
        || matches!(value, Value::Error(message) if message == "ERR no such key")
}

/// The first word of an error reply.
pub fn get_error_code(value: &Value) -> Option<&str> {
    if let Value::Error(message) = value {
        message.split(' ').next()
    } else {
        None
    }
}
