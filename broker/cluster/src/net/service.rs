//! The receiving side: checks whom a request is for, and hands it to the part of the node that deals with it.

use std::future::ready;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use openraft::raft::VoteResponse;
use prost::Message;
use raft_store::TypeConfig;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::time::{Instant, timeout};
use warren_proto::request::Kind;
use warren_proto::{self as wire, Envelope, Reply, Request, reply};

use super::{PeerError, Replies, Requests, convert, echo};
use crate::Node;
use crate::clock::Reading;
use crate::node::Phase;
use crate::replica::Replica;
use crate::storage::transfer;

/// How much a follower takes from the network ahead of its disk.
const UNSYNCED_BYTES_MAX: usize = 16 << 20;

impl Node {
    /// Answers a peer's call.
    pub async fn answer(&self, request: Request) -> Result<Reply, PeerError> {
        let (envelope, kind) = request.envelope.zip(request.kind).ok_or_else(PeerError::malformed)?;
        if let Kind::Probe(_) = kind {
            let identity = self.shared.phase.borrow().identity().ok_or_else(PeerError::stopped)?;
            return Ok(reply::Kind::Identity(identity).into());
        }
        Ok(self.admit(envelope).await?.answer(kind).await?.into())
    }

    /// Answers a peer's stream, whose first request says what it is for.
    pub async fn converse(&self, mut requests: Requests) -> Result<Replies, PeerError> {
        let first = requests.next().await.ok_or_else(PeerError::stopped)?;
        let (envelope, kind) = first.envelope.zip(first.kind).ok_or_else(PeerError::malformed)?;
        let replica = self.admit(envelope).await?;
        let ended = replica.ended.clone().cancelled_owned();
        let replies = match kind {
            Kind::Append(_) => appends(&replica, stream::iter([kind.into()]).chain(requests).boxed()),
            Kind::Forward(sender) => forwarded(replica, sender, requests).boxed(),
            Kind::SnapshotStart(start) => {
                stream::once(async move { transfer::receive(&replica, start, requests).await.map(Reply::from) }).boxed()
            }
            _ => return Err(PeerError::malformed()),
        };
        Ok(replies.take_until(ended).boxed())
    }

    async fn admit(&self, envelope: Envelope) -> Result<Arc<Replica>, PeerError> {
        let mut phase = self.shared.phase.subscribe();
        if let Phase::Searching(search) = &*phase.borrow() {
            search.found_cluster(envelope.cluster, &envelope.sender_address);
        }
        let running = phase.wait_for(|phase| !matches!(phase, Phase::Searching(_)));
        let replica = timeout(self.shared.config.timing.call(), running).await.ok().and_then(|p| p.ok()?.replica());
        let replica = replica.ok_or_else(PeerError::stopped)?;
        let seat = self.shared.config.seat;
        if envelope.cluster != replica.dialer.cluster {
            return Err(PeerError::Stranger(format!("node {seat} belongs to another cluster")));
        }
        if envelope.target != 0 && envelope.target != replica.id {
            return Err(PeerError::Stranger(format!("node {seat} is not the member that had this address")));
        }
        Ok(replica)
    }
}

impl Replica {
    /// Also answers this node's own calls while it leads.
    pub(crate) async fn answer(&self, request: Kind) -> Result<reply::Kind, PeerError> {
        let done = reply::Kind::Done(wire::Empty {});
        match request {
            Kind::Append(append) => {
                let request = convert::append_from_wire(append).ok_or_else(PeerError::malformed)?;
                let result = self.raft.append_entries(request).await.map_err(stopped)?;
                Ok(reply::Kind::Appended(convert::appended_to_wire(result)))
            }
            Kind::Vote(request) => {
                let request = convert::vote_request_from_wire(request).ok_or_else(PeerError::malformed)?;
                Ok(self.vote_reply(self.raft.vote(request).await.map_err(stopped)?))
            }
            Kind::PreVote(request) => {
                let request = convert::vote_request_from_wire(request).ok_or_else(PeerError::malformed)?;
                Ok(self.vote_reply(self.raft.pre_vote(request).await.map_err(stopped)?))
            }
            Kind::TransferLeader(request) => {
                let request = convert::transfer_from_wire(request).ok_or_else(PeerError::malformed)?;
                let outcome = self.raft.handle_transfer_leader(request).await.map_err(stopped)?;
                outcome.map(|()| done).map_err(|error| PeerError::Denied(error.to_string()))
            }
            Kind::Batch(batch) => self.commit(batch.commands).await.map(reply::Kind::Index),
            Kind::ReadIndex(_) => self.read_index().await.map(reply::Kind::Index),
            Kind::Report(report) => self.hear(report).await,
            Kind::RemoveSeat(seat) => self.remove_seat(seat).await.map(|()| done),
            Kind::SnapshotProgress(fingerprint) => Ok(reply::Kind::Index(self.transfers.progress(fingerprint).await)),
            Kind::CanSpare(seat) => self.can_spare(seat).await.map(|()| done),
            Kind::Probe(_) | Kind::Forward(_) | Kind::SnapshotStart(_) | Kind::Chunk(_) => Err(PeerError::malformed()),
        }
    }

    fn vote_reply(&self, response: VoteResponse<TypeConfig>) -> reply::Kind {
        let reading = self.shared.clock.lock().reading(Instant::now(), self.shared.config.host.wall_ms());
        reply::Kind::Vote(wire::VoteReply {
            vote: Some(convert::vote_to_wire(&response.vote)),
            granted: response.vote_granted,
            last: response.last_log_id.map(convert::log_id_to_wire),
            time_ms: reading.ms(),
            time_is_running: matches!(reading, Reading::Running(_)),
        })
    }
}

fn appends(replica: &Replica, requests: Requests) -> Replies {
    // Each request holds a share of the budget until its result, and results come in the order of the requests.
    let budget = Arc::new(Semaphore::new(UNSYNCED_BYTES_MAX));
    let (hold, mut held) = mpsc::unbounded_channel();
    let mirror = replica.mirror.clone();
    let requests = requests.scan((), move |(), request| {
        let (budget, hold, mirror) = (budget.clone(), hold.clone(), mirror.clone());
        async move {
            let Some(Kind::Append(mut append)) = request.kind else { return None };
            echo::restore(&mut append, |lease, sequence| mirror.tenure()?.commands_of(lease, sequence));
            let share = append.encoded_len().min(UNSYNCED_BYTES_MAX) as u32;
            hold.send(budget.acquire_many_owned(share).await.ok()?).ok()?;
            convert::append_from_wire(append)
        }
    });
    let mut last = None;
    let replies = replica.raft.stream_append(requests).filter_map(move |result| {
        drop(held.try_recv());
        let appended = result.map(convert::appended_to_wire).map_err(stopped);
        // A request that only carries the commit index would repeat the last answer, and wake the leader for nothing.
        let is_news = last.as_ref() != Some(&appended);
        last = Some(appended.clone());
        ready(is_news.then(|| appended.map(|appended| reply::Kind::Appended(appended).into())))
    });
    replies.boxed()
}

/// The only reply is the error that ends the stream. The sender learns of success by applying its batches.
fn forwarded(replica: Arc<Replica>, sender: u64, requests: Requests) -> impl Stream<Item = Result<Reply, PeerError>> {
    let batches = requests.scan((), |(), request| match request.kind {
        Some(Kind::Batch(batch)) => ready(Some(batch)),
        _ => ready(None),
    });
    stream::once(async move {
        let _departure = SignalsOnDrop(&replica.departure);
        Err(replica.append_batches(batches.inspect(|batch| replica.shared.echoes.expect(sender, batch))).await)
    })
}

/// The server drops a stream whose connection breaks, without polling it to its end.
struct SignalsOnDrop<'a>(&'a Notify);

impl Drop for SignalsOnDrop<'_> {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

fn stopped<E>(_: E) -> PeerError {
    PeerError::stopped()
}
