//! What a segment's frames say.

use bytes::{Buf, BufMut, Bytes};
use openraft::EntryPayload;
use serde::{Deserialize, Serialize};

use crate::catalog::{Manifest, PackInfo, SnapshotInfo};
use crate::error::Damage;
use crate::frame::{Frame, FramedFile, HEADER_BYTES, tag};
use crate::types::{Entry, Leader, LogId, Proposal, Vote, payload_of};

/// A proposal's log id, lease, sequence and time have a fixed size, so that a blob is found without reading them.
const PROPOSAL_HEAD_BYTES: usize = 48;
/// From the start of a proposal's frame to its payload.
pub(crate) const PAYLOAD_OFFSET: u64 = (HEADER_BYTES + PROPOSAL_HEAD_BYTES) as u64;

#[derive(Serialize, Deserialize)]
pub(crate) enum Record {
    /// The first record of each segment: all that the segments before it came to.
    Start(Box<Manifest>),
    Entry(Entry),
    Vote(Vote),
    /// Entries from this index on are void.
    Truncate(u64),
    Purge(LogId),
    /// A snapshot that this node built is now the current one.
    Snapshot(SnapshotInfo),
    /// A snapshot from elsewhere replaces the log up to it, and its packs replace all others.
    Install {
        snapshot: SnapshotInfo,
        packs: Vec<PackInfo>,
    },
    /// These segments and packs are gone, and what was live in them is in `added`.
    Collect {
        segments: Vec<u64>,
        packs: Vec<u64>,
        added: Vec<PackInfo>,
    },
}

impl Record {
    pub fn payload(&self) -> &[u8] {
        match self {
            Self::Entry(entry) => payload_of(entry).map_or(&[], |payload| payload),
            _ => &[],
        }
    }

    /// Appends what precedes [`Self::payload`] in the frame's body, and returns the frame's tag.
    pub fn encode_head(&self, out: &mut Vec<u8>) -> u8 {
        let Self::Entry(Entry { log_id, payload: EntryPayload::Normal(proposal) }) = self else {
            postcard::to_io(self, out).expect("records can be serialized");
            return tag::VALUE;
        };
        let leader = log_id.leader_id;
        for field in [leader.term, leader.node_id, log_id.index, proposal.lease, proposal.sequence, proposal.time_ms] {
            out.put_u64_le(field);
        }
        tag::PROPOSAL
    }

    pub fn decode(file: &FramedFile, frame: &Frame) -> Result<Self, Damage> {
        if frame.header.tag != tag::PROPOSAL || frame.body.len() < PROPOSAL_HEAD_BYTES {
            return file.decode(frame);
        }
        let mut payload: Bytes = frame.body.clone();
        let [term, node_id, index, lease, sequence, time_ms] = [(); 6].map(|()| payload.get_u64_le());
        Ok(Self::Entry(Entry {
            log_id: LogId::new(Leader { term, node_id }, index),
            payload: EntryPayload::Normal(Proposal { lease, sequence, time_ms, payload }),
        }))
    }
}
