//! Finds requests in received bytes, in place: an argument is a slice of the input.

use smallvec::SmallVec;

use super::limits::{MAX_INLINE_BYTES, MAX_UNAUTHENTICATED_ARGUMENTS, MAX_UNAUTHENTICATED_BYTES};
use super::{OwnedRequest, ProtocolError, inline};

/// No length within any limit has more digits, so a length cannot overflow.
const MAX_LENGTH_DIGITS: usize = 18;
/// What the shortest argument, `$0\r\n\r\n`, takes on the wire.
const MIN_ARGUMENT_BYTES: usize = 6;

/// How large a request may be. It is refused as soon as a header announces more.
#[derive(Clone, Copy)]
pub enum FrameLimits {
    /// Enough for AUTH and HELLO, and no more.
    Unauthenticated,
    /// At most this many bytes.
    Bytes(usize),
}

impl FrameLimits {
    fn check_count(self, count: usize) -> Result<(), ProtocolError> {
        match self {
            Self::Bytes(max) if count > max / MIN_ARGUMENT_BYTES => {
                Err(ProtocolError::TooManyArguments(max))
            }
            Self::Unauthenticated if count > MAX_UNAUTHENTICATED_ARGUMENTS => {
                Err(ProtocolError::UnauthenticatedCount)
            }
            _ => Ok(()),
        }
    }

    fn check_size(self, bytes: usize) -> Result<(), ProtocolError> {
        match self {
            Self::Bytes(max) if bytes > max => Err(ProtocolError::TooLarge(max)),
            Self::Unauthenticated if bytes > MAX_UNAUTHENTICATED_BYTES => {
                Err(ProtocolError::UnauthenticatedLength)
            }
            _ => Ok(()),
        }
    }
}

/// What stands at the start of the input, and how many bytes it takes.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    /// A request whose arguments have been added to the caller's list. It may have none.
    Array(usize),
    /// An inline command, as typed into telnet.
    Inline(usize, OwnedRequest),
    /// Call again with the same bytes and more. The list may have gained some of the arguments.
    Incomplete,
}

/// Remembers how much of an incomplete request has been checked, so that a large one that
/// arrives in many pieces is scanned twice in all rather than once per piece.
#[derive(Default)]
pub struct Parser {
    checked_bytes: usize,
    arguments_left: usize,
    argument_count: usize,
}

impl Parser {
    /// How many arguments of an incomplete request have arrived.
    pub fn count_scanned_arguments(&self) -> usize {
        if self.arguments_left > 0 {
            self.argument_count - self.arguments_left
        } else {
            0
        }
    }

    /// Parses the request at the start of `input`, and appends an array's elements to `arguments`.
    #[inline]
    pub fn parse<'a, const INLINE: usize>(
        &mut self,
        input: &'a [u8],
        limits: FrameLimits,
        arguments: &mut SmallVec<&'a [u8], INLINE>,
    ) -> Result<Frame, ProtocolError> {
        match input.first() {
            None => return Ok(Frame::Incomplete),
            Some(b'*') => {}
            Some(_) => return self.parse_inline(input, limits),
        }
        if self.checked_bytes > 0 && self.scan_arguments(input, limits, |_| {})?.is_none() {
            return Ok(Frame::Incomplete);
        }
        if input.get(1) == Some(&b'-') {
            let null = parse_length(input, 2, ProtocolError::ArgumentCount)?;
            return Ok(null.map_or(Frame::Incomplete, |(_, end)| Frame::Array(end)));
        }
        let Some((count, header_end)) = parse_length(input, 1, ProtocolError::ArgumentCount)?
        else {
            return Ok(Frame::Incomplete);
        };
        limits.check_count(count)?;
        (self.checked_bytes, self.arguments_left) = (header_end, count);
        self.argument_count = count;
        let end = self.scan_arguments(input, limits, |argument| arguments.push(argument))?;
        Ok(end.map_or(Frame::Incomplete, Frame::Array))
    }

    /// Goes on from the last whole argument, and returns where the request ends if it is all there.
    #[inline(always)]
    fn scan_arguments<'a>(
        &mut self,
        input: &'a [u8],
        limits: FrameLimits,
        mut found: impl FnMut(&'a [u8]),
    ) -> Result<Option<usize>, ProtocolError> {
        let mut rest = &input[self.checked_bytes..];
        let mut arguments_left = self.arguments_left;
        let mut announced = input.len();
        while arguments_left > 0 {
            let Some((argument_bytes, body)) = parse_bulk_header(rest)? else {
                break;
            };
            match body.split_at_checked(argument_bytes) {
                Some((argument, [b'\r', b'\n', after @ ..])) => {
                    found(argument);
                    (rest, arguments_left) = (after, arguments_left - 1);
                }
                Some((_, [_, _, ..])) => return Err(ProtocolError::Unterminated),
                _ => {
                    announced += argument_bytes + 2 - body.len();
                    break;
                }
            }
        }
        let end = input.len() - rest.len();
        limits.check_size(if arguments_left == 0 { end } else { announced })?;
        (self.checked_bytes, self.arguments_left) =
            (if arguments_left == 0 { 0 } else { end }, arguments_left);
        Ok((arguments_left == 0).then_some(end))
    }

    fn parse_inline(&mut self, input: &[u8], limits: FrameLimits) -> Result<Frame, ProtocolError> {
        let newline = memchr::memchr(b'\n', &input[self.checked_bytes..]);
        let line_bytes = newline.map_or(input.len(), |offset| self.checked_bytes + offset);
        if line_bytes > MAX_INLINE_BYTES || limits.check_size(line_bytes).is_err() {
            return Err(ProtocolError::InlineTooLong);
        }
        if newline.is_none() {
            self.checked_bytes = line_bytes;
            return Ok(Frame::Incomplete);
        }
        self.checked_bytes = 0;
        let request = inline::split_line(&input[..line_bytes])?;
        Ok(Frame::Inline(line_bytes + 1, request))
    }
}

/// Reads the line that announces an argument: its length, and what follows the line.
#[inline(always)]
pub(super) fn parse_bulk_header(input: &[u8]) -> Result<Option<(usize, &[u8])>, ProtocolError> {
    let digit = |byte: &u8| usize::from(byte - b'0');
    // Most lengths are short enough to need no loop.
    Ok(match input {
        [b'$', a @ b'0'..=b'9', b'\r', b'\n', rest @ ..] => Some((digit(a), rest)),
        [
            b'$',
            a @ b'0'..=b'9',
            b @ b'0'..=b'9',
            b'\r',
            b'\n',
            rest @ ..,
        ] => Some((10 * digit(a) + digit(b), rest)),
        [
            b'$',
            a @ b'0'..=b'9',
            b @ b'0'..=b'9',
            c @ b'0'..=b'9',
            b'\r',
            b'\n',
            rest @ ..,
        ] => Some((100 * digit(a) + 10 * digit(b) + digit(c), rest)),
        [b'$', ..] => parse_length(input, 1, ProtocolError::ArgumentLength)?
            .map(|(length, end)| (length, &input[end..])),
        [other, ..] => return Err(ProtocolError::NotBulk(*other)),
        [] => None,
    })
}

/// Reads the digits and CRLF at `start`: the number, and where its line ends.
#[inline(always)]
pub(super) fn parse_length(
    input: &[u8],
    start: usize,
    invalid: ProtocolError,
) -> Result<Option<(usize, usize)>, ProtocolError> {
    let mut value = 0;
    let mut at = start;
    loop {
        match input[at..] {
            [digit @ b'0'..=b'9', ..] if at - start < MAX_LENGTH_DIGITS => {
                value = value * 10 + usize::from(digit - b'0');
                at += 1;
            }
            [b'\r', b'\n', ..] if at > start => return Ok(Some((value, at + 2))),
            [] | [b'\r'] => return Ok(None),
            _ => return Err(invalid),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::ArgumentList;

    const LIMITS: FrameLimits = FrameLimits::Bytes(1000);

    fn parse(input: &[u8], limits: FrameLimits) -> Result<Frame, ProtocolError> {
        Parser::default().parse(input, limits, &mut ArgumentList::new())
    }

    #[test]
    fn a_request_fed_byte_by_byte_is_found_when_its_last_byte_arrives() {
        let input = b"*3\r\n$4\r\nECHO\r\n$0\r\n\r\n$2\r\n\r\n\r\n";
        let mut parser = Parser::default();
        let mut arguments = ArgumentList::new();
        for end in 0..input.len() {
            let frame = parser.parse(&input[..end], LIMITS, &mut arguments);
            assert_eq!(frame, Ok(Frame::Incomplete));
        }
        arguments.clear();
        let frame = parser.parse(input, LIMITS, &mut arguments);
        assert_eq!(frame, Ok(Frame::Array(input.len())));
        assert_eq!(arguments.as_slice(), [&b"ECHO"[..], b"", b"\r\n"]);
    }

    #[test]
    fn malformed_frames_name_their_fault() {
        let fault = |input: &[u8]| parse(input, LIMITS).unwrap_err();
        assert_eq!(fault(b"*x\r\n"), ProtocolError::ArgumentCount);
        assert_eq!(
            fault(b"*99999999999999999999"),
            ProtocolError::ArgumentCount
        );
        assert_eq!(fault(b"*1\r\n:1\r\n"), ProtocolError::NotBulk(b':'));
        assert_eq!(fault(b"*1\r\n$-1\r\n"), ProtocolError::ArgumentLength);
        assert_eq!(fault(b"*1\r\n$1\r\nabc"), ProtocolError::Unterminated);
        assert_eq!(fault(&[b'a'; 1001]), ProtocolError::InlineTooLong);
    }

    #[test]
    fn an_oversized_request_is_refused_on_its_header_alone() {
        let large = parse(b"*1\r\n$1000\r\n", LIMITS);
        assert_eq!(large, Err(ProtocolError::TooLarge(1000)));
        let long = parse(b"*11\r\n", FrameLimits::Unauthenticated);
        assert_eq!(long, Err(ProtocolError::UnauthenticatedCount));
    }
}
