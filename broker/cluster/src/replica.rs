//! A running member of the cluster, and the ways to put something into its log.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures_util::stream::FuturesOrdered;
use futures_util::{Stream, StreamExt};
use openraft::async_runtime::WatchReceiver;
use openraft::impls::ProgressResponder;
use openraft::{LinearizerOption, ReadPolicy};
use parking_lot::Mutex;
use raft_store::{Proposal, Store};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use warren_proto::request::Kind;
use warren_proto::{self as wire, reply};
use warren_state::{Commands, System, Time};

use crate::identity::Identity;
use crate::machine::{Machine, Mirror};
use crate::net::peer::{Dialer, Peer};
use crate::net::raft::Network;
use crate::node::Shared;
use crate::roster::Roster;
use crate::storage::transfer::Transfers;
use crate::types::{Raft, RaftMetrics, StoredMembership, Vote};
use crate::{Bodies, PeerError, Timing, Unavailable};

pub(crate) struct Replica {
    pub id: u64,
    pub shared: Arc<Shared>,
    pub timing: Timing,
    pub raft: Raft,
    pub store: Store,
    pub bodies: Bodies,
    pub mirror: Arc<Mirror>,
    pub dialer: Dialer,
    pub transfers: Arc<Transfers>,
    /// Where the cluster was found when this node joined it.
    pub contacts: BTreeSet<String>,
    /// Whether the node may serve clients, by the leader's answers to its reports.
    pub standing: watch::Sender<Result<(), Unavailable>>,
    /// The last of those answers, and when it came.
    pub view: Mutex<Option<(wire::View, Instant)>>,
    /// The vote of a leader that this node has given up on.
    pub deposed: watch::Sender<Option<Vote>>,
    /// There is one while this node leads.
    pub roster: Mutex<Option<Roster>>,
    /// Signalled when a node may have just died: this one has become the leader, or another's stream has ended.
    pub departure: Notify,
    /// Held by whoever changes the membership.
    pub reconfiguring: tokio::sync::Mutex<()>,
    pub ended: CancellationToken,
    barriers_begun: AtomicU64,
    /// The number of the last read barrier that the leader answered, and its answer.
    last_barrier: tokio::sync::Mutex<(u64, u64)>,
}

/// Whom this node takes for the leader, which may be itself.
pub(crate) struct Leader {
    pub peer: Peer,
    pub vote: Vote,
}

impl Replica {
    pub async fn start(shared: Arc<Shared>, store: Store, identity: Identity) -> anyhow::Result<Arc<Self>> {
        let (config, mirror) = (shared.config.clone(), Arc::new(Mirror::default()));
        let parts = (shared.clone(), store.clone(), mirror.clone());
        let machine = config.blocking(move || Machine::recover(parts.0, parts.1, parts.2)).await?;
        shared.clock.lock().skew_ms = identity.clock_skew_ms;
        let dialer = Dialer { config: config.clone(), cluster: identity.cluster };
        let transfers = Arc::new(Transfers::default());
        let network = Network {
            dialer: dialer.clone(),
            shared: shared.clone(),
            store: store.clone(),
            transfers: transfers.clone(),
        };
        let raft = Raft::new(identity.id, Arc::new(config.timing.raft()?), network, store.clone(), machine).await?;
        if !identity.founders.is_empty() && !raft.is_initialized().await? {
            raft.initialize(identity.founders).await?;
        }
        Ok(Arc::new(Self {
            id: identity.id,
            timing: config.timing,
            bodies: Bodies::new(&store, config),
            contacts: identity.contacts,
            standing: watch::Sender::new(Err(Unavailable::Starting)),
            view: Mutex::default(),
            deposed: watch::Sender::default(),
            roster: Mutex::default(),
            departure: Notify::new(),
            reconfiguring: tokio::sync::Mutex::default(),
            ended: CancellationToken::new(),
            barriers_begun: AtomicU64::new(0),
            last_barrier: tokio::sync::Mutex::default(),
            shared,
            raft,
            store,
            mirror,
            dialer,
            transfers,
        }))
    }

    pub fn inspect<R>(&self, read: impl FnOnce(&RaftMetrics) -> R) -> R {
        read(&self.raft.metrics().borrow_watched())
    }

    /// The newest membership in this node's log, committed or not.
    pub fn membership(&self) -> Arc<StoredMembership> {
        self.inspect(|raft| raft.membership_config.clone())
    }

    /// The addresses of the members in other seats.
    pub fn other_addresses(&self) -> BTreeSet<String> {
        let membership = self.membership();
        let others = membership.nodes().filter(|(_, member)| member.seat != self.shared.config.seat);
        others.map(|(&id, member)| self.dialer.member(id, member.seat, &member.address).address).collect()
    }

    pub fn vote(&self) -> Option<Vote> {
        self.raft.watch_vote_progress().get()
    }

    /// Waits until this node's vote is another one.
    pub async fn vote_changes_from(&self, vote: Option<Vote>) {
        if self.raft.watch_vote_progress().wait_until(|now| *now != vote).await.is_err() {
            // Raft has stopped, which ends this life.
            std::future::pending().await
        }
    }

    pub fn leader(&self) -> Option<Leader> {
        let vote = self.vote().filter(|vote| vote.committed)?;
        let id = vote.leader_id.node_id;
        let peer =
            self.membership().get_node(&id).map(|member| self.dialer.member(id, member.seat, &member.address))?;
        Some(Leader { peer, vote })
    }

    pub async fn call(&self, leader: &Leader, request: Kind) -> Result<reply::Kind, PeerError> {
        if leader.peer.id == self.id {
            return self.answer(request).await;
        }
        // These wait for a commit, behind whatever else is being written.
        let is_slow = matches!(request, Kind::Batch(_) | Kind::RemoveSeat(_));
        let limit = if is_slow { self.timing.patience() } else { self.timing.call() };
        leader.peer.call_within(limit, request).await.inspect_err(|error| self.suspect(leader, error))
    }

    /// Asks one leader after another until one answers or denies. The request may take effect more than once.
    pub async fn ask_leader(&self, request: Kind) -> Result<reply::Kind, PeerError> {
        loop {
            tokio::select! {
                biased;
                answer = self.ask_during_term(&request) => return answer,
                () = self.vote_changes_from(self.vote()) => {}
            }
        }
    }

    async fn ask_during_term(&self, request: &Kind) -> Result<reply::Kind, PeerError> {
        let mut backoff = Timing::backoff(self.timing.heartbeat());
        loop {
            if let Some(leader) = self.leader()
                && let answer @ (Ok(_) | Err(PeerError::Denied(_))) = self.call(&leader, request.clone()).await
            {
                return answer;
            }
            sleep(backoff.pause()).await;
        }
    }

    async fn ask_for_index(&self, request: Kind) -> u64 {
        loop {
            match self.ask_leader(request.clone()).await {
                Ok(reply::Kind::Index(index)) => return index,
                _ => sleep(self.timing.report()).await,
            }
        }
    }

    /// Commits through whoever leads, outside any lease, and waits until this node has applied it.
    pub async fn propose(&self, commands: &[System]) {
        let batch = wire::Batch { commands: encode(commands), ..wire::Batch::default() };
        self.mirror.reach(self.ask_for_index(Kind::Batch(batch)).await).await;
    }

    /// Callers that arrive while the leader is being asked share the next question.
    pub async fn read_barrier(&self) {
        let begun_before = self.barriers_begun.load(Ordering::SeqCst);
        let mut last = self.last_barrier.lock().await;
        if last.0 <= begun_before {
            let number = self.barriers_begun.fetch_add(1, Ordering::SeqCst) + 1;
            *last = (number, self.ask_for_index(Kind::ReadIndex(wire::Empty {})).await);
        }
        let index = last.1;
        drop(last);
        self.mirror.reach(index).await;
    }
}

/// What only the leader can do. On any other node these fail.
impl Replica {
    /// The time for the next entry.
    pub fn now(&self) -> Time {
        let last_entry = self.shared.state.lock().time();
        Time(self.shared.clock.lock().stamp(Instant::now(), self.shared.config.host.wall_ms(), last_entry.0))
    }

    fn stamped(&self, batch: wire::Batch) -> Proposal {
        Proposal { lease: batch.lease, sequence: batch.sequence, time_ms: self.now().0, payload: batch.commands }
    }

    /// Checked before stamping, since a stamp starts the cluster's clock on this node.
    fn ensure_elected(&self) -> Result<(), PeerError> {
        let is_elected = self.vote().is_some_and(|vote| vote.committed && vote.leader_id.node_id == self.id);
        is_elected.then_some(()).ok_or(PeerError::NotLeader)
    }

    /// Commits and applies commands outside any lease, and returns their index. After an error they may still commit.
    pub async fn commit(&self, commands: Bytes) -> Result<u64, PeerError> {
        self.ensure_elected()?;
        let written = self.raft.client_write(self.stamped(wire::Batch { commands, ..wire::Batch::default() })).await;
        written.map(|written| written.log_id.index).map_err(|_| PeerError::NotLeader)
    }

    /// Appends each batch without waiting for the one before, until one fails or they end.
    pub async fn append_batches(&self, batches: impl Stream<Item = wire::Batch>) -> PeerError {
        if let Err(error) = self.ensure_elected() {
            return error;
        }
        let (mut batches, mut outcomes) = (pin!(batches), FuturesOrdered::new());
        loop {
            tokio::select! {
                biased;
                Some(outcome) = outcomes.next() => if !matches!(outcome, Ok(Ok(_))) {
                    return PeerError::NotLeader;
                },
                batch = batches.next() => {
                    let Some(batch) = batch else { return PeerError::stopped() };
                    let (responder, outcome) = ProgressResponder::complete_only();
                    outcomes.push_back(outcome);
                    if self.raft.client_write_ff(self.stamped(batch), Some(responder)).await.is_err() {
                        return PeerError::stopped();
                    }
                }
            }
        }
    }

    /// An index at or past every committed entry, confirmed by a majority after the call.
    pub async fn read_index(&self) -> Result<u64, PeerError> {
        self.committed_index(ReadPolicy::ReadIndex.into()).await
    }

    /// The commit index, if a majority has followed this node lately. It may be stale, so no read relies on it.
    pub async fn recent_index(&self) -> Result<u64, PeerError> {
        self.committed_index(LinearizerOption::new(None, true)).await
    }

    async fn committed_index(&self, proof: LinearizerOption) -> Result<u64, PeerError> {
        let (read, _) = self.raft.get_read_log_id(proof).await.map_err(|_| PeerError::NotLeader)?;
        Ok(read.index())
    }
}

pub(crate) fn encode(system: &[System]) -> Bytes {
    let mut commands = Commands::new();
    system.iter().for_each(|command| commands.system(command));
    commands.take()
}
