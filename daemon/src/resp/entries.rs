//! Stream entries on the wire: their encoding and, beside it, their exact size for MAXSIZE.

use penstock_engine::{Entries, Error, Row};
use penstock_resp::encode::{
    IdWriter, Protocol, count_digits, measure_bulk, measure_line, write_bulk, write_header,
    write_integer,
};

/// An entry stored in more bytes than this is encoded only once memory is reserved for it.
const LARGE_ENTRY_BYTES: usize = 16 << 10;
/// What [`Rows`] take apart from their list of entries, with their position in the output queue.
const ROWS_OVERHEAD_BYTES: usize = size_of::<Rows>() + 512;

/// Entries that a reply still has to encode.
pub struct Rows {
    entries: Entries,
    protocol: Protocol,
    size_bytes: usize,
}

/// How far [`Rows::encode`] got.
#[derive(PartialEq, Eq)]
pub enum Encoded {
    All,
    UpToLimit,
    UpToColdData,
    /// Memory was denied for the next entry, which takes this many bytes.
    UpToLargeEntry(usize),
}

impl Rows {
    pub(super) fn new(entries: Entries, protocol: Protocol) -> Self {
        let size_bytes = ROWS_OVERHEAD_BYTES + entries.estimate_heap_bytes();
        Self {
            entries,
            protocol,
            size_bytes,
        }
    }

    /// The memory held until the last entry is encoded.
    pub fn get_size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn pins_removed_segments(&self) -> bool {
        self.entries.pins_removed_segments()
    }

    /// See [`Entries::verify`].
    pub(super) fn verify(&mut self, remaining_bytes: Option<&mut usize>) -> Result<(), Error> {
        self.entries.verify(remaining_bytes)
    }

    pub fn count_entries(&self) -> usize {
        self.entries.len()
    }

    /// Appends entries to `out` while it is shorter than `limit`. `reserve` is asked for the size of each large one.
    pub fn encode(
        &mut self,
        out: &mut Vec<u8>,
        limit: usize,
        mut reserve: impl FnMut(usize) -> bool,
    ) -> Result<Encoded, Error> {
        let mut ids = IdWriter::default();
        while !self.entries.is_empty() {
            if out.len() >= limit {
                return Ok(Encoded::UpToLimit);
            }
            let mut large_entry_bytes = 0;
            let accept = |row: &Row<'_>, stored_bytes| {
                if stored_bytes <= LARGE_ENTRY_BYTES {
                    return true;
                }
                large_entry_bytes = measure_row(row, self.protocol) as usize;
                let is_reserved = reserve(large_entry_bytes);
                if is_reserved {
                    out.reserve(large_entry_bytes);
                }
                is_reserved
            };
            match self.entries.try_next_if(accept) {
                Ok(Some(row)) => write_row(out, row, &mut ids, self.protocol),
                Ok(None) if large_entry_bytes > 0 => {
                    return Ok(Encoded::UpToLargeEntry(large_entry_bytes));
                }
                Ok(None) => break,
                Err(Error::WouldBlock) => return Ok(Encoded::UpToColdData),
                Err(error) => return Err(error),
            }
        }
        Ok(Encoded::All)
    }

    /// Waits for the disk, so only a worker may call it.
    pub fn fetch(&mut self) -> Result<(), Error> {
        self.entries.fetch()
    }
}

#[inline]
fn write_row(out: &mut Vec<u8>, row: Row<'_>, ids: &mut IdWriter, protocol: Protocol) {
    write_header(out, b'*', if row.claim.is_some() { 4 } else { 2 });
    match row.message_id {
        Some(id) => write_bulk(out, id),
        None => ids.write_id(out, row.id.ms, row.id.seq),
    }
    match row.fields {
        Some(fields) => {
            write_header(out, b'*', fields.len());
            fields.for_each(|field| write_bulk(out, field));
        }
        None => out.extend_from_slice(protocol.get_null_array()),
    }
    if let Some(claim) = row.claim {
        write_integer(out, claim.idle_ms);
        write_integer(out, claim.deliveries);
    }
}

/// The exact size of `row` on the wire.
#[inline]
pub fn measure_row(row: &Row<'_>, protocol: Protocol) -> u64 {
    let fields = row
        .fields
        .clone()
        .map_or(protocol.get_null_array().len() as u64, |fields| {
            measure_line(fields.len() as u64)
                + fields
                    .map(|field| measure_bulk(field.len() as u64))
                    .sum::<u64>()
        });
    let claim = row.claim.map_or(0, |claim| {
        measure_line(claim.idle_ms) + measure_line(claim.deliveries)
    });
    let id = row.message_id.map_or(
        count_digits(row.id.ms) + 1 + count_digits(row.id.seq),
        |id| id.len() as u64,
    );
    measure_line(2) + measure_bulk(id) + fields + claim
}
