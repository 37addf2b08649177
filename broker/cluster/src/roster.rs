//! What the leader has heard from each node, and the rules it acts by: whose lease ends, who joins, who votes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use openraft::ChangeMembers;
use raft_store::Member;
use tokio::time::Instant;
use warren_proto::Report;
use warren_proto::view::Heard;

use crate::clock::millis;
use crate::timing::Timing;
use crate::types::{Membership, MembershipChange};

/// Lasts for one term of this node's leadership, so a new leader gives every lease its full time.
pub(crate) struct Roster {
    timing: Timing,
    leader: u64,
    began: Instant,
    reports: BTreeMap<u64, (Report, Instant)>,
    renewed: BTreeMap<u64, Instant>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum LeaseHealth {
    Fresh,
    /// Worth asking whether the node's port refuses connections, which ends the lease early.
    Overdue,
    Expired,
}

/// A change of membership, and what to tell the operator about it.
pub(crate) struct Step {
    pub change: MembershipChange,
    pub story: String,
}

impl Roster {
    pub fn new(timing: Timing, leader: u64, now: Instant) -> Self {
        Self { timing, leader, began: now, reports: BTreeMap::new(), renewed: BTreeMap::new() }
    }

    pub fn hear(&mut self, id: u64, report: Report, now: Instant) {
        self.renewed.insert(report.lease, now);
        self.reports.insert(id, (report, now));
    }

    /// The last report of each member. Nodes that are not members and have fallen silent are forgotten.
    pub fn heard(&mut self, membership: &Membership, now: Instant) -> Vec<Heard> {
        let is_member = |id: &u64| membership.get_node(id).is_some();
        self.reports.retain(|id, (_, at)| is_member(id) || now - *at < self.timing.silence());
        let reports = self.reports.iter().filter(|(id, _)| is_member(id));
        reports.map(|(_, (report, at))| Heard { report: Some(report.clone()), age_ms: millis(now - *at) }).collect()
    }

    /// Forgets every lease but these, and starts the time of those that are new.
    pub fn track_leases(&mut self, leases: impl Iterator<Item = u64>, now: Instant) {
        self.renewed = leases.map(|lease| (lease, self.renewed.get(&lease).copied().unwrap_or(now))).collect();
    }

    pub fn lease_health(&self, lease: u64, now: Instant) -> LeaseHealth {
        match self.renewed.get(&lease).map(|&at| now - at) {
            Some(age) if age > self.timing.lease() => LeaseHealth::Expired,
            Some(age) if age > self.timing.report() * 2 => LeaseHealth::Overdue,
            _ => LeaseHealth::Fresh,
        }
    }

    /// How much longer it takes until every node that is up has had time to report.
    pub fn time_to_know_all(&self, now: Instant) -> Duration {
        (self.began + self.timing.report() * 2).saturating_duration_since(now)
    }

    fn fresh_report(&self, id: u64, now: Instant) -> Option<&Report> {
        self.reports.get(&id).filter(|(_, at)| now - *at < self.timing.silence()).map(|(report, _)| report)
    }

    /// Whether a node can be counted on for a majority, or to take over as leader.
    pub fn is_dependable(&self, id: u64, now: Instant) -> bool {
        self.fresh_report(id, now).is_some_and(|report| report.caught_up && !report.stopping)
    }

    /// The newest rules of the state machine that every member knows.
    pub fn common_machine_version(&self, membership: &Membership, now: Instant) -> Option<u32> {
        membership.nodes().map(|(&id, _)| self.fresh_report(id, now).map(|report| report.machine_version)).min()?
    }

    /// The next change that brings the membership in line with the nodes that are there.
    pub fn next_step(&self, membership: &Membership, now: Instant) -> Option<Step> {
        let voters = match &membership.get_joint_config()[..] {
            [voters] => voters,
            configs => {
                let change = ChangeMembers::ReplaceAllVoters(configs.last()?.clone());
                return Some(Step { change, story: "finished the last leader's change of membership".into() });
            }
        };
        // The leader comes first: a newcomer must be able to reach it at the address in the membership.
        std::iter::once(&self.leader).chain(self.reports.keys()).find_map(|&id| {
            let report = self.fresh_report(id, now)?;
            let member = report.member.as_ref().map(|m| Member { seat: m.seat, address: m.address.clone() })?;
            match membership.get_node(&id) {
                None if report.joining => self.admit(membership, id, member, now),
                None => None,
                Some(known) if *known != member => {
                    let story = format!("node {} has moved to {:?}", member.seat, member.address);
                    Some(Step { change: ChangeMembers::SetNodes([(id, member)].into()), story })
                }
                Some(_) if !voters.contains(&id) && self.is_dependable(id, now) => {
                    let staying = voters - &seated(membership, member.seat);
                    let change = ChangeMembers::ReplaceAllVoters(&staying | &[id].into());
                    Some(Step { change, story: format!("node {} has caught up and now votes", member.seat) })
                }
                Some(_) => None,
            }
        })
    }

    /// A seat's voter stays until its successor has caught up. Two live nodes never share a seat.
    fn admit(&self, membership: &Membership, id: u64, member: Member, now: Instant) -> Option<Step> {
        let holders = seated(membership, member.seat);
        let last_heard = |id| self.reports.get(id).map_or(self.began, |&(_, at)| at);
        if holders.iter().any(|id| *id == self.leader || now - last_heard(id) < self.timing.election) {
            return None;
        }
        let story = format!("node {} joins as a learner", member.seat);
        let stale_learners = membership.non_write_voter_ids().filter(|id| holders.contains(id)).collect();
        let changes = vec![ChangeMembers::RemoveNodes(stale_learners), ChangeMembers::AddNodes([(id, member)].into())];
        Some(Step { change: ChangeMembers::Batch(changes), story })
    }

    /// The change that retires a seat, or why it would be unwise.
    pub fn removal(&self, membership: &Membership, seat: u64, now: Instant) -> Result<MembershipChange, String> {
        let leaving = seated(membership, seat);
        if leaving.is_empty() {
            return Err(format!("node {seat} is not a member"));
        }
        let staying: BTreeSet<u64> = membership.voter_ids().filter(|id| !leaving.contains(id)).collect();
        let (voters, up) = (staying.len(), staying.iter().filter(|&&id| self.is_dependable(id, now)).count());
        if voters == 0 {
            return Err(format!("node {seat} is the only voter"));
        }
        if up * 2 <= voters {
            return Err(format!("removing node {seat} would lose the majority: {up} of the other {voters} voters up"));
        }
        let learners = membership.non_write_voter_ids().filter(|id| leaving.contains(id)).collect();
        Ok(ChangeMembers::Batch(vec![ChangeMembers::RemoveNodes(learners), ChangeMembers::ReplaceAllVoters(staying)]))
    }
}

/// A seat has two ids while a node that lost its data catches up to replace its old self.
pub(crate) fn seated(membership: &Membership, seat: u64) -> BTreeSet<u64> {
    membership.nodes().filter(|(_, member)| member.seat == seat).map(|(&id, _)| id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::member_to_wire;

    /// Ids are written so that their first digit is the seat.
    fn member(id: u64) -> Member {
        Member { seat: id / 10, address: format!("host-{}:1", id / 10) }
    }

    fn membership(voters: &[u64], learners: &[u64]) -> Membership {
        let nodes: BTreeMap<_, _> = voters.iter().chain(learners).map(|&id| (id, member(id))).collect();
        Membership::new(vec![voters.iter().copied().collect()], nodes).unwrap()
    }

    fn report(id: u64) -> Report {
        Report { member: Some(member_to_wire(id, &member(id))), caught_up: true, lease: id, ..Report::default() }
    }

    fn newcomer(id: u64) -> Report {
        Report { joining: true, caught_up: false, ..report(id) }
    }

    /// A roster of leader 10, a minute into its term.
    fn hearing(ids: &[u64]) -> (Roster, Instant) {
        let start = Instant::now();
        let (mut roster, now) = (Roster::new(Timing::default(), 10, start), start + Duration::from_secs(60));
        ids.iter().for_each(|&id| roster.hear(id, report(id), now));
        (roster, now)
    }

    #[test]
    fn a_wiped_node_catches_up_as_a_learner_and_replaces_its_old_self_in_one_change() {
        let (mut roster, now) = hearing(&[10, 20]);
        roster.hear(31, newcomer(31), now);
        assert_eq!(roster.next_step(&membership(&[10, 20, 30], &[]), now).unwrap().story, "node 3 joins as a learner");
        let learning = membership(&[10, 20, 30], &[31]);
        assert!(roster.next_step(&learning, now).is_none());
        roster.hear(31, report(31), now);
        assert_eq!(
            roster.next_step(&learning, now).unwrap().change,
            ChangeMembers::ReplaceAllVoters([10, 20, 31].into())
        );
    }

    #[test]
    fn neither_a_removed_node_nor_a_second_node_with_a_live_nodes_id_gets_in() {
        let (mut roster, now) = hearing(&[10, 20, 30, 40]);
        roster.hear(31, newcomer(31), now);
        assert!(roster.next_step(&membership(&[10, 20, 30], &[]), now).is_none());
    }

    #[test]
    fn a_removal_that_would_lose_the_majority_is_refused() {
        let ((roster, now), three) = (hearing(&[10, 20]), membership(&[10, 20, 30], &[]));
        assert!(roster.removal(&three, 2, now).unwrap_err().contains("would lose the majority"));
        assert!(roster.removal(&three, 3, now).is_ok());
        assert_eq!(roster.removal(&three, 4, now).unwrap_err(), "node 4 is not a member");
        assert_eq!(roster.removal(&membership(&[10], &[20]), 1, now).unwrap_err(), "node 1 is the only voter");
    }

    #[test]
    fn a_lease_lasts_while_it_is_renewed_and_a_new_leader_gives_it_the_full_time() {
        let (mut roster, now) = hearing(&[]);
        let at = |ms| now + Duration::from_millis(ms);
        roster.track_leases([20, 30].into_iter(), now);
        assert_eq!(roster.lease_health(30, at(1000)), LeaseHealth::Overdue);
        roster.hear(20, report(20), at(4900));
        roster.track_leases([20, 30].into_iter(), at(5000));
        assert_eq!(roster.lease_health(20, at(5000)), LeaseHealth::Fresh);
        assert_eq!(roster.lease_health(30, at(5000)), LeaseHealth::Expired);
    }

    #[test]
    fn the_machine_version_waits_for_the_oldest_member_and_for_silent_ones() {
        let ((mut roster, now), three) = (hearing(&[]), membership(&[10, 20], &[30]));
        roster.hear(10, Report { machine_version: 3, ..report(10) }, now);
        roster.hear(20, Report { machine_version: 3, ..report(20) }, now);
        assert_eq!(roster.common_machine_version(&three, now), None);
        roster.hear(30, Report { machine_version: 2, ..report(30) }, now);
        assert_eq!(roster.common_machine_version(&three, now), Some(2));
    }
}
