//! Redis's patterns over bytes: `*`, `?`, `[a-z]`, `[^a]` and `\` to escape.

/// Only the latest `*` is ever retried, so the time is at most the product of the two lengths.
pub fn is_match(mut pattern: &[u8], mut text: &[u8]) -> bool {
    let mut retry = None;
    loop {
        match (pattern, text) {
            ([b'*'], _) | ([], []) => return true,
            ([b'*', rest @ ..], _) => (pattern, retry) = (rest, Some((rest, text))),
            (_, [byte, after @ ..]) if let Some(rest) = match_one(pattern, *byte) => {
                (pattern, text) = (rest, after);
            }
            _ => {
                let Some((after_star, [_, later @ ..])) = retry else {
                    return false;
                };
                (pattern, text, retry) = (after_star, later, Some((after_star, later)));
            }
        }
    }
}

/// The rest of the pattern, if its first element matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matched.then_some(rest)
}

fn search_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (from, to, rest) = match *class {
            [] => return (found, class),
            [b']', ref rest @ ..] => return (found, rest),
            [b'\\', one, ref rest @ ..] => (one, one, rest),
            [from, b'-', to, ref rest @ ..] => (from.min(to), from.max(to), rest),
            [one, ref rest @ ..] => (one, one, rest),
        };
        found |= (from..=to).contains(&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::is_match;

    #[test]
    fn each_element_matches_what_it_should_and_no_more() {
        for (pattern, hit, miss) in [
            ("a*c*", "abcbc", "ab"),
            ("*ab", "aab", "aba"),
            ("a?", "ab", "a"),
            ("[c-a]x", "bx", "dx"),
            ("[^ab]", "c", "a"),
            (r"\*[\]]", "*]", "a]"),
        ] {
            assert!(
                is_match(pattern.as_bytes(), hit.as_bytes()),
                "{pattern} {hit}"
            );
            assert!(
                !is_match(pattern.as_bytes(), miss.as_bytes()),
                "{pattern} {miss}"
            );
        }
    }

    #[test]
    fn many_stars_do_not_take_exponential_time() {
        assert!(!is_match(
            &[b"a*".repeat(100), b"b".into()].concat(),
            &[b'a'; 1000]
        ));
    }
}
