//! TLS between a socket and its connection: records on one side, plain bytes on the other.

use std::io::{self, BufRead, Write};
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection};

use crate::server::explain_tls_error;

pub struct Tls(ServerConnection);

impl Tls {
    pub fn new(config: Arc<ServerConfig>) -> io::Result<Self> {
        let mut session = ServerConnection::new(config).map_err(io::Error::other)?;
        // The connection bounds what it hands over.
        session.set_buffer_limit(None);
        Ok(Self(session))
    }

    /// Passes on what `records` hold, and says whether the client may send more.
    pub fn decrypt(
        &mut self,
        mut records: &[u8],
        mut plain: impl FnMut(&[u8]),
    ) -> io::Result<bool> {
        while !records.is_empty() {
            self.0.read_tls(&mut records)?;
            let state = self
                .0
                .process_new_packets()
                .map_err(|error| io::Error::other(explain_tls_error(&error)))?;
            let mut reader = self.0.reader();
            while let Ok(bytes @ [_, ..]) = reader.fill_buf() {
                let count = bytes.len();
                plain(bytes);
                reader.consume(count);
            }
            if state.peer_has_closed() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Replaces `bytes` by their records, along with any that the handshake has to send.
    pub fn encrypt(&mut self, bytes: &mut Vec<u8>, is_last: bool) -> io::Result<()> {
        self.0.writer().write_all(bytes)?;
        bytes.clear();
        if is_last {
            self.0.send_close_notify();
        }
        while self.0.wants_write() {
            self.0.write_tls(bytes)?;
        }
        Ok(())
    }
}
