//! A node of the cluster: Raft, the proposer, peers and membership.
//!
//! A [`Node`] is a handle that outlasts everything. Behind it, a *life* runs one Raft identity on one store, as a
//! *replica*. Within a life, each *tenure* serves clients under one lease, and each connection has a [`Session`] in it.
//!
//! The node meets the world through [`Host`], [`Transport`] and the store's disk, so a simulation can run all of it.

mod attendance;
mod bodies;
mod clock;
mod config;
mod contact;
mod drift;
mod failover;
mod founding;
mod host;
mod identity;
mod leading;
mod life;
mod machine;
mod metrics;
mod net;
mod node;
mod outbox;
mod proposer;
mod replica;
mod rerouter;
mod roster;
mod serving;
mod session;
mod status;
mod storage;
mod tenure;
#[cfg(test)]
mod tests;
mod timing;
mod types;

pub use bodies::{Bodies, BodyError};
pub use config::{Config, Limits, MemoryLimit};
pub use host::{Capacity, Host, RealHost, Resources};
pub use net::{Grpc, Keys, Lane, PeerError, Replies, Requests, Transport, serve_peers};
pub use node::{Node, RemoveError, Unavailable};
pub use raft_store::Usage;
pub use session::Session;
pub use status::{MemberStatus, Role, Status};
pub use storage::backup::restore;
pub use storage::salvage::{Salvaged, salvage};
pub use timing::Timing;
