//! Rebuilding the state from a log with holes.
//!
//! Once something is lost, later acks, purges and deletions might hit other messages than they did at the time. So
//! from there on only what adds is applied, and a message that reaches no queue is kept in one of its own.

use std::collections::BTreeSet;

use crate::batch::{self, Record};
use crate::step::Step;
use crate::{
    Admin, Change, DeclareQueue, Effects, Entry, LeaseId, Message, MessageRef, Name, State, Topology, Verdict, Vhost,
    VhostInfo,
};

/// The name of both the virtual host and the queue.
pub const SHELTER: &str = "salvaged";

pub struct Salvage {
    state: State,
    /// After the first loss: the batches applied since, and each lease's sequence as of then.
    doubt: Option<(BTreeSet<(LeaseId, u64)>, State)>,
    doubtful: BTreeSet<MessageRef>,
}

impl Salvage {
    pub fn new(state: State) -> Self {
        Self { state, doubt: None, doubtful: BTreeSet::new() }
    }

    pub fn note_loss(&mut self) {
        self.doubt.get_or_insert_with(|| (BTreeSet::new(), self.state.clone()));
    }

    /// An intact message whose entry is gone.
    pub fn note_stray(&mut self, index: u64, offset: u32, stored: &[u8]) {
        let message = Message::parse(stored).ok();
        self.doubtful.extend(message.map(|it| MessageRef::new(index, offset as usize, stored.len(), it.body.len())));
    }

    pub fn apply(&mut self, entry: Entry, is_intact: bool) {
        if !is_intact {
            self.note_loss();
        }
        let Some((applied, before)) = &mut self.doubt else {
            self.state.apply(entry, &mut Effects::default());
            return;
        };
        let is_old = before.lease(entry.lease).is_some_and(|lease| entry.sequence < lease.next_sequence);
        if is_intact && entry.lease != LeaseId::NONE && (is_old || !applied.insert((entry.lease, entry.sequence))) {
            return;
        }
        self.doubtful.extend(batch::intact_publishes(entry.commands).iter().map(|it| it.reference(entry.index)));
        let commands = batch::retain(entry.commands, |record| match record {
            Record::From { .. } => true,
            Record::OnChannel(record) => record.only_adds(is_intact),
            Record::Connection(_) | Record::Admin(_) | Record::System(_) => is_intact,
            Record::Route { .. } => false,
        });
        // This need not be the batch that was left unfinished, so none of it is skipped.
        self.state.advance(entry.lease, Some(0));
        let sequence = self.state.lease(entry.lease).map_or(0, |lease| lease.next_sequence);
        let time = if is_intact { entry.time } else { self.state.time() };
        let entry = Entry { sequence, time, commands: &commands, ..entry };
        while self.state.apply(entry, &mut Effects::default()) == Verdict::Unfinished {}
    }

    /// Returns the state and how many messages went to the [`SHELTER`]. `first_user` is for a state that has none.
    pub fn finish(mut self, first_user: Admin) -> (State, usize) {
        self.state.end_all_leases();
        for message in self.state.live_messages() {
            self.doubtful.remove(&message);
        }
        let name = Name::from(SHELTER);
        let queue = DeclareQueue { name: name.clone(), durable: true, ..DeclareQueue::default() };
        let shelter = Admin(vec![
            Change::Vhost { name: name.clone(), info: Some(VhostInfo::default()) },
            Change::Topology { vhost: name, change: Topology::DeclareQueue(queue) },
        ]);
        self.state.offline(|state, step| {
            state.bootstrap(step, first_user);
            if !self.doubtful.is_empty() {
                // An earlier salvage may have left the queue, which then serves as it is.
                state.administer(step, shelter).ok();
                state.in_vhost(step, SHELTER, |vhost, _| vhost.shelter(SHELTER, &self.doubtful));
            }
        });
        (self.state, self.doubtful.len())
    }
}

impl State {
    /// For a state that moves to a new cluster: no client is connected any more.
    pub fn end_all_leases(&mut self) {
        let leases: Vec<_> = self.leases().map(|(id, _)| id).collect();
        self.offline(|state, step| leases.into_iter().for_each(|lease| state.end_lease(step, lease)));
        self.offline_in_each_vhost(Vhost::return_abandoned);
    }

    /// For a state without clients, whose messages have lost their bodies.
    pub fn forget_messages(&mut self, is_lost: impl Fn(MessageRef) -> bool) {
        self.offline_in_each_vhost(|vhost, _| vhost.forget_messages(&is_lost));
    }

    fn offline_in_each_vhost(&mut self, change: impl Fn(&mut Vhost, &mut Step)) {
        let names: Vec<_> = self.vhosts.keys().cloned().collect();
        self.offline(|state, step| {
            for name in names {
                state.in_vhost(step, &name, &change);
            }
        });
    }
}
