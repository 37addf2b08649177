//! One behaviour each.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::RaftLogReader;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use raft_store::sim::SimDisk;
use raft_store::{BlobError, BlobRef, Error, Options, Store, TypeConfig};

use crate::common::*;

/// Appends one entry for each index, and returns their blobs.
pub async fn fill(store: &mut Store, indexes: std::ops::Range<u64>, lens: &[u32]) -> (Vec<BlobRef>, Vec<Bytes>) {
    let mut all = Vec::new();
    for (entry, blobs) in indexes.map(|index| entry(1, index, lens)) {
        append(store, [entry]).await.unwrap();
        all.extend(blobs);
    }
    all.into_iter().unzip()
}

fn read(store: &Store, names: &[BlobRef]) -> Vec<Bytes> {
    store.blobs().read(names).into_iter().map(Result::unwrap).collect()
}

#[tokio::test]
async fn an_append_is_readable_at_once_and_acknowledged_only_after_its_sync() {
    let disk = SimDisk::new(0);
    let mut store = Store::open("/data", Options { disk: Arc::new(disk.clone()), ..small() }).unwrap();
    disk.hold_syncs(true);
    let ((tell, mut told), (appended, _)) = (TypeConfig::oneshot(), entry(1, 0, &[50_000]));
    store.append([appended.clone()], IOFlushed::signal(tell)).await.unwrap();
    let early = tokio::time::timeout(Duration::from_millis(100), &mut told).await;
    let readable = entries(&mut store).await;
    disk.hold_syncs(false);
    assert!(early.is_err());
    assert_eq!(readable.unwrap(), [appended]);
    told.await.unwrap().unwrap();
}

#[tokio::test]
async fn appends_that_wait_together_share_one_sync() {
    let disk = SimDisk::new(0);
    let mut store = open_simulated(&disk).unwrap();
    fill(&mut store, 0..1, &[10]).await;
    let before = disk.changes();
    for index in 1..20 {
        store.append([entry(1, index, &[10]).0], IOFlushed::noop()).await.unwrap();
    }
    fill(&mut store, 20..21, &[10]).await;
    assert_eq!(disk.changes() - before, 3, "the records, their sync, and the note of how far it reached");
}

#[tokio::test]
async fn a_failed_sync_is_never_acknowledged_and_stops_the_store() {
    let disk = SimDisk::new(0);
    let mut store = open_simulated(&disk).unwrap();
    disk.fail_syncs();
    assert!(append(&mut store, [entry(1, 0, &[10]).0]).await.is_err());
    assert!(store.failed().await.to_string().ends_with("0000000001.segment: the sync failed"));
    assert!(store.append([entry(1, 1, &[10]).0], IOFlushed::noop()).await.is_err());
}

#[tokio::test]
async fn what_a_start_finds_after_a_failed_sync_outlasts_a_power_cut() {
    let (disk, doubtful) = (SimDisk::new(0), entry(1, 0, &[2000]).0);
    let mut store = open_simulated(&disk).unwrap();
    disk.fail_syncs();
    assert!(append(&mut store, [doubtful.clone()]).await.is_err());
    for restart in [SimDisk::kill, SimDisk::cut_power] {
        restart(&disk);
        store = open_simulated(&disk).unwrap();
        assert_eq!(entries(&mut store).await.unwrap(), std::slice::from_ref(&doubtful));
    }
}

#[tokio::test]
async fn a_commit_that_is_ahead_of_the_disk_counts_for_the_entries_of_its_leader() {
    for (committed_term, replayed) in [(1, 3), (2, 0)] {
        let disk = SimDisk::new(0);
        let mut store = open_simulated(&disk).unwrap();
        store.save_committed(Some(log_id(committed_term, 9))).await.unwrap();
        fill(&mut store, 0..3, &[10]).await;
        disk.kill();
        assert_eq!(open_simulated(&disk).unwrap().replay(0).count(), replayed);
    }
}

#[tokio::test]
async fn a_full_disk_costs_the_reserve_first_and_then_stops_the_store() {
    let disk = SimDisk::new(0);
    let mut store = open_simulated(&disk).unwrap();
    store.reserve(1 << 20).unwrap();
    disk.fill();
    fill(&mut store, 0..1, &[10]).await;
    disk.fill();
    assert!(append(&mut store, [entry(1, 1, &[10]).0]).await.is_err());
    assert!(matches!(store.failure(), Some(Error::Io { .. })));
}

#[tokio::test]
async fn a_blob_that_many_queues_share_does_not_hide_dead_ones() {
    let mut store = open_simulated(&SimDisk::new(0)).unwrap();
    let (entry, blobs) = entry(1, 0, &[1000, 5000]);
    append(&mut store, [entry]).await.unwrap();
    assert_eq!(store.dead_bytes(&[blobs[0].0; 10][..]), store.usage().stored_bytes - 1000);
}

#[tokio::test]
async fn a_segment_that_is_ended_early_can_be_collected() {
    let mut store = open_simulated(&SimDisk::new(0)).unwrap();
    fill(&mut store, 0..4, &[1000]).await;
    store.end_segment().unwrap();
    compact(&mut store, log_id(1, 3), &[]).await.unwrap();
    assert!(store.usage().stored_bytes < 1000);
}

#[test]
fn a_directory_serves_one_store_at_a_time_and_keeps_its_identity() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path(), small()).unwrap();
    assert_eq!(store.identity(), None);
    store.set_identity(b"node 2").unwrap();
    assert!(matches!(Store::open(dir.path(), small()), Err(Error::InUse(_))));
    store.close();
    assert_eq!(Store::open(dir.path(), small()).unwrap().identity().unwrap(), b"node 2");
}

#[tokio::test]
async fn a_limited_read_is_bounded_in_bytes_but_never_empty() {
    let dir = tempfile::tempdir().unwrap();
    for cache_bytes in [0, 64 << 20] {
        let options = Options { cache_bytes, ..Options::default() };
        let mut store = Store::open(dir.path().join(cache_bytes.to_string()), options).unwrap();
        fill(&mut store, 0..5, &[600 << 10]).await;
        fill(&mut store, 5..6, &[3 << 20]).await;
        for (start, count) in [(0, 3), (3, 2), (5, 1)] {
            assert_eq!(store.limited_get_log_entries(start, 6).await.unwrap().len(), count);
        }
    }
}

#[tokio::test]
async fn a_start_replays_what_was_known_to_be_committed() {
    let disk = SimDisk::new(0);
    let mut store = open_simulated(&disk).unwrap();
    fill(&mut store, 0..30, &[500]).await;
    store.save_committed(Some(log_id(1, 24))).await.unwrap();
    fill(&mut store, 30..31, &[500]).await;
    disk.kill();
    let replayed =
        open_simulated(&disk).unwrap().replay(3).map(|entry| entry.unwrap().log_id.index).collect::<Vec<_>>();
    assert_eq!(replayed, Vec::from_iter(3..25));
}

#[tokio::test]
async fn one_old_blob_pins_nothing_but_itself() {
    let disk = SimDisk::new(0);
    let mut store = open_simulated(&disk).unwrap();
    let (names, blobs) = fill(&mut store, 0..1, &[300, 300]).await;
    for round in 0..20 {
        fill(&mut store, round * 50 + 1..round * 50 + 51, &[1000]).await;
        compact(&mut store, log_id(1, round * 50 + 50), &names[1..]).await.unwrap();
        assert!(store.usage().stored_bytes < 2 * SEGMENT_BYTES, "{:?}", store.usage());
        assert!(disk.files().len() <= 8, "{:?}", disk.files());
    }
    assert_eq!(store.blobs().read(&names), [Err(BlobError::Gone), Ok(blobs[1].clone())]);
}

#[tokio::test]
async fn stragglers_from_many_rounds_share_packs() {
    let disk = SimDisk::new(0);
    let mut store = open_simulated(&disk).unwrap();
    let (mut names, mut blobs) = (Vec::new(), Vec::new());
    for round in 0..40 {
        let (new_names, new_blobs) = fill(&mut store, round * 20..round * 20 + 20, &[20, 1000]).await;
        names.push(new_names[0]);
        blobs.push(new_blobs[0].clone());
        compact(&mut store, log_id(1, round * 20 + 19), &names).await.unwrap();
    }
    assert!(disk.files().len() < 12, "{:?}", disk.files());
    assert_eq!(read(&store, &names), blobs);
}

#[tokio::test]
async fn a_transfer_resumes_where_it_broke_off_and_refuses_altered_chunks() {
    let [mut leader, follower] = [1, 2].map(|seed| open_simulated(&SimDisk::new(seed)).unwrap());
    let (names, blobs) = fill(&mut leader, 0..8, &[200 << 10]).await;
    save(&leader, log_id(1, 7), &names).unwrap();

    let (mut import, chunks) = (follower.import(), export(&leader, 0));
    chunks[..3].iter().for_each(|chunk| import.push(chunk).unwrap());
    let mut altered = chunks[3].to_vec();
    altered[5000] ^= 1;
    for wrong in [&altered.into(), &chunks[2], &chunks[4]] {
        assert!(matches!(import.push(wrong), Err(Error::BadStream(_))));
    }
    import.read_from(&export(&leader, import.chunks()).concat()[..]).unwrap();
    follower.install(&import.finish().unwrap()).unwrap();
    assert_eq!(read(&follower, &names), blobs);
}

#[tokio::test]
async fn an_export_outlives_collection_and_an_abandoned_import_leaves_nothing() {
    let (dir, disk) = (tempfile::tempdir().unwrap(), SimDisk::new(0));
    let (mut leader, follower) = (Store::open(dir.path(), small()).unwrap(), open_simulated(&disk).unwrap());
    let (names, _) = fill(&mut leader, 0..50, &[1000]).await;
    save(&leader, log_id(1, 49), &names).unwrap();
    let pinned = leader.pin().unwrap();
    for round in 1..4 {
        fill(&mut leader, round * 50..round * 50 + 50, &[1000]).await;
        compact(&mut leader, log_id(1, round * 50 + 49), &[]).await.unwrap();
    }
    assert_eq!(leader.blobs().read(&names[..1]), [Err(BlobError::Gone)]);

    let (before, mut import) = (disk.files(), follower.import());
    pinned.export(&names[..], 0).try_for_each(|chunk| import.push(&chunk?)).unwrap();
    assert!(import.is_complete() && disk.files() != before);
    drop(import);
    assert_eq!(disk.files(), before);
}
