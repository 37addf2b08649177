//! How nodes reach each other. [`Transport`] is the seam: gRPC over TLS in production, a faulty network in simulation.

mod convert;
pub(crate) mod echo;
mod grpc;
pub(crate) mod peer;
pub(crate) mod raft;
mod service;
mod tls;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use warren_proto::{Reply, Request};

pub(crate) use self::convert::{member_to_wire, membership_to_wire, vote_from_wire, vote_to_wire};
pub use self::grpc::{Grpc, serve_peers};
pub use self::tls::Keys;

pub type Requests = BoxStream<'static, Request>;
pub type Replies = BoxStream<'static, Result<Reply, PeerError>>;

/// The sending side of the network. The receiving side hands what arrives to [`crate::Node::answer`] and
/// [`crate::Node::converse`].
pub trait Transport: Send + Sync + 'static {
    fn call(&self, address: &str, request: Request) -> BoxFuture<'static, Result<Reply, PeerError>>;

    /// Opens a stream. It keeps its order, and ends with an error once the peer stops answering.
    fn converse(&self, address: &str, lane: Lane, requests: Requests)
    -> BoxFuture<'static, Result<Replies, PeerError>>;
}

/// Each lane to a peer is a connection of its own, so that one kind of traffic never waits for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Calls,
    Log,
    Snapshot,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PeerError {
    /// The host answers and nothing listens: the process is known to be gone.
    #[error("connection refused")]
    Refused,
    #[error("{0}")]
    Unreachable(String),
    /// Whoever listens there is not the node that was meant.
    #[error("{0}")]
    Stranger(String),
    #[error("no leader that a majority follows")]
    NotLeader,
    /// The request was understood, and asking again will not help.
    #[error("{0}")]
    Denied(String),
}

impl PeerError {
    pub(crate) fn malformed() -> Self {
        Self::Denied("malformed or unknown message; the nodes may run incompatible versions".into())
    }

    pub(crate) fn stopped() -> Self {
        Self::Unreachable("the node is starting or stopping".into())
    }
}
