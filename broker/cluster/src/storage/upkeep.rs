//! Keeps the store small: takes snapshots, purges the log and frees files.

use std::sync::Arc;
use std::time::Duration;

use openraft::LogIdOptionExt;
use raft_store::{Snapshot, Store};
use tokio::time::{Instant, sleep};

use super::retention::Space;
use super::snapshots::BodiesOf;
use crate::life::Ending;
use crate::replica::Replica;
use crate::{MemberStatus, status};

/// How often the dead bytes are counted at most. That takes a walk over all messages, which gets one part of the time.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
const SURVEY_TIME_PARTS: u32 = 100;

impl Replica {
    /// Runs work on the store that blocks. Its failure ends this life.
    pub(crate) async fn on_store<R: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> raft_store::Result<R> + Send + 'static,
    ) -> raft_store::Result<R> {
        let store = self.store.clone();
        self.shared.config.blocking(move || work(&store)).await
    }

    /// Waits until the store's snapshot has all that is applied now.
    pub(crate) async fn take_snapshot(&self) {
        let applied = *self.mirror.applied.borrow();
        let is_taken = || self.inspect(|raft| raft.snapshot.is_some_and(|last| last.index >= applied));
        while !is_taken() {
            self.raft.trigger().snapshot().await.ok();
            sleep(self.timing.turn()).await;
        }
    }
}

struct Upkeep {
    replica: Arc<Replica>,
    /// The latest snapshot, until the log that it covers has been purged and collected.
    uncollected: Option<(Snapshot, Arc<BodiesOf>)>,
    collected_below: u64,
    /// What the last collection could not free.
    dead_bytes_left: u64,
    surveyed_at: Instant,
    survey_took: Duration,
    surveyed_index: u64,
}

pub(crate) async fn run(replica: Arc<Replica>) -> Ending {
    let (pause, surveyed_at) = (replica.timing.heartbeat() / 2, Instant::now());
    let mut upkeep = Upkeep {
        replica,
        uncollected: None,
        collected_below: 0,
        dead_bytes_left: 0,
        surveyed_at,
        survey_took: Duration::ZERO,
        surveyed_index: 0,
    };
    loop {
        sleep(pause).await;
        if let Err(error) = upkeep.round().await {
            return Ending::StoreFailed(error);
        }
    }
}

impl Upkeep {
    async fn round(&mut self) -> raft_store::Result<()> {
        let replica = self.replica.clone();
        replica.transfers.drop_abandoned(&replica.shared.config).await;
        let space = self.space();
        // A new snapshot would keep a transfer that broke off from resuming.
        let is_postponed = replica.transfers.is_sending() && space.usage.replay_bytes < space.lag_budget(true);
        if !is_postponed && (space.is_replay_long() || self.survey(space).await?) {
            if space.is_short {
                replica.on_store(Store::end_segment).await?;
            }
            replica.take_snapshot().await;
        }
        let taken = replica.mirror.snapshot_taken.lock().take();
        if let Some((snapshot, state)) = taken {
            (self.uncollected, self.collected_below) = (Some((snapshot, Arc::new(BodiesOf(state)))), 0);
        }
        self.collect().await
    }

    fn space(&self) -> Space {
        let (shared, usage) = (&self.replica.shared, self.replica.store.usage());
        let resources = *shared.resources.lock();
        Space {
            usage,
            segment_bytes: shared.config.store.segment_bytes,
            spare_bytes: resources.disk_free_bytes.saturating_sub(resources.disk_free_limit_bytes),
            is_short: shared.own_alarms.borrow().disk,
        }
    }

    /// Whether a snapshot would free more than it costs.
    async fn survey(&mut self, space: Space) -> raft_store::Result<bool> {
        let usual = SURVEY_INTERVAL.max(self.survey_took * SURVEY_TIME_PARTS).min(10 * SURVEY_INTERVAL);
        if self.surveyed_at.elapsed() < if space.is_short { self.replica.timing.report() } else { usual } {
            return Ok(false);
        }
        let applied = *self.replica.mirror.applied.borrow();
        let is_idle = std::mem::replace(&mut self.surveyed_index, applied) == applied;
        self.surveyed_at = Instant::now();
        if (is_idle || space.is_short) && space.usage.spare_bytes > 0 {
            self.replica.on_store(Store::release_spares).await?;
        }
        if is_idle {
            return Ok(false);
        }
        let bodies = BodiesOf(self.replica.shared.state.lock().clone());
        let dead_bytes = self.replica.on_store(move |store| Ok(store.dead_bytes(bodies))).await?;
        self.survey_took = self.surveyed_at.elapsed();
        Ok(space.is_worth_freeing(dead_bytes.saturating_sub(self.dead_bytes_left)))
    }

    async fn collect(&mut self) -> raft_store::Result<()> {
        let Some((snapshot, bodies)) = self.uncollected.clone() else { return Ok(()) };
        let (replica, end) = (&self.replica, snapshot.meta().last_log_id.next_index());
        let keep_from = self.first_needed().min(end);
        if replica.store.first_index() < keep_from {
            replica.raft.trigger().purge_log(keep_from - 1).await.ok();
            sleep(replica.timing.turn() / 4).await;
        }
        let first = replica.store.first_index();
        let overdue = if first < keep_from { keep_from } else { 0 };
        replica.transfers.overdue_purge.send_if_modified(|known| overdue != std::mem::replace(known, overdue));
        let gained =
            replica.store.log_bytes_from(self.collected_below).saturating_sub(replica.store.log_bytes_from(first));
        if first < end && gained < replica.shared.config.store.segment_bytes {
            return Ok(());
        }
        let collect = move |store: &Store| {
            store.collect(&snapshot, &*bodies)?;
            Ok(store.dead_bytes(&*bodies).saturating_sub(store.usage().replay_bytes))
        };
        self.dead_bytes_left = replica.on_store(collect).await?;
        self.collected_below = first;
        self.uncollected.take_if(|_| first >= end);
        Ok(())
    }

    /// Followers keep the log for each other too, since any of them may lead next.
    fn first_needed(&self) -> u64 {
        let (store, space) = (&self.replica.store, self.space());
        let others = status::members(&self.replica).into_iter().filter(|member| !member.is_this_node);
        // The leader knows what a member has synced. The others go by its last report.
        let matched = self.replica.inspect(|raft| raft.replication.clone()).unwrap_or_default();
        let has = |member: &MemberStatus| matched.get(&member.id).and_then(Option::index).unwrap_or(member.applied);
        let needs = others.map(|member| ((has(&member) + 1).max(store.first_index()), member.is_up));
        let granted = needs.filter(|&(from, is_up)| store.log_bytes_from(from) <= space.lag_budget(is_up));
        granted.map(|(from, _)| from).min().unwrap_or(u64::MAX)
    }
}
