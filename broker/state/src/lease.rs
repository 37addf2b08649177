//! Leases: a node's right to serve clients, and the order of its batches.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::step::Step;
use crate::{ConnectionId, LeaseId, State};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub seat: u64,
    pub nonce: u64,
    /// The highest that the node's program supports.
    pub machine_version: u32,
    /// Of the batch that is expected next. The first is 0.
    pub next_sequence: u64,
    /// How much of that batch earlier entries have applied.
    pub(crate) applied_bytes: usize,
    pub alarms: Alarms,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alarms {
    pub disk: bool,
    pub memory: bool,
}

impl Alarms {
    pub fn any(self) -> bool {
        self.disk || self.memory
    }
}

/// What became of an entry's commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Applied,
    /// The batch was too much work for one entry: the node must resend it, and the rest is applied then.
    Unfinished,
    /// The batch was applied before.
    Repeat,
    /// An earlier batch is missing: the node must resend from [`Lease::next_sequence`].
    Gap,
    LeaseEnded,
}

impl State {
    pub fn lease(&self, id: LeaseId) -> Option<&Lease> {
        self.leases.get(&id)
    }

    pub fn leases(&self) -> impl Iterator<Item = (LeaseId, &Lease)> {
        self.leases.iter().map(|(id, lease)| (*id, lease))
    }

    /// The alarms of all nodes together.
    pub fn alarms(&self) -> Alarms {
        let any = |raised: fn(Alarms) -> bool| self.leases.values().any(|lease| raised(lease.alarms));
        Alarms { disk: any(|alarms| alarms.disk), memory: any(|alarms| alarms.memory) }
    }

    /// Where in the batch to go on, if it is its turn.
    pub(crate) fn admit(&self, lease: LeaseId, sequence: u64) -> Result<usize, Verdict> {
        if lease == LeaseId::NONE {
            return Ok(0);
        }
        let lease = self.leases.get(&lease).ok_or(Verdict::LeaseEnded)?;
        match sequence.cmp(&lease.next_sequence) {
            Ordering::Less => Err(Verdict::Repeat),
            Ordering::Greater => Err(Verdict::Gap),
            Ordering::Equal => Ok(lease.applied_bytes),
        }
    }

    pub(crate) fn advance(&mut self, lease: LeaseId, stopped_at: Option<usize>) -> Verdict {
        let Some(lease) = self.leases.get_mut(&lease) else { return Verdict::Applied };
        lease.applied_bytes = stopped_at.unwrap_or(0);
        lease.next_sequence += u64::from(stopped_at.is_none());
        stopped_at.map_or(Verdict::Applied, |_| Verdict::Unfinished)
    }

    pub(crate) fn register_lease(&mut self, step: &mut Step, lease: Lease) {
        let id = LeaseId(step.index);
        if id == LeaseId::NONE || self.leases.contains_key(&id) {
            return;
        }
        let earlier = self.leases().find(|(_, earlier)| earlier.seat == lease.seat);
        match earlier {
            Some((_, earlier)) if earlier.nonce == lease.nonce => return,
            Some((earlier, _)) => self.end_lease(step, earlier),
            None => {}
        }
        self.leases.insert(id, lease);
    }

    pub(crate) fn end_lease(&mut self, step: &mut Step, lease: LeaseId) {
        self.leases.remove(&lease);
        let range = ConnectionId { lease, serial: 0 }..=ConnectionId { lease, serial: u64::MAX };
        let connections: Vec<_> = self.connections.range(range).map(|(id, _)| *id).collect();
        self.evict(step, &connections, None);
    }
}
