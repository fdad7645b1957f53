//! Formats the name of a key or group as a label value.

use xxhash_rust::xxh3::xxh3_64;

const MAX_NAME_BYTES: usize = 120;

/// Returns short, printable UTF-8 for any `name`. Different names get different labels, because Prometheus
/// drops a series that is repeated.
pub fn format_label(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name[..name.len().min(MAX_NAME_BYTES)].utf8_chunks() {
        text.extend(chunk.valid().escape_debug());
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    if name.len() > MAX_NAME_BYTES {
        text += &format!("\\...{:016x}", xxh3_64(name));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unprintable_bytes_are_escaped_unambiguously() {
        assert_eq!(
            format_label("orders:{köln} 東京".as_bytes()),
            "orders:{köln} 東京"
        );
        assert_eq!(format_label(b"\xff\n\x1b[2J"), r"\xff\n\u{1b}[2J");
        assert_eq!(format_label(br"\xff"), r"\\xff");
    }

    #[test]
    fn long_names_are_truncated_and_stay_distinct() {
        let [a, b] = ["a", "b"].map(|end| format_label(("x".repeat(100_000) + end).as_bytes()));
        assert_ne!(a, b);
        assert_eq!(a.len(), MAX_NAME_BYTES + 20);
    }
}
