//! The reply of XREAD and XREADGROUP, and its exact size for MAXSIZE.

use penstock_engine::{ReplySizer, Row, StreamEntries};

use crate::resp::{Protocol, Reply, measure_bulk, measure_line, measure_row};

impl Reply {
    /// `names` are the keys of the request.
    pub fn write_streams(&mut self, served: Vec<StreamEntries>, names: &[&[u8]]) {
        match self.get_protocol() {
            Protocol::Resp2 => self.begin_array(served.len()),
            Protocol::Resp3 => self.begin_map(served.len()),
        }
        for stream in served {
            if self.get_protocol() == Protocol::Resp2 {
                self.begin_array(2);
            }
            self.write_bulk(names[stream.position]);
            self.write_entries(stream.entries);
        }
    }
}

/// Measures what [`Reply::write_streams`] writes, to the byte.
pub struct StreamsSizer(pub Protocol);

impl ReplySizer for StreamsSizer {
    fn reply(&self, streams: u64) -> u64 {
        measure_line(streams)
    }

    fn stream(&self, name: &[u8], rows: u64) -> u64 {
        let pair = if self.0 == Protocol::Resp2 {
            measure_line(2)
        } else {
            0
        };
        pair + measure_bulk(name.len() as u64) + measure_line(rows)
    }

    fn row(&self, row: &Row<'_>) -> u64 {
        measure_row(row, self.0)
    }
}
