//! The payload of an entry: a count, then each field name and value behind its length.

use crate::error::RequestError;
use crate::varint;

/// The names and values of an entry, in turn, borrowed from the log.
#[derive(Debug, Clone)]
pub struct Fields<'a> {
    remaining_count: usize,
    bytes: &'a [u8],
}

impl<'a> Fields<'a> {
    #[inline]
    pub(crate) fn decode(mut bytes: &'a [u8]) -> Self {
        let count = varint::take(&mut bytes).unwrap_or(0);
        Self {
            remaining_count: bytes.len().min(count as usize),
            bytes,
        }
    }

    /// Each name with its value.
    pub fn pairs(mut self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        std::iter::from_fn(move || Some((self.next()?, self.next()?)))
    }

    /// The value of the first field with this name.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&'a [u8]> {
        self.clone()
            .pairs()
            .find(|pair| pair.0 == name.as_ref())
            .map(|pair| pair.1)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.remaining_count = self.remaining_count.checked_sub(1)?;
        let len = varint::take(&mut self.bytes)?;
        self.bytes.split_off(..len as usize)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining_count, Some(self.remaining_count))
    }
}

impl ExactSizeIterator for Fields<'_> {}

/// The encoded size of fields, which must be pairs.
#[inline]
pub(crate) fn compute_encoded_len(fields: &[impl AsRef<[u8]>]) -> Result<usize, RequestError> {
    if fields.is_empty() || !fields.len().is_multiple_of(2) {
        return Err(RequestError::UnpairedFields);
    }
    let sizes = fields.iter().map(|field| field.as_ref().len());
    Ok(varint::len(fields.len() as u64)
        + sizes
            .map(|len| varint::len(len as u64) + len)
            .sum::<usize>())
}

pub(crate) fn encode(fields: &[impl AsRef<[u8]>], out: &mut Vec<u8>) {
    varint::put(out, fields.len() as u64);
    for field in fields {
        varint::put(out, field.as_ref().len() as u64);
        out.extend_from_slice(field.as_ref());
    }
}
