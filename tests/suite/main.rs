//! The daemon, tested through its socket. One binary holds every module, to link only once.
//!
//! `budgets`, `data_directories`, `lifecycle`, `memory` and `metrics` test what only Penstock has. The others also pass on
//! Redis 8.8 (`PENSTOCK_TEST_SERVER=redis`), which shows that they expect the right things.

mod budgets;
mod clients;
mod concurrency;
mod connections;
mod copy;
mod crash;
mod data_directories;
mod framing;
mod lifecycle;
mod memory;
mod message_store;
mod metrics;
mod transcripts;
