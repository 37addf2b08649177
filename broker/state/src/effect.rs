//! What applying an entry tells clients.

use bytes::Bytes;
use warren_wire::AmqpError;

use crate::{ChannelId, ConnectionId, ConsumerId, LeaseId, MessageRef, Name};

/// How many [`MessageRef::window_bytes`] may be delivered to a channel and not yet be reported as written.
pub const CHANNEL_WINDOW_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    pub channel: u16,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Deliver(ConsumerId, Delivery),
    /// Settles the channel's next `count` publishes.
    Confirm {
        count: u32,
        accepted: bool,
    },
    /// An unroutable mandatory message in its stored form, ahead of its confirm.
    Return(Bytes),
    Reply(Reply),
    /// The consumer's queue was deleted, or it timed out.
    Cancelled(ConsumerId),
    /// The channel is gone, or on channel 0 the connection. If the code closes connections, the node must ask for that.
    Closed(Box<AmqpError>),
    /// To an [`crate::Admin`] change: whether it created or deleted something, as opposed to finding it so.
    Answer(Result<bool, Box<AmqpError>>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// Also the answer to deleting a queue that was not there.
    Done,
    /// A declare, bind or delete added or removed something.
    Changed,
    Queue {
        name: Name,
        messages: u32,
        consumers: u32,
        created: bool,
    },
    /// So many messages were purged, deleted with their queue or taken.
    Removed(u32),
    Consuming(ConsumerId),
    Got {
        delivery: Delivery,
        remaining: u32,
    },
    Empty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub tag: u64,
    pub message: MessageRef,
    pub redelivered: bool,
    /// The report of its socket write is all that keeps it from being delivered again if this node dies.
    pub needs_prompt_report: bool,
    /// For [`crate::Message::delivered_properties`].
    pub delivery_count: u32,
}

/// Collects the effects for one node's own connections.
#[derive(Debug, Default)]
pub struct Effects {
    /// The node's lease. With [`LeaseId::NONE`], as during replay, nothing is collected.
    pub lease: LeaseId,
    pub list: Vec<(ConnectionId, Effect)>,
    /// Is set when a queue has more to deliver than its consumers have credit for.
    pub are_consumers_behind: bool,
}

impl Effects {
    pub fn new(lease: LeaseId) -> Self {
        Self { lease, ..Self::default() }
    }

    #[inline]
    pub(crate) fn push(&mut self, to: ChannelId, event: Event) {
        if to.connection.lease != self.lease {
            return;
        }
        if let Event::Confirm { count, accepted } = event
            && let Some((connection, Effect { channel, event: Event::Confirm { count: run, accepted: same } })) =
                self.list.last_mut()
            && (connection.channel(*channel), *same) == (to, accepted)
        {
            *run += count;
        } else {
            self.list.push((to.connection, Effect { channel: to.number, event }));
        }
    }
}

impl Event {
    /// What the digest takes from it. Reply texts are left out, so that a release may reword them.
    #[inline]
    pub(crate) fn fingerprint(&self) -> u64 {
        let of = |delivery: &Delivery| {
            let counts = u64::from(delivery.delivery_count) << 1 | u64::from(delivery.redelivered);
            delivery.message.fingerprint() ^ delivery.tag.rotate_left(32) ^ counts
        };
        match self {
            Self::Deliver(consumer, delivery) => of(delivery).wrapping_add(consumer.0),
            Self::Reply(Reply::Got { delivery, .. }) => of(delivery),
            Self::Reply(Reply::Queue { messages: count, .. } | Reply::Removed(count)) => u64::from(*count) << 8 | 1,
            Self::Reply(Reply::Consuming(consumer)) | Self::Cancelled(consumer) => consumer.0 << 8 | 2,
            Self::Reply(_) => 3,
            Self::Confirm { accepted, .. } => 4 + u64::from(*accepted),
            Self::Return(_) => 6,
            Self::Closed(error) | Self::Answer(Err(error)) => error.code.number().into(),
            Self::Answer(Ok(changed)) => 7 + u64::from(*changed),
        }
    }
}
