//! What a node can tell an operator about the cluster, from what it already knows.

use std::time::Duration;

use raft_store::Usage;
use warren_proto::{self as wire, Report, Vitals};
use warren_state::Alarms;

use crate::attendance::own_report;
use crate::clock::millis;
use crate::net::membership_to_wire;
use crate::node::Shared;
use crate::replica::Replica;
use crate::{Resources, Unavailable};

#[derive(Clone, Debug)]
pub struct Status {
    pub seat: u64,
    /// Zero while the node belongs to no cluster.
    pub cluster_id: u64,
    pub readiness: Result<(), Unavailable>,
    /// The seat of a leader that a majority follows.
    pub leader: Option<u64>,
    pub term: u64,
    /// New leaders that this node has seen.
    pub leader_changes: u64,
    pub last_written: u64,
    pub committed: u64,
    pub snapshot_index: u64,
    /// How long this node's last batch took from proposal to apply.
    pub last_commit: Duration,
    pub applied: u64,
    pub machine_version: u32,
    pub usage: Usage,
    /// By seat. A seat is listed twice while a node that lost its data catches up to replace its old self.
    pub members: Vec<MemberStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Leader,
    Follower,
    Learner,
}

#[derive(Clone, Debug)]
pub struct MemberStatus {
    pub(crate) id: u64,
    pub seat: u64,
    pub is_this_node: bool,
    pub address: String,
    pub role: Role,
    pub is_up: bool,
    pub is_caught_up: bool,
    pub applied: u64,
    /// `None` if the leader has never heard from it.
    pub silent_for: Option<Duration>,
    pub version: String,
    pub uptime: Duration,
    /// Protocols and addresses.
    pub listeners: Vec<(String, String)>,
    pub resources: Resources,
    pub alarms: Alarms,
}

impl Status {
    /// In entries, if the leader has heard from it. Reports are a moment old, so one that has caught up counts as level.
    pub fn lag_of(&self, member: &MemberStatus) -> Option<u64> {
        let newest = self.members.iter().map(|it| it.applied).max()?;
        member.silent_for.map(|_| if member.is_caught_up { 0 } else { newest - member.applied })
    }

    /// How many more voters may fail before the cluster stops.
    pub fn failures_tolerated(&self) -> usize {
        let voters = || self.members.iter().filter(|member| member.role != Role::Learner);
        voters().filter(|voter| voter.is_up).count().saturating_sub(voters().count() / 2 + 1)
    }
}

pub(crate) fn gather(shared: &Shared) -> Status {
    let mut status = Status {
        seat: shared.config.seat,
        cluster_id: 0,
        readiness: shared.readiness(),
        leader: None,
        term: 0,
        leader_changes: shared.metrics.leader_changes.get(),
        last_written: 0,
        committed: 0,
        snapshot_index: 0,
        last_commit: *shared.metrics.last_commit.lock(),
        applied: 0,
        machine_version: shared.state.lock().machine_version(),
        usage: Usage::default(),
        members: Vec::new(),
    };
    let Some(replica) = shared.phase.borrow().replica() else { return status };
    replica.inspect(|raft| {
        (status.term, status.last_written) = (raft.current_term, raft.last_log_index.unwrap_or(0));
        [status.committed, status.snapshot_index] =
            [raft.local_committed, raft.snapshot].map(|it| it.map_or(0, |it| it.index));
    });
    status.cluster_id = replica.dialer.cluster;
    status.applied = *replica.mirror.applied.borrow();
    status.usage = replica.store.usage();
    status.members = members(&replica);
    status.leader = status.members.iter().find(|member| member.role == Role::Leader).map(|leader| leader.seat);
    status
}

pub(crate) fn members(replica: &Replica) -> Vec<MemberStatus> {
    let (view, age) = replica.view.lock().clone().map(|(view, at)| (view, at.elapsed())).unwrap_or_default();
    // A node outside the membership has no log that would tell it so.
    let is_outside = |membership: &wire::Membership| membership.members.iter().all(|member| member.id != replica.id);
    let membership = view.membership.filter(is_outside);
    let membership = membership.unwrap_or_else(|| membership_to_wire(replica.membership().membership()));
    let leader = replica.leader().filter(|_| age < replica.timing.silence() && view.leader.is_some());
    let leader = leader.map(|leader| leader.peer.id);

    let describe = |member: &wire::Member| {
        let mut reports = view.heard.iter().filter_map(|heard| Some((heard.report.clone()?, heard.age_ms)));
        let heard = match member.id == replica.id {
            true => Some((own_report(replica), Duration::ZERO)),
            false => reports
                .find(|(report, _)| report.member.as_ref().is_some_and(|reporter| reporter.id == member.id))
                .map(|(report, age_ms)| (report, age + Duration::from_millis(age_ms))),
        };
        member_status(replica, member, role(&membership, leader, member.id), heard)
    };
    let mut members: Vec<_> = membership.members.iter().map(describe).collect();
    members.sort_by_key(|member| (member.seat, member.role));
    members
}

/// Until a change of voters is complete the old ones are still needed, so a newcomer cannot yet stand in for one.
fn role(membership: &wire::Membership, leader: Option<u64>, id: u64) -> Role {
    match membership.configs.first() {
        _ if leader == Some(id) => Role::Leader,
        Some(voters) if voters.ids.contains(&id) => Role::Follower,
        _ => Role::Learner,
    }
}

fn member_status(
    replica: &Replica,
    member: &wire::Member,
    role: Role,
    heard: Option<(Report, Duration)>,
) -> MemberStatus {
    let (report, silent_for) = heard.unzip();
    let report = report.unwrap_or_default();
    let vitals = report.vitals.unwrap_or_default();
    let is_up = silent_for.is_some_and(|silence| silence < replica.timing.silence());
    let lease = replica.shared.state.lock().leases().map(|(_, lease)| *lease).find(|lease| lease.seat == member.seat);
    MemberStatus {
        id: member.id,
        seat: member.seat,
        is_this_node: member.id == replica.id,
        address: member.address.clone(),
        role,
        is_up,
        is_caught_up: is_up && report.caught_up,
        applied: report.applied,
        silent_for,
        version: vitals.version,
        uptime: Duration::from_millis(vitals.uptime_ms),
        listeners: vitals.listeners.into_iter().map(|listener| (listener.protocol, listener.address)).collect(),
        resources: Resources {
            memory_bytes: vitals.memory_bytes,
            memory_limit_bytes: vitals.memory_limit_bytes,
            disk_free_bytes: vitals.disk_free_bytes,
            disk_free_limit_bytes: vitals.disk_free_limit_bytes,
        },
        alarms: lease.map(|lease| lease.alarms).unwrap_or_default(),
    }
}

pub(crate) fn vitals(shared: &Shared) -> Vitals {
    let resources = *shared.resources.lock();
    let listeners = shared.config.listeners.iter().cloned();
    Vitals {
        version: env!("CARGO_PKG_VERSION").into(),
        uptime_ms: millis(shared.started.elapsed()),
        listeners: listeners.map(|(protocol, address)| wire::vitals::Listener { protocol, address }).collect(),
        memory_bytes: resources.memory_bytes,
        memory_limit_bytes: resources.memory_limit_bytes,
        disk_free_bytes: resources.disk_free_bytes,
        disk_free_limit_bytes: resources.disk_free_limit_bytes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roles(configs: &[&[u64]]) -> [Role; 3] {
        let configs = configs.iter().map(|ids| wire::membership::Voters { ids: ids.to_vec() }).collect();
        let membership = wire::Membership { configs, members: Vec::new() };
        [1, 2, 3].map(|id| role(&membership, Some(1), id))
    }

    #[test]
    fn a_newcomer_is_a_learner_until_the_change_of_voters_is_complete() {
        assert_eq!(roles(&[&[1, 2], &[1, 2, 3]]), [Role::Leader, Role::Follower, Role::Learner]);
        assert_eq!(roles(&[&[1, 2, 3]]), [Role::Leader, Role::Follower, Role::Follower]);
    }
}
