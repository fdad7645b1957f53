//! Inline commands, as typed into telnet: arguments split at spaces, with quotes and escapes.

use super::{OwnedRequest, ProtocolError};

pub fn split_line(line: &[u8]) -> Result<OwnedRequest, ProtocolError> {
    let mut request = OwnedRequest::default();
    let mut argument = Vec::new();
    let mut rest = line.trim_ascii_start();
    while !rest.is_empty() {
        argument.clear();
        rest = read_argument(rest, &mut argument)?.trim_ascii_start();
        request.push(&argument);
    }
    Ok(request)
}

fn read_argument<'a>(text: &'a [u8], argument: &mut Vec<u8>) -> Result<&'a [u8], ProtocolError> {
    let ends_bare_part = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b'"' | b'\'');
    let (bare, rest) = text.split_at(text.iter().position(ends_bare_part).unwrap_or(text.len()));
    argument.extend_from_slice(bare);
    match *rest {
        [quote @ (b'"' | b'\''), ref quoted @ ..] => read_quoted(quoted, quote, argument),
        _ => Ok(rest),
    }
}

/// Reads through the closing quote, which must end the argument.
fn read_quoted<'a>(
    mut text: &'a [u8],
    quote: u8,
    argument: &mut Vec<u8>,
) -> Result<&'a [u8], ProtocolError> {
    loop {
        let (byte, length) = match (quote, text) {
            (b'"', &[b'\\', b'x', high, low, ..]) if let Some(byte) = parse_hex_byte(high, low) => {
                (byte, 4)
            }
            (b'"', &[b'\\', escaped, ..]) => (unescape_byte(escaped), 2),
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, &[byte, ..]) if byte != quote => (byte, 1),
            (_, [_, rest @ ..]) if rest.first().is_none_or(u8::is_ascii_whitespace) => {
                return Ok(rest);
            }
            _ => return Err(ProtocolError::UnbalancedQuotes),
        };
        argument.push(byte);
        text = &text[length..];
    }
}

fn parse_hex_byte(high: u8, low: u8) -> Option<u8> {
    let digit = |byte| char::from(byte).to_digit(16);
    u8::try_from(digit(high)? * 16 + digit(low)?).ok()
}

fn unescape_byte(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_group_arguments_and_escapes_give_any_byte() {
        let request = split_line(br#"  xadd "a b\x00\n\"" 'it\'s \n' k"e y" "" "#).unwrap();
        let expected: [&[u8]; 5] = [b"xadd", b"a b\0\n\"", br"it's \n", b"ke y", b""];
        assert_eq!(request.list_arguments().as_slice(), expected);
    }

    #[test]
    fn a_quote_must_close_at_the_end_of_its_argument() {
        for line in [r#""open"#, "'open", r#""a"b"#, r#""a\"#] {
            assert_eq!(
                split_line(line.as_bytes()),
                Err(ProtocolError::UnbalancedQuotes)
            );
        }
    }
}
