//! The production transport: gRPC over mutual TLS.

use std::collections::BTreeMap;
use std::error::Error;
use std::future::ready;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Response, Status, Streaming};
use warren_proto::peer_client::PeerClient;
use warren_proto::peer_server::{Peer, PeerServer};
use warren_proto::{Reply, Request};

use super::{Keys, Lane, PeerError, Replies, Requests, Transport};
use crate::Node;

const STREAM_WINDOW_BYTES: u32 = 8 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 16 << 20;
const FRAME_BYTES: u32 = 1 << 20;
/// Above the largest entry, which is one transaction or one message.
const MESSAGE_BYTES_MAX: usize = 1 << 30;
/// Covers the name lookup and the TLS handshake too.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Pings end a connection, and every stream on it, once the peer has stopped answering.
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// How many connections may be open that have not yet proved that they know the secret.
const HANDSHAKES_MAX: usize = 128;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Dials peers when they are first needed, and again, looking their names up anew, whenever a connection is lost.
pub struct Grpc {
    keys: Option<Keys>,
    channels: Mutex<BTreeMap<(String, Lane), Channel>>,
}

impl Grpc {
    /// A node without keys has no cluster port, and reaches nobody.
    pub fn new(keys: Option<Keys>) -> Self {
        Self { keys, channels: Mutex::default() }
    }

    fn client(&self, address: &str, lane: Lane) -> PeerClient<Channel> {
        let mut channels = self.channels.lock();
        let channel = channels.entry((address.to_owned(), lane)).or_insert_with(|| self.channel(address));
        PeerClient::new(channel.clone()).max_decoding_message_size(MESSAGE_BYTES_MAX)
    }

    fn channel(&self, address: &str) -> Channel {
        let (keys, address) = (self.keys.clone(), address.to_owned());
        let connector = tower::service_fn(move |_| {
            let (keys, address) = (keys.clone(), address.clone());
            async move {
                let keys = keys.ok_or_else(|| io::Error::other("this node was started without --cluster-listen"))?;
                let connect = async { keys.connect(TcpStream::connect(address).await?).await };
                timeout(CONNECT_TIMEOUT, connect).await?.map(TokioIo::new)
            }
        });
        Endpoint::from_static("http://peer")
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .connect_with_connector_lazy(connector)
    }
}

impl Transport for Grpc {
    fn call(&self, address: &str, request: Request) -> BoxFuture<'static, Result<Reply, PeerError>> {
        let mut client = self.client(address, Lane::Calls);
        async move { Ok(client.call(request).await?.into_inner()) }.boxed()
    }

    fn converse(
        &self,
        address: &str,
        lane: Lane,
        requests: Requests,
    ) -> BoxFuture<'static, Result<Replies, PeerError>> {
        Box::pin(open_stream(self.client(address, lane), Outgoing(requests)))
    }
}

async fn open_stream(mut client: PeerClient<Channel>, requests: Outgoing) -> Result<Replies, PeerError> {
    Ok(client.converse(requests).await?.into_inner().map_err(PeerError::from).boxed())
}

/// Hides the trait object, whose lifetime otherwise keeps the compiler from seeing that tonic's future is `Send`.
struct Outgoing(Requests);

impl futures_util::Stream for Outgoing {
    type Item = Request;

    fn poll_next(
        mut self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<Request>> {
        self.0.poll_next_unpin(context)
    }
}

/// Answers the other nodes on the cluster port, for as long as it is polled.
pub async fn serve_peers(listener: TcpListener, keys: Keys, node: Node) {
    let handshakes = Arc::new(Semaphore::new(HANDSHAKES_MAX));
    let mut connections = JoinSet::new();
    while let Ok(permit) = handshakes.clone().acquire_owned().await {
        while connections.try_join_next().is_some() {}
        match listener.accept().await {
            Ok((socket, from)) => {
                let served = serve_connection(socket, keys.clone(), node.clone(), permit);
                connections.spawn(async move {
                    if let Err(error) = served.await {
                        tracing::debug!(%from, %error, "a connection to the cluster port failed");
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection on the cluster port");
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

async fn serve_connection(
    socket: TcpStream,
    keys: Keys,
    node: Node,
    handshake: OwnedSemaphorePermit,
) -> anyhow::Result<()> {
    let stream = timeout(CONNECT_TIMEOUT, keys.accept(socket)).await??;
    drop(handshake);
    let service = PeerServer::new(Receiver(node)).max_decoding_message_size(MESSAGE_BYTES_MAX);
    hyper::server::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
        .await?;
    Ok(())
}

struct Receiver(Node);

#[tonic::async_trait]
impl Peer for Receiver {
    type ConverseStream = BoxStream<'static, Result<Reply, Status>>;

    async fn call(&self, request: tonic::Request<Request>) -> Result<Response<Reply>, Status> {
        Ok(Response::new(self.0.answer(request.into_inner()).await?))
    }

    async fn converse(
        &self,
        requests: tonic::Request<Streaming<Request>>,
    ) -> Result<Response<Self::ConverseStream>, Status> {
        let until_broken = requests.into_inner().scan((), |(), request| ready(request.ok()));
        let replies = self.0.converse(until_broken.boxed()).await?;
        Ok(Response::new(replies.map_err(Status::from).boxed()))
    }
}

impl From<PeerError> for Status {
    fn from(error: PeerError) -> Self {
        let code = match error {
            PeerError::Refused | PeerError::Unreachable(_) => Code::Unavailable,
            PeerError::Stranger(_) => Code::NotFound,
            PeerError::NotLeader => Code::FailedPrecondition,
            PeerError::Denied(_) => Code::InvalidArgument,
        };
        Self::new(code, error.to_string())
    }
}

impl From<Status> for PeerError {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::NotFound => return Self::Stranger(status.message().into()),
            Code::FailedPrecondition => return Self::NotLeader,
            Code::InvalidArgument => return Self::Denied(status.message().into()),
            _ => {}
        }
        let causes = || std::iter::successors(status.source(), |&cause| cause.source());
        match causes().find_map(|cause| cause.downcast_ref::<io::Error>()) {
            Some(error) if error.kind() == io::ErrorKind::ConnectionRefused => Self::Refused,
            Some(error) if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
                Self::Stranger(format!("TLS failed ({error}); is WARREN_CLUSTER_SECRET the same on both nodes?"))
            }
            _ => Self::Unreachable(causes().last().map_or_else(|| status.message().into(), ToString::to_string)),
        }
    }
}
