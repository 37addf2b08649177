//! What can be asked of the state machine.
//!
//! The log stores these by the position of each variant and field. Add variants at the end, under a new machine
//! version, and change none.

use serde::{Deserialize, Serialize};
use warren_wire::{AmqpError, MethodId, Table, method};

use crate::{Admin, Alarms, LeaseId, MessageRef, Name};

/// What nodes ask on their own behalf. Applying one twice does no harm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum System {
    /// Moves time on, so that what is due happens.
    Tick,
    /// Starts a lease named by this entry's index and ends the seat's earlier one, unless that has the same nonce.
    RegisterLease {
        seat: u64,
        nonce: u64,
        machine_version: u32,
    },
    EndLease(LeaseId),
    /// Alarms last no longer than the lease of the node that raised them.
    SetAlarms {
        lease: LeaseId,
        alarms: Alarms,
    },
    RaiseMachineVersion(u32),
    /// Gives a new cluster its first virtual host and user. Only the first that succeeds counts.
    Bootstrap(Admin),
}

/// What a connection asks. Each gets one [`crate::Event::Reply`], or [`crate::Event::Closed`], on channel 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ConnectionRequest {
    Open(Box<Login>),
    /// `blameless` when the node is stopping: the unacked messages then count toward no delivery limit.
    Close {
        blameless: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Login {
    pub vhost: Name,
    pub user: Name,
    /// The [`crate::User::revision`] that the node authenticated against. Its copy of the state may have been stale.
    pub user_revision: u64,
    /// `None` for the connection behind one HTTP request, which is not listed and counts toward no limit.
    pub client: Option<Client>,
}

/// What operators are shown of a connection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub peer_address: String,
    pub local_address: String,
    pub mechanism: String,
    pub tls: bool,
    pub heartbeat_seconds: u16,
    pub frame_max: u32,
    pub channel_max: u16,
    pub properties: Table,
}

impl Client {
    /// The name by which the management API knows the connection.
    pub fn name(&self) -> String {
        format!("{} -> {}", self.peer_address, self.local_address)
    }

    pub fn can(&self, capability: &str) -> bool {
        use warren_wire::Value;
        let Some(Value::Table(capabilities)) = self.properties.get("capabilities") else { return false };
        capabilities.get(capability) == Some(Value::Bool(true))
    }
}

/// What a channel asks. Unless it says otherwise, each gets one [`crate::Event::Reply`], in order.
///
/// A request that fails gets [`crate::Event::Closed`] instead. The channel is then gone, and what follows on it gets
/// no answer, until it is opened again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// No reply: it cannot fail.
    Open,
    /// Deliveries past the last [`Request::Written`] never reached the client, and count toward no delivery limit.
    Close,
    /// Closes the channel with an error that the connection found, after all that came before.
    Fail(AmqpError),
    /// Does nothing, for a method whose answer must follow all that came before.
    Sync,
    /// No reply. Deliveries up to `tag` are on the socket, which settles the no-ack ones. `window_bytes` sums
    /// [`MessageRef::window_bytes`] over those since the last report.
    Written {
        tag: u64,
        window_bytes: u64,
    },
    Topology(Topology),
    /// A passive declare.
    InspectQueue(Name),
    InspectExchange(Name),
    PurgeQueue(Name),
    Qos {
        prefetch: u16,
        whole_channel: bool,
    },
    Consume(Consume),
    /// Consumes what is published to `address`, which the connection made up under [`crate::REPLY_ADDRESS`].
    ConsumeReplies {
        address: Name,
        tag: Name,
    },
    Cancel {
        tag: Name,
    },
    Get {
        queue: Name,
        no_ack: bool,
    },
    Recover,
    /// Only shown to operators: each publish says itself whether it wants a confirm.
    ConfirmSelect,
    /// From now on settlements wait for a commit. Publishes wait in the connection's [`crate::Transaction`].
    TxSelect,
    TxRollback,
    /// No reply. Fails as a publish would, so that a transaction's mistake shows before its commit.
    CheckPublish {
        exchange: Name,
        routing_key: Vec<u8>,
    },
    /// Takes the chosen messages, if they are still ready, out of a queue.
    Take {
        queue: Name,
        messages: Vec<MessageRef>,
        fate: Fate,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Topology {
    DeclareQueue(DeclareQueue),
    DeleteQueue { name: Name, if_unused: bool, if_empty: bool },
    DeclareExchange(DeclareExchange),
    DeleteExchange { name: Name, if_unused: bool },
    Bind(NamedBinding),
    Unbind(NamedBinding),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeclareQueue {
    pub name: Name,
    /// The connection made the name up, so it may start with `amq.`.
    pub server_named: bool,
    pub durable: bool,
    pub exclusive: bool,
    pub auto_delete: bool,
    pub arguments: Table,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeclareExchange {
    pub name: Name,
    pub kind: Name,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: Table,
}

/// A binding as a client names it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NamedBinding {
    pub source: Name,
    pub destination: Name,
    pub to_exchange: bool,
    pub key: Name,
    pub arguments: Table,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Consume {
    pub queue: Name,
    /// Never empty: the connection makes one up.
    pub tag: Name,
    pub no_ack: bool,
    pub exclusive: bool,
    pub arguments: Table,
}

/// What becomes of messages that an operator takes out of a queue. One that has nowhere to go returns to its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    Delete,
    /// Back to the queue in which it last died.
    Replay,
    MoveTo(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Outcome {
    Ack,
    Nack { requeue: bool },
    Reject { requeue: bool },
}

/// Which deliveries a settlement covers. It fails if a tag that it names is not outstanding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tags {
    /// Each of these tags, as if they had been sent one by one.
    Each { first: u64, last: u64 },
    /// This tag and all that are outstanding below it.
    UpTo(u64),
    /// Whatever is outstanding up to the last tag that the client was sent: `multiple` with tag 0.
    All { last_sent: u64 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PublishOptions {
    pub mandatory: bool,
    pub confirm: bool,
}

impl Outcome {
    pub fn method(self) -> MethodId {
        match self {
            Self::Ack => method::BasicAck::ID,
            Self::Reject { .. } => method::BasicReject::ID,
            Self::Nack { .. } => method::BasicNack::ID,
        }
    }
}

impl Request {
    /// The method to blame if it fails.
    pub(crate) fn method(&self) -> MethodId {
        match self {
            Self::Topology(Topology::DeclareExchange(_)) | Self::InspectExchange(_) => method::ExchangeDeclare::ID,
            Self::Topology(Topology::DeleteExchange { .. }) => method::ExchangeDelete::ID,
            Self::Topology(Topology::Bind(NamedBinding { to_exchange: true, .. })) => method::ExchangeBind::ID,
            Self::Topology(Topology::Unbind(NamedBinding { to_exchange: true, .. })) => method::ExchangeUnbind::ID,
            Self::Topology(Topology::DeclareQueue(_)) | Self::InspectQueue(_) => method::QueueDeclare::ID,
            Self::Topology(Topology::Bind(_)) => method::QueueBind::ID,
            Self::PurgeQueue(_) => method::QueuePurge::ID,
            Self::Topology(Topology::DeleteQueue { .. }) => method::QueueDelete::ID,
            Self::Topology(Topology::Unbind(_)) => method::QueueUnbind::ID,
            Self::Consume(_) | Self::ConsumeReplies { .. } => method::BasicConsume::ID,
            Self::CheckPublish { .. } => method::BasicPublish::ID,
            Self::Get { .. } => method::BasicGet::ID,
            Self::TxRollback => method::TxRollback::ID,
            _ => MethodId::NONE,
        }
    }
}
