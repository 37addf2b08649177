//! The types that openraft is instantiated with, and the name of a blob.

use std::fmt;

use bytes::Bytes;
use openraft::type_config::alias;
use serde::{Deserialize, Serialize};

/// Drawn at random for each empty data directory, and never reused.
pub type NodeId = u64;

/// What the cluster knows of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// The operator's name for the node. Unlike its [`NodeId`], it survives the loss of the disk.
    pub seat: u64,
    pub address: String,
}

/// One batch of commands from one node.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    pub lease: u64,
    pub sequence: u64,
    pub time_ms: u64,
    pub payload: Bytes,
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} at {} ms, {} bytes", self.lease, self.sequence, self.time_ms, self.payload.len())
    }
}

/// Leaves the payload out, which is large and belongs to users.
impl fmt::Debug for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

openraft::declare_raft_types!(
    pub TypeConfig: D = Proposal, R = (), NodeId = NodeId, Node = Member
);

pub type Entry = alias::EntryOf<TypeConfig>;
pub type LogId = alias::LogIdOf<TypeConfig>;
pub type Vote = alias::VoteOf<TypeConfig>;
pub type Membership = openraft::Membership<NodeId, Member>;
pub type StoredMembership = alias::StoredMembershipOf<TypeConfig>;
pub type SnapshotMeta = alias::SnapshotMetaOf<TypeConfig>;
pub(crate) type Leader = alias::CommittedLeaderIdOf<TypeConfig>;

pub(crate) fn payload_of(entry: &Entry) -> Option<&Bytes> {
    match &entry.payload {
        openraft::EntryPayload::Normal(proposal) => Some(&proposal.payload),
        _ => None,
    }
}

/// A slice of the payload of entry `index`. Its first four bytes are the little-endian CRC-32 of the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlobRef {
    pub index: u64,
    pub offset: u32,
    pub len: u32,
}

impl BlobRef {
    pub(crate) fn end(self) -> u64 {
        u64::from(self.offset) + u64::from(self.len)
    }
}
