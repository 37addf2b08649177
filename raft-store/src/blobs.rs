//! Reading blobs back, from the cache, a segment or a pack.

use std::sync::Arc;

use bytes::Bytes;

use crate::error::Damage;
use crate::frame::FramedFile;
use crate::layout::Layout;
use crate::pack::Pack;
use crate::record::PAYLOAD_OFFSET;
use crate::store::{Shared, Store};
use crate::types::{BlobRef, payload_of};

/// Copying this much that nobody wants is cheaper than another system call.
const GAP_BYTES_MAX: u64 = 4 << 10;
const COALESCED_BYTES_MAX: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BlobError {
    /// A snapshot did not list it as live, and it has been collected.
    #[error("the blob is no longer stored")]
    Gone,
    #[error(transparent)]
    Damage(#[from] Damage),
}

type Outcome = Result<Bytes, BlobError>;

pub(crate) fn is_intact(blob: &[u8]) -> bool {
    blob.split_first_chunk().is_some_and(|(crc, rest)| u32::from_le_bytes(*crc) == crc32fast::hash(rest))
}

enum Source {
    Segment { file: Arc<FramedFile>, start: u64, end: u64 },
    Block { pack: Arc<Pack>, block: usize },
}

/// One read of the disk, and the blobs it yields: each one's place in the request, and in a segment its position.
struct Fetch {
    source: Source,
    blobs: Vec<(usize, u64)>,
}

/// The reads that a request needs. Made under the layout's lock and carried out without it.
pub(crate) struct Plan(Vec<Fetch>);

impl Plan {
    /// Plans for `blobs[place]`, for each of `places`.
    pub fn new(layout: &Layout, blobs: &[BlobRef], places: &[usize]) -> Self {
        let mut plan = Self(Vec::new());
        for &place in places {
            let blob = blobs[place];
            if let Some(run) = layout.catalog.runs.find(blob.index) {
                let frame = run.span(blob.index..blob.index + 1);
                if frame.start + PAYLOAD_OFFSET + blob.end() <= frame.end {
                    let position = frame.start + PAYLOAD_OFFSET + u64::from(blob.offset);
                    plan.add_from_segment(&layout.segments[&run.segment], position, blob, place);
                }
            } else if let Some(pack) = layout.pack_with(blob.index)
                && let Some(block) = pack.block_for(blob)
            {
                plan.add_from_block(pack, block, place);
            }
        }
        plan
    }

    fn add_from_segment(&mut self, segment: &Arc<FramedFile>, position: u64, blob: BlobRef, place: usize) {
        let blob_end = position + u64::from(blob.len);
        match self.0.last_mut() {
            Some(Fetch { source: Source::Segment { file, start, end }, blobs })
                if Arc::ptr_eq(file, segment)
                    && (*start..=*end + GAP_BYTES_MAX).contains(&position)
                    && blob_end <= (*start + COALESCED_BYTES_MAX).max(*end) =>
            {
                *end = blob_end.max(*end);
                blobs.push((place, position));
            }
            _ => {
                let source = Source::Segment { file: segment.clone(), start: position, end: blob_end };
                self.0.push(Fetch { source, blobs: vec![(place, position)] });
            }
        }
    }

    fn add_from_block(&mut self, wanted_pack: &Arc<Pack>, wanted_block: usize, place: usize) {
        match self.0.last_mut() {
            Some(Fetch { source: Source::Block { pack, block }, blobs })
                if Arc::ptr_eq(pack, wanted_pack) && *block == wanted_block =>
            {
                blobs.push((place, 0));
            }
            _ => {
                let source = Source::Block { pack: wanted_pack.clone(), block: wanted_block };
                self.0.push(Fetch { source, blobs: vec![(place, 0)] });
            }
        }
    }

    /// Fills in the outcome of each blob that is stored.
    pub fn run(self, blobs: &[BlobRef], outcomes: &mut [Outcome]) {
        for fetch in self.0 {
            if let Err(damage) = fetch.run(blobs, outcomes) {
                fetch.blobs.iter().for_each(|&(place, _)| outcomes[place] = Err(damage.clone().into()));
            }
        }
    }
}

impl Fetch {
    fn run(&self, blobs: &[BlobRef], outcomes: &mut [Outcome]) -> Result<(), Damage> {
        let wanted: usize = self.blobs.iter().map(|&(place, _)| blobs[place].len as usize).sum();
        // A few small blobs must not keep a large buffer alive.
        let detach = |blob: Bytes, read: usize| if wanted * 2 < read { Bytes::copy_from_slice(&blob) } else { blob };
        match &self.source {
            Source::Segment { file, start, end } => {
                let bytes = file.read(*start, (end - start) as usize)?;
                for &(place, position) in &self.blobs {
                    let offset = (position - start) as usize;
                    let blob = bytes.slice(offset..offset + blobs[place].len as usize);
                    outcomes[place] = match is_intact(&blob) {
                        true => Ok(detach(blob, bytes.len())),
                        false => Err(file.damage(position, "a blob fails its checksum").into()),
                    };
                }
            }
            Source::Block { pack, block } => {
                let stored = pack.read_block(*block)?;
                let read = stored.iter().map(|(_, bytes)| bytes.len()).sum();
                for &(place, _) in &self.blobs {
                    if let Ok(found) = stored.binary_search_by_key(&blobs[place], |(name, _)| *name) {
                        outcomes[place] = Ok(detach(stored[found].1.clone(), read));
                    }
                }
            }
        }
        Ok(())
    }
}

/// Reads from the files of `layout` alone. The blobs should be sorted.
pub(crate) fn read_stored(layout: &Layout, blobs: &[BlobRef]) -> Vec<Outcome> {
    let mut outcomes = vec![Err(BlobError::Gone); blobs.len()];
    Plan::new(layout, blobs, &(0..blobs.len()).collect::<Vec<_>>()).run(blobs, &mut outcomes);
    outcomes
}

#[derive(Clone)]
pub struct BlobReader(Arc<Shared>);

impl Store {
    pub fn blobs(&self) -> BlobReader {
        BlobReader(self.shared.clone())
    }
}

impl BlobReader {
    /// The whole payload of entry `index`, if it is in memory. Does not block.
    pub fn cached(&self, index: u64) -> Option<Bytes> {
        self.0.tail.lock().get(index).and_then(payload_of).cloned()
    }

    /// Each blob's bytes, its checksum included, in the order asked. Blocks. Damage also stops the store.
    pub fn read(&self, blobs: &[BlobRef]) -> Vec<Result<Bytes, BlobError>> {
        let mut outcomes = vec![Err(BlobError::Gone); blobs.len()];
        let mut places: Vec<_> = (0..blobs.len()).collect();
        places.sort_unstable_by_key(|&place| blobs[place]);
        let mut on_disk = Vec::new();
        for of_entry in places.chunk_by(|&a, &b| blobs[a].index == blobs[b].index) {
            let Some(payload) = self.cached(blobs[of_entry[0]].index) else {
                on_disk.extend_from_slice(of_entry);
                continue;
            };
            for &place in of_entry.iter().filter(|&&place| blobs[place].end() <= payload.len() as u64) {
                outcomes[place] = Ok(payload.slice(blobs[place].offset as usize..blobs[place].end() as usize));
            }
        }
        if !on_disk.is_empty() {
            self.0.eviction.note_read();
        }
        let plan = Plan::new(&self.0.layout.read(), blobs, &on_disk);
        plan.run(blobs, &mut outcomes);
        if let Some(Err(BlobError::Damage(damage))) = outcomes.iter().find(|o| matches!(o, Err(BlobError::Damage(_)))) {
            self.0.fail(&damage.clone().into());
        }
        outcomes
    }
}
