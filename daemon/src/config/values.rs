//! The types of settings' values, and their parsers.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use penstock_engine::Durability;
use serde::{Serialize, Serializer};

/// A number of bytes. Units are powers of 1024 in any spelling: `64mb` is `64 MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = parse_size::Config::new()
            .with_binary()
            .parse_size(normalize_spaces(text));
        let bytes = bytes.ok().and_then(|bytes| isize::try_from(bytes).ok());
        match bytes {
            Some(bytes @ 1..) => Ok(Self(bytes.unsigned_abs())),
            _ => Err("expected a size above zero, such as 4096, 64mb or \"1.5 GiB\""),
        }
    }
}

/// Text pasted from a web page often has a no-break space before the unit.
fn normalize_spaces(text: &str) -> String {
    text.trim().replace(char::is_whitespace, " ")
}

/// A duration, such as `500ms`, `90s` or `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match humantime::parse_duration(&normalize_spaces(text)) {
            Ok(duration) if !duration.is_zero() => Ok(Self(duration)),
            _ => Err("expected a duration above zero with its unit, such as 500ms, 90s or 7d"),
        }
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum AppendFsync {
    /// Before every reply
    Always,
    /// Once a second
    Everysec,
    /// When the kernel chooses
    No,
}

impl From<AppendFsync> for Durability {
    fn from(mode: AppendFsync) -> Self {
        match mode {
            AppendFsync::Always => Self::Always,
            AppendFsync::Everysec => Self::EverySecond,
            AppendFsync::No => Self::Never,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum DriverChoice {
    Auto,
    #[value(alias = "io_uring")]
    IoUring,
    Epoll,
}

impl fmt::Display for DriverChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    Text,
    Json,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_in_any_spelling() {
        for text in [
            "67108864",
            "64mb",
            "64M",
            "64 MiB",
            "64\u{a0}MiB",
            "65_536 kB",
            "0.0625gb",
        ] {
            assert_eq!(text.parse(), Ok(Size(64 << 20)), "{text}");
        }
        for text in ["", "0", "-1", "lots", "64 parsecs"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
