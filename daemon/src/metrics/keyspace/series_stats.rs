//! The statistics that are collected for a consumer group and for a message store.

use penstock_engine::{Backlog, StoreInfo};

use super::SeriesStats;

#[derive(Clone, Copy, Default)]
pub struct GroupStats {
    pub lag: u64,
    pub pending: u64,
    pub oldest_unread_ms: u64,
    pub oldest_pending_ms: u64,
    pub redelivered: u64,
    pub dead_lettered: u64,
}

impl GroupStats {
    pub(super) fn from_backlog(backlog: &Backlog, now_ms: u64) -> Self {
        let compute_age_ms =
            |time_ms: Option<u64>| time_ms.map_or(0, |time_ms| now_ms.saturating_sub(time_ms));
        Self {
            lag: backlog.unread,
            pending: backlog.pending,
            oldest_unread_ms: compute_age_ms(backlog.oldest_unread.and_then(|id| id.get_time_ms())),
            oldest_pending_ms: compute_age_ms(backlog.oldest_delivery_ms),
            redelivered: backlog.redelivered,
            dead_lettered: backlog.dead_lettered,
        }
    }
}

impl SeriesStats for GroupStats {
    const LABELS: &[&str] = &["db", "stream", "group"];

    fn get_weight(&self) -> u64 {
        self.lag + self.pending
    }

    fn merge(&mut self, other: &Self) {
        self.lag += other.lag;
        self.pending += other.pending;
        self.oldest_unread_ms = self.oldest_unread_ms.max(other.oldest_unread_ms);
        self.oldest_pending_ms = self.oldest_pending_ms.max(other.oldest_pending_ms);
        self.redelivered += other.redelivered;
        self.dead_lettered += other.dead_lettered;
    }
}

#[derive(Clone, Copy, Default)]
pub struct StoreStats(pub StoreInfo);

impl SeriesStats for StoreStats {
    const LABELS: &[&str] = &["db", "store"];

    fn get_weight(&self) -> u64 {
        self.0.messages
    }

    fn merge(&mut self, Self(other): &Self) {
        self.0.groups += other.groups;
        self.0.messages += other.messages;
        self.0.timers += other.timers;
        self.0.locks += other.locks;
    }
}
