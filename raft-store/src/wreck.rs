//! Reading what is intact in a store that will not open. Nothing here changes the files.

use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use openraft::{EntryPayload, LogIdOptionExt};

use crate::blobs::{is_intact, read_stored};
use crate::catalog::{Catalog, SnapshotInfo};
use crate::directory::{Directory, Kind};
use crate::disk::Disk;
use crate::error::{Damage, Error, Result};
use crate::frame::{FIRST_FRAME, Frame, FramedFile, HEADER_BYTES, Header, tag};
use crate::layout::Layout;
use crate::live::{self, Live};
use crate::pack::{PackWriter, decode_blobs};
use crate::record::Record;
use crate::runs::Runs;
use crate::scan::Scan;
use crate::slots::Witness;
use crate::snapshot::{Snapshot, SnapshotWriter};
use crate::store::Store;
use crate::types::{BlobRef, Entry, Proposal, SnapshotMeta};

const BATCH_BYTES: usize = 1 << 20;

/// What is left of an entry.
pub struct Found {
    pub index: u64,
    /// Empty for Raft's own entries.
    pub proposal: Proposal,
    /// If not, only those of its blobs that pass their own checksums can be trusted.
    pub is_intact: bool,
}

/// A pack, known from its frames alone.
struct Remains {
    file: FramedFile,
    names: RangeInclusive<BlobRef>,
    blocks: Vec<(RangeInclusive<BlobRef>, Header)>,
}

impl Remains {
    fn intact_blobs(&self, block: Header) -> impl Iterator<Item = (BlobRef, Bytes)> + use<> {
        let body = self.file.read(block.position + HEADER_BYTES as u64, block.len as usize).ok();
        body.and_then(|body| decode_blobs(&body)).into_iter().flatten().filter(|(_, bytes)| is_intact(bytes))
    }
}

pub struct Wreck {
    dir: Directory,
    /// Of the segments only. Any pack holds nothing but committed blobs, so all count, whether named or not.
    layout: Layout,
    packs: Vec<Remains>,
    is_cut_short: bool,
    _lock: Box<dyn Send>,
}

impl Wreck {
    /// Reads every segment and pack. Blocks, as do all the other methods.
    pub fn open(disk: Arc<dyn Disk>, data_dir: &Path) -> Result<Self> {
        let (dir, _lock) = Directory::open(disk, data_dir)?;
        let (mut layout, mut packs) = (Layout::default(), Vec::new());
        for id in dir.ids(Kind::Segment)? {
            let mut scan = scan(&dir, Kind::Segment, id)?;
            read_records(&mut scan, &mut layout.catalog)?;
            layout.segments.insert(id, Arc::new(scan.file));
        }
        drop_void_entries(&mut layout.catalog);
        layout.catalog.manifest.packs.clear();
        for id in dir.ids(Kind::Pack)? {
            packs.extend(read_blocks(scan(&dir, Kind::Pack, id)?)?);
        }
        let is_cut_short = layout.catalog.manifest.position() < Witness::read(&dir).synced;
        Ok(Self { dir, layout, packs, is_cut_short, _lock })
    }

    /// Whether records are known to be missing after the last that was found.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    pub fn had_snapshot(&self) -> bool {
        self.layout.catalog.manifest.snapshot.is_some() || !self.packs.is_empty()
    }

    /// The snapshots whose metadata can be read, the latest first.
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        let open = |id| {
            let file = scan(&self.dir, Kind::Snapshot, id).ok()?.file;
            Snapshot::in_file(file, SnapshotInfo { id, last_log_id: None, size: 0 }).ok()
        };
        let mut snapshots: Vec<_> = self.dir.ids(Kind::Snapshot)?.into_iter().filter_map(open).collect();
        snapshots.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.meta().last_log_id));
        Ok(snapshots)
    }

    /// The entries from `start` on, committed or not, with gaps where they are lost.
    pub fn entries(&self, start: u64) -> impl Iterator<Item = Found> {
        let runs = self.layout.catalog.runs.0.values();
        let places = runs.flat_map(move |run| (run.first.max(start)..run.end()).map(move |index| (run, index)));
        places.filter_map(|(run, index)| {
            let (file, span) = (&self.layout.segments[&run.segment], run.span(index..index + 1));
            let bytes = file.read(span.start, (span.end.min(file.size().ok()?) - span.start) as usize).ok()?;
            let header = Header::decode(&bytes, span.start, file.salt)?;
            let body = bytes.slice(HEADER_BYTES..bytes.len().min(HEADER_BYTES + header.len as usize));
            let is_intact = header.matches(&body);
            let proposal = match Record::decode(file, &Frame { header, body }).ok()? {
                Record::Entry(Entry { payload: EntryPayload::Normal(proposal), .. }) => proposal,
                _ => Proposal::default(),
            };
            Some(Found { index, proposal, is_intact })
        })
    }

    /// Every intact blob that has outlived its entry.
    pub fn packed_blobs(&self) -> impl Iterator<Item = (BlobRef, Bytes)> {
        self.packs.iter().flat_map(|pack| pack.blocks.iter().flat_map(|(_, block)| pack.intact_blobs(*block)))
    }

    /// Those of the blobs that are missing or altered, in order.
    pub fn lost(&self, live: impl Live) -> Vec<BlobRef> {
        self.read_all(live).filter(|(_, bytes)| bytes.is_none()).map(|(name, _)| name).collect()
    }

    /// Makes a snapshot in another store, with blobs from here, ready for [`Store::install`].
    pub fn copy_to(
        &self,
        store: &Store,
        meta: &SnapshotMeta,
        write_state: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        live: impl Live,
    ) -> Result<Snapshot> {
        let mut packs = PackWriter::new(&store.shared);
        for (name, bytes) in self.read_all(live) {
            packs.push(name, bytes.ok_or_else(|| Damage::new(&self.dir.path, 0, format!("{name:?} is lost")))?)?;
        }
        let mut snapshot = SnapshotWriter::filled(&store.shared, meta, write_state)?;
        snapshot.draft.merge(packs.finish()?);
        snapshot.finish()
    }

    fn read_all(&self, live: impl Live) -> impl Iterator<Item = (BlobRef, Option<Bytes>)> {
        live::batches(live::sorted(live), BATCH_BYTES).flat_map(|names| {
            let blobs = self.read(&names);
            names.into_iter().zip(blobs)
        })
    }

    fn read(&self, names: &[BlobRef]) -> Vec<Option<Bytes>> {
        // One read serves many blobs, and fails for all of them if the file ends within it.
        let alone = |name| read_stored(&self.layout, &[name]).pop()?.ok();
        let together = read_stored(&self.layout, names).into_iter().zip(names);
        let mut blobs: Vec<_> = together.map(|(blob, name)| blob.ok().or_else(|| alone(*name))).collect();
        let is_wanted = |held: &RangeInclusive<BlobRef>| {
            names.get(names.partition_point(|name| name < held.start())).is_some_and(|name| held.contains(name))
        };
        for pack in self.packs.iter().filter(|pack| is_wanted(&pack.names)) {
            let blocks = pack.blocks.iter().filter(|(held, _)| is_wanted(held));
            for (name, bytes) in blocks.flat_map(|(_, block)| pack.intact_blobs(*block)) {
                if let Ok(place) = names.binary_search(&name) {
                    blobs[place] = Some(bytes);
                }
            }
        }
        blobs
    }
}

fn scan(dir: &Directory, kind: Kind, id: u64) -> Result<Scan> {
    let path = dir.path_of(kind, id);
    match FramedFile::open(dir, &path, id) {
        Err(Error::Damage(_)) => {
            let mut scan = Scan::new(FramedFile::open_unchecked(dir, &path, id)?, FIRST_FRAME)?;
            scan.guess_salt()?;
            Ok(scan)
        }
        file => Scan::new(file?, FIRST_FRAME),
    }
}

fn read_records(scan: &mut Scan, catalog: &mut Catalog) -> Result<()> {
    while let Some(frame) = scan.next_unchecked()? {
        let next = catalog.runs.last().next_index();
        // An altered index must not void earlier entries. One that is too high is voided by the next entry.
        let is_plausible = |entry: &Entry| (next..next + (1 << 32)).contains(&entry.log_id.index);
        let record = match Record::decode(&scan.file, &frame) {
            Ok(record) if frame.header.matches(&frame.body) => record,
            Ok(Record::Entry(entry)) if frame.header.tag == tag::PROPOSAL && is_plausible(&entry) => {
                Record::Entry(entry)
            }
            _ => continue,
        };
        catalog.apply(&record, scan.file.id, frame.header.position..frame.header.end());
    }
    Ok(())
}

/// The records that voided them may be gone, but the manifest remembers.
fn drop_void_entries(Catalog { manifest, runs }: &mut Catalog) {
    for (first, run) in std::mem::take(&mut runs.0) {
        let void_from = manifest.segments.get(&run.segment).map_or(0, |segment| segment.void_from);
        let mut kept = Runs([(first, run)].into());
        kept.remove_from(void_from);
        runs.0.extend(kept.0);
    }
    runs.remove_below(manifest.floor);
}

fn read_blocks(mut scan: Scan) -> Result<Option<Remains>> {
    let mut blocks = Vec::new();
    while let Some(frame) = scan.next_unchecked()? {
        let blobs = decode_blobs(&frame.body).filter(|_| frame.header.tag == tag::BLOBS).unwrap_or_default();
        blocks.extend(bounds(blobs.iter().map(|(name, _)| *name)).map(|names| (names, frame.header)));
    }
    let names = bounds(blocks.iter().flat_map(|(names, _)| [*names.start(), *names.end()]));
    Ok(names.map(|names| Remains { file: scan.file, names, blocks }))
}

fn bounds(names: impl Iterator<Item = BlobRef> + Clone) -> Option<RangeInclusive<BlobRef>> {
    Some(names.clone().min()?..=names.max()?)
}
