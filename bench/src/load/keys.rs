//! Names a session's keys, under a prefix of its own so that it touches no one else's.

use std::hash::{BuildHasher, RandomState};

use anyhow::{Context, Result};

const DIGITS: usize = 7;
pub const MAX_STREAMS: usize = 10_usize.pow(DIGITS as u32);

#[derive(Clone)]
pub struct KeyNamespace {
    prefix: String,
}

impl KeyNamespace {
    pub fn unique() -> Self {
        Self {
            prefix: format!("bench:{:08x}:", RandomState::new().hash_one(0) as u32),
        }
    }

    pub fn format_key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn format_stream_key(&self, index: usize) -> String {
        self.format_key(&format!("{index:0DIGITS$}"))
    }

    /// The key of any stream, with a placeholder for its number that a template fills.
    pub fn format_stream_pattern(&self) -> String {
        self.format_key(&"#".repeat(DIGITS))
    }

    pub fn parse_stream_index(&self, key: &[u8]) -> Result<usize> {
        key.strip_prefix(self.prefix.as_bytes())
            .and_then(|digits| str::from_utf8(digits).ok()?.parse().ok())
            .with_context(|| {
                format!(
                    "the reply names a stream not asked for: {}",
                    key.escape_ascii()
                )
            })
    }
}
