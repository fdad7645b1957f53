//! `penstock copy`: moves streams between any two of Redis, Valkey and Penstock, and message stores between Penstocks.
//!
//! Nothing is kept outside the two servers. Each step compares a stream with its copy and writes what is missing,
//! so the first copy, a run after an interruption and a pass of `--follow` are the same code.
//!
//! | Module | Job |
//! |---|---|
//! | `job` | The state of a run |
//! | `run` | The order of work: passes, verification, the finish |
//! | `streams` | Keeps track of each stream, and decides what may be deleted |
//! | `stores` | Copies and verifies message stores |
//! | `precondition` | Whether a key on the target may be written to, and the marker on an unfinished copy |
//! | `mirror` | Makes a copy equal to its source |
//! | `verify` | Finds a difference between the two |
//! | `finish` | Carries expiry and settings, and removes the marker |
//! | `pair` | A stream on both servers, compared page by page |
//! | `report` | Progress, notes and failures |
//! | `remote` | Connections, and the commands that read |

mod finish;
mod job;
mod mirror;
mod page_sizer;
mod pair;
mod precondition;
mod remote;
mod report;
mod run;
mod stores;
mod streams;
mod verify;

pub use job::{CopyOptions, Job};
pub use remote::{Endpoint, TlsOptions};
