//! Unsigned LEB128 numbers, for the few layouts that are coded by hand because every entry passes through them.

#[inline]
pub fn len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// The top bit of each byte of a word.
const MORE_BITS: u64 = 0x8080_8080_8080_8080;
/// A varint of up to eight bytes is packed in three steps: within pairs of bytes, groups of four, and the word.
/// Each step is the mask of the bits that stay, and the shift of the others.
const CLOSINGS: [(u64, u32); 3] = [
    (0x007f_007f_007f_007f, 1),
    (0x0000_3fff_0000_3fff, 2),
    (0x0000_0000_0fff_ffff, 4),
];

#[inline]
pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Decodes a number from the front of `bytes`, and advances `bytes` past it.
#[inline(always)]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Some(u64::from(*byte));
    }
    let word = bytes
        .first_chunk()
        .map_or(MORE_BITS, |word| u64::from_le_bytes(*word));
    let ends = !word & MORE_BITS;
    let value;
    (value, *bytes) = if ends == 0 {
        take_bytewise(bytes)?
    } else {
        let word = word & (ends ^ (ends - 1)) & !MORE_BITS;
        let value = CLOSINGS
            .iter()
            .fold(word, |word, &(low, gap)| word & low | (word & !low) >> gap);
        (value, &bytes[ends.trailing_zeros() as usize / 8 + 1..])
    };
    Some(value)
}

#[cold]
fn take_bytewise(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (number, rest) = bytes.split_at(
        bytes
            .iter()
            .take(len(u64::MAX))
            .position(|&byte| byte < 0x80)?
            + 1,
    );
    Some((
        number
            .iter()
            .rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)),
        rest,
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_at_every_width_round_trip_in_their_stated_length() {
        for value in (0..64)
            .flat_map(|bit| [(1 << bit) - 1, 1 << bit, 0x9e37_79b9_7f4a_7c15 >> bit])
            .chain([u64::MAX])
        {
            let mut out = Vec::new();
            super::put(&mut out, value);
            assert_eq!(out, postcard::to_stdvec(&value).unwrap());
            assert_eq!(out.len(), super::len(value));
            assert_eq!(super::take(&mut &out[..out.len() - 1]), None);
            for after in [&[][..], &[0xff; 9], &[0x7f; 9]] {
                let mut bytes = &[&out, after].concat()[..];
                assert_eq!((super::take(&mut bytes), bytes), (Some(value), after));
            }
        }
    }
}
