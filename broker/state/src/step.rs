//! What the rules need while one entry is applied.

use crate::routing::Destination;
use crate::{ChannelId, Effects, Event, QueueId, Reply, Ticket, Time};

/// How many messages one entry may expire, release or drop in bulk. Later entries do the rest.
const CHORES_PER_ENTRY: usize = 4096;
/// For what can far outgrow an entry's size: each delivery, each requeue, each exchange passed, and each queue reached
/// beyond a message's first. Some milliseconds in all.
pub(crate) const WORK_PER_ENTRY: usize = 1 << 16;

pub(crate) struct Step<'a> {
    pub index: u64,
    pub now: Time,
    pub effects: &'a mut Effects,
    pub digest: u64,
    pub last_ticket: Ticket,
    pub chores_left: usize,
    /// Once this is used up, the rest of the entry's commands wait for another entry.
    pub work_left: usize,
    /// Queues of the current virtual host that may have something to deliver. Serving them after a run of commands,
    /// not after each, keeps the loops tight.
    pub stirred: Vec<QueueId>,
    /// Kept between messages, to spare an allocation for each.
    pub destinations: Vec<Destination>,
}

impl<'a> Step<'a> {
    pub fn new(index: u64, now: Time, digest: u64, last_ticket: Ticket, effects: &'a mut Effects) -> Self {
        let (stirred, destinations) = (Vec::new(), Vec::new());
        let (chores_left, work_left) = (CHORES_PER_ENTRY, WORK_PER_ENTRY);
        Self { index, now, effects, digest, last_ticket, chores_left, work_left, stirred, destinations }
    }

    #[inline]
    pub fn tell(&mut self, channel: ChannelId, event: Event) {
        self.note(event.fingerprint() ^ channel.connection.serial.rotate_left(48) ^ u64::from(channel.number) << 32);
        self.effects.push(channel, event);
    }

    pub fn reply(&mut self, channel: ChannelId, reply: Reply) {
        self.tell(channel, Event::Reply(reply));
    }

    /// Adds to the digest. Each step is a bijection, so replicas that have differed once stay different.
    #[inline]
    pub fn note(&mut self, value: u64) {
        self.digest = (self.digest.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    /// How many places the message that was routed last goes to, beyond the first.
    #[inline]
    pub fn copies(&self) -> usize {
        self.destinations.len().saturating_sub(1)
    }

    #[inline]
    pub fn spend(&mut self, work: usize) {
        self.work_left = self.work_left.saturating_sub(work);
    }

    /// Whether this entry may do one more piece of bulk work.
    pub fn take_chore(&mut self) -> bool {
        let allowed = self.chores_left > 0;
        self.chores_left -= usize::from(allowed);
        allowed
    }
}
