//! The Penstock daemon: Redis Streams on disk, served over RESP.
//!
//! A request goes one way, and so do the imports:
//!
//! | Module | Job |
//! |---|---|
//! | [`cli`] | Reads the command line and runs what it asks for |
//! | `daemon` | Starts the threads, and stops them in order |
//! | `net` | One reactor per core: it serves its connections in rounds, over a `driver` (io_uring or epoll) |
//! | [`connection`] | Protocol state with no I/O: pipelining, blocking, replies held for their commit |
//! | [`commands`] | The command table, and handlers that turn arguments into one engine call and a reply |
//! | [`server`] | What all threads share: the engine, the client list, the slow log, the workers |
//! | `metrics` | What each thread counts, the survey of keys, and their Prometheus form |
//! | `resp` | The reply sink, its RESP encoding, and the memory budget |
//! | [`config`] | Every setting and limit |

pub mod cli;
pub mod commands;
pub mod config;
pub mod connection;
mod daemon;
mod metrics;
mod net;
mod resp;
pub mod server;
