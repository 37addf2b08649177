//! Running totals. They are replicated, so every node reports the same.

use serde::{Deserialize, Serialize};

/// The upper bounds of [`VhostCounters::message_sizes`], whose last bucket takes the rest.
pub const MESSAGE_SIZE_BOUNDS: [u64; 8] = [100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 50_000_000, 100_000_000];

/// Why a message left a queue without an ack, or never entered it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    Rejected,
    Expired,
    Maxlen,
    DeliveryLimit,
    Duplicate,
    /// By an operator, or with its queue or delayed exchange.
    Deleted,
}

impl Reason {
    pub const ALL: [Self; 6] =
        [Self::Rejected, Self::Expired, Self::Maxlen, Self::DeliveryLimit, Self::Duplicate, Self::Deleted];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Maxlen => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
            Self::Duplicate => "duplicate",
            Self::Deleted => "deleted",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByReason([u64; Reason::ALL.len()]);

impl ByReason {
    pub fn get(&self, reason: Reason) -> u64 {
        self.0[reason as usize]
    }

    pub(crate) fn add(&mut self, reason: Reason, count: u64) {
        self.0[reason as usize] += count;
    }
}

/// Kept for each queue, and for each virtual host over all the queues it ever had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub enqueued: u64,
    /// Publishes nacked because the queue was full.
    pub refused: u64,
    pub delivered: u64,
    pub delivered_no_ack: u64,
    pub got: u64,
    pub got_no_ack: u64,
    pub got_empty: u64,
    pub redelivered: u64,
    pub acked: u64,
    pub dead_lettered: ByReason,
    /// Gone for good: with no dead-letter exchange, no route from it, or in a cycle.
    pub dropped: ByReason,
}

impl Counters {
    /// Deliveries and gets of every kind.
    pub fn handed_out(&self) -> u64 {
        self.delivered + self.delivered_no_ack + self.got + self.got_no_ack
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Churn {
    pub opened: u64,
    pub closed: u64,
}

impl Churn {
    pub fn open(self) -> u64 {
        self.opened - self.closed
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VhostCounters {
    pub queues: Counters,
    pub published: u64,
    pub published_with_confirm: u64,
    pub confirmed: u64,
    pub unroutable_dropped: u64,
    pub unroutable_returned: u64,
    pub published_body_bytes: u64,
    pub message_sizes: [u64; MESSAGE_SIZE_BOUNDS.len() + 1],
    pub queues_declared: u64,
    pub queue_churn: Churn,
    pub connection_churn: Churn,
    pub channel_churn: Churn,
}

impl VhostCounters {
    #[inline]
    pub(crate) fn count_publish(&mut self, body_bytes: u64) {
        self.published += 1;
        self.published_body_bytes += body_bytes;
        self.message_sizes[MESSAGE_SIZE_BOUNDS.iter().take_while(|bound| **bound < body_bytes).count()] += 1;
    }
}
