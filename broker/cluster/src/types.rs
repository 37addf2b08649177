//! Short names for openraft's types in this cluster's configuration.

use openraft::type_config::alias;
use raft_store::TypeConfig;
pub(crate) use raft_store::{Entry, LogId, Membership, StoredMembership, Vote};

use crate::machine::Machine;

pub(crate) type Raft = openraft::Raft<TypeConfig, Machine>;
pub(crate) type RaftMetrics = openraft::RaftMetrics<TypeConfig>;
pub(crate) type MembershipChange = alias::MembershipEditOf<TypeConfig>;
pub(crate) type Snapshot = alias::SnapshotOf<TypeConfig, raft_store::Snapshot>;
