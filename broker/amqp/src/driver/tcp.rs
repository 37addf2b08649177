//! Notices, within two minutes, a client that has vanished and has no heartbeats to be missed.

use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

/// How often to ask [`has_vanished`].
pub const CHECK_PERIOD: Duration = Duration::from_secs(20);

pub fn configure(stream: &TcpStream) -> io::Result<()> {
    let keepalive =
        TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10)).with_retries(5);
    SockRef::from(stream).set_tcp_keepalive(&keepalive)?;
    stream.set_nodelay(true)
}

/// Keepalive is off while sent data waits for its acknowledgement, and Linux resends that for a quarter of an hour.
/// `TCP_USER_TIMEOUT` would cut that short, but it also drops a live consumer that is too busy to read.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "no safe wrapper reads TCP_INFO")]
pub fn has_vanished(socket: RawFd) -> bool {
    const SILENCE_MS_MAX: u32 = 90_000;
    let mut size = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: `tcp_info` is all integers, so zeroes are valid, and the kernel writes at most `size` bytes of it.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &raw mut size);
        info
    };
    info.tcpi_last_ack_recv > SILENCE_MS_MAX && (info.tcpi_retransmits > 2 || info.tcpi_probes > 2)
}

#[cfg(not(target_os = "linux"))]
pub fn has_vanished(_: RawFd) -> bool {
    false
}
