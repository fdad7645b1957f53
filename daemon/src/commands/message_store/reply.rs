//! Message groups on the wire: a header, a page of messages and, beside it, that page's exact size for MAXSIZE.

use penstock_engine::{Header, MessagePage, PageSizer, ReleaseInfo, Row, Sink};

use crate::resp::{Protocol, Reply, ReplyBuffer, measure_line, measure_row};

impl Reply {
    pub fn write_message_header(&mut self, header: &Header) {
        self.write_group_header(header, None);
    }

    /// Writes a header, followed by the fields of FULL if `release` is given.
    #[inline]
    pub fn write_group_header(&mut self, header: &Header, release: Option<&ReleaseInfo>) {
        self.begin_map(if release.is_some() { 15 } else { 9 });
        self.write_field("group").write_bulk(&header.group);
        self.write_field("size").write_integer(header.size);
        self.write_field("expected")
            .write_optional(header.expected, Self::write_integer);
        self.write_field("complete")
            .write_integer(header.is_complete);
        self.write_field("created").write_integer(header.created_ms);
        self.write_field("modified")
            .write_integer(header.modified_ms);
        self.write_field("last-sequence")
            .write_integer(header.last_sequence);
        self.write_field("condition")
            .write_optional(header.condition.as_ref(), Self::write_bulk);
        self.write_field("version").write_integer(header.version);
        if let Some(release) = release {
            self.write_release_fields(release);
        }
    }

    fn write_release_fields(&mut self, release: &ReleaseInfo) {
        let sink = release.target.as_ref().map(|target| &target.sink);
        self.write_field("state").write_bulk(release.state.as_str());
        self.write_field("deadline")
            .write_optional(release.deadline_ms, Self::write_integer);
        self.write_field("idle")
            .write_optional(release.idle_ms, Self::write_integer);
        self.write_field("mode")
            .write_optional(sink.map(Sink::get_mode_name), Self::write_bulk);
        self.write_field("target")
            .write_optional(sink.and_then(Sink::stream), Self::write_bulk);
        self.write_field("keep").write_optional(
            release.target.as_ref().and_then(|target| target.keep_ms),
            Self::write_integer,
        );
    }

    /// The reply of MG.GET.
    pub fn write_message_page(&mut self, page: MessagePage, release: Option<&ReleaseInfo>) {
        self.write_page_start(&page.header, release);
        self.write_optional(page.cursor, Self::write_integer);
        self.write_entries(page.messages);
    }

    fn write_page_start(&mut self, header: &Header, release: Option<&ReleaseInfo>) {
        self.begin_array(3);
        self.write_group_header(header, release);
    }

    /// Measures what [`write_message_page`](Self::write_message_page) writes with the same `release`.
    pub fn create_page_sizer<'a>(
        &self,
        release: Option<&'a ReleaseInfo>,
    ) -> impl PageSizer + use<'a> {
        WirePageSizer {
            protocol: self.get_protocol(),
            release,
        }
    }
}

struct WirePageSizer<'a> {
    protocol: Protocol,
    release: Option<&'a ReleaseInfo>,
}

/// What [`Reply::write_message_page`] writes, to the byte.
impl PageSizer for WirePageSizer<'_> {
    fn measure_header(&self, header: &Header) -> u64 {
        let mut start = ReplyBuffer::new(self.protocol);
        start.as_sink().write_page_start(header, self.release);
        start.bytes.len() as u64
    }

    fn measure_framing(&self, cursor: Option<u64>, messages: u64) -> u64 {
        // Either kind of null has the same length.
        cursor.map_or(self.protocol.get_null_array().len() as u64, measure_line)
            + measure_line(messages)
    }

    fn measure_message(&self, row: &Row<'_>) -> u64 {
        measure_row(row, self.protocol)
    }
}
