//! A request that is built one argument at a time.

use std::fmt::NumBuffer;

use crate::encode::{write_array_header, write_bulk};

/// A request. Its arguments are encoded as they are added.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    argument_count: usize,
    encoded_arguments: Vec<u8>,
}

impl Command {
    /// Starts a request for the command `name`.
    pub fn new(name: &str) -> Self {
        Self::default().arg(name)
    }

    /// Returns the request with `arguments` appended.
    #[must_use]
    pub fn arg(mut self, arguments: impl Arguments) -> Self {
        self.push(arguments);
        self
    }

    /// Appends `arguments`.
    pub fn push(&mut self, arguments: impl Arguments) -> &mut Self {
        arguments.append_to(self);
        self
    }

    /// Appends each item of `items`.
    pub fn extend(&mut self, items: impl IntoIterator<Item: Arguments>) -> &mut Self {
        items.into_iter().for_each(|item| item.append_to(self));
        self
    }

    /// Appends the encoded request to `output`.
    pub fn write_to(&self, output: &mut Vec<u8>) {
        write_array_header(output, self.argument_count);
        output.extend_from_slice(&self.encoded_arguments);
    }

    /// Returns the encoded request.
    pub fn encode(&self) -> Vec<u8> {
        let mut output = Vec::new();
        self.write_to(&mut output);
        output
    }
}

/// A value that stands for zero or more arguments of a [`Command`]: a string, bytes, an integer, an `Option` or a tuple.
pub trait Arguments {
    /// Appends the arguments to `command`.
    fn append_to(&self, command: &mut Command);
}

impl Arguments for [u8] {
    fn append_to(&self, command: &mut Command) {
        command.argument_count += 1;
        write_bulk(&mut command.encoded_arguments, self);
    }
}

impl<T: Arguments + ?Sized> Arguments for &T {
    fn append_to(&self, command: &mut Command) {
        T::append_to(self, command);
    }
}

impl<T: Arguments> Arguments for Option<T> {
    fn append_to(&self, command: &mut Command) {
        command.extend(self);
    }
}

impl<A: Arguments, B: Arguments> Arguments for (A, B) {
    fn append_to(&self, command: &mut Command) {
        command.push(&self.0).push(&self.1);
    }
}

impl<A: Arguments, B: Arguments, C: Arguments> Arguments for (A, B, C) {
    fn append_to(&self, command: &mut Command) {
        command.push(&self.0).push(&self.1).push(&self.2);
    }
}

macro_rules! implement_for_strings {
    ($($string:ty),*) => {$(
        impl Arguments for $string {
            fn append_to(&self, command: &mut Command) {
                AsRef::<[u8]>::as_ref(self).append_to(command);
            }
        }
    )*};
}

macro_rules! implement_for_integers {
    ($($integer:ty),*) => {$(
        impl Arguments for $integer {
            fn append_to(&self, command: &mut Command) {
                self.format_into(&mut NumBuffer::new()).append_to(command);
            }
        }
    )*};
}

implement_for_strings!(str, String, Vec<u8>);
implement_for_integers!(i32, i64, u32, u64, usize);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encode::write_request;

    #[test]
    fn each_kind_of_argument_becomes_bulk_strings() {
        let mut command = Command::new("X")
            .arg(-7)
            .arg(None::<u64>)
            .arg(Some(("COUNT", 10_usize)));
        command.extend([b"\r\n".to_vec(), Vec::new()]);
        let expected =
            b"*6\r\n$1\r\nX\r\n$2\r\n-7\r\n$5\r\nCOUNT\r\n$2\r\n10\r\n$2\r\n\r\n\r\n$0\r\n\r\n";
        assert_eq!(command.encode(), expected);

        let mut request = Vec::new();
        write_request(&mut request, ["X", "-7", "COUNT", "10", "\r\n", ""]);
        assert_eq!(request, expected);
    }
}
