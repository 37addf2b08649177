//! Packs: files of live blobs without the entries they came in, sorted by name.
//!
//! Memory holds one name for each block, and a block lists its own blobs.

use std::sync::Arc;

use bytes::Bytes;

use crate::catalog::PackInfo;
use crate::directory::{Directory, Kind};
use crate::draft::Draft;
use crate::error::{Damage, Result};
use crate::frame::{self, Appender, FramedFile, tag};
use crate::store::Shared;
use crate::types::BlobRef;

/// Reading one blob reads its whole block, which has this size at most, or else holds just that blob.
const BLOCK_BYTES: usize = 64 << 10;

/// Splits the body of a frame of blobs, which is the list of their names and then their bytes.
pub(crate) fn decode_blobs(body: &Bytes) -> Option<Vec<(BlobRef, Bytes)>> {
    let (names, data) = postcard::take_from_bytes::<Vec<BlobRef>>(body).ok()?;
    let mut data = body.slice_ref(data);
    let take = |name: BlobRef| (name.len as usize <= data.len()).then(|| (name, data.split_to(name.len as usize)));
    names.into_iter().map(take).collect()
}

pub(crate) struct Pack {
    pub info: PackInfo,
    pub file: FramedFile,
    /// The first blob of each block, and where the block starts.
    blocks: Vec<(BlobRef, u64)>,
}

impl Pack {
    pub fn open(dir: &Directory, info: &PackInfo) -> Result<Self> {
        let file = FramedFile::open(dir, &dir.path_of(Kind::Pack, info.id), info.id)?;
        file.expect_size(info.size)?;
        Ok(Self { info: info.clone(), blocks: file.read_value(info.contents)?, file })
    }

    /// The only block that `blob` can be in.
    pub fn block_for(&self, blob: BlobRef) -> Option<usize> {
        self.blocks.partition_point(|(first, _)| *first <= blob).checked_sub(1)
    }

    pub fn read_block(&self, block: usize) -> Result<Vec<(BlobRef, Bytes)>, Damage> {
        let start = self.blocks[block].1;
        let end = self.blocks.get(block + 1).map_or(self.info.contents, |next| next.1);
        let frame = self.file.parse(&self.file.read(start, (end - start) as usize)?, start)?;
        decode_blobs(&frame.body).ok_or_else(|| self.file.damage(start, "a block's list of blobs makes no sense"))
    }
}

/// Writes blobs, which must come in order, into as many packs as they need.
pub(crate) struct PackWriter {
    draft: Draft,
    out: Option<Appender>,
    blocks: Vec<(BlobRef, u64)>,
    block: Vec<(BlobRef, Bytes)>,
    block_bytes: usize,
    last_index: u64,
}

impl PackWriter {
    pub fn new(shared: &Arc<Shared>) -> Self {
        let draft = Draft::new(shared);
        Self { draft, out: None, blocks: Vec::new(), block: Vec::new(), block_bytes: 0, last_index: 0 }
    }

    pub fn push(&mut self, name: BlobRef, bytes: Bytes) -> Result<()> {
        let is_full = self.out.as_ref().is_some_and(|out| out.end >= self.draft.shared.options.segment_bytes);
        if is_full && name.index != self.last_index {
            self.end_pack()?;
        } else if self.block_bytes + bytes.len() > BLOCK_BYTES.min(self.draft.shared.options.segment_bytes as usize) {
            self.end_block()?;
        }
        self.last_index = name.index;
        self.block_bytes += bytes.len();
        self.block.push((name, bytes));
        Ok(())
    }

    fn end_block(&mut self) -> Result<()> {
        let Some(&(first, _)) = self.block.first() else { return Ok(()) };
        let out = match &mut self.out {
            Some(out) => out,
            none => none.insert(self.draft.create(Kind::Pack)?),
        };
        self.blocks.push((first, out.end));
        let names = frame::encode(&self.block.iter().map(|(name, _)| *name).collect::<Vec<_>>());
        let body: Vec<_> = [&names[..]].into_iter().chain(self.block.iter().map(|(_, bytes)| &bytes[..])).collect();
        self.draft.shared.guard(out.append(tag::BLOBS, &body))?;
        self.block.clear();
        self.block_bytes = 0;
        Ok(())
    }

    /// Makes the next blob start a new pack.
    pub fn end_pack(&mut self) -> Result<()> {
        self.end_block()?;
        let Some(mut out) = self.out.take() else { return Ok(()) };
        let (blocks, contents) = (std::mem::take(&mut self.blocks), out.end);
        self.draft.shared.guard(out.append(tag::END, &[&frame::encode(&blocks)]))?;
        let indexes = blocks[0].0.index..self.last_index + 1;
        let info = PackInfo { id: out.file.id, indexes, contents, size: out.end };
        self.draft.packs.push(Arc::new(Pack { info, file: out.file, blocks }));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Draft> {
        self.end_pack()?;
        Ok(self.draft)
    }
}
