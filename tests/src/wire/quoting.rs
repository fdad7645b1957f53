//! How a byte string is written in a transcript: bare where that is unambiguous, else in quotes.

use std::fmt;

/// Characters that may not appear in an unquoted string of a reply.
pub const BRACKETS: &str = "[]{}";

/// Writes `bytes` in quotes, in the form that [`parse_argument`] reads.
pub fn write_quoted(f: &mut fmt::Formatter, bytes: &[u8]) -> fmt::Result {
    write!(f, "\"{}\"", bytes.escape_ascii())
}

/// Writes `bytes` bare if `is_unambiguous` allows it and they are printable, else in quotes.
pub fn write_argument(
    f: &mut fmt::Formatter,
    bytes: &[u8],
    is_unambiguous: fn(&str) -> bool,
) -> fmt::Result {
    let printable = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    match str::from_utf8(bytes) {
        Ok(text) if !text.is_empty() && bytes.iter().all(printable) && is_unambiguous(text) => {
            f.write_str(text)
        }
        _ => write_quoted(f, bytes),
    }
}

/// Parses one argument at the start of `text`. An unquoted argument ends at white space or at one of `ends`.
pub fn parse_argument(text: &mut &str, ends: &str) -> Result<Vec<u8>, String> {
    let Some(quoted) = text.strip_prefix('"') else {
        let end = text.find(|c: char| c.is_whitespace() || ends.contains(c));
        let (argument, rest) = text.split_at(end.unwrap_or(text.len()));
        *text = rest;
        return Ok(argument.into());
    };
    let mut argument = Vec::new();
    let mut bytes = quoted.bytes();
    let read_byte = |bytes: &mut std::str::Bytes| bytes.next().ok_or("unclosed quote");
    loop {
        argument.push(match read_byte(&mut bytes)? {
            b'"' => break,
            b'\\' => match read_byte(&mut bytes)? {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                b'x' => {
                    let digits = [read_byte(&mut bytes)?, read_byte(&mut bytes)?];
                    u8::from_str_radix(&String::from_utf8_lossy(&digits), 16)
                        .map_err(|_| "\\x needs two hex digits")?
                }
                other => other,
            },
            other => other,
        });
    }
    *text = &quoted[quoted.len() - bytes.len()..];
    Ok(argument)
}
