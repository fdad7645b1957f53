//! The servers that can be compared, and the settings that each is given.

use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ServerKind {
    /// Penstock with its default settings
    Penstock,
    /// Penstock with --threads 1
    PenstockSingle,
    /// Redis with an append-only file
    Redis,
    /// Valkey with an append-only file
    Valkey,
    /// Redis without persistence
    RedisVolatile,
    /// Another build of Penstock, named by --other-penstock
    PenstockOther,
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Fsync {
    Always,
    Everysec,
    No,
}

impl ServerKind {
    pub fn title(self) -> &'static str {
        match self {
            Self::Penstock => "Penstock",
            Self::PenstockSingle => "Penstock, 1 thread",
            Self::PenstockOther => "Penstock, other build",
            Self::Redis => "Redis",
            Self::Valkey => "Valkey",
            Self::RedisVolatile => "Redis, no persistence",
        }
    }

    /// Whether it is as durable as Penstock, so that targets are multiples of it.
    pub fn is_baseline(self) -> bool {
        matches!(self, Self::Redis | Self::Valkey)
    }

    pub(super) fn list_arguments(self, fsync: Fsync) -> Vec<&'static str> {
        let fsync = match fsync {
            Fsync::Always => "always",
            Fsync::Everysec => "everysec",
            Fsync::No => "no",
        };
        // Snapshots and rewrites of the append-only file would only slow the baseline servers down.
        let no_fork_arguments = ["--save", "", "--auto-aof-rewrite-percentage", "0"];
        let penstock = ["--metrics-port", "0", "--appendfsync", fsync];
        match self {
            Self::Penstock | Self::PenstockOther => penstock.into(),
            Self::PenstockSingle => [&penstock[..], &["--threads", "1"]].concat(),
            Self::Redis | Self::Valkey => [
                no_fork_arguments,
                ["--appendonly", "yes", "--appendfsync", fsync],
            ]
            .concat(),
            Self::RedisVolatile => no_fork_arguments.into(),
        }
    }
}
