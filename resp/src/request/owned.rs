//! A request is a list of arguments: borrowed from the receive buffer, or copied to outlive it.

use std::ops::Range;

use smallvec::SmallVec;

use crate::capacity::reserve_compactly;

/// The arguments of one request, the command's name first.
pub type ArgumentList<'a> = SmallVec<&'a [u8], 32>;

/// A request that is queued, blocked or handed to a worker.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct OwnedRequest {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl OwnedRequest {
    /// Copies `arguments`.
    pub fn new(arguments: &[&[u8]]) -> Self {
        let mut request = Self {
            bytes: Vec::with_capacity(arguments.iter().map(|argument| argument.len()).sum()),
            ends: Vec::with_capacity(arguments.len()),
        };
        arguments.iter().for_each(|argument| request.push(argument));
        request
    }

    /// Appends one argument.
    pub fn push(&mut self, argument: &[u8]) {
        self.bytes.extend_from_slice(argument);
        self.ends.push(self.bytes.len());
    }

    /// Appends the arguments of a further request, and returns their indexes.
    pub fn append(&mut self, arguments: &[&[u8]]) -> Range<usize> {
        reserve_compactly(
            &mut self.bytes,
            arguments.iter().map(|argument| argument.len()).sum(),
        );
        reserve_compactly(&mut self.ends, arguments.len());
        arguments.iter().for_each(|argument| self.push(argument));
        self.ends.len() - arguments.len()..self.ends.len()
    }

    /// Borrows all arguments.
    pub fn list_arguments(&self) -> ArgumentList<'_> {
        self.get_arguments(0..self.ends.len())
    }

    /// Borrows the arguments at `indexes`.
    pub fn get_arguments(&self, indexes: Range<usize>) -> ArgumentList<'_> {
        let mut start = indexes
            .start
            .checked_sub(1)
            .map_or(0, |previous| self.ends[previous]);
        let argument = |&end| &self.bytes[std::mem::replace(&mut start, end)..end];
        self.ends[indexes].iter().map(argument).collect()
    }

    /// The memory that a copy of `arguments` takes.
    pub fn compute_size_bytes(arguments: &[&[u8]]) -> usize {
        arguments
            .iter()
            .map(|argument| argument.len() + size_of::<usize>())
            .sum()
    }
}
