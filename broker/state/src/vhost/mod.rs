//! A virtual host. Nothing in AMQP crosses one, so its state is self-contained. Each file here holds one set of rules.

mod abandoned;
mod access;
mod bindings;
mod channel;
mod connection;
mod consume;
mod deliver;
mod directory;
mod exchanges;
mod policies;
mod publish;
mod queues;
mod requests;
mod reroute;
mod route;
mod salvage;
mod settle;
mod timers;
mod transaction;

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};
use warren_wire::{AmqpError, ReplyCode};

use self::abandoned::Abandoned;
pub(crate) use self::access::Caller;
pub use self::access::{Grant, Permission, Right, TopicPermission};
pub use self::channel::Channel;
pub(crate) use self::connection::Blame;
pub use self::connection::Connection;
pub use self::consume::{REPLY_ADDRESS, REPLY_TO};
use self::directory::Directory;
pub use self::exchanges::{Delayed, Exchange};
pub(crate) use self::reroute::{Death, Errand};
pub use self::reroute::{Parked, last_death_queue};
use self::timers::Timers;
use crate::policy::Policies;
use crate::sorted::Sorted;
use crate::{ChannelId, ConnectionId, ExchangeId, MessageRef, Name, Queue, QueueId, QueueKind, VhostCounters};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VhostInfo {
    pub description: String,
    pub tags: Vec<Name>,
    pub default_queue_type: QueueKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limit {
    MaxConnections,
    MaxQueues,
}

impl Limit {
    pub const ALL: [Self; 2] = [Self::MaxConnections, Self::MaxQueues];

    pub fn name(self) -> &'static str {
        match self {
            Self::MaxConnections => "max-connections",
            Self::MaxQueues => "max-queues",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vhost {
    pub name: Name,
    pub info: VhostInfo,
    pub counters: VhostCounters,
    /// Of any queue, exchange or consumer.
    last_id: u64,
    limits: BTreeMap<Limit, u64>,
    grants: OrdMap<Name, Arc<Grant>>,
    policies: Arc<Policies>,
    queues: Directory<QueueId, Queue>,
    hidden_queues: usize,
    exchanges: Directory<ExchangeId, Exchange>,
    connections: OrdMap<ConnectionId, Arc<Connection>>,
    /// Each exclusive queue, under its owner.
    owned: OrdSet<(ConnectionId, QueueId)>,
    channels: OrdMap<ChannelId, Arc<Channel>>,
    abandoned: Vec<Abandoned>,
    timers: Timers,
    parked: Sorted<Parked>,
}

impl Vhost {
    pub(crate) fn new(name: Name) -> Self {
        let mut vhost = Self {
            name,
            info: VhostInfo::default(),
            counters: VhostCounters::default(),
            last_id: 0,
            limits: BTreeMap::new(),
            grants: OrdMap::new(),
            policies: Arc::default(),
            queues: Directory::new(),
            hidden_queues: 0,
            exchanges: Directory::new(),
            connections: OrdMap::new(),
            owned: OrdSet::new(),
            channels: OrdMap::new(),
            abandoned: Vec::new(),
            timers: Timers::default(),
            parked: Sorted::default(),
        };
        vhost.add_built_in_exchanges();
        vhost
    }

    pub fn limit(&self, limit: Limit) -> Option<u64> {
        self.limits.get(&limit).copied()
    }

    /// Whether that added or lifted a limit.
    pub(crate) fn set_limit(&mut self, limit: Limit, value: Option<u64>) -> bool {
        match value {
            Some(value) => self.limits.insert(limit, value).is_none(),
            None => self.limits.remove(&limit).is_some(),
        }
    }

    pub(crate) fn live_messages(&self) -> impl Iterator<Item = MessageRef> {
        let delayed = self.exchanges.iter().flat_map(|exchange| exchange.delayed_after(None));
        (self.queues.iter().flat_map(Queue::stored_messages))
            .chain(delayed.map(|delayed| delayed.message))
            .chain(self.channels.values().flat_map(|channel| channel.live_messages()))
            .chain(self.abandoned.iter().flat_map(Abandoned::live_messages))
            .chain(self.parked.iter().map(|parked| parked.queued.message))
    }

    /// Wherever they are, and once for each queue that holds them.
    pub fn message_count(&self) -> u64 {
        let queued: u64 = self.queues.iter().map(|queue| queue.stored_count() + queue.unacked).sum();
        let delayed: usize = self.exchanges.iter().filter_map(Exchange::delayed_count).sum();
        queued + (delayed + self.parked.len()) as u64
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// As reply texts name a queue or an exchange.
    fn describe(&self, kind: &str, name: &str) -> String {
        format!("{kind} '{name}' in vhost '{}'", self.name)
    }

    fn not_found(&self, kind: &str, name: &str) -> AmqpError {
        ReplyCode::NotFound.because(format!("no {}", self.describe(kind, name)))
    }
}

/// RabbitMQ drops line breaks from the names that are declared, bound or deleted.
fn without_line_breaks(name: Name) -> Name {
    if name.contains(['\r', '\n']) { name.replace(['\r', '\n'], "").into() } else { name }
}

fn check_unreserved(kind: &str, name: &str) -> Result<(), AmqpError> {
    if name.starts_with("amq.") {
        return Err(ReplyCode::AccessRefused.because(format!("{kind} name '{name}' contains reserved prefix 'amq.*'")));
    }
    Ok(())
}

/// A count as AMQP's replies carry it.
fn clamped(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
