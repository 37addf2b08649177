//! What the records add up to. The writer and recovery both get there through [`Catalog::apply`].

use std::collections::BTreeMap;
use std::ops::Range;

use openraft::LogIdOptionExt;
use serde::{Deserialize, Serialize};

use crate::record::Record;
use crate::runs::Runs;
use crate::types::{LogId, Vote};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub segment: u64,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SegmentInfo {
    /// Where its last record ends.
    pub end: u64,
    /// Its entries from this index on were truncated by a later segment, which may since have been collected.
    pub void_from: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PackInfo {
    pub id: u64,
    /// No other pack and no segment holds anything of these entries.
    pub indexes: Range<u64>,
    /// Where the list of its blocks starts.
    pub contents: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SnapshotInfo {
    pub id: u64,
    pub last_log_id: Option<LogId>,
    pub size: u64,
}

/// Everything but where each entry is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub vote: Option<Vote>,
    pub purged: Option<LogId>,
    /// A lower bound, which has no record of its own.
    pub committed: Option<LogId>,
    pub snapshot: Option<SnapshotInfo>,
    /// Entries below this index were replaced by an installed snapshot. They may never have been committed.
    pub floor: u64,
    pub segments: BTreeMap<u64, SegmentInfo>,
    /// In the order of their indexes.
    pub packs: Vec<PackInfo>,
}

impl Manifest {
    /// The end of the last record.
    pub fn position(&self) -> Position {
        let last = self.segments.last_key_value();
        last.map(|(&segment, info)| Position { segment, offset: info.end }).unwrap_or_default()
    }

    fn void_from(&mut self, index: u64, current_segment: u64) {
        for (_, info) in self.segments.range_mut(..current_segment) {
            info.void_from = info.void_from.min(index);
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    pub manifest: Manifest,
    /// Purged entries stay for as long as their segment does, because blobs are found through them.
    pub runs: Runs,
}

impl Catalog {
    pub fn last_log_id(&self) -> Option<LogId> {
        let purged = self.manifest.purged;
        self.runs.last().filter(|last| last.index >= purged.next_index()).or(purged)
    }

    /// Takes in the record that lies at `span` of `segment`.
    pub fn apply(&mut self, record: &Record, segment: u64, span: Range<u64>) {
        let Self { manifest, runs } = self;
        match record {
            Record::Start(start) => *manifest = (**start).clone(),
            Record::Entry(entry) => {
                if entry.log_id.index < runs.last().next_index() {
                    manifest.void_from(entry.log_id.index, segment);
                }
                runs.push(entry.log_id, segment, span.clone());
            }
            Record::Vote(vote) => manifest.vote = Some(*vote),
            Record::Truncate(index) => {
                manifest.void_from(*index, segment);
                runs.remove_from(*index);
            }
            Record::Purge(log_id) => manifest.purged = manifest.purged.max(Some(*log_id)),
            Record::Snapshot(snapshot) => manifest.snapshot = Some(*snapshot),
            Record::Install { snapshot, packs } => {
                manifest.snapshot = Some(*snapshot);
                manifest.purged = manifest.purged.max(snapshot.last_log_id);
                manifest.floor = snapshot.last_log_id.next_index();
                manifest.packs.clone_from(packs);
                runs.remove_below(manifest.floor);
            }
            Record::Collect { segments, packs, added } => {
                manifest.segments.retain(|id, _| !segments.contains(id));
                manifest.packs.retain(|pack| !packs.contains(&pack.id));
                manifest.packs.extend_from_slice(added);
                manifest.packs.sort_by_key(|pack| pack.indexes.start);
                runs.0.retain(|_, run| manifest.segments.contains_key(&run.segment));
            }
        }
        manifest.segments.entry(segment).or_insert(SegmentInfo { end: 0, void_from: u64::MAX }).end = span.end;
    }
}
