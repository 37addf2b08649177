//! The replicated state machine, with no I/O.
//!
//! Connections encode [`Commands`], the log orders them, and [`State::apply`] turns each entry into [`Effects`]. It has
//! no clock, socket or hash order, so every replica reaches the same state. Queues hold [`MessageRef`]s, never bodies.

mod admin;
mod arguments;
mod batch;
mod command;
mod connections;
mod counters;
mod effect;
mod ids;
mod lease;
mod machine;
mod message;
mod pattern;
mod policy;
mod queue;
mod rewrite;
pub mod routing;
mod salvage;
pub mod sorted;
mod step;
mod timeline;
mod user;
mod vhost;

pub use admin::{Admin, Change};
pub use batch::{Commands, Transaction};
pub use command::*;
pub use counters::*;
pub use effect::*;
pub use ids::*;
pub use lease::{Alarms, Lease, Verdict};
pub use machine::{Entry, MACHINE_VERSION, State};
pub use message::{ENTRY_BYTES_MAX, Marks, Message, MessageRef};
pub use pattern::Pattern;
pub use policy::{AppliedPolicy, ApplyTo, Policy, PolicyKind};
pub use queue::{Consumer, Overflow, Queue, QueueKind, Queued, Settings};
pub use salvage::{SHELTER, Salvage};
pub use user::{Denial, Hashing, Password, User};
pub use vhost::{
    Channel, Connection, Delayed, Exchange, Grant, Limit, Parked, Permission, REPLY_ADDRESS, REPLY_TO, Right,
    TopicPermission, Vhost, VhostInfo, last_death_queue,
};
