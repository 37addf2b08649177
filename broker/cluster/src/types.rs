//! Short names for openraft's types in this cluster's configuration.

use openraft::type_config::alias;
use raft_store::TypeConfig;

use crate::machine::Machine;

pub(crate) type Raft = openraft::Raft<TypeConfig, Machine>;
pub(crate) type RaftMetrics = openraft::RaftMetrics<TypeConfig>;
pub(crate) type Entry = alias::EntryOf<TypeConfig>;
pub(crate) type LogId = alias::LogIdOf<TypeConfig>;
pub(crate) type Vote = alias::VoteOf<TypeConfig>;
pub(crate) type Membership = alias::MembershipOf<TypeConfig>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<TypeConfig>;
pub(crate) type MembershipChange = alias::MembershipEditOf<TypeConfig>;
pub(crate) type Snapshot = alias::SnapshotOf<TypeConfig, raft_store::Snapshot>;
