//! A node's reports to the leader. They keep its lease, get it admitted, and tell it where it stands.
//!
//! They never touch the log, so an idle cluster writes nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until};
use warren_proto::request::Kind;
use warren_proto::{self as wire, Report, View, reply};
use warren_state::MACHINE_VERSION;

use crate::contact::Contact;
use crate::drift::Dissenters;
use crate::identity::Identity;
use crate::life::Ending;
use crate::net::peer::Peer;
use crate::replica::Replica;
use crate::types::Vote;
use crate::{PeerError, Timing, Unavailable, status};

struct Attendance {
    replica: Arc<Replica>,
    contact: Contact,
    dissenters: Dissenters,
    has_drifted: bool,
    /// Whether the cluster has counted this node as a member since the node started.
    was_member: bool,
    /// Since when the leader with this vote has left the reports unanswered.
    ignored: Option<(Vote, Instant)>,
    warned_of: BTreeSet<String>,
}

pub(crate) async fn run(replica: Arc<Replica>) -> Ending {
    let mut attendance = Attendance {
        contact: Contact::new(replica.timing),
        dissenters: Dissenters::default(),
        has_drifted: false,
        was_member: false,
        ignored: None,
        warned_of: BTreeSet::new(),
        replica: replica.clone(),
    };
    loop {
        tokio::select! {
            biased;
            () = replica.vote_changes_from(replica.vote()) => attendance.contact.unanswered(Instant::now()),
            ending = attendance.report_during_term() => return ending,
        }
    }
}

impl Attendance {
    async fn report_during_term(&mut self) -> Ending {
        let mut backoff = Timing::backoff(self.replica.timing.report());
        loop {
            let (asked_at, report) = (Instant::now(), own_report(&self.replica));
            let too_late = too_late(self.replica.timing, self.contact.deadline());
            let view = tokio::select! {
                biased;
                view = self.deliver(&report) => view,
                () = too_late => None,
            };
            match view {
                Some(view) if lists(&view, self.replica.id) => {
                    self.heed(view, asked_at);
                    remember_skew(&self.replica).await;
                }
                Some(view) if view.membership_is_settled && !report.joining => return self.leave(view).await,
                Some(view) => self.await_admission(view),
                None => self.contact.unanswered(Instant::now()),
            }
            let standing = if self.has_drifted { Err(Unavailable::Drifted) } else { self.contact.standing() };
            self.replica.standing.send_if_modified(|known| standing != std::mem::replace(known, standing));
            if self.has_drifted {
                self.replica.hand_over().await;
            }
            // The leader learns at once that this node has caught up.
            let is_steady = standing.is_ok() && report.caught_up;
            sleep(if is_steady { self.replica.timing.report() } else { backoff.pause() }).await;
        }
    }

    async fn deliver(&mut self, report: &Report) -> Option<View> {
        let replica = self.replica.clone();
        if let Some(leader) = replica.leader() {
            let asked_at = Instant::now();
            if let Ok(reply::Kind::View(view)) = replica.call(&leader, Kind::Report(report.clone())).await {
                self.ignored = None;
                return Some(view);
            }
            // A leader that is heard but cannot hear would keep its followers from electing another.
            let since = self.ignored.filter(|(vote, _)| *vote == leader.vote).map_or(asked_at, |(_, since)| since);
            self.ignored = Some((leader.vote, since));
            if since.elapsed() > replica.timing.silence() {
                replica.depose(&leader);
            }
        }
        self.ask_around(report).await
    }

    /// This also tells any empty node at these addresses that there is a cluster, before it founds another.
    async fn ask_around(&mut self, report: &Report) -> Option<View> {
        let (replica, mut addresses) = (&self.replica, self.replica.other_addresses());
        addresses.extend(replica.shared.config.seeds().chain(&replica.contacts).cloned());
        let mut answers = FuturesUnordered::new();
        for address in addresses {
            answers.push(async move { (ask_via(replica, replica.dialer.anyone_at(&address), report).await, address) });
        }
        while let Some((answer, address)) = answers.next().await {
            match answer {
                Ok(view) => return Some(view),
                Err(PeerError::Stranger(why)) if self.warned_of.insert(address.clone()) => {
                    tracing::warn!("cannot work with {address}: {why}");
                }
                Err(_) => {}
            }
        }
        None
    }

    fn heed(&mut self, view: View, asked_at: Instant) {
        let (replica, now) = (&self.replica, Instant::now());
        self.was_member |= view.membership_is_settled;
        if view.leader.is_some_and(|leader| leader.node != replica.id) && replica.roster.lock().is_none() {
            replica.shared.clock.lock().follow(view.time_ms, now - asked_at, now, replica.shared.config.host.wall_ms());
        }
        self.contact.answered(asked_at, view.committed, *replica.mirror.applied.borrow());
        self.compare_digests(&view);
        *self.replica.view.lock() = Some((view, now));
    }

    fn compare_digests(&mut self, view: &View) {
        let voters = self.replica.membership().voter_ids().collect();
        let own = self.replica.mirror.digests.lock();
        for report in view.heard.iter().filter_map(|heard| heard.report.as_ref()) {
            if let Some(member) = &report.member
                && self.dissenters.compare(&own, member.id, report.applied, report.digest)
            {
                tracing::error!("the state of node {} differs from this node's at {}", member.seat, report.applied);
            }
        }
        if self.dissenters.are_a_majority_of(&voters) && !std::mem::replace(&mut self.has_drifted, true) {
            tracing::error!("this node's state has drifted; empty its data directory and restart it to refill it");
        }
    }

    fn await_admission(&mut self, view: View) {
        let (shared, now) = (&self.replica.shared, Instant::now());
        let is_taken = members(&view).any(|member| member.seat == shared.config.seat);
        if is_taken && now - shared.started > self.replica.timing.patience() && self.warned_of.insert(String::new()) {
            tracing::warn!("this node waits to be admitted; is another running as node {}?", shared.config.seat);
        }
        self.contact.unanswered(now);
        *self.replica.view.lock() = Some((view, now));
    }

    /// A node that is removed while it runs stays out until it is restarted, or scaling down would never end.
    async fn leave(&self, view: View) -> Ending {
        if !self.was_member {
            return Ending::Superseded(members(&view).map(|member| member.address.clone()).collect());
        }
        self.replica.raft.runtime_config().elect(false);
        let _ = self.replica.standing.send_replace(Err(Unavailable::Removed));
        *self.replica.view.lock() = Some((view, Instant::now()));
        std::future::pending().await
    }
}

/// The first wait is taken in steps, so that a pause of the whole process uses up only one of them.
async fn too_late(timing: Timing, deadline: Option<Instant>) {
    let Some(deadline) = deadline else { return std::future::pending().await };
    for _ in 0..4 {
        sleep(timing.heartbeat()).await;
    }
    sleep_until(deadline).await;
}

/// A failure to save it has stopped the store, which ends this life.
async fn remember_skew(replica: &Replica) {
    let (clock, config) = (&replica.shared.clock, &replica.shared.config);
    let Some(clock_skew_ms) = clock.lock().unsaved_skew_ms(Instant::now(), config.host.wall_ms()) else { return };
    if let Ok(Some(identity)) = Identity::load(&replica.store)
        && (Identity { clock_skew_ms, ..identity }).saved(config, &replica.store).await.is_ok()
    {
        clock.lock().skew_ms = clock_skew_ms;
    }
}

/// Reports to a node that may lead, or may know who does.
async fn ask_via(replica: &Replica, peer: Peer, report: &Report) -> Result<View, PeerError> {
    let answer = match peer.call(Kind::Report(report.clone())).await? {
        reply::Kind::Leader(leader) => {
            let leader = replica.dialer.member(leader.id, leader.seat, &leader.address);
            leader.call(Kind::Report(report.clone())).await.map_err(|_| PeerError::NotLeader)?
        }
        answer => answer,
    };
    if let reply::Kind::View(view) = answer { Ok(view) } else { Err(PeerError::NotLeader) }
}

fn members(view: &View) -> impl Iterator<Item = &wire::Member> {
    view.membership.iter().flat_map(|membership| &membership.members)
}

fn lists(view: &View, id: u64) -> bool {
    members(view).any(|member| member.id == id)
}

pub(crate) fn own_report(replica: &Replica) -> Report {
    let config = &replica.shared.config;
    let (applied, digest) = replica.mirror.digests.lock().last();
    Report {
        member: Some(wire::Member { id: replica.id, seat: config.seat, address: config.address.clone() }),
        joining: replica.inspect(|raft| raft.last_log_index.is_none()),
        caught_up: replica.standing.borrow().is_ok(),
        lease: replica.mirror.tenure().map_or(0, |tenure| tenure.lease.0),
        applied,
        digest,
        machine_version: MACHINE_VERSION,
        vitals: Some(status::vitals(&replica.shared)),
        stopping: replica.shared.stopping.is_cancelled(),
    }
}
