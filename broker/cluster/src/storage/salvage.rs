//! Copies what is intact in a stopped node's directory into a new cluster of one.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::ensure;
use openraft::LogIdOptionExt;
use raft_store::{STORE_DIR, Wreck};
use warren_state::{Entry, LeaseId, Salvage, State, Time};

use super::refound::refound;
use super::snapshots::{self, BodiesOf};
use crate::Config;
use crate::bodies::blob_of;

/// What was found.
#[derive(Debug, Default)]
pub struct Salvaged {
    pub state: State,
    pub is_snapshot_lost: bool,
    /// Damaged or missing.
    pub damaged_entries: u64,
    /// The end of the log is missing.
    pub is_cut_short: bool,
    pub damaged_bodies: usize,
    /// Messages whose queue cannot be told.
    pub sheltered: usize,
}

/// Changes nothing in `from`. Blocks.
pub fn salvage(from: &Path, to: &Config) -> anyhow::Result<Salvaged> {
    let disk = to.store.disk.clone();
    let has_store = disk.list(from).is_ok_and(|names| names.iter().any(|name| name == STORE_DIR));
    ensure!(has_store, "{} is not a node's data directory", from.display());
    let is_same = from.canonicalize().is_ok_and(|from| to.data_dir.canonicalize().is_ok_and(|to| from == to));
    ensure!(!is_same, "the copy must go to another directory");
    let wreck = Wreck::open(disk, from)?;
    refound(to, |store, founder| {
        let (found, next_index) = replay(&wreck, to)?;
        let (meta, bodies) = (founder.meta(1, next_index), BodiesOf(found.state.clone()));
        store.install(&wreck.copy_to(store, &meta, |out| snapshots::write(&found.state, out), bodies)?)?;
        Ok(found)
    })
}

/// Also returns an index above all that the state refers to.
fn replay(wreck: &Wreck, config: &Config) -> anyhow::Result<(Salvaged, u64)> {
    let mut found = Salvaged { is_cut_short: wreck.is_cut_short(), ..Salvaged::default() };
    let mut intact = wreck.snapshots()?.into_iter().filter_map(|it| Some((snapshots::load(&it).ok()?, it)));
    let (state, mut next_index) = match intact.next() {
        Some((state, snapshot)) => (state, snapshot.meta().last_log_id.next_index()),
        None => (State::default(), 0),
    };
    let is_log_whole = wreck.entries(0).next().is_some_and(|first| first.index == 0);
    found.is_snapshot_lost = next_index == 0 && wreck.had_snapshot() && !is_log_whole;
    let mut salvage = Salvage::new(state);
    let mut highest = 0;
    if found.is_snapshot_lost {
        salvage.note_loss();
        for (name, stored) in wreck.packed_blobs() {
            salvage.note_stray(name.index, name.offset, &stored);
            highest = highest.max(name.index);
        }
    }
    for (count, entry) in wreck.entries(next_index).enumerate() {
        let missing = if found.is_snapshot_lost && count == 0 { 0 } else { entry.index - next_index };
        if missing > 0 {
            salvage.note_loss();
        }
        found.damaged_entries += missing + u64::from(!entry.is_intact);
        let (index, batch) = (entry.index, &entry.proposal);
        let (lease, time) = (LeaseId(batch.lease), Time(batch.time_ms));
        salvage
            .apply(Entry { index, lease, sequence: batch.sequence, time, commands: &batch.payload }, entry.is_intact);
        next_index = index + 1;
    }
    (found.state, found.sheltered) = salvage.finish(config.bootstrap.clone());
    let lost: BTreeSet<_> = wreck.lost(BodiesOf(found.state.clone())).into_iter().collect();
    found.damaged_bodies = lost.len();
    found.state.forget_messages(|message| lost.contains(&blob_of(message)));
    Ok((found, next_index.max(highest + 1)))
}
