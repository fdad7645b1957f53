//! Received bytes that could not run at once: part of a request, or requests behind a paused one.

use crate::resp::reserve_compactly;

#[derive(Default)]
pub struct InputBuffer {
    bytes: Vec<u8>,
    start: usize,
}

impl InputBuffer {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn len(&self) -> usize {
        self.as_bytes().len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn get_capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn push(&mut self, bytes: &[u8]) {
        reserve_compactly(&mut self.bytes, bytes.len());
        self.bytes.extend_from_slice(bytes);
    }

    /// Moves what is left only once that is the lesser part, so all moves add up to linear time.
    pub fn consume(&mut self, count: usize) {
        self.start += count;
        if self.start >= self.len() {
            self.bytes = self.as_bytes().to_vec();
            self.start = 0;
        }
    }
}
