//! What an operator can set.

use std::time::Duration;

use crate::protocol::limits::MESSAGE_BYTES_CEILING;

#[derive(Clone, Debug)]
pub struct Options {
    /// The largest body, up to [`Self::MESSAGE_BYTES_CEILING`].
    pub message_bytes_max: u64,
    /// Each takes a file descriptor, so this has to leave enough of them for the node's storage.
    pub connections_max: usize,
    /// From the accepted socket to `connection.open`, TLS included.
    pub handshake_time: Duration,
    /// What the broker proposes. The client has the last word.
    pub heartbeat_seconds: u16,
    pub guest_from_anywhere: bool,
}

impl Options {
    pub const MESSAGE_BYTES_CEILING: u64 = MESSAGE_BYTES_CEILING;
    /// Sockets that are accepted beyond `connections_max`, so that their clients can be told why they are refused.
    pub const SPARE_SOCKETS: usize = 32;
}
