//! A blocking client.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::command::Command;
use crate::error::ScanError;
use crate::scanner::Scanner;
use crate::value::Value;

/// The least free space that a read is given.
const MIN_READ_BYTES: usize = 64 << 10;
/// A larger buffer is freed once its replies have been consumed.
const MAX_IDLE_BUFFER_BYTES: usize = 16 << 20;

/// A connection over any blocking `stream`, such as a TCP, Unix or TLS socket.
///
/// A reply that is not RESP is an [`ErrorKind::InvalidData`] error that wraps a [`ReplyError`](crate::ReplyError).
/// After a read timeout, no bytes are lost, and the same call can be repeated.
#[derive(Debug)]
pub struct Client<S = TcpStream> {
    stream: S,
    /// `buffer[start..end]` has been received and not consumed.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Client {
    /// Connects over TCP, without Nagle's algorithm. `timeout` applies to connecting, and to each read and write.
    pub fn connect(address: SocketAddr, timeout: Duration) -> io::Result<Self> {
        let socket = TcpStream::connect_timeout(&address, timeout)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        Ok(Self::new(socket))
    }
}

impl<S: Read + Write> Client<S> {
    /// Wraps a connected `stream`.
    pub fn new(stream: S) -> Self {
        Self {
            stream,
            buffer: Vec::new(),
            start: 0,
            end: 0,
        }
    }

    /// The underlying stream.
    pub fn stream(&self) -> &S {
        &self.stream
    }

    /// Returns the underlying stream. Bytes that were received and not consumed are lost.
    pub fn into_stream(self) -> S {
        self.stream
    }

    /// Writes and flushes encoded `requests`.
    pub fn send_bytes(&mut self, requests: &[u8]) -> io::Result<()> {
        self.stream.write_all(requests)?;
        self.stream.flush()
    }

    /// Sends `command` and returns its reply, which may be a [`Value::Error`].
    pub fn call(&mut self, command: &Command) -> io::Result<Value> {
        self.send_bytes(&command.encode())?;
        self.receive()
    }

    /// Waits for the next reply or push.
    pub fn receive(&mut self) -> io::Result<Value> {
        Ok(Value::parse(&mut Scanner::new(self.receive_encoded(1)?))?)
    }

    /// Waits for the next `count` replies, and returns their bytes for a [`Scanner`].
    pub fn receive_encoded(&mut self, count: usize) -> io::Result<&[u8]> {
        let mut scanned_bytes = 0;
        let mut pending_count = count;
        loop {
            // Scanning resumes at the last complete token, so a reply that arrives in pieces takes linear time.
            let mut scanner = Scanner::new(&self.buffer[self.start + scanned_bytes..self.end]);
            while pending_count > 0 {
                match scanner.scan_atomically(Scanner::read_token) {
                    Ok(token) => {
                        pending_count = (pending_count - 1).saturating_add(token.count_children())
                    }
                    Err(ScanError::Incomplete) => break,
                    Err(error) => return Err(error.into()),
                }
            }
            scanned_bytes = self.end - self.start - scanner.remaining().len();
            if pending_count == 0 {
                self.start += scanned_bytes;
                return Ok(&self.buffer[self.start - scanned_bytes..self.start]);
            }
            if self.fill_buffer()? == 0 {
                return Err(io::Error::new(
                    ErrorKind::UnexpectedEof,
                    "the server closed the connection",
                ));
            }
        }
    }

    /// Waits until there are unconsumed bytes. Returns false if the stream ends first.
    pub fn wait_for_input(&mut self) -> io::Result<bool> {
        Ok(self.start < self.end || self.fill_buffer()? > 0)
    }

    /// Reads once, and returns the number of bytes read.
    fn fill_buffer(&mut self) -> io::Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        if self.end == 0 && self.buffer.len() > MAX_IDLE_BUFFER_BYTES {
            self.buffer = Vec::new();
        }
        if self.buffer.len() < self.end + MIN_READ_BYTES {
            self.buffer.resize(self.end + 2 * MIN_READ_BYTES, 0);
        }
        loop {
            match self.stream.read(&mut self.buffer[self.end..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result.inspect(|read_bytes| self.end += read_bytes),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A stream that returns `input` in reads of at most `chunk_bytes`.
    struct ChunkedStream<'a> {
        input: &'a [u8],
        chunk_bytes: usize,
        output: Vec<u8>,
    }

    impl Read for ChunkedStream<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let length = buffer.len().min(self.chunk_bytes);
            self.input.read(&mut buffer[..length])
        }
    }

    impl Write for ChunkedStream<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.output.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn create_client(input: &[u8], chunk_bytes: usize) -> Client<ChunkedStream<'_>> {
        Client::new(ChunkedStream {
            input,
            chunk_bytes,
            output: Vec::new(),
        })
    }

    #[test]
    fn replies_are_the_same_however_the_stream_splits_them() {
        let payload = vec![b'x'; 3 * MIN_READ_BYTES];
        let header = format!("+OK\r\n*2\r\n:1\r\n${}\r\n", payload.len());
        let input = [
            header.as_bytes(),
            &payload,
            b"\r\n-ERR no\r\n*1\r\n_\r\n*2\r\n:1\r\n",
        ]
        .concat();
        for chunk_bytes in [1, 2, 7, 4096, usize::MAX] {
            let mut client = create_client(&input, chunk_bytes);
            assert_eq!(
                client.call(&Command::new("PING")).unwrap(),
                Value::Simple("OK".into())
            );
            assert_eq!(client.stream().output, b"*1\r\n$4\r\nPING\r\n");
            assert!(client.wait_for_input().unwrap());
            assert_eq!(
                client.receive().unwrap(),
                Value::Array(vec![Value::Integer(1), Value::Bulk(payload.clone())])
            );
            assert_eq!(
                client.receive_encoded(2).unwrap(),
                b"-ERR no\r\n*1\r\n_\r\n"
            );
            assert_eq!(
                client.receive().unwrap_err().kind(),
                ErrorKind::UnexpectedEof
            );
        }
    }

    #[test]
    fn another_protocol_is_invalid_data_and_an_ended_stream_has_no_input() {
        assert_eq!(
            create_client(b"HTTP/1.1 400", 1)
                .receive()
                .unwrap_err()
                .kind(),
            ErrorKind::InvalidData
        );
        assert!(!create_client(b"", 1).wait_for_input().unwrap());
    }
}
