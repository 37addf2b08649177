//! The leader's duties: it ends leases, keeps the membership, and moves time on.

mod requests;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use openraft::Precondition;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use warren_state::{LeaseId, System};

use crate::life::Ending;
use crate::replica::{Replica, encode};
use crate::roster::{LeaseHealth, Roster, seated};
use crate::types::{MembershipChange, StoredMembership, Vote};
use crate::{PeerError, rerouter};

/// The log's clock does not run at exactly the monotonic clock's pace, so a long wait is taken in parts.
const TICK_WAIT_MAX: Duration = Duration::from_secs(1);

pub(crate) async fn run(replica: Arc<Replica>) -> Ending {
    let mut last_leader = replica.vote().filter(|vote| vote.committed);
    loop {
        let (vote, mut duties) = (replica.vote(), JoinSet::new());
        let elected = vote.filter(|vote| vote.committed && vote.leader_id.term > 0);
        if let Some(vote) = elected.filter(|_| elected != last_leader) {
            announce(&replica, vote);
            last_leader = elected;
        }
        let leads = elected.is_some_and(|vote| vote.leader_id.node_id == replica.id);
        *replica.roster.lock() = leads.then(|| Roster::new(replica.timing, replica.id, Instant::now()));
        if leads {
            duties.spawn(end_leases(replica.clone()));
            duties.spawn(keep_membership(replica.clone()));
            duties.spawn(tick(replica.clone()));
            duties.spawn(rerouter::run(replica.clone()));
        }
        tokio::select! {
            biased;
            () = replica.vote_changes_from(vote) => {}
            Some(Err(failure)) = duties.join_next() => assert!(failure.is_cancelled(), "{failure}"),
        }
    }
}

fn announce(replica: &Replica, vote: Vote) {
    replica.shared.metrics.leader_changes.inc();
    if let Some(leader) = replica.membership().get_node(&vote.leader_id.node_id) {
        tracing::info!("node {} leads in term {}", leader.seat, vote.leader_id.term);
    }
}

impl Replica {
    fn with_roster<R>(&self, work: impl FnOnce(&mut Roster, Instant) -> R) -> Result<R, PeerError> {
        self.roster.lock().as_mut().map(|roster| work(roster, Instant::now())).ok_or(PeerError::NotLeader)
    }

    /// Makes a change that was decided by looking at `stored`, unless the membership has changed since.
    async fn reconfigure(&self, stored: &StoredMembership, change: MembershipChange) -> Result<(), PeerError> {
        let unchanged = Precondition::LastMembershipLogId { last_membership_log_id: *stored.log_id() };
        let changed = self.raft.change_membership_if(change, false, [unchanged]).await;
        changed.map(drop).map_err(|error| {
            tracing::debug!(%error, "the membership was not changed");
            PeerError::NotLeader
        })
    }
}

async fn keep_membership(replica: Arc<Replica>) {
    loop {
        sleep(replica.timing.heartbeat()).await;
        let _alone = replica.reconfiguring.lock().await;
        let stored = replica.membership();
        if let Ok(Some(step)) = replica.with_roster(|roster, now| roster.next_step(stored.membership(), now))
            && replica.reconfigure(&stored, step.change).await.is_ok()
        {
            tracing::info!("{}", step.story);
            continue;
        }
        let common = replica.with_roster(|roster, now| roster.common_machine_version(stored.membership(), now));
        if let Ok(Some(version)) = common
            && version > replica.shared.state.lock().machine_version()
            && replica.commit(encode(&[System::RaiseMachineVersion(version)])).await.is_ok()
        {
            tracing::info!("every node knows machine version {version}, which now holds");
        }
    }
}

async fn end_leases(replica: Arc<Replica>) {
    replica.departure.notify_one();
    loop {
        let slept_at = Instant::now();
        let suspects_all = timeout(replica.timing.heartbeat(), replica.departure.notified()).await.is_ok();
        if suspects_all {
            // A dying process closes its sockets one by one.
            sleep(replica.timing.turn() / 4).await;
        }
        // While the leader was paused or cut off, the others' silence says nothing about them.
        if replica.recent_index().await.is_err() || slept_at.elapsed() > replica.timing.election {
            replica.with_roster(|roster, now| roster.track_leases(std::iter::empty(), now)).ok();
            continue;
        }
        let leases: Vec<_> = replica.shared.state.lock().leases().map(|(id, lease)| (id, lease.seat)).collect();
        replica.with_roster(|roster, now| roster.track_leases(leases.iter().map(|(id, _)| id.0), now)).ok();
        join_all(leases.into_iter().map(|(lease, seat)| end_if_dead(&replica, lease, seat, suspects_all))).await;
    }
}

async fn end_if_dead(replica: &Replica, lease: LeaseId, seat: u64, is_suspect: bool) {
    let is_dead = match replica.with_roster(|roster, now| roster.lease_health(lease.0, now)) {
        Ok(LeaseHealth::Expired) => true,
        Ok(health) if is_suspect || health == LeaseHealth::Overdue => is_gone(replica, seat).await,
        _ => false,
    };
    if is_dead && replica.commit(encode(&[System::EndLease(lease)])).await.is_ok() {
        tracing::warn!("node {seat} is down or out of reach; what its consumers held goes to others");
    }
}

/// Whether the process in this seat is known to have ended, or is a member no more.
async fn is_gone(replica: &Replica, seat: u64) -> bool {
    let stored = replica.membership();
    for id in seated(stored.membership(), seat) {
        let Some(member) = stored.get_node(&id).filter(|_| id != replica.id) else { return false };
        match timeout(replica.timing.report(), replica.dialer.member(id, seat, &member.address).probe()).await {
            Ok(Err(PeerError::Refused)) => {}
            Ok(Ok(other)) if other.id != id => {}
            _ => return false,
        }
    }
    true
}

/// Any entry moves time on, so a tick is needed only when a deadline passes without one.
async fn tick(replica: Arc<Replica>) {
    let mut deadlines = replica.mirror.deadline.subscribe();
    loop {
        let deadline = *deadlines.borrow_and_update();
        let wait = Duration::from_millis(deadline.0.saturating_sub(replica.now().0));
        if !wait.is_zero() {
            timeout(wait.min(TICK_WAIT_MAX), deadlines.changed()).await.ok();
        } else if replica.commit(encode(&[System::Tick])).await.is_err() {
            sleep(replica.timing.turn()).await;
        }
    }
}
