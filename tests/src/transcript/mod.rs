//! Conversations with a server, in plain text. `transcripts/README.md` describes the format.

mod notation;
mod pattern;
mod player;
mod script;

pub use pattern::{Bracket, Pattern};
pub use player::play;
