//! The sending side of Raft's own requests.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, stream};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse, VoteRequest,
    VoteResponse,
};
use openraft::{LogIdOptionExt, RaftNetworkFactory};
use raft_store::{Member, Store, TypeConfig};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use warren_proto::request::Kind;
use warren_proto::{Request, reply};

use super::peer::{Dialer, Peer};
use super::{Lane, PeerError, convert};
use crate::clock::Reading;
use crate::node::Shared;
use crate::storage::transfer::{self, Transfers};
use crate::timing::Timing;
use crate::types::{Snapshot, Vote};

type Rpc<T> = Result<T, RPCError<TypeConfig>>;
type AppendResults<'a> = BoxStream<'a, Rpc<AppendResult<TypeConfig>>>;

pub(crate) struct Network {
    pub dialer: Dialer,
    pub shared: Arc<Shared>,
    pub store: Store,
    pub transfers: Arc<Transfers>,
}

pub(crate) struct Client {
    peer: Peer,
    shared: Arc<Shared>,
    store: Store,
    transfers: Arc<Transfers>,
    carries_heartbeats: bool,
}

impl RaftNetworkFactory<TypeConfig> for Network {
    type Network = Client;

    async fn new_client(&mut self, target: u64, member: &Member) -> Client {
        let peer = self.dialer.member(target, member.seat, &member.address);
        let (shared, store, transfers) = (self.shared.clone(), self.store.clone(), self.transfers.clone());
        Client { peer, shared, store, transfers, carries_heartbeats: false }
    }

    async fn new_heartbeat_client(&mut self, target: u64, member: &Member) -> Client {
        Client { carries_heartbeats: true, ..self.new_client(target, member).await }
    }
}

impl NetStreamAppend<TypeConfig> for Client {
    fn stream_append<'s, S>(&'s mut self, mut input: S, _: RPCOption) -> BoxFuture<'s, Rpc<AppendResults<'s>>>
    where
        S: Stream<Item = AppendEntriesRequest<TypeConfig>> + Send + Unpin + 'static,
    {
        let (shared, receiver) = (self.shared.clone(), self.peer.id);
        let append = move |request| {
            let mut append = convert::append_to_wire(request);
            shared.echoes.omit(receiver, &mut append);
            Kind::Append(append)
        };
        Box::pin(async move {
            let Some(first) = input.next().await else { return Ok(stream::empty().boxed()) };
            if self.carries_heartbeats {
                let limit = self.shared.config.timing.election / 2;
                return Ok(stream::iter([appended(self.peer.call_within(limit, append(first)).await)]).boxed());
            }
            let (needed, overdue) = (first.prev_log_id.next_index(), self.transfers.overdue_purge.subscribe());
            let requests = stream::iter([first]).chain(input).map(append).map(Request::from);
            let replies = self.peer.converse(Lane::Log, requests).await?;
            let results = replies.map(|reply| appended(reply?.kind.ok_or_else(PeerError::malformed)));
            Ok(until_left_behind(results.boxed(), needed, overdue))
        })
    }
}

/// openraft purges nothing that a stream has yet to deliver, and the stream to a member with a hung or slow disk never
/// fails by itself. So it is failed once upkeep has given up on the index that the member needs next.
fn until_left_behind(
    results: AppendResults<'static>,
    needed: u64,
    overdue: watch::Receiver<u64>,
) -> AppendResults<'static> {
    let next = |state: Option<(AppendResults<'static>, u64, watch::Receiver<u64>)>| async {
        let (mut results, needed, mut overdue) = state?;
        let result = tokio::select! {
            biased;
            _ = overdue.wait_for(|&below| needed < below) => None,
            result = results.next() => Some(result?),
        };
        let Some(result) = result else {
            return Some((Err(PeerError::Unreachable("it lags by more log than is kept".into()).into()), None));
        };
        let needed = if let Ok(Ok(matched)) = &result { matched.next_index() } else { needed };
        Some((result, Some((results, needed, overdue))))
    };
    stream::unfold(Some((results, needed, overdue)), next).boxed()
}

fn appended(reply: Result<reply::Kind, PeerError>) -> Rpc<AppendResult<TypeConfig>> {
    let reply::Kind::Appended(appended) = reply? else { return Err(PeerError::malformed().into()) };
    Ok(convert::appended_from_wire(appended).ok_or_else(PeerError::malformed)?)
}

impl Client {
    async fn ask_for_vote(&self, request: Kind) -> Rpc<VoteResponse<TypeConfig>> {
        let reply::Kind::Vote(reply) = self.peer.call(request).await? else {
            return Err(PeerError::malformed().into());
        };
        let reading = if reply.time_is_running { Reading::Running } else { Reading::Wall };
        self.shared.clock.lock().note_voter(self.peer.id, reading(reply.time_ms), Instant::now());
        let vote = convert::vote_from_wire(reply.vote.ok_or_else(PeerError::malformed)?);
        Ok(VoteResponse::new(vote, reply.last.map(convert::log_id_from_wire), reply.granted))
    }
}

impl NetVote<TypeConfig> for Client {
    async fn vote(&mut self, request: VoteRequest<TypeConfig>, _: RPCOption) -> Rpc<VoteResponse<TypeConfig>> {
        // A leader that restarts stands at once. Peers that come up a moment later would otherwise honour its old
        // leadership for a whole timeout.
        let (timing, began) = (self.shared.config.timing, Instant::now());
        let mut backoff = Timing::backoff(timing.turn());
        loop {
            match self.ask_for_vote(Kind::Vote(convert::vote_request_to_wire(&request))).await {
                Err(_) if began.elapsed() < timing.election / 2 => sleep(backoff.pause()).await,
                answer => return answer,
            }
        }
    }

    async fn pre_vote(&mut self, request: VoteRequest<TypeConfig>, _: RPCOption) -> Rpc<VoteResponse<TypeConfig>> {
        self.ask_for_vote(Kind::PreVote(convert::vote_request_to_wire(&request))).await
    }
}

impl NetTransferLeader<TypeConfig> for Client {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<TypeConfig>,
        _: RPCOption,
    ) -> Rpc<TransferLeaderResponse<TypeConfig>> {
        self.peer.call(Kind::TransferLeader(convert::transfer_to_wire(&request))).await?;
        Ok(Ok(()))
    }
}

impl NetSnapshot<TypeConfig> for Client {
    type SnapshotData = raft_store::Snapshot;

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancelled: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<TypeConfig>, StreamingError<TypeConfig>> {
        let (config, fingerprint) = (self.shared.config.clone(), snapshot.snapshot.fingerprint());
        tokio::select! {
            biased;
            closed = cancelled => Err(closed.into()),
            sent = transfer::send(config, &self.store, self.transfers.clone(), &self.peer, vote, fingerprint) => {
                sent.map(SnapshotResponse::new).map_err(|error| Unreachable::new(&error).into())
            }
        }
    }
}

impl NetBackoff<TypeConfig> for Client {
    fn backoff(&self) -> Option<Backoff> {
        let mut backoff = Timing::backoff(self.shared.config.timing.heartbeat());
        Some(Backoff::new(std::iter::repeat_with(move || backoff.pause())))
    }
}

impl From<PeerError> for RPCError<TypeConfig> {
    fn from(error: PeerError) -> Self {
        Self::Unreachable(Unreachable::new(&error))
    }
}
