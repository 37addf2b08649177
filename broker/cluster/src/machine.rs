//! The state machine as openraft sees it: applies entries, and hands their effects to this node's connections.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, LogIdOptionExt, RaftSnapshotBuilder};
use parking_lot::Mutex;
use raft_store::{SnapshotMeta, Store, TypeConfig};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use warren_state::{Effects, LeaseId, MACHINE_VERSION, State, Time, Verdict};

use crate::Unavailable;
use crate::drift::Digests;
use crate::node::Shared;
use crate::storage::snapshots;
use crate::tenure::Tenure;
use crate::types::{Entry, LogId, Snapshot, StoredMembership};

/// A node that catches up lets its other tasks run after applying this much, or for this long.
const UNINTERRUPTED_BYTES_MAX: usize = 1 << 20;
const UNINTERRUPTED_TIME_MAX: Duration = Duration::from_millis(10);

/// What the other parts of a replica see of applying.
#[derive(Default)]
pub(crate) struct Mirror {
    /// The index of the last entry applied.
    pub applied: watch::Sender<u64>,
    pub digests: Mutex<Digests>,
    /// The state's next deadline. Only one that has come closer wakes its watchers.
    pub deadline: watch::Sender<Time>,
    /// Signalled while there are messages to reroute.
    pub parked: Notify,
    /// The latest snapshot and its state, until upkeep takes them to free what is dead.
    pub snapshot_taken: Mutex<Option<(raft_store::Snapshot, State)>>,
    tenure: Mutex<Option<Arc<Tenure>>>,
}

impl Mirror {
    pub fn tenure(&self) -> Option<Arc<Tenure>> {
        self.tenure.lock().clone()
    }

    /// Effects go to this tenure from now on.
    pub fn begin_tenure(&self, tenure: Arc<Tenure>) {
        *self.tenure.lock() = Some(tenure);
    }

    pub fn end_tenure(&self, reason: Unavailable) {
        let tenure = self.tenure.lock().take();
        tenure.inspect(|tenure| tenure.close(reason));
    }

    pub async fn reach(&self, index: u64) {
        self.applied.subscribe().wait_for(|applied| *applied >= index).await.expect("the sender is alive");
    }
}

pub(crate) struct Machine {
    shared: Arc<Shared>,
    store: Store,
    mirror: Arc<Mirror>,
    meta: SnapshotMeta,
    effects: Effects,
    /// This node's last batch, too, met consumers that were behind.
    feeds_backlog: bool,
}

impl Machine {
    /// Starts from the snapshot, and applies what is known to be committed after it. Blocks.
    pub fn recover(shared: Arc<Shared>, store: Store, mirror: Arc<Mirror>) -> io::Result<Self> {
        let mut machine = Self {
            shared,
            store,
            mirror,
            meta: SnapshotMeta::default(),
            effects: Effects::default(),
            feeds_backlog: false,
        };
        match machine.store.snapshot() {
            Some(snapshot) => machine.replace(snapshot.meta().clone(), snapshots::load(&snapshot)?)?,
            None => *machine.shared.state.lock() = State::default(),
        }
        for entry in machine.store.replay(machine.meta.last_log_id.next_index()) {
            machine.apply_entry(entry?)?;
        }
        Ok(machine)
    }

    fn replace(&mut self, meta: SnapshotMeta, state: State) -> io::Result<()> {
        check_version(&state)?;
        // The effects of the entries that the snapshot skips are lost, so no client can carry on.
        self.mirror.end_tenure(Unavailable::Behind);
        self.meta = meta;
        self.announce(&state);
        let old = std::mem::replace(&mut *self.shared.state.lock(), state);
        drop(old);
        self.announce_index();
        Ok(())
    }

    fn apply_entry(&mut self, entry: Entry) -> io::Result<()> {
        let tenure = self.mirror.tenure();
        self.effects.lease = tenure.as_ref().map_or(LeaseId::NONE, |tenure| tenure.lease);
        self.meta.last_log_id = Some(entry.log_id);
        let (mut state, mut author, mut verdict) = (self.shared.state.lock(), LeaseId::NONE, Verdict::Applied);
        match entry.payload {
            EntryPayload::Normal(batch) => {
                author = LeaseId(batch.lease);
                let entry = warren_state::Entry {
                    index: entry.log_id.index,
                    lease: author,
                    sequence: batch.sequence,
                    time: Time(batch.time_ms),
                    commands: &batch.payload,
                };
                verdict = state.apply(entry, &mut self.effects);
                check_version(&state)?;
            }
            EntryPayload::Membership(membership) => {
                self.meta.last_membership = StoredMembership::new(Some(entry.log_id), membership);
            }
            EntryPayload::Blank => {}
        }
        self.announce(&state);
        let expected = state.lease(self.effects.lease).map(|lease| lease.next_sequence);
        drop(state);
        self.announce_index();
        let are_consumers_behind = std::mem::take(&mut self.effects.are_consumers_behind);
        if let Some(tenure) = tenure {
            if author == tenure.lease {
                self.feeds_backlog = are_consumers_behind;
                if verdict == Verdict::Unfinished {
                    tenure.resend_unfinished();
                }
            } else if author != LeaseId::NONE && are_consumers_behind && self.feeds_backlog {
                tenure.yield_to_other_consumers();
            }
            tenure.deliver(self.effects.list.drain(..));
            match expected {
                Some(expected) => tenure.applied(expected, &self.shared.metrics),
                None => tenure.close(Unavailable::LeaseLost),
            }
        }
        Ok(())
    }

    fn index(&self) -> u64 {
        self.meta.last_log_id.map_or(0, |last| last.index)
    }

    fn announce(&self, state: &State) {
        self.mirror.digests.lock().record(self.index(), state.digest());
        let (deadline, alarms) = (state.next_deadline().unwrap_or(Time::NEVER), state.alarms());
        self.mirror.deadline.send_if_modified(|known| deadline < std::mem::replace(known, deadline));
        self.shared.alarms.send_if_modified(|known| alarms != std::mem::replace(known, alarms));
        if state.has_parked() {
            self.mirror.parked.notify_one();
        }
    }

    fn announce_index(&self) {
        self.mirror.applied.send_replace(self.index());
    }
}

fn check_version(state: &State) -> io::Result<()> {
    match state.machine_version() {
        version if version > MACHINE_VERSION => Err(io::Error::other(format!(
            "the cluster runs machine version {version}, and this Warren knows only {MACHINE_VERSION}: upgrade it"
        ))),
        _ => Ok(()),
    }
}

impl RaftStateMachine<TypeConfig> for Machine {
    type SnapshotData = raft_store::Snapshot;
    type SnapshotBuilder = Frozen;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.meta.last_log_id, self.meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<TypeConfig>>> + Unpin + Send,
    {
        let (mut bytes, mut began) = (0, Instant::now());
        while let Some((entry, responder)) = entries.try_next().await? {
            if bytes > UNINTERRUPTED_BYTES_MAX || began.elapsed() > UNINTERRUPTED_TIME_MAX {
                tokio::task::yield_now().await;
                (bytes, began) = (0, Instant::now());
            }
            if let EntryPayload::Normal(batch) = &entry.payload {
                bytes += batch.payload.len();
            }
            self.apply_entry(entry)?;
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Frozen {
        let state = self.shared.state.lock().clone();
        let (shared, store, mirror) = (self.shared.clone(), self.store.clone(), self.mirror.clone());
        Frozen { shared, store, mirror, meta: self.meta.clone(), state }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, snapshot: raft_store::Snapshot) -> io::Result<()> {
        let store = self.store.clone();
        let install = move || {
            let state = snapshots::load(&snapshot)?;
            store.install(&snapshot)?;
            io::Result::Ok(state)
        };
        let state = self.shared.config.blocking(install).await?;
        self.replace(meta.clone(), state)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.store.snapshot().map(for_raft))
    }
}

/// The state as of one entry, which is written out while applying goes on.
pub(crate) struct Frozen {
    shared: Arc<Shared>,
    store: Store,
    mirror: Arc<Mirror>,
    meta: SnapshotMeta,
    state: State,
}

impl RaftSnapshotBuilder<TypeConfig> for Frozen {
    type SnapshotData = raft_store::Snapshot;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let (store, meta, state) = (self.store.clone(), self.meta.clone(), self.state.clone());
        let snapshot = self.shared.config.blocking(move || snapshots::save(&store, &meta, &state)).await?;
        *self.mirror.snapshot_taken.lock() = Some((snapshot.clone(), self.state.clone()));
        Ok(for_raft(snapshot))
    }
}

fn for_raft(snapshot: raft_store::Snapshot) -> Snapshot {
    Snapshot { meta: snapshot.meta().clone(), snapshot }
}
