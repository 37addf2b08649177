//! Opens the node's ports.

use std::io;
use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};

use anyhow::{Context, ensure};
use rustix::io::Errno;
use tokio::net::{TcpListener, TcpSocket};

/// After a node fails, all of its clients arrive at the others at once.
const BACKLOG: u32 = 4096;

/// Binds every address that the names stand for. `flag` is the setting they came from.
pub fn bind(flag: &str, names: &[String]) -> anyhow::Result<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    for name in names {
        let context = || format!("cannot listen on {name} ({flag})");
        for address in name.to_socket_addrs().with_context(context)? {
            match bind_one(address) {
                Err(error) if address.ip() == Ipv6Addr::LOCALHOST && is_without_ipv6(&error) => {}
                bound => listeners.push(bound.with_context(context)?),
            }
        }
    }
    ensure!(
        names.is_empty() || !listeners.is_empty(),
        "cannot listen on {} ({flag}): this host has no IPv6",
        names.join(",")
    );
    Ok(listeners)
}

fn bind_one(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn is_without_ipv6(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT))
}
