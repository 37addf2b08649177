//! Freeing the space of entries that are purged and blobs that are dead.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use openraft::LogIdOptionExt;

use crate::blobs::{BlobError, read_stored};
use crate::catalog::Catalog;
use crate::directory::Kind;
use crate::draft::Draft;
use crate::error::{Damage, Result};
use crate::layout::Layout;
use crate::live::{self, Live};
use crate::pack::PackWriter;
use crate::queue::Job;
use crate::record::Record;
use crate::snapshot::Snapshot;
use crate::store::{Shared, Store};
use crate::types::BlobRef;

const COPY_BATCH_BYTES: usize = 1 << 20;
/// About what a blob's name takes in a pack.
const NAME_BYTES: u64 = 8;
/// A file below this share of a segment is merged with its neighbours.
const SMALL_FILE_SHARE: u64 = 16;

/// A segment or a pack that holds nothing but blobs.
struct Holder {
    kind: Kind,
    id: u64,
    indexes: Range<u64>,
    size: u64,
    live_bytes: u64,
}

impl Holder {
    /// Rewriting it frees more than it writes.
    fn is_sparse(&self) -> bool {
        self.live_bytes * 2 < self.size
    }
}

/// The finished segments whose entries are all below `index`, and the packs, in the order of their indexes.
fn holders_below(catalog: &Catalog, index: u64) -> Vec<Holder> {
    let mut indexes = BTreeMap::new();
    for run in catalog.runs.0.values() {
        indexes.entry(run.segment).or_insert(run.first..0).end = run.end();
    }
    let holder = |kind, id, indexes, size| Holder { kind, id, indexes, size, live_bytes: 0 };
    let finished = catalog.manifest.segments.iter().rev().skip(1);
    let segments = finished.map(|(id, info)| holder(Kind::Segment, *id, indexes.remove(id).unwrap_or(0..0), info.end));
    let packs = catalog.manifest.packs.iter().map(|pack| holder(Kind::Pack, pack.id, pack.indexes.clone(), pack.size));
    let mut holders: Vec<_> = segments.chain(packs).filter(|holder| holder.indexes.end <= index).collect();
    holders.sort_by_key(|holder| (holder.indexes.start, holder.indexes.end));
    holders
}

/// Never finds a holder empty that is not, and otherwise errs a few percent low at most.
fn measure(holders: &mut [Holder], live: impl Live) {
    let mut seen = live::Seen::new(live.count());
    let mut place = 0;
    live.for_each(|name| {
        if !holders.get(place).is_some_and(|holder| holder.indexes.contains(&name.index)) {
            place = holders.partition_point(|holder| holder.indexes.end <= name.index);
        }
        if let Some(holder) = holders.get_mut(place).filter(|holder| holder.indexes.contains(&name.index))
            && (seen.insert(name) || holder.live_bytes == 0)
        {
            holder.live_bytes += u64::from(name.len) + NAME_BYTES;
        }
    });
}

/// The stretches of neighbours worth rewriting together. Only neighbours share a pack, so that packs never overlap.
fn stretches(holders: &[Holder], segment_bytes: u64) -> Vec<&[Holder]> {
    let is_candidate = |holder: &Holder| holder.is_sparse() || holder.size < segment_bytes / SMALL_FILE_SHARE;
    let is_worth_it = |stretch: &&[Holder]| match stretch {
        // A tiny pack is mostly overhead, and would come out the same.
        [only] => only.is_sparse() && (only.kind == Kind::Segment || only.size > 4096),
        _ => true,
    };
    holders.chunk_by(|a, b| is_candidate(a) && is_candidate(b)).filter(is_worth_it).collect()
}

/// Reads blobs that a snapshot lists as live.
pub(crate) fn read_live(shared: &Shared, layout: &Layout, names: &[BlobRef]) -> Result<Vec<Bytes>> {
    let blobs = read_stored(layout, names).into_iter().zip(names).map(|(outcome, name)| match outcome {
        Ok(bytes) => Ok(bytes),
        Err(BlobError::Damage(damage)) => Err(damage),
        Err(BlobError::Gone) => Err(Damage::new(&shared.dir.path, 0, format!("no file holds the live {name:?}"))),
    });
    shared.guard(blobs.collect::<Result<_, _>>())
}

fn collect_record<'a>(gone: impl Iterator<Item = &'a Holder> + Clone, draft: &Draft) -> Record {
    let ids = |kind| gone.clone().filter(|holder| holder.kind == kind).map(|holder| holder.id).collect();
    let added = draft.packs.iter().map(|pack| pack.info.clone()).collect();
    Record::Collect { segments: ids(Kind::Segment), packs: ids(Kind::Pack), added }
}

impl Store {
    /// Deletes the files that hold nothing of use, and rewrites those that hold little. Entries that are not purged,
    /// or that follow the snapshot, stay. Does nothing unless `snapshot` is the current one. Blocks.
    pub fn collect(&self, snapshot: &Snapshot, live: impl Live) -> Result<()> {
        let shared = &self.shared;
        let _exclusive = shared.maintenance.lock();
        // The purge may still be on its way to the disk.
        shared.commit(Job::default())?;
        if self.snapshot().map(|current| current.fingerprint()) != Some(snapshot.fingerprint()) {
            return Ok(());
        }
        let catalog = shared.layout.read().catalog.clone();
        let below = catalog.manifest.purged.next_index().min(snapshot.meta().last_log_id.next_index());
        let mut holders = holders_below(&catalog, below);
        measure(&mut holders, &live);

        // The empty ones first: that takes no space, and makes some.
        let empty: Vec<_> = holders.extract_if(.., |holder| holder.live_bytes == 0).collect();
        self.delete(&empty)?;
        let stretches = stretches(&holders, shared.options.segment_bytes);
        if stretches.is_empty() {
            return Ok(());
        }
        let is_moving = |name: &BlobRef| {
            let next = stretches.partition_point(|stretch| stretch[stretch.len() - 1].indexes.end <= name.index);
            stretches.get(next).is_some_and(|stretch| stretch[0].indexes.start <= name.index)
        };
        let mut names = live::sorted(live::Only(&live, is_moving)).peekable();
        // One pack's worth at a time, which is all the free space that this needs.
        for part in stretches.iter().flat_map(|stretch| parts(stretch, shared.options.segment_bytes)) {
            let end = part[part.len() - 1].indexes.end;
            self.rewrite(part, std::iter::from_fn(|| names.next_if(|name| name.index < end)))?;
        }
        Ok(())
    }

    pub(crate) fn collect_empty_segments(&self) -> Result<()> {
        let _exclusive = self.shared.maintenance.lock();
        let empty = holders_below(&self.shared.layout.read().catalog, 0);
        self.delete(&empty)
    }

    fn delete(&self, holders: &[Holder]) -> Result<()> {
        if holders.is_empty() { Ok(()) } else { self.rewrite(holders, std::iter::empty()) }
    }

    fn rewrite(&self, holders: &[Holder], names: impl Iterator<Item = BlobRef>) -> Result<()> {
        let layout = self.shared.layout.read().clone();
        let mut packs = PackWriter::new(&self.shared);
        for batch in live::batches(names, COPY_BATCH_BYTES) {
            self.shared.check_running()?;
            let blobs = read_live(&self.shared, &layout, &batch)?;
            batch.into_iter().zip(blobs).try_for_each(|(name, bytes)| packs.push(name, bytes))?;
        }
        drop(layout);
        let draft = packs.finish()?;
        let record = collect_record(holders.iter(), &draft);
        draft.commit(record, None)
    }
}

/// Cuts a stretch after each `live_bytes_max` of live blobs.
fn parts(stretch: &[Holder], live_bytes_max: u64) -> impl Iterator<Item = &[Holder]> {
    let mut live_bytes = 0;
    stretch.split_inclusive(move |holder| {
        live_bytes += holder.live_bytes;
        let is_enough = live_bytes >= live_bytes_max / 2;
        if is_enough {
            live_bytes = 0;
        }
        is_enough
    })
}

impl Shared {
    /// Removes the segments and packs that the catalog no longer names, or keeps them as spares.
    pub(crate) fn remove_collected(&self) -> Result<()> {
        let mut guard = self.layout.write();
        let Layout { catalog: Catalog { manifest, .. }, segments, packs, .. } = &mut *guard;
        let named_packs: std::collections::BTreeSet<_> = manifest.packs.iter().map(|pack| pack.id).collect();
        let segments: Vec<_> = segments.extract_if(.., |id, _| !manifest.segments.contains_key(id)).collect();
        let packs: Vec<_> = packs.extract_if(.., |id, _| !named_packs.contains(id)).collect();
        drop(guard);
        if !segments.is_empty() {
            // Otherwise the next start might have to go on from a segment that is gone, and rebuild the index.
            self.checkpoint()?;
        }
        let usual_size = self.options.segment_bytes..2 * self.options.segment_bytes;
        for (id, file) in segments {
            let has_readers = Arc::strong_count(&file) > 1;
            let is_wanted = self.spares.lock().len() < self.options.spare_segments;
            if is_wanted && !has_readers && file.size().is_ok_and(|size| usual_size.contains(&size)) {
                self.guard(self.dir.rename(&file.path, &self.dir.path_of(Kind::Spare, id)))?;
                self.spares.lock().push(id);
            } else {
                self.guard(self.dir.remove(&file.path))?;
            }
        }
        self.guard(packs.iter().try_for_each(|(_, pack)| self.dir.remove(&pack.file.path)))
    }
}
