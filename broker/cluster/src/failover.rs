//! Replaces a leader sooner than Raft's timeouts would: one known to be dead, and one that is about to leave.
//!
//! Both ways only lift a follower's promise not to vote for a while. No read relies on that promise, and a pre-vote
//! still needs a majority, so a mistaken suspicion does no harm.

use std::sync::Arc;

use openraft::raft::TransferLeaderRequest;
use tokio::time::{Instant, sleep, timeout};

use crate::PeerError;
use crate::life::Ending;
use crate::replica::{Leader, Replica};
use crate::types::Vote;

impl Replica {
    /// A leader is dead if its port is closed or has passed to another node.
    pub fn suspect(&self, leader: &Leader, error: &PeerError) {
        if matches!(error, PeerError::Refused | PeerError::Stranger(_)) {
            self.depose(leader);
        }
    }

    pub fn depose(&self, leader: &Leader) {
        if leader.peer.id != self.id {
            self.deposed.send_replace(Some(leader.vote));
        }
    }

    /// If this node leads, has the best placed voter take over, and waits a bounded time for that.
    pub async fn hand_over(&self) {
        let (now, membership) = (Instant::now(), self.membership());
        let mut heirs: Vec<_> = membership.voter_ids().filter(|&id| id != self.id).collect();
        heirs.retain(|&id| self.roster.lock().as_ref().is_some_and(|roster| roster.is_dependable(id, now)));
        let progress = self.inspect(|raft| raft.replication.clone().zip(raft.heartbeat.clone()));
        let Some((matched, acknowledged)) = progress else { return };
        // One that has just died may have the whole log too, but has not acknowledged the latest heartbeat.
        let Some(heir) = heirs.into_iter().max_by_key(|id| (matched.get(id), acknowledged.get(id))) else { return };
        if self.raft.trigger().transfer_leader(heir).await.is_ok() {
            let is_succeeded =
                |vote: &Option<Vote>| vote.is_some_and(|v| v.committed && v.leader_id.node_id != self.id);
            timeout(self.timing.election, self.raft.watch_vote_progress().wait_until(is_succeeded)).await.ok();
        }
    }
}

pub(crate) async fn run(replica: Arc<Replica>) -> Ending {
    let mut deposed = replica.deposed.subscribe();
    loop {
        deposed.changed().await.expect("the replica keeps the sender");
        let Some(vote) = *deposed.borrow_and_update() else { continue };
        timeout(replica.timing.election / 2, campaign(&replica, vote)).await.ok();
    }
}

/// The voters take turns, so that they rarely compete and the one with the longest log soon gets its chance.
async fn campaign(replica: &Replica, deposed: Vote) {
    let nobody = 0;
    if replica.raft.handle_transfer_leader(TransferLeaderRequest::new(deposed, nobody, None)).await.is_err() {
        return;
    }
    let voters: Vec<_> = replica.membership().voter_ids().filter(|&id| id != deposed.leader_id.node_id).collect();
    let Some(place) = voters.iter().position(|&id| id == replica.id) else { return };
    let turn = replica.timing.turn();
    // The others need a moment to notice the death too.
    sleep(turn / 4 + turn * place as u32).await;
    while replica.inspect(|raft| raft.vote == deposed) && !replica.shared.stopping.is_cancelled() {
        replica.raft.trigger().elect(true).await.ok();
        sleep(turn * voters.len() as u32).await;
    }
}
