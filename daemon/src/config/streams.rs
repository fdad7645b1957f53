//! The settings for streams, with Redis's names and ranges. CONFIG SET changes them too.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;

use clap::Args;
use clap::builder::RangedI64ValueParser;
use penstock_engine::{IdempotenceLimits, StreamDefaults};
use serde::Serialize;

#[derive(Args, Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct StreamSettings {
    /// A trim with ~ removes whole blocks of this many entries; 0 means the default
    #[arg(long, value_name = "COUNT", value_parser = create_parser(Self::NODE_MAX_ENTRIES_RANGE))]
    #[arg(default_value_t = StreamDefaults::default().trim_block_entries.get())]
    pub stream_node_max_entries: u64,

    /// How long a stream remembers an idempotent add, unless XCFGSET changes that
    #[arg(long, value_name = "SECONDS", value_parser = create_parser(Self::IDMP_DURATION_RANGE))]
    #[arg(default_value_t = IdempotenceLimits::default().duration_s)]
    pub stream_idmp_duration: u64,

    /// How many idempotent adds of each producer a stream remembers, unless XCFGSET changes that
    #[arg(long, value_name = "COUNT", value_parser = create_parser(Self::IDMP_MAXSIZE_RANGE))]
    #[arg(default_value_t = IdempotenceLimits::default().per_producer)]
    pub stream_idmp_maxsize: u64,
}

impl StreamSettings {
    pub const NODE_MAX_ENTRIES_RANGE: RangeInclusive<i64> = 0..=i64::MAX;
    pub const IDMP_DURATION_RANGE: RangeInclusive<i64> = 1..=86_400;
    pub const IDMP_MAXSIZE_RANGE: RangeInclusive<i64> = 1..=10_000;
}

fn create_parser(range: RangeInclusive<i64>) -> RangedI64ValueParser<u64> {
    RangedI64ValueParser::new().range(range)
}

impl From<StreamSettings> for StreamDefaults {
    fn from(settings: StreamSettings) -> Self {
        // With 0, Redis still bounds a block by its size in bytes, so approximate trims keep removing entries.
        let trim_block_entries = NonZeroU64::new(settings.stream_node_max_entries);
        Self {
            trim_block_entries: trim_block_entries.unwrap_or(Self::default().trim_block_entries),
            idempotence: IdempotenceLimits {
                duration_s: settings.stream_idmp_duration,
                per_producer: settings.stream_idmp_maxsize,
            },
        }
    }
}
