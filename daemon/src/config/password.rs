//! Passwords, and the files that hold them.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use penstock_resp::request::MAX_UNAUTHENTICATED_BYTES;
use subtle::ConstantTimeEq;

use super::read_text_file;

/// A secret. It implements neither `Debug` nor `Serialize`, so that it cannot reach a log or a reply.
#[derive(Clone)]
pub struct Password(Box<str>);

impl Password {
    /// Runs in a time that depends only on the length of `candidate`.
    pub fn matches(&self, candidate: &[u8]) -> bool {
        let same_length = self.0.len().ct_eq(&candidate.len());
        let pairs = candidate.iter().zip(self.0.as_bytes().iter().cycle());
        pairs
            .fold(same_length, |same, (a, b)| same & a.ct_eq(b))
            .into()
    }

    /// Returns the text, for a client that has to send it.
    pub fn expose_secret(&self) -> &str {
        &self.0
    }

    /// Reads a file of one line. Characters that its author may not have seen are an error, never part of the password.
    pub fn read_file(path: &Path) -> Result<Self> {
        Self::parse_file(&read_text_file(path)?)
    }

    fn parse_file(text: &str) -> Result<Self> {
        let (line, rest) = text.split_once(['\r', '\n']).unwrap_or((text, ""));
        ensure!(
            rest.trim().is_empty(),
            "the file has more than one line; keep only the password"
        );
        ensure!(
            !line.contains(char::REPLACEMENT_CHARACTER),
            "the file is not UTF-8; save it as UTF-8"
        );
        ensure!(
            !line.starts_with(char::is_whitespace),
            "the password starts with whitespace; remove it"
        );
        ensure!(
            !line.ends_with(char::is_whitespace),
            "the password ends with whitespace; remove it"
        );
        if let Some(character) = line.chars().find(|&it| is_invisible(it)) {
            bail!(
                "the password has the invisible character U+{:04X}; remove it",
                u32::from(character)
            );
        }
        ensure!(
            line.len() <= MAX_UNAUTHENTICATED_BYTES,
            "the password is longer than {MAX_UNAUTHENTICATED_BYTES} bytes"
        );
        line.parse().map_err(anyhow::Error::msg)
    }
}

/// Returns true for control characters, zero-width characters, and whitespace that looks like a space but is not one.
pub(super) fn is_invisible(character: char) -> bool {
    let is_zero_width = matches!(character, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    character.is_control() || is_zero_width || (character.is_whitespace() && character != ' ')
}

impl FromStr for Password {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "" => Err("the password is empty"),
            _ => Ok(Self(text.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_password_matches() {
        let password: Password = "abc".parse().unwrap();
        assert!(password.matches(b"abc"));
        for candidate in ["", "ab", "abd", "abcabc"] {
            assert!(!password.matches(candidate.as_bytes()), "{candidate}");
        }
    }

    fn read_password(bytes: &[u8]) -> Result<String> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, bytes)?;
        Ok(Password::read_file(file.path())?.expose_secret().to_owned())
    }

    #[test]
    fn encodings_and_line_endings_do_not_change_the_password() {
        let utf_16: Vec<_> = "\u{feff}köln am\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for bytes in [
            "köln am".as_bytes(),
            "köln am\n \n".as_bytes(),
            "\u{feff}köln am\r\n".as_bytes(),
            &utf_16,
        ] {
            assert_eq!(read_password(bytes).unwrap(), "köln am");
        }
    }

    #[test]
    fn an_ambiguous_file_is_refused_with_the_cause_and_without_the_password() {
        for (bytes, expected) in [
            (&b"hunter2 \n"[..], "ends with whitespace"),
            (b"\thunter2", "starts with whitespace"),
            (b"hunter2\n# rotated in May\n", "more than one line"),
            (b"\nhunter2", "more than one line"),
            (b"hunter2\xf6", "not UTF-8"),
            ("hunter2\u{200b}".as_bytes(), "U+200B"),
            (b"\n", "empty"),
            (&[b'x'; MAX_UNAUTHENTICATED_BYTES + 1], "longer than"),
        ] {
            let error = read_password(bytes).unwrap_err().to_string();
            assert!(
                error.contains(expected) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
