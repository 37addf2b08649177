//! Salvage loses what was hit and little else, and never yields an altered blob.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use raft_store::sim::SimDisk;
use raft_store::{BlobRef, SnapshotMeta, Wreck};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::common::*;
use crate::damage::spoil;
use crate::stories::fill;

/// A store with live blobs in packs, in segments before the snapshot, and in the log from entry 80 to 119.
pub async fn stocked() -> (SimDisk, Vec<BlobRef>, Vec<Bytes>) {
    let disk = SimDisk::new(0);
    let mut store = open_simulated(&disk).unwrap();
    let (names, blobs) = fill(&mut store, 0..120, &[200, 200, 200]).await;
    let is_live = |(name, _): &(BlobRef, _)| name.index >= 40 || name.offset == 0;
    let (names, blobs): (Vec<_>, Vec<_>) = names.into_iter().zip(blobs).filter(is_live).unzip();
    compact(&mut store, log_id(1, 79), &names[..160]).await.unwrap();
    (disk, names, blobs)
}

/// Returns how many blobs were lost, having checked the others in a new store.
fn salvage(disk: &SimDisk, names: &[BlobRef], blobs: &[Bytes]) -> usize {
    let before = disk.changes();
    let wreck = Wreck::open(Arc::new(disk.clone()), Path::new("/data")).unwrap();
    let lost = wreck.lost(names);
    let kept = names.iter().copied().zip(blobs.iter().cloned().map(Ok)).filter(|(name, _)| !lost.contains(name));
    let (names, blobs): (Vec<_>, Vec<_>) = kept.unzip();

    let store = open_simulated(&SimDisk::new(1)).unwrap();
    let meta = SnapshotMeta { last_log_id: Some(log_id(1, 120)), ..SnapshotMeta::default() };
    store.install(&wreck.copy_to(&store, &meta, |_| Ok(()), &names[..]).unwrap()).unwrap();
    assert!(store.blobs().read(&names) == blobs);
    assert_eq!(disk.changes(), before);
    lost.len()
}

#[tokio::test]
async fn an_undamaged_store_is_salvaged_whole() {
    let (disk, names, blobs) = stocked().await;
    assert_eq!(salvage(&disk, &names, &blobs), 0);
    let wreck = Wreck::open(Arc::new(disk), Path::new("/data")).unwrap();
    assert_eq!(live_in(&wreck.snapshots().unwrap()[0]).unwrap(), names[..160]);
    assert_eq!(wreck.entries(80).filter(|found| found.is_intact).count(), 40);
    assert!(wreck.had_snapshot() && !wreck.is_cut_short());
}

#[tokio::test]
async fn a_ruined_file_header_costs_nothing() {
    let (disk, names, blobs) = stocked().await;
    disk.files().keys().for_each(|file| disk.corrupt(file, |bytes| bytes[..32].fill(0xff)));
    assert_eq!(salvage(&disk, &names, &blobs), 0);
}

#[tokio::test]
async fn damage_to_one_file_costs_at_most_that_file_and_a_flipped_bit_mostly_one_blob() {
    let (mut random, mut flips_that_cost_more) = (StdRng::seed_from_u64(0), 0);
    for round in 0..60 {
        let (disk, names, blobs) = stocked().await;
        let files = disk.files();
        let victim = files.keys().nth(round % files.len()).unwrap();
        let is_flip = round < 40;
        let at = random.random_range(0..files[victim].min(SEGMENT_BYTES as usize));
        disk.corrupt(victim, |bytes| if is_flip { bytes[at] ^= 4 } else { spoil(bytes, &mut random) });
        let lost = salvage(&disk, &names, &blobs);
        assert!(lost <= 42, "round {round}: {victim:?} cost {lost} blobs");
        flips_that_cost_more += usize::from(is_flip && lost > 1);
    }
    assert!(flips_that_cost_more <= 6, "{flips_that_cost_more}");
}
