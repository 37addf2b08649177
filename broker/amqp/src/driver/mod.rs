//! Accepts clients, and gives each a task that takes it from the handshake to the hang-up.

mod greeting;
mod input;
mod pump;
mod reading;
mod tcp;

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::Instrument;
use warren_cluster::Node;
use warren_tls::{Listener, Tls};

use self::input::Input;
use self::pump::Pump;
use crate::Options;
use crate::protocol::{Connection, Peer};

/// How long a client has to answer the broker's last word, or to hang up after it.
const PARTING_TIME: Duration = Duration::from_secs(10);
/// An error of `accept` is mostly a lack of descriptors or memory, which trying again at once does not cure.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Socket for S {}

struct Server {
    node: Node,
    options: Options,
    sockets: Arc<Semaphore>,
    connections: Arc<Semaphore>,
}

/// Accepts clients until the node begins to stop. Their connections then close by themselves.
pub async fn serve(listeners: Vec<Listener>, node: Node, options: Options) {
    let permits = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
    let sockets = permits(options.connections_max.saturating_add(Options::SPARE_SOCKETS));
    let server = Arc::new(Server { sockets, connections: permits(options.connections_max), node, options });
    let accepting = join_all(listeners.into_iter().map(|listener| accept(listener, &server)));
    server.node.stopping().run_until_cancelled(accepting).await;
}

async fn accept(listener: Listener, server: &Arc<Server>) {
    loop {
        match listener.socket.accept().await {
            Ok((stream, address)) => {
                // Until a socket is free, later clients wait in the kernel's queue.
                let permit = server.sockets.clone().acquire_owned().await.expect("the semaphore is never closed");
                let span = tracing::info_span!("amqp", client = %address);
                tokio::spawn(attend(stream, address, listener.tls.clone(), server.clone(), permit).instrument(span));
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept an AMQP client");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn attend(
    stream: TcpStream,
    address: SocketAddr,
    tls: Option<Tls>,
    server: Arc<Server>,
    _: OwnedSemaphorePermit,
) {
    let (deadline, descriptor) = (Instant::now() + server.options.handshake_time, stream.as_raw_fd());
    // Boxed, so that an open connection does not keep the memory of its handshake.
    let opening = Box::pin(async {
        let (mut socket, peer) = timeout_at(deadline, secure(stream, address, tls)).await??;
        let mut input = Input::default();
        let greeted = timeout_at(deadline, greeting::greet(&mut socket, &mut input, peer, &server)).await??;
        io::Result::Ok((socket, input, greeted))
    });
    let (mut socket, mut input, greeted) = match opening.await {
        Ok(opened) => opened,
        Err(error) => return log_failed_handshake(&error),
    };
    let mut connection = None;
    if let Some(greeted) = greeted {
        let pump = Pump::new(&mut socket, &mut input, descriptor, greeted, &server);
        let Some(parting) = Box::new(pump).run().await else { return };
        connection = Some(parting);
    }
    let _ = Box::pin(timeout(PARTING_TIME, part(&mut socket, &mut input, connection))).await;
}

async fn secure(stream: TcpStream, address: SocketAddr, tls: Option<Tls>) -> io::Result<(Box<dyn Socket>, Peer)> {
    tcp::configure(&stream)?;
    let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    let (address, local_address) = (canonical(address), canonical(stream.local_addr()?));
    let peer = Peer { address, local_address, tls: tls.is_some(), certified_user: None };
    let Some(tls) = tls else { return Ok((Box::new(stream), peer)) };
    let stream = tls.accept(stream).await?;
    let certified_user = tls.certified_user(&stream);
    Ok((Box::new(stream), Peer { certified_user, ..peer }))
}

fn log_failed_handshake(error: &io::Error) {
    match error.kind() {
        io::ErrorKind::TimedOut => tracing::info!("the client did not finish the handshake in time"),
        io::ErrorKind::InvalidData => tracing::warn!(%error, "the TLS handshake failed"),
        // Health checks connect and hang up.
        _ => tracing::debug!(%error, "the client left during the handshake"),
    }
}

/// Reads until the client hangs up. To close a socket with unread input resets it, and the client might then never
/// see the broker's last word.
async fn part(socket: &mut Box<dyn Socket>, input: &mut Input, connection: Option<Box<Connection>>) -> io::Result<()> {
    if let Some(mut connection) = connection {
        loop {
            input.feed(&mut connection);
            socket.write_all_buf(connection.output()).await?;
            socket.flush().await?;
            if connection.is_over() {
                break;
            }
            input.read(socket).await?;
        }
    }
    socket.shutdown().await?;
    tokio::io::copy(socket, &mut tokio::io::sink()).await.map(drop)
}
