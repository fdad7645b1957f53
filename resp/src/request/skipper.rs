//! Finds the ends of requests without keeping them, so that refused requests take no memory and each gets its reply.

use super::limits::MAX_INLINE_BYTES;
use super::parser::{parse_bulk_header, parse_length};
use super::{ProtocolError, inline};

/// Enough for the longest name that a caller looks for, and its CRLF.
const NAME_BYTES: usize = 16;

/// Finds the ends of requests in input that arrives in pieces.
#[derive(Default)]
pub struct Skipper {
    /// The part of a header or an inline request that has arrived.
    line: Vec<u8>,
    remaining_arguments: usize,
    /// What remains of the current argument and its CRLF.
    remaining_bytes: usize,
    is_in_name: bool,
    name: Vec<u8>,
}

impl Skipper {
    /// Whether no request has been skipped in part.
    pub fn is_between_requests(&self) -> bool {
        self.line.is_empty() && self.remaining_arguments == 0
    }

    /// Advances `input` to the end of the next request, and returns the start of its name. Returns `None` if `input`
    /// ends first. Empty requests get no reply, so they are passed over.
    pub fn skip_request(&mut self, input: &mut &[u8]) -> Result<Option<&[u8]>, ProtocolError> {
        while !input.is_empty() {
            let has_ended = if self.remaining_bytes > 0 {
                self.skip_argument(input)
            } else {
                self.read_line(input)?
            };
            if has_ended {
                return Ok(Some(self.name.strip_suffix(b"\r\n").unwrap_or(&self.name)));
            }
        }
        Ok(None)
    }

    /// Returns whether the request has ended.
    fn skip_argument(&mut self, input: &mut &[u8]) -> bool {
        let (skipped, rest) = input.split_at(self.remaining_bytes.min(input.len()));
        *input = rest;
        if self.is_in_name {
            self.name
                .extend(skipped.iter().take(NAME_BYTES - self.name.len()));
        }
        self.remaining_bytes -= skipped.len();
        if self.remaining_bytes == 0 {
            self.is_in_name = false;
            self.remaining_arguments -= 1;
        }
        self.remaining_arguments == 0
    }

    /// Returns whether the request has ended.
    fn read_line(&mut self, input: &mut &[u8]) -> Result<bool, ProtocolError> {
        let newline = memchr::memchr(b'\n', input);
        let (part, rest) = input.split_at(newline.map_or(input.len(), |index| index + 1));
        *input = rest;
        self.line.extend_from_slice(part);
        if self.line.len() > MAX_INLINE_BYTES + 1 {
            return Err(ProtocolError::InlineTooLong);
        }
        if newline.is_none() {
            return Ok(false);
        }
        let mut has_ended = false;
        match &self.line[..] {
            line if self.remaining_arguments > 0 => {
                self.remaining_bytes = parse_bulk_header(line)?
                    .ok_or(ProtocolError::ArgumentLength)?
                    .0
                    + 2;
            }
            [b'*', b'-', ..] => {}
            line @ [b'*', ..] => {
                self.remaining_arguments = parse_length(line, 1, ProtocolError::ArgumentCount)?
                    .ok_or(ProtocolError::ArgumentCount)?
                    .0;
                self.is_in_name = true;
                self.name.clear();
            }
            line => {
                if let Some(name) = inline::split_line(line)?.list_arguments().first() {
                    self.name = name[..name.len().min(NAME_BYTES)].to_vec();
                    has_ended = true;
                }
            }
        }
        self.line.clear();
        Ok(has_ended)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::{ArgumentList, Frame, FrameLimits, Parser};

    /// The names of the requests in `input`, up to the first that is incomplete or malformed.
    fn parse_names(mut input: &[u8]) -> Vec<Vec<u8>> {
        let mut names = Vec::new();
        loop {
            let mut arguments = ArgumentList::new();
            let (length, name) =
                match Parser::default().parse(input, FrameLimits::Bytes(1 << 20), &mut arguments) {
                    Ok(Frame::Array(length)) => {
                        (length, arguments.first().map(|name| name.to_vec()))
                    }
                    Ok(Frame::Inline(length, request)) => (
                        length,
                        request.list_arguments().first().map(|name| name.to_vec()),
                    ),
                    Ok(Frame::Incomplete) | Err(_) => return names,
                };
            names.extend(name);
            input = &input[length..];
        }
    }

    fn skip_names(input: &[u8], chunk_bytes: usize) -> Vec<Vec<u8>> {
        let mut skipper = Skipper::default();
        let mut names = Vec::new();
        for mut chunk in input.chunks(chunk_bytes) {
            while !chunk.is_empty() {
                let Ok(name) = skipper.skip_request(&mut chunk) else {
                    return names;
                };
                names.extend(name.map(<[u8]>::to_vec));
            }
        }
        names
    }

    #[test]
    fn finds_the_same_requests_as_the_parser_in_any_chunks_and_survives_mutations() {
        let requests: [&[u8]; 6] = [
            b"*1\r\n$5\r\nMULTI\r\n",
            b"*3\r\n$4\r\nXADD\r\n$0\r\n\r\n$10\r\n*1\r\n$0\r\n\r\n\r\n",
            b"  exec \"a b\"\r\n",
            b"\r\n",
            b"*0\r\n",
            b"*-1\r\n",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut input: Vec<u8> = (0..8)
                .flat_map(|_| random.choice(requests).unwrap())
                .copied()
                .collect();
            assert_eq!(skip_names(&input, random.usize(1..40)), parse_names(&input));
            let index = random.usize(..input.len());
            input[index] = random.choice(*b"*$-\r\n019\"x").unwrap();
            assert!(skip_names(&input, random.usize(1..40)).len() >= parse_names(&input).len());
        }
    }
}
