//! Streams, groups and keys at sizes and clock settings that the simulation does not reach.
//!
//! Cost is tested without a clock: `try_stage` gives up on an operation that visits more than 20,000 items.

mod backoff;
mod cost;
mod fixture;
mod keys;
mod many_groups;
mod timers;
