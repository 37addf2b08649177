//! What nodes ask of the leader about the cluster itself.

use tokio::time::sleep;
use warren_proto::{Report, View, reply};

use crate::PeerError;
use crate::net::{member_to_wire, membership_to_wire, vote_to_wire};
use crate::replica::Replica;

impl Replica {
    /// Answers a node's report with the state of the cluster, or with where the leader is.
    pub async fn hear(&self, report: Report) -> Result<reply::Kind, PeerError> {
        let leader = self.leader().ok_or(PeerError::NotLeader)?;
        if leader.peer.id != self.id {
            let member = self.membership().get_node(&leader.peer.id).map(|at| member_to_wire(leader.peer.id, at));
            return member.map(reply::Kind::Leader).ok_or(PeerError::NotLeader);
        }
        let id = report.member.as_ref().ok_or_else(PeerError::malformed)?.id;
        self.with_roster(|roster, now| roster.hear(id, report, now))?;
        let committed = self.recent_index().await?;
        let (stored, is_committed) = self.inspect(|raft| {
            (raft.membership_config.clone(), raft.membership_config == raft.committed_membership_config)
        });
        let membership = stored.membership();
        Ok(reply::Kind::View(View {
            leader: Some(vote_to_wire(&leader.vote)),
            committed,
            heard: self.with_roster(|roster, now| roster.heard(membership, now))?,
            time_ms: self.now().0,
            membership: Some(membership_to_wire(membership)),
            membership_is_settled: is_committed && membership.get_joint_config().len() == 1,
        }))
    }

    /// The seat that asks has stopped taking part, so a majority that confirms this leader now is one without it.
    pub async fn can_spare(&self, seat: u64) -> Result<(), PeerError> {
        if seat == self.shared.config.seat {
            return Err(PeerError::Denied(format!("another node runs as node {seat}")));
        }
        self.read_index().await.map(drop)
    }

    pub async fn remove_seat(&self, seat: u64) -> Result<(), PeerError> {
        let _alone = self.reconfiguring.lock().await;
        // A new leader has yet to hear who is up.
        sleep(self.with_roster(|roster, now| roster.time_to_know_all(now))?).await;
        let stored = self.membership();
        let change = self.with_roster(|roster, now| roster.removal(stored.membership(), seat, now))?;
        let change = change.map_err(PeerError::Denied)?;
        if seat == self.shared.config.seat {
            self.hand_over().await;
            return Err(PeerError::NotLeader);
        }
        self.reconfigure(&stored, change).await?;
        tracing::info!("node {seat} has been removed");
        Ok(())
    }
}
