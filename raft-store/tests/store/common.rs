//! Entries made of blobs, and stores to put them in.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::CommittedLeaderIdOf;
use openraft::{EntryPayload, RaftLogReader};
use raft_store::sim::SimDisk;
use raft_store::{BlobRef, Entry, LogId, Options, Proposal, Snapshot, SnapshotMeta, Store, TypeConfig};

pub const SEGMENT_BYTES: u64 = 8 << 10;

pub fn log_id(term: u64, index: u64) -> LogId {
    LogId::new(CommittedLeaderIdOf::<TypeConfig> { term, node_id: 1 }, index)
}

/// An entry whose payload is blobs of these lengths, each with contents of its own.
pub fn entry(term: u64, index: u64, lens: &[u32]) -> (Entry, Vec<(BlobRef, Bytes)>) {
    let (mut payload, mut blobs) = (Vec::new(), Vec::new());
    for &len in lens {
        let name = BlobRef { index, offset: payload.len() as u32, len };
        let mut content = format!("{term} {name:?}").into_bytes().repeat(len as usize / 32 + 1);
        content.truncate(len as usize - 4);
        let blob = [&crc32fast::hash(&content).to_le_bytes()[..], &content].concat();
        payload.extend_from_slice(&blob);
        blobs.push((name, blob.into()));
    }
    let proposal = Proposal { lease: term, sequence: index, time_ms: 7, payload: payload.into() };
    (Entry { log_id: log_id(term, index), payload: EntryPayload::Normal(proposal) }, blobs)
}

/// Small segments and next to no cache, so that short tests reach the disk and cross many files.
pub fn small() -> Options {
    Options { segment_bytes: SEGMENT_BYTES, cache_bytes: 2 << 10, spare_segments: 2, ..Options::default() }
}

pub fn open_simulated(disk: &SimDisk) -> raft_store::Result<Store> {
    Store::open("/data", Options { disk: Arc::new(disk.clone()), stepped: true, ..small() })
}

/// Appends, and waits for the sync.
pub async fn append(store: &mut Store, entries: impl IntoIterator<Item = Entry>) -> io::Result<()> {
    let (tell, told) = TypeConfig::oneshot();
    store.append(entries.into_iter().collect::<Vec<_>>(), IOFlushed::signal(tell)).await?;
    store.step();
    told.await.map_err(io::Error::other)?
}

pub async fn entries(store: &mut Store) -> io::Result<Vec<Entry>> {
    store.try_get_log_entries(..).await
}

/// Saves a snapshot whose state is the list of its live blobs.
pub fn save(store: &Store, last: LogId, live: &[BlobRef]) -> raft_store::Result<Snapshot> {
    let meta = SnapshotMeta { last_log_id: Some(last), ..SnapshotMeta::default() };
    store.save_snapshot(&meta, |out| out.write_all(&postcard::to_stdvec(live).unwrap()))
}

pub fn live_in(snapshot: &Snapshot) -> io::Result<Vec<BlobRef>> {
    let mut state = Vec::new();
    snapshot.state().read_to_end(&mut state)?;
    Ok(postcard::from_bytes(&state).unwrap())
}

pub async fn compact(store: &mut Store, last: LogId, live: &[BlobRef]) -> io::Result<()> {
    let snapshot = save(store, last, live)?;
    store.purge(last).await?;
    Ok(store.collect(&snapshot, live)?)
}

pub fn export(store: &Store, skip: u64) -> Vec<Bytes> {
    let pinned = store.pin().unwrap();
    let live = live_in(pinned.snapshot()).unwrap();
    pinned.export(&live[..], skip).map(Result::unwrap).collect()
}

pub fn install(store: &Store, chunks: &[Bytes]) -> raft_store::Result<()> {
    let mut import = store.import();
    chunks.iter().try_for_each(|chunk| import.push(chunk))?;
    store.install(&import.finish()?)
}
