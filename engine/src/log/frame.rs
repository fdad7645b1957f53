//! Frames: the checksummed unit of every file. `docs/format.md` has the layouts.
//!
//! A frame's checksum is mixed with its file's salt and its offset, so bytes are valid only where they were written:
//! not after a misdirected write, and not when a user's payload imitates them.

use crate::id::{CommitNumber, EntryId, KeyId};
use crate::log::ordinals::Ordinal;
use crate::varint;

const CHECK_BYTES: usize = 4;
/// The most that a frame adds to its body.
pub const OVERHEAD_BYTES: usize = CHECK_BYTES + 10;
/// The most that an entry's frame adds to its payload.
pub const ENTRY_OVERHEAD_BYTES: usize = OVERHEAD_BYTES + 41;

/// Frames of this size together are moved between buffers, and not copied.
const LARGE_BUFFER_BYTES: usize = 2 << 20;

const ENTRY: u8 = 1;
const RECORDS: u8 = 2;
const COMMIT_RECORD: u8 = 3;
/// How every commit record goes on after its checksum: length, tag and two letters to search for.
const COMMIT_RECORD_START: [u8; 4] = [20, COMMIT_RECORD, b'C', b'M'];

/// A random number in each file's header.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Salt(pub u32);

impl Salt {
    #[inline]
    fn at(self, offset: u64) -> u32 {
        self.0 ^ (offset as u32).wrapping_mul(0x9e37_79b1)
    }
}

/// What identifies an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EntryHead {
    pub key: KeyId,
    pub ordinal: Ordinal,
    pub id: EntryId,
}

impl EntryHead {
    /// The size of the entry's frame, which is the same in every file.
    pub fn frame_len(self, payload_len: usize) -> u64 {
        let body_len = self.body_len(payload_len);
        (CHECK_BYTES + varint::len(body_len as u64) + body_len) as u64
    }

    #[inline]
    fn body_len(self, payload_len: usize) -> usize {
        1 + self.numbers().map(varint::len).iter().sum::<usize>() + payload_len
    }

    #[inline]
    fn numbers(self) -> [u64; 4] {
        [self.key.0, self.ordinal.0, self.id.ms, self.id.seq]
    }
}

/// Ends a commit's part in the log or the journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CommitRecord {
    pub number: CommitNumber,
    /// The last commit known to be synced when this one was made.
    pub synced: CommitNumber,
    /// The commit has a part in the other file too. Only format 1 writes such commits.
    pub has_other_fragment: bool,
    /// The next part is in the next segment, which exists durably.
    pub ends_segment: bool,
}

impl CommitRecord {
    /// The rule for a complete commit. `commit_records` are the valid commit records with its number in the log and in
    /// the journal. Returns one of them if the commit has all of its commit records: one, or two for a format 1 commit
    /// in both files.
    pub fn find_complete(commit_records: [Option<Self>; 2]) -> Option<Self> {
        match commit_records {
            [Some(commit_record), None] | [None, Some(commit_record)]
                if !commit_record.has_other_fragment =>
            {
                Some(commit_record)
            }
            [Some(commit_record), Some(other)]
                if commit_record.has_other_fragment && other.has_other_fragment =>
            {
                Some(commit_record)
            }
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Frame<'a> {
    Entry(EntryHead, &'a [u8]),
    /// Bytes that only the layers above can read.
    Records(&'a [u8]),
    CommitRecord(CommitRecord),
}

impl<'a> Frame<'a> {
    /// The frame at `offset` of a file and the offset after it, if it is complete and passes its check.
    #[inline]
    pub fn read(file: &'a [u8], offset: usize, salt: Salt) -> Option<(Self, usize)> {
        let raw = RawFrame::at(file, offset)?;
        raw.is_intact(salt).then_some((raw.decode()?, raw.end))
    }
}

/// A frame whose extent is known, but not yet its validity.
#[derive(Clone, Copy)]
pub struct RawFrame<'a> {
    check: u32,
    checked: &'a [u8],
    body: &'a [u8],
    offset: usize,
    pub end: usize,
}

impl<'a> RawFrame<'a> {
    #[inline]
    pub fn at(file: &'a [u8], offset: usize) -> Option<Self> {
        let (check, after_check) = file.get(offset..)?.split_first_chunk()?;
        let mut rest = after_check;
        let len = varint::take(&mut rest)?;
        let body = rest.split_off(..len as usize)?;
        let checked = &after_check[..after_check.len() - rest.len()];
        Some(Self {
            check: u32::from_le_bytes(*check),
            checked,
            body,
            offset,
            end: file.len() - rest.len(),
        })
    }

    #[inline]
    pub fn is_intact(self, salt: Salt) -> bool {
        crc32fast::hash(self.checked) ^ salt.at(self.offset as u64) == self.check
    }

    /// The salt under which the frame would be intact.
    pub fn implied_salt(self) -> Salt {
        Salt(crc32fast::hash(self.checked) ^ Salt(self.check).at(self.offset as u64))
    }

    #[inline(always)]
    pub fn decode(self) -> Option<Frame<'a>> {
        let (&tag, mut rest) = self.body.split_first()?;
        match tag {
            ENTRY => {
                let mut number = || varint::take(&mut rest);
                let key = KeyId(number()?);
                let ordinal = Ordinal(number()?);
                let id = EntryId::new(number()?, number()?);
                Some(Frame::Entry(EntryHead { key, ordinal, id }, rest))
            }
            RECORDS => Some(Frame::Records(rest)),
            COMMIT_RECORD => {
                let (&flags, rest) = self
                    .checked
                    .strip_prefix(&COMMIT_RECORD_START)?
                    .split_first()?;
                let ([number, synced], []) = rest.as_chunks() else {
                    return None;
                };
                Some(Frame::CommitRecord(CommitRecord {
                    number: CommitNumber(u64::from_le_bytes(*number)),
                    synced: CommitNumber(u64::from_le_bytes(*synced)),
                    has_other_fragment: flags & 1 != 0,
                    ends_segment: flags & 2 != 0,
                }))
            }
            _ => None,
        }
    }
}

/// Every valid commit record from `offset` on, however corrupt the bytes between them.
pub fn find_valid_commit_records(
    file: &[u8],
    offset: usize,
    salt: Salt,
) -> impl Iterator<Item = CommitRecord> {
    let haystack = file.get(offset + CHECK_BYTES..).unwrap_or_default();
    memchr::memmem::find_iter(haystack, &COMMIT_RECORD_START).filter_map(
        move |at| match Frame::read(file, offset + at, salt) {
            Some((Frame::CommitRecord(commit_record), _)) => Some(commit_record),
            _ => None,
        },
    )
}

/// Frames that are valid at `offset` of a file with this `salt`. The default is for frames that have no file yet.
#[derive(Debug, Default)]
pub struct FrameBuffer {
    pub bytes: Vec<u8>,
    /// The file offset of the first byte.
    pub offset: u64,
    pub salt: Salt,
}

impl FrameBuffer {
    pub fn new(offset: u64, salt: Salt) -> Self {
        Self {
            bytes: Vec::new(),
            offset,
            salt,
        }
    }

    /// The file offset of the next frame.
    pub fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// Adds an entry whose payload, of `payload_len` bytes, `write_payload` appends.
    #[inline]
    pub fn push_entry(
        &mut self,
        head: EntryHead,
        payload_len: usize,
        write_payload: impl FnOnce(&mut Vec<u8>),
    ) {
        self.push(head.body_len(payload_len), |out| {
            out.push(ENTRY);
            head.numbers()
                .iter()
                .for_each(|&number| varint::put(out, number));
            write_payload(out);
        });
    }

    /// Adds a copy of the frames of `source`. Only the salt and the offset in each check change, so no CRC is computed.
    #[inline]
    pub fn extend_from(&mut self, source: &Self) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&source.bytes);
        self.relocate(start, source);
    }

    /// Like [`extend_from`](Self::extend_from), but empties `source`, and takes its allocation to avoid a large copy.
    #[inline]
    pub fn append(&mut self, source: &mut Self) {
        if source.bytes.len() < self.bytes.len().max(LARGE_BUFFER_BYTES) {
            self.extend_from(source);
        } else {
            let start = self.bytes.len();
            source.bytes.splice(..0, self.bytes.drain(..));
            std::mem::swap(&mut self.bytes, &mut source.bytes);
            self.relocate(start, source);
        }
        source.bytes.clear();
    }

    /// Rewrites the checks of the frames from index `start` on, which were the bytes of `source`.
    #[inline]
    fn relocate(&mut self, start: usize, source: &Self) {
        let mut index = start;
        while let Some(RawFrame { check, end, .. }) = RawFrame::at(&self.bytes, index) {
            let old_salt = source.salt.at(source.offset + (index - start) as u64);
            let new_salt = self.salt.at(self.offset + index as u64);
            self.bytes[index..index + CHECK_BYTES]
                .copy_from_slice(&(check ^ old_salt ^ new_salt).to_le_bytes());
            index = end;
        }
        debug_assert_eq!(
            index,
            self.bytes.len(),
            "a buffer holds only complete frames"
        );
    }

    pub fn push_records(&mut self, records: &[u8]) {
        self.push(1 + records.len(), |out| {
            out.push(RECORDS);
            out.extend_from_slice(records);
        });
    }

    pub fn push_commit_record(&mut self, commit_record: CommitRecord) {
        self.push(COMMIT_RECORD_START[0].into(), |out| {
            out.extend_from_slice(&COMMIT_RECORD_START[1..]);
            out.push(
                u8::from(commit_record.has_other_fragment)
                    | u8::from(commit_record.ends_segment) << 1,
            );
            out.extend_from_slice(&commit_record.number.0.to_le_bytes());
            out.extend_from_slice(&commit_record.synced.0.to_le_bytes());
        });
    }

    #[inline]
    fn push(&mut self, body_len: usize, write_body: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        let salt = self.salt.at(self.end());
        self.bytes.reserve(OVERHEAD_BYTES + body_len);
        self.bytes.extend_from_slice(&[0; CHECK_BYTES]);
        varint::put(&mut self.bytes, body_len as u64);
        write_body(&mut self.bytes);
        let (check, checked) = self.bytes[start..].split_at_mut(CHECK_BYTES);
        check.copy_from_slice(&(crc32fast::hash(checked) ^ salt).to_le_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SALT: Salt = Salt(7);
    const HEAD: EntryHead = EntryHead {
        key: KeyId(300),
        ordinal: Ordinal(5),
        id: EntryId::new(u64::MAX, 1),
    };
    const COMMIT_RECORD: CommitRecord = CommitRecord {
        number: CommitNumber(9),
        synced: CommitNumber(8),
        has_other_fragment: true,
        ends_segment: false,
    };

    fn entry_holding(payload: &[u8]) -> FrameBuffer {
        let mut buffer = FrameBuffer::new(0, SALT);
        buffer.push_entry(HEAD, payload.len(), |out| out.extend_from_slice(payload));
        buffer
    }

    #[test]
    fn any_flipped_bit_fails_the_check() {
        let mut file = entry_holding(b"payload").bytes;
        assert_eq!(
            Frame::read(&file, 0, SALT),
            Some((Frame::Entry(HEAD, b"payload"), file.len()))
        );
        for bit in 0..file.len() * 8 {
            file[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Frame::read(&file, 0, SALT), None);
            file[bit / 8] ^= 1 << (bit % 8);
        }
    }

    #[test]
    fn moved_frames_equal_frames_that_were_encoded_in_place() {
        for payload_len in [0, 300, LARGE_BUFFER_BYTES] {
            let push_frames = |buffer: &mut FrameBuffer| {
                buffer.push_records(b"records");
                buffer.push_entry(HEAD, payload_len, |out| {
                    out.resize(out.len() + payload_len, 1)
                });
            };
            let mut expected = entry_holding(b"earlier");
            push_frames(&mut expected);
            let mut source = FrameBuffer::default();
            push_frames(&mut source);
            let mut moved = entry_holding(b"earlier");
            moved.append(&mut source);
            assert!(
                moved.bytes == expected.bytes && source.bytes.is_empty(),
                "payload_len {payload_len}"
            );
        }
    }

    #[test]
    fn a_mark_inside_a_payload_is_not_taken_for_one() {
        let mut forged = FrameBuffer::new(0, SALT);
        forged.push_commit_record(CommitRecord {
            number: CommitNumber(99),
            ..COMMIT_RECORD
        });
        let mut file = entry_holding(&forged.bytes);
        file.push_commit_record(COMMIT_RECORD);
        assert_eq!(
            find_valid_commit_records(&file.bytes, 0, SALT).collect::<Vec<_>>(),
            [COMMIT_RECORD]
        );
    }
}
