//! The read buffer: it grows while reads fill it, and goes away when the client is idle.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::Socket;
use crate::protocol::Connection;

const READ_BYTES_MIN: usize = 4 << 10;
const READ_BYTES_MAX: usize = 256 << 10;

#[derive(Default)]
pub struct Input {
    pub bytes: Vec<u8>,
    wanted_bytes: usize,
}

impl Input {
    /// Returns how many bytes were read. The end of the input is an error.
    pub fn poll_read(&mut self, socket: &mut impl Socket, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.bytes.reserve(self.wanted_bytes.max(READ_BYTES_MIN));
        let count = ready!(tokio_util::io::poll_read_buf(Pin::new(socket), context, &mut self.bytes))?;
        self.wanted_bytes = self.wanted_bytes.max((4 * count).min(READ_BYTES_MAX));
        Poll::Ready(if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(count) })
    }

    pub async fn read(&mut self, socket: &mut impl Socket) -> io::Result<usize> {
        poll_fn(|context| self.poll_read(socket, context)).await
    }

    /// Returns how many bytes the connection took.
    pub fn feed(&mut self, connection: &mut Connection) -> usize {
        if self.bytes.is_empty() {
            return 0;
        }
        let taken = connection.receive(&self.bytes);
        self.bytes.drain(..taken);
        taken
    }

    pub fn release_memory(&mut self) {
        self.bytes.shrink_to_fit();
        self.wanted_bytes = 0;
    }
}
