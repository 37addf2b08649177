//! A node's lives. Each runs one Raft identity on one store, from opening it to closing it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use openraft::async_runtime::WatchReceiver;
use raft_store::Store;
use tokio::task::JoinSet;

use crate::founding::identify;
use crate::node::{Phase, Shared};
use crate::replica::Replica;
use crate::storage::{alarms, repair, scrub, upkeep};
use crate::{Unavailable, attendance, failover, leading, serving};

/// How a life ended, other than by an error that nothing can mend.
pub(crate) enum Ending {
    Stopped,
    /// The cluster has gone on without this identity. These are the addresses of its members.
    Superseded(BTreeSet<String>),
    /// The store is damaged, or cannot be opened or written.
    StoreFailed(raft_store::Error),
    /// The disk has no room for the leader's snapshot beside the data that it would replace.
    Crowded,
}

pub(crate) async fn run(shared: &Arc<Shared>) -> anyhow::Result<()> {
    let mut contacts = BTreeSet::new();
    loop {
        let (config, stopping) = (&shared.config, &shared.stopping);
        let members = match live(shared, contacts).await? {
            Ending::Stopped => None,
            Ending::StoreFailed(raft_store::Error::Damage(damage)) => {
                stopping.run_until_cancelled(repair::repair(config, damage)).await
            }
            Ending::StoreFailed(error) => return Err(error.into()),
            Ending::Crowded => stopping.run_until_cancelled(repair::make_room(config)).await,
            Ending::Superseded(members) => {
                let owned = config.clone();
                let aside = config.blocking(move || repair::set_aside(&owned, "removed")).await?;
                let aside = aside.display();
                tracing::warn!("this node was removed from the cluster, and joins anew; {aside} can be deleted");
                Some(Ok(members))
            }
        };
        let Some(members) = members else { return Ok(()) };
        contacts = members?;
    }
}

/// The store is closed when this returns. An empty node that is given `contacts` joins them, and never founds.
async fn live(shared: &Arc<Shared>, contacts: BTreeSet<String>) -> anyhow::Result<Ending> {
    let (config, syncs) = (shared.config.clone(), shared.metrics.sync_seconds.clone());
    let observe_sync = Arc::new(move |took: Duration| syncs.observe(took.as_secs_f64()));
    let options = raft_store::Options { observe_sync, ..config.store.clone() };
    let store = match shared.config.blocking(move || Store::open(&config.data_dir, options)).await {
        Ok(store) => store,
        Err(error) => return Ok(Ending::StoreFailed(error)),
    };
    *shared.store.lock() = Some(store.clone());
    let closing = Closing(shared);
    let ending = tokio::select! {
        biased;
        error = store.failed() => Ok(Ending::StoreFailed(error)),
        ending = take_part(shared, &store, contacts) => match store.failure() {
            Some(error) => Ok(Ending::StoreFailed(error)),
            None => ending,
        },
    };
    let replica = shared.phase.borrow().replica();
    drop(closing);
    if let Some(replica) = replica {
        replica.raft.shutdown().await.ok();
    }
    shared.config.blocking(move || store.close()).await;
    ending
}

async fn take_part(shared: &Arc<Shared>, store: &Store, contacts: BTreeSet<String>) -> anyhow::Result<Ending> {
    let Some(identity) = shared.stopping.run_until_cancelled(identify(shared, store, contacts)).await else {
        return Ok(Ending::Stopped);
    };
    let replica = Replica::start(shared.clone(), store.clone(), identity?).await?;
    shared.phase.send_replace(Phase::Running(replica.clone()));

    // Each is a task of its own, so that the busy ones do not poll the quiet ones.
    let mut tasks = JoinSet::new();
    tasks.spawn(attendance::run(replica.clone()));
    tasks.spawn(serving::run(replica.clone()));
    tasks.spawn(failover::run(replica.clone()));
    tasks.spawn(leading::run(replica.clone()));
    tasks.spawn(alarms::run(replica.clone()));
    tasks.spawn(upkeep::run(replica.clone()));
    tasks.spawn(scrub::run(replica.clone()));
    tasks.spawn(repair::remember_peers(replica.clone()));
    tokio::select! {
        biased;
        Some(ending) = tasks.join_next() => ending.context("a task of the node failed"),
        () = replica.transfers.crowded.cancelled() => Ok(Ending::Crowded),
        error = raft_failure(&replica) => Err(error),
    }
}

async fn raft_failure(replica: &Replica) -> anyhow::Error {
    let mut votes = replica.raft.watch_vote_progress();
    while votes.changed().await.is_ok() {}
    match &replica.raft.metrics().borrow_watched().running_state {
        Err(fatal) => anyhow!("Raft has stopped: {fatal}"),
        Ok(()) => anyhow!("Raft has stopped"),
    }
}

/// Takes the replica out of service, also when the node's future is dropped.
struct Closing<'a>(&'a Shared);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        let _ = self.0.set_readiness(Err(Unavailable::Starting));
        self.0.store.lock().take();
        if let Phase::Running(replica) = self.0.phase.send_replace(Phase::Closed) {
            replica.mirror.end_tenure(Unavailable::Stopping);
            replica.ended.cancel();
        }
    }
}
