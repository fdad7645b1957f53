//! The unit of a release: as many messages as one transaction moves.

use crate::error::Result;
use crate::log::ordinals::Ordinal;
use crate::transaction::LockedObject;
use crate::types::message_store::state::members::Member;
use crate::types::stream::entries::Payloads;

const MIN_STEP_BYTES: u64 = 512;
const MAX_STEP_BYTES: u64 = 1 << 20;
const STEPS_PER_SEGMENT: u64 = 64;
/// Moving one message costs about as much as copying this many bytes.
const BYTES_PER_MESSAGE: u64 = 256;

/// Encodes the fields of the message that was just added, which avoids reading them back.
pub type Newest<'a> = Option<&'a dyn Fn(&mut Vec<u8>)>;

/// An amount of release work.
#[derive(Debug, Clone, Copy, Default)]
pub struct StepSize {
    pub bytes: u64,
    pub message_count: u64,
}

impl StepSize {
    pub fn reaches(self, limit: Self) -> bool {
        self.bytes >= limit.bytes || self.message_count >= limit.message_count
    }
}

/// Messages whose fields are copied out of the log and checked, so that nothing can fail once writing has begun.
#[derive(Default)]
pub struct Step {
    pub ordinals: Vec<Ordinal>,
    pub payloads: Payloads,
    /// The greatest sequence number among them, or 0.
    pub max_sequence: u64,
}

impl Step {
    pub fn get_size(&self) -> StepSize {
        StepSize {
            bytes: self.payloads.bytes(),
            message_count: self.ordinals.len() as u64,
        }
    }
}

impl LockedObject<'_, '_> {
    /// A step ends with the message that reaches this limit, so it always holds at least one.
    pub(super) fn get_step_limit(&self) -> StepSize {
        let segment_bytes = self
            .write_context
            .context
            .storage
            .writer
            .space
            .sizes
            .segment;
        let bytes = (segment_bytes / STEPS_PER_SEGMENT).clamp(MIN_STEP_BYTES, MAX_STEP_BYTES);
        StepSize {
            bytes,
            message_count: bytes / BYTES_PER_MESSAGE,
        }
    }

    /// Reads one step from the front of `members`.
    pub(super) fn read_step<'m>(
        &self,
        members: impl Iterator<Item = &'m Member>,
        newest: Newest<'_>,
    ) -> Result<Step> {
        let limit = self.get_step_limit();
        let end = self.object.locator().live().end();
        let mut cursor = self.cursor();
        let mut step = Step::default();
        for member in members {
            if let Some(encode) = newest.filter(|_| member.ordinal + 1 == end) {
                step.payloads.push(encode);
            } else {
                let (_, payload) =
                    cursor.read(member.ordinal, &self.write_context.blocking_policy)?;
                self.write_context
                    .blocking_policy
                    .charge_entry(payload.len())?;
                step.payloads.push(|out| out.extend_from_slice(payload));
            }
            step.ordinals.push(member.ordinal);
            step.max_sequence = step.max_sequence.max(member.seq);
            if step.get_size().reaches(limit) {
                break;
            }
        }
        Ok(step)
    }
}
