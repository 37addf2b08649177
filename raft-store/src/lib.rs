//! A Raft log in sled, with payloads in segment files.
//!
//! Every change (an entry, a vote, a truncation, a new snapshot) is first a record in the newest *segment*, and one
//! `fdatasync` covers all that arrived together. sled is told afterwards, so that a start reads only what follows its
//! last checkpoint. A *blob* is a slice of an entry's payload that outlives the entry: once a snapshot says which
//! blobs are live, segments without any are deleted and sparse ones are rewritten as *packs*.
//!
//! `docs/storage.md` describes the files and what each crash leaves behind.

mod blobs;
mod catalog;
mod checkpoint;
mod collect;
mod directory;
mod disk;
mod draft;
mod error;
mod eviction;
mod frame;
mod layout;
mod live;
mod log;
mod pack;
mod queue;
mod record;
mod recovery;
mod runs;
mod scan;
mod scrub;
#[cfg(feature = "sim")]
pub mod sim;
mod sled_index;
mod slots;
mod snapshot;
mod space;
mod store;
mod tail;
mod transfer;
mod types;
mod wreck;
mod writer;

pub use blobs::{BlobError, BlobReader};
pub use directory::{STORE_DIR, lock};
pub use disk::{Disk, File, Index, OsDisk, Row};
pub use error::{Damage, Error, Result};
pub use live::Live;
pub use scrub::Scrub;
pub use snapshot::Snapshot;
pub use space::Usage;
pub use store::{Options, Store};
pub use transfer::{Import, Pinned};
pub use types::{
    BlobRef, Entry, LogId, Member, Membership, NodeId, Proposal, SnapshotMeta, StoredMembership, TypeConfig, Vote,
};
pub use wreck::{Found, Wreck};
