//! A channel: its consumers, its limits, and the messages that it holds.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warren_wire::{AmqpError, ReplyCode};

use crate::sorted::Sorted;
use crate::{CHANNEL_WINDOW_BYTES, ConsumerId, MessageRef, Name, Outcome, QueueId, Queued, Tags, Time};

/// A message that was delivered and is not settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Held {
    pub tag: u64,
    /// [`Self::LAPSED`] once it has timed out and gone back. The client may still settle the tag, to no effect.
    pub queue: QueueId,
    /// [`Self::GET`] if no consumer has it.
    pub consumer: ConsumerId,
    pub queued: Queued,
    pub times_out: Time,
}

impl Held {
    pub const LAPSED: QueueId = QueueId(0);
    pub const GET: ConsumerId = ConsumerId(0);
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Channel {
    /// For the consumers that it starts from now on. 0 for no limit.
    pub prefetch: u16,
    /// For all its consumers together.
    pub global_prefetch: u16,
    pub confirms: bool,
    pub transactional: bool,
    pub published: u64,
    /// Also the last delivery tag.
    pub delivered: u64,
    pub acked: u64,
    pub(super) consumers: BTreeMap<Name, (QueueId, ConsumerId)>,
    pub(super) unacked: Sorted<Held>,
    /// No-ack deliveries that may not have reached the socket.
    pub(super) unwritten: Sorted<Held>,
    /// Settlements that wait for a commit.
    pub(super) uncommitted: Sorted<(Held, Outcome)>,
    /// How many held messages count toward the global prefetch.
    pub(super) prefetched: u64,
    /// The last tag that is known to have reached the socket.
    pub(super) written: u64,
    pub(super) window_bytes: u64,
    /// Consumers that wait for the channel's credit, under the last tag that each got, so that none starves.
    pub(super) stalled: BTreeSet<(u64, QueueId, ConsumerId)>,
    pub(super) timer: Option<Time>,
}

impl Channel {
    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// For [`crate::Vhost::queue_by_id`] and [`crate::Queue::consumers`].
    pub fn consumers(&self) -> impl Iterator<Item = (QueueId, ConsumerId)> {
        self.consumers.values().copied()
    }

    pub fn unacked_count(&self) -> usize {
        self.unacked.len()
    }

    pub fn uncommitted_count(&self) -> usize {
        self.uncommitted.len()
    }

    #[inline]
    pub(super) fn has_credit(&self, no_ack: bool) -> bool {
        self.window_bytes < CHANNEL_WINDOW_BYTES
            && (no_ack || self.global_prefetch == 0 || self.prefetched < self.global_prefetch.into())
    }

    /// Takes out the deliveries that `tags` names. If it names one that is not there, it takes nothing from there on.
    pub(super) fn take(&mut self, tags: Tags, taken: &mut Vec<Held>) -> Result<(), AmqpError> {
        let unknown = |tag: u64| ReplyCode::PreconditionFailed.because(format!("unknown delivery tag {tag}"));
        let last = match tags {
            Tags::Each { first, last } => {
                return (first..=last).try_for_each(|tag| {
                    taken.push(self.unacked.remove_by(|held| held.tag.cmp(&tag)).ok_or_else(|| unknown(tag))?);
                    Ok(())
                });
            }
            Tags::UpTo(tag) if !self.unacked.contains_by(|held| held.tag.cmp(&tag)) => return Err(unknown(tag)),
            Tags::UpTo(last) | Tags::All { last_sent: last } => last,
        };
        taken.extend(std::iter::from_fn(|| self.unacked.pop_first_if(|held| held.tag <= last)));
        Ok(())
    }

    pub(super) fn roll_back(&mut self) {
        std::mem::take(&mut self.uncommitted).iter().for_each(|(held, _)| self.unacked.insert(*held));
    }

    pub(super) fn live_messages(&self) -> impl Iterator<Item = MessageRef> {
        let held =
            self.unacked.iter().chain(self.unwritten.iter()).chain(self.uncommitted.iter().map(|(held, _)| held));
        held.filter(|held| held.queue != Held::LAPSED || held.tag > self.written).map(|held| held.queued.message)
    }
}
