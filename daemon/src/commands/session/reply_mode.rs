//! The state of CLIENT REPLY.

/// A reply is sent only if the mode is `On` after its command has run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyMode {
    On,
    Off,
    /// The current command is CLIENT REPLY SKIP.
    SkipNext,
    /// The current command follows CLIENT REPLY SKIP.
    SkipCurrent,
}

impl ReplyMode {
    /// The mode for the next request.
    pub fn advance(self) -> Self {
        match self {
            Self::SkipNext => Self::SkipCurrent,
            Self::SkipCurrent => Self::On,
            Self::On | Self::Off => self,
        }
    }
}
