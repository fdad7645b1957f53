//! Every bound of the engine. Those that follow from the segment size are methods of [`SizeLimits`].

use std::ops::RangeInclusive;
use std::time::Duration;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// The segment sizes that may be chosen. Offsets within a segment are 32 bits wide.
pub const SEGMENT_BYTES: RangeInclusive<u64> = 4 * KIB..=256 * MIB;
/// How far a segment may outgrow its size, while its successor is made, before writers wait.
pub const SEGMENT_OVERRUN_BYTES: u64 = 256 * MIB;
/// The most that one transaction writes, in entries and records together.
pub const TRANSACTION_BYTES: u64 = 1024 * MIB;
/// The address space set aside for a segment that is still growing.
pub const SEGMENT_MAP_BYTES: u64 = 2047 * MIB;
/// The end of the map that only small records, which reserve no space of their own, may reach into.
pub const SEGMENT_MAP_MARGIN_BYTES: u64 = 128 * MIB;
/// The numbers of sealed segments that may be chosen to stay mapped. The least is more than one search opens.
pub const MAPPED_SEGMENTS: RangeInclusive<usize> = 64..=8192;
/// The most views beyond those, which readers hold. With two maps each, all fit the default `vm.max_map_count` of
/// 65,530.
pub const READER_VIEWS: usize = 16_384;
/// The most segments that wait to be sealed. Each takes `SEGMENT_MAP_BYTES` of address space.
pub const GROWING_SEGMENTS: usize = 1024;
/// A commit syncs, in any mode, once this many files have unsynced writes. Each holds a descriptor until then.
pub const UNSYNCED_FILES: usize = 16;
/// A segment ends early with this many keys, which bounds the heap that its index takes.
pub const SEGMENT_KEYS: usize = 110_000;
/// How long a thread that serves others too waits for a commit's write, when it must read staged bytes.
pub const FLUSH_WAIT: Duration = Duration::from_millis(2);
/// Writers wait once this much is staged and not yet written.
pub const STAGED_BYTES: usize = 32 << 20;
/// A commit up to this size that reaches unwritten blocks writes zeros ahead of itself.
pub const ZERO_FILL_COMMIT_BYTES: usize = 64 << 10;
/// It writes enough for this many like itself, within these bounds.
pub const ZERO_FILL_COMMITS: usize = 32;
pub const ZERO_FILL_BYTES: RangeInclusive<usize> = 128 << 10..=1 << 20;
/// A commit is quick if it is this small, and recent syncs took no longer than this.
pub const QUICK_COMMIT_BYTES: usize = 16 << 10;
pub const QUICK_SYNC_US: u64 = 750;

/// Entries per index block, and so per ID in the sparse index.
pub const INDEX_BLOCK_ENTRIES: usize = 64;
/// A key that skips more segments than this starts a new span, so that a search steps over few segments that lack it.
pub const SPAN_GAP_SEGMENTS: u32 = 4;
/// The unit in which mapped files are checked for being in memory, and fetched.
pub const RESIDENCY_CHUNK_BYTES: usize = 128 << 10;
/// How much a sequential reader fetches at a time.
pub const READ_STRIDE_BYTES: usize = 2 << 20;
/// A reader that crosses into a new stride has this much more read for it in the background.
pub const READ_AHEAD_BYTES: usize = 4 * READ_STRIDE_BYTES;
/// The most such fetches that wait for the disk.
pub const READ_AHEAD_FETCHES: usize = 32;
/// A reader asks for the processor's cache to load the entry this many places on.
pub const CACHE_AHEAD_ENTRIES: usize = 6;

/// Entries that an operation may visit on a thread that must not wait.
pub const NON_BLOCKING_STEPS: u64 = 20_000;
/// How often a transaction lets go of its keys to fetch cold data, before it reads while holding them.
pub const FETCH_ATTEMPTS: usize = 16;
/// Locks over the key space.
pub const SHARDS: usize = 1024;
/// Keys whose state is asked into the processor's cache at once. More would push the first out again.
pub const PREFETCHED_KEYS: usize = 64;
/// Approximate trimming removes whole blocks of this many entries.
pub const TRIM_BLOCK_ENTRIES: u64 = 100;

/// The bounds that scale with the segment size.
#[derive(Debug, Clone, Copy)]
pub struct SizeLimits {
    pub segment: u64,
}

impl SizeLimits {
    pub fn journal_segment(self) -> u64 {
        self.segment / 4
    }

    /// Files grow by this much at a time.
    pub fn allocation_step(self) -> u64 {
        self.segment / 8
    }

    /// Allocated space kept ahead of each file's end, for the small records that reserve none of their own.
    pub fn headroom_bytes(self) -> u64 {
        (self.segment / 64).max(2 * KIB)
    }

    /// Whether a sealed segment of `len` bytes is worth merging with a neighbour, however much of it is live.
    pub fn is_small_segment(self, len: u64) -> bool {
        len < self.segment / 16
    }

    /// A batch below this size fits in the headroom, and reserves nothing.
    pub fn unreserved_batch(self) -> u64 {
        self.headroom_bytes() / 8
    }

    /// A background thread grows a file once it has less than this left before its headroom.
    pub fn allocation_lead(self) -> u64 {
        self.allocation_step() / 2
    }

    /// The most that one compaction step writes.
    pub fn compaction_output(self) -> u64 {
        self.segment / 2
    }

    /// Space held back so that a full disk leaves room for deletions, a checkpoint and a compaction step.
    pub fn ballast(self, checkpoint_bytes: u64) -> u64 {
        self.compaction_output()
            + 4 * (self.allocation_step() + self.headroom_bytes())
            + 2 * checkpoint_bytes
    }

    /// The replay cost at which a checkpoint is due. A large state is saved less often, to bound write amplification.
    pub fn checkpoint_due(self, checkpoint_bytes: u64) -> u64 {
        2 * self.segment.max(checkpoint_bytes)
    }

    /// The replay cost at which writers wait for a checkpoint.
    pub fn checkpoint_overdue(self, checkpoint_bytes: u64) -> u64 {
        3 * self.checkpoint_due(checkpoint_bytes)
    }
}
