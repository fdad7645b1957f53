//! A cursor over the arguments of a request.

use super::error::{CommandError, CommandResult};
use super::ids;
use crate::config::DATABASE_COUNT;

pub const NOT_AN_INTEGER: &str = "value is not an integer or out of range";
/// Longer than any option's name.
const KEYWORD_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub struct Args<'a>(pub &'a [&'a [u8]]);

/// An argument in upper case, to match against the names of options. A long argument matches none.
pub struct Keyword([u8; KEYWORD_BYTES], usize);

impl Keyword {
    #[inline]
    pub fn from_argument(argument: &[u8]) -> Self {
        let mut upper = [0; KEYWORD_BYTES];
        if argument.len() > KEYWORD_BYTES {
            return Self(upper, 0);
        }
        for (to, from) in upper.iter_mut().zip(argument) {
            *to = from.to_ascii_uppercase();
        }
        Self(upper, argument.len())
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

impl<'a> Args<'a> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take_optional(&mut self) -> Option<&'a [u8]> {
        self.0.split_off_first().copied()
    }

    #[inline]
    pub fn take_required(&mut self) -> CommandResult<&'a [u8]> {
        self.take_optional()
            .ok_or_else(CommandError::invalid_syntax)
    }

    /// A positive count, and that many arguments.
    pub fn take_counted(
        &mut self,
        bad_count: &str,
        too_few: &str,
    ) -> CommandResult<&'a [&'a [u8]]> {
        let count = self.take_positive(bad_count)?;
        self.0
            .split_off(..count as usize)
            .ok_or_else(|| CommandError::from_message(too_few))
    }

    /// Takes the next argument if it is `name`, in any letter case.
    pub fn take_keyword(&mut self, name: &str) -> bool {
        let found = self
            .0
            .first()
            .is_some_and(|argument| argument.eq_ignore_ascii_case(name.as_bytes()));
        if found {
            self.take_optional();
        }
        found
    }

    pub fn take_integer(&mut self) -> CommandResult<i64> {
        self.take_integer_or(NOT_AN_INTEGER)
    }

    pub fn take_integer_or(&mut self, message: &str) -> CommandResult<i64> {
        parse_integer(self.take_required()?).ok_or_else(|| CommandError::from_message(message))
    }

    /// An integer of at least `minimum`; a smaller one is refused with `message`.
    pub fn take_at_least(&mut self, minimum: u64, message: &str) -> CommandResult<u64> {
        let value = u64::try_from(self.take_integer()?).ok();
        value
            .filter(|&value| value >= minimum)
            .ok_or_else(|| CommandError::from_message(message))
    }

    /// An integer above zero; anything else is refused with `message`.
    pub fn take_positive(&mut self, message: &str) -> CommandResult<u64> {
        let value = self.take_integer_or(message)?;
        if value > 0 {
            Ok(value.unsigned_abs())
        } else {
            Err(CommandError::from_message(message))
        }
    }

    /// An integer, of which Redis takes a negative one for zero.
    pub fn take_clamped(&mut self, message: &str) -> CommandResult<u64> {
        Ok(self.take_integer_or(message)?.max(0).unsigned_abs())
    }

    /// Whether what is left is nothing, SYNC or ASYNC.
    pub fn is_flush_mode(mut self) -> bool {
        self.is_empty()
            || ((self.take_keyword("SYNC") || self.take_keyword("ASYNC")) && self.is_empty())
    }

    pub fn expect_end(&self) -> CommandResult {
        self.is_empty().ok_or_else(CommandError::invalid_syntax)
    }
}

/// An integer in its one canonical spelling: no plus sign, leading zero or space.
pub fn parse_integer(argument: &[u8]) -> Option<i64> {
    match argument {
        b"0" | [b'1'..=b'9', ..] => ids::parse_number(argument)?.try_into().ok(),
        [b'-', b'1'..=b'9', ..] => 0_i64.checked_sub_unsigned(ids::parse_number(&argument[1..])?),
        _ => None,
    }
}

/// The argument of SELECT.
pub fn parse_database(argument: &[u8]) -> CommandResult<u8> {
    let too_wide = |_| {
        CommandError::from_message(
            "value is out of range, value must between -2147483648 and 2147483647",
        )
    };
    let index =
        u8::try_from(i32::try_from(Args(&[argument]).take_integer()?).map_err(too_wide)?).ok();
    index
        .filter(|&index| index < DATABASE_COUNT)
        .ok_or_else(|| CommandError::from_message("DB index is out of range"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_has_one_spelling() {
        assert_eq!(parse_integer(b"-9223372036854775808"), Some(i64::MIN));
        assert_eq!(parse_integer(b"0"), Some(0));
        for argument in [
            "",
            "+1",
            "01",
            "-0",
            " 1",
            "1 ",
            "1.0",
            "9223372036854775808",
        ] {
            assert_eq!(parse_integer(argument.as_bytes()), None, "{argument}");
        }
    }
}
