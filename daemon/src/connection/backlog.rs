//! Received bytes that wait behind requests which cannot run yet. They are kept in chunks, so that a long pipeline is
//! never copied as a whole and its memory is freed as it runs.

use std::collections::VecDeque;

const CHUNK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Backlog {
    chunks: VecDeque<Vec<u8>>,
    size_bytes: usize,
}

impl Backlog {
    pub fn get_size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.size_bytes += bytes.len();
        match self.chunks.back_mut() {
            Some(chunk) if chunk.len() + bytes.len() <= CHUNK_BYTES => {
                chunk.extend_from_slice(bytes)
            }
            Some(chunk) => {
                chunk.shrink_to_fit();
                self.chunks.push_back(bytes.to_vec());
            }
            None => self.chunks.push_back(bytes.to_vec()),
        }
    }

    pub fn pop_chunk(&mut self) -> Option<Vec<u8>> {
        let chunk = self.chunks.pop_front()?;
        self.size_bytes -= chunk.len();
        if self.chunks.is_empty() {
            self.chunks.shrink_to_fit();
        }
        Some(chunk)
    }
}
