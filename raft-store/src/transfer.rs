//! A snapshot and its live blobs as a stream of chunks, for a peer or a backup.
//!
//! A chunk is a frame whose position is its number. The first holds the metadata, then come the state, the blobs in
//! order, and an end mark. The same snapshot always makes the same chunks, so a transfer resumes from a count.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use openraft::LogIdOptionExt;

use crate::blobs::is_intact;
use crate::collect::read_live;
use crate::error::{Damage, Error, Result};
use crate::frame::{self, HEADER_BYTES, Header, VERSION, tag};
use crate::layout::Layout;
use crate::live::{self, Live};
use crate::pack::{PackWriter, decode_blobs};
use crate::snapshot::{Snapshot, SnapshotWriter};
use crate::store::{Shared, Store};
use crate::types::{BlobRef, SnapshotMeta};

const CHUNK_BYTES: usize = 512 << 10;
const STREAM_SALT: u32 = u32::from_le_bytes(*b"SNAP");

fn chunk(number: u64, tag: u8, body: &[Bytes]) -> Bytes {
    let body: Vec<_> = body.iter().map(|part| &part[..]).collect();
    let header = Header::new(number, tag, &body).encode(STREAM_SALT);
    [&[&header[..]], &body[..]].concat().concat().into()
}

/// A snapshot whose blobs stay readable whatever is collected. The files it needs keep their space until it is dropped.
#[derive(Clone)]
pub struct Pinned {
    shared: Arc<Shared>,
    layout: Layout,
    snapshot: Snapshot,
}

impl Pinned {
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Each chunk but the first `skip`. This blocks, and so does the iterator.
    pub fn export<L: Live>(self, live: L, skip: u64) -> impl Iterator<Item = Result<Bytes>> {
        let head = Piece::Read(tag::VALUE, Ok(frame::encode(&(VERSION, self.snapshot.meta())).into()));
        let state = self.snapshot.state_frames().map(|state| Piece::Read(tag::STATE, state));
        let blobs = live::batches(live::sorted(live), CHUNK_BYTES).map(Piece::Blobs);
        let pieces = [head].into_iter().chain(state).chain(blobs).chain([Piece::Read(tag::END, Ok(Bytes::new()))]);
        (0..).zip(pieces).skip(skip as usize).map(move |(number, piece)| match piece {
            Piece::Read(tag, body) => Ok(chunk(number, tag, &[body?])),
            Piece::Blobs(names) => {
                let mut body = read_live(&self.shared, &self.layout, &names)?;
                body.insert(0, frame::encode(&names).into());
                Ok(chunk(number, tag::BLOBS, &body))
            }
        })
    }
}

/// Blobs are read only for chunks that are not skipped.
enum Piece {
    Read(u8, Result<Bytes, Damage>),
    Blobs(Vec<BlobRef>),
}

/// A snapshot on its way in. Dropping it, or its result before [`Store::install`], removes what has arrived.
pub struct Import {
    shared: Arc<Shared>,
    chunks: u64,
    state: Option<SnapshotWriter>,
    packs: PackWriter,
    last_blob: Option<BlobRef>,
    /// The first index after the snapshot.
    next_index: u64,
    is_complete: bool,
}

fn bad(reason: impl ToString) -> Error {
    Error::BadStream(reason.to_string())
}

impl Import {
    /// How many chunks have arrived, and so how many an export may skip.
    pub fn chunks(&self) -> u64 {
        self.chunks
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Takes the next chunk. Blocks. One that was altered or is out of turn changes nothing.
    pub fn push(&mut self, chunk: &Bytes) -> Result<()> {
        let header = self.header(chunk)?;
        let body = chunk.slice(HEADER_BYTES..);
        if !header.matches(&body) {
            return Err(bad(format!("chunk {} fails its checksum", self.chunks)));
        }
        match (header.tag, &mut self.state) {
            _ if self.is_complete => return Err(bad("it goes on after its end")),
            (tag::VALUE, None) => self.begin(&body)?,
            (tag::STATE, Some(state)) => state.push(&body)?,
            (tag::BLOBS, Some(_)) => self.push_blobs(&body)?,
            (tag::END, Some(_)) => self.is_complete = true,
            _ => return Err(bad(format!("chunk {} is out of place", self.chunks))),
        }
        self.chunks += 1;
        Ok(())
    }

    fn header(&self, chunk: &[u8]) -> Result<Header> {
        Header::decode(chunk, self.chunks, STREAM_SALT).ok_or_else(|| bad(format!("expected chunk {}", self.chunks)))
    }

    fn begin(&mut self, body: &[u8]) -> Result<()> {
        let (version, meta) = postcard::take_from_bytes::<u32>(body).map_err(bad)?;
        if version != VERSION {
            return Err(bad(format!("it has format version {version}, and this program reads version {VERSION}")));
        }
        let meta: SnapshotMeta = postcard::from_bytes(meta).map_err(bad)?;
        self.next_index = meta.last_log_id.next_index();
        self.state = Some(SnapshotWriter::new(&self.shared, meta)?);
        Ok(())
    }

    fn push_blobs(&mut self, body: &Bytes) -> Result<()> {
        for (name, bytes) in decode_blobs(body).ok_or_else(|| bad("a list of blobs makes no sense"))? {
            if self.last_blob >= Some(name) || name.index >= self.next_index || !is_intact(&bytes) {
                return Err(bad(format!("{name:?} is out of order or fails its checksum")));
            }
            self.last_blob = Some(name);
            self.packs.push(name, bytes)?;
        }
        Ok(())
    }

    /// Takes the chunks that follow one another in `input`, through the last. Blocks.
    pub fn read_from(&mut self, mut input: impl Read) -> Result<()> {
        let mut read = |chunk: &mut Vec<u8>, len: u64| match (&mut input).take(len).read_to_end(chunk) {
            Ok(read) if read as u64 == len => Ok(()),
            Ok(_) => Err(bad("it ends early")),
            Err(cause) => Err(bad(cause)),
        };
        while !self.is_complete {
            let mut chunk = Vec::new();
            read(&mut chunk, HEADER_BYTES as u64)?;
            let len = self.header(&chunk)?.len;
            read(&mut chunk, len.into())?;
            self.push(&chunk.into())?;
        }
        Ok(())
    }

    /// Syncs the files. The snapshot counts for nothing until [`Store::install`]. Blocks.
    pub fn finish(self) -> Result<Snapshot> {
        let mut state = self.state.filter(|_| self.is_complete).ok_or_else(|| bad("it ends early"))?;
        state.draft.merge(self.packs.finish()?);
        state.finish()
    }
}

impl Store {
    /// The current snapshot, ready for export.
    pub fn pin(&self) -> Option<Pinned> {
        let layout = self.shared.layout.read().clone();
        Some(Pinned { shared: self.shared.clone(), snapshot: layout.snapshot.clone()?.of(&self.shared), layout })
    }

    pub fn import(&self) -> Import {
        let (shared, packs) = (self.shared.clone(), PackWriter::new(&self.shared));
        Import { shared, chunks: 0, state: None, packs, last_blob: None, next_index: 0, is_complete: false }
    }
}
