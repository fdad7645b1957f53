//! Encodes requests that are given as text, with arguments separated by white space.

pub use penstock_resp::encode::{write_array_header, write_bulk};

/// Appends the arguments in `text`, without an array header.
pub fn write_arguments(output: &mut Vec<u8>, text: &str) {
    for argument in text.split_whitespace() {
        write_bulk(output, argument.as_bytes());
    }
}

/// Appends the start of a request: the arguments in `text`, after which the caller appends `remaining_count` more.
pub fn write_request_prefix(output: &mut Vec<u8>, text: &str, remaining_count: usize) {
    write_array_header(output, text.split_whitespace().count() + remaining_count);
    write_arguments(output, text);
}

/// Appends the arguments in `text` as a complete request.
pub fn write_request(output: &mut Vec<u8>, text: &str) {
    write_request_prefix(output, text, 0);
}
