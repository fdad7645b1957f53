//! The errors that a caller's request causes.

/// A request that the rules of streams, groups and stores do not allow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message is the description")]
#[non_exhaustive]
pub enum RequestError {
    #[error("no such key")]
    NoSuchKey,
    #[error("the key holds another kind of value")]
    WrongKind,
    #[error("the key is not in the transaction's scope")]
    OutOfScope,
    #[error("no such key or consumer group (key {position} of the request)")]
    NoSuchGroup { position: usize },
    #[error("the consumer group exists already")]
    GroupExists,
    #[error("an entry needs at least one field, and a value for each")]
    UnpairedFields,
    #[error("a transaction may add at most 1 GiB")]
    TooLarge,
    #[error("an entry's ID must be above 0-0")]
    IdZero,
    #[error("the ID is not above the stream's last ID")]
    IdNotAboveLast,
    #[error("the stream has used the last possible ID")]
    IdsExhausted,
    #[error("the last ID would be below the stream's newest entry")]
    LastIdBelowNewest,
    #[error("the last ID would be below the stream's greatest deleted ID")]
    LastIdBelowDeleted,
    #[error("the count of entries added would be below the stream's length")]
    AddedBelowLength,
    #[error("no such entry in the stream")]
    NoSuchEntry,
    #[error("the idempotent ID already stands for another entry")]
    IdempotentIdTaken,
    #[error("a stream cannot be its own dead-letter target")]
    OwnDeadLetter,
    #[error("the target key is not a stream")]
    TargetNotStream,
    #[error("the target key is busy")]
    TargetBusy,
    #[error("a deadline or a release needs a target")]
    TargetNeeded,
    #[error("an ordered group needs a sequence number of at least 1 on each message")]
    SequenceNeeded,
    #[error("a frozen group can only be read and deleted")]
    Frozen,
    #[error("the group has another version")]
    Conflict,
    #[error("the store is an unfinished copy: finish the copy, or run MG.RESTORE store END")]
    RestoreInProgress,
    #[error("no restore of this store has begun, or the store exists already")]
    RestoreNotBegun,
    #[error("the dump item or cursor is corrupt, out of order, or from another format version")]
    InvalidDump,
    #[error("the minimum of a back-off must be at least 1 ms, and at most its maximum")]
    InvalidBackoff,
    #[error("source and destination objects are the same")]
    SameKey,
    #[error(
        "a message store cannot be copied within a server: both copies would release its messages"
    )]
    StoreNotCopyable,
    #[error(
        "the stream is larger than 64 MiB, the limit for a copy in one transaction: use `penstock copy`"
    )]
    CopyTooLarge,
}
