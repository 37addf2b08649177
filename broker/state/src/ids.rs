//! The names and numbers that identify things in the state.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub type Name = Arc<str>;

macro_rules! numbers {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);
    )*};
}

numbers! {
    /// Never reused within a virtual host, unlike a queue's name.
    QueueId,
    ExchangeId,
    ConsumerId,
    /// The log index that registered the lease.
    LeaseId,
    /// A parked message's place in the line for rerouting.
    Ticket,
    /// Milliseconds since 1970 by the log's clock.
    Time,
}

impl LeaseId {
    /// Marks an entry outside any lease. Its commands are idempotent, so it needs no sequence.
    pub const NONE: Self = Self(0);
}

impl Time {
    pub const NEVER: Self = Self(u64::MAX);

    /// The first time by which `ms` have surely passed. A stamp is rounded down, hence the extra millisecond.
    #[must_use]
    pub fn after(self, ms: u64) -> Self {
        Self(self.0.saturating_add(ms).saturating_add(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConnectionId {
    pub lease: LeaseId,
    pub serial: u64,
}

impl ConnectionId {
    pub fn channel(self, number: u16) -> ChannelId {
        ChannelId { connection: self, number }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ChannelId {
    pub connection: ConnectionId,
    pub number: u16,
}
