//! Target streams, to which the engine appends dead letters and released messages.

use super::add::NewId;
use crate::error::{RequestError, Result};
use crate::id::Key;
use crate::keyspace::waiters::Event;
use crate::log::frame::ENTRY_OVERHEAD_BYTES;
use crate::transaction::{SpaceEstimate, Txn};

/// The encoded fields of entries that are about to be added.
#[derive(Default)]
pub struct Payloads {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Payloads {
    pub fn push(&mut self, encode: impl FnOnce(&mut Vec<u8>)) {
        encode(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    pub fn len(&self) -> u64 {
        self.ends.len() as u64
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts
            .zip(&self.ends)
            .map(|(&start, &end)| &self.bytes[start..end])
    }

    /// The space reservation for appending the payloads to `target`.
    pub fn need(&self, target: Key<'_>) -> SpaceEstimate {
        match self.ends.len() {
            0 => SpaceEstimate::SMALL_RECORDS,
            count => SpaceEstimate::for_new_data(
                self.bytes.len() + count * ENTRY_OVERHEAD_BYTES + target.name.len(),
            ),
        }
    }
}

impl Txn<'_> {
    /// Locks `target`, and verifies that it is absent or a stream with unused IDs.
    pub(crate) fn check_target(&mut self, target: Key<'_>) -> Result<()> {
        if !self.lock_additional_key(target)? {
            return Err(RequestError::TargetBusy.into());
        }
        match self
            .find_stream(target)
            .map_err(|_| RequestError::TargetNotStream)?
        {
            Some(stream) if stream.stream().last_id.ms == u64::MAX => {
                Err(RequestError::IdsExhausted.into())
            }
            _ => Ok(()),
        }
    }

    /// `check_target` must have succeeded, and the space must be reserved.
    pub(crate) fn append_to_target(
        &mut self,
        target: Key<'_>,
        payloads: &Payloads,
    ) -> Result<(), RequestError> {
        if payloads.ends.is_empty() {
            return Ok(());
        }
        if self.find_stream(target)?.is_none() {
            self.create_stream(target)?;
        }
        let mut stream = self.get_existing_stream(target)?;
        for payload in payloads.iter() {
            let id = NewId::Auto.resolve(stream.stream().last_id, stream.write_context.now_ms)?;
            stream.append(id, payload.len(), |out| out.extend_from_slice(payload));
        }
        stream.set_timer();
        stream.notify(Event::Added);
        Ok(())
    }
}
