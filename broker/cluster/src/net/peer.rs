//! Addresses requests to one node.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use warren_proto::{Empty, Envelope, Identity, Request, reply, request};

use super::{Lane, PeerError, Replies, Transport};
use crate::Config;

/// Makes [`Peer`]s that speak for this node.
#[derive(Clone)]
pub(crate) struct Dialer {
    pub config: Arc<Config>,
    /// Zero while this node belongs to no cluster.
    pub cluster: u64,
}

impl Dialer {
    /// This node's `--peers` override what a member advertises, so that a whole cluster can move to new addresses.
    pub fn member(&self, id: u64, seat: u64, advertised: &str) -> Peer {
        Peer { id, ..self.anyone_at(self.config.peers.get(&seat).map_or(advertised, String::as_str)) }
    }

    pub fn anyone_at(&self, address: &str) -> Peer {
        Peer { id: 0, address: address.into(), dialer: self.clone() }
    }
}

#[derive(Clone)]
pub(crate) struct Peer {
    /// The Raft id, or zero for whoever listens at the address.
    pub id: u64,
    pub address: String,
    dialer: Dialer,
}

impl Peer {
    pub async fn call(&self, kind: request::Kind) -> Result<reply::Kind, PeerError> {
        self.call_within(self.dialer.config.timing.call(), kind).await
    }

    pub async fn call_within(&self, limit: Duration, kind: request::Kind) -> Result<reply::Kind, PeerError> {
        let call = self.transport().call(&self.address, Request { envelope: Some(self.envelope()), kind: Some(kind) });
        let reply = tokio::time::timeout(limit, call).await.map_err(|_| PeerError::Unreachable("no answer".into()))?;
        reply?.kind.ok_or_else(PeerError::malformed)
    }

    /// Who listens at the address.
    pub async fn probe(&self) -> Result<Identity, PeerError> {
        match self.call(request::Kind::Probe(Empty {})).await? {
            reply::Kind::Identity(identity) => Ok(identity),
            _ => Err(PeerError::malformed()),
        }
    }

    /// The peer sees the stream once its first request is there.
    pub async fn converse(
        &self,
        lane: Lane,
        requests: impl Stream<Item = Request> + Send + 'static,
    ) -> Result<Replies, PeerError> {
        let mut envelope = Some(self.envelope());
        let requests = requests.map(move |request| Request { envelope: envelope.take(), ..request });
        self.transport().converse(&self.address, lane, requests.boxed()).await
    }

    fn transport(&self) -> &dyn Transport {
        &*self.dialer.config.transport
    }

    fn envelope(&self) -> Envelope {
        Envelope { cluster: self.dialer.cluster, target: self.id, sender_address: self.dialer.config.address.clone() }
    }
}
