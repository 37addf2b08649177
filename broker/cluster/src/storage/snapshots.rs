//! The state, to and from a snapshot of the store.

use std::io;

use raft_store::{Snapshot, SnapshotMeta, Store};
use warren_state::State;

/// Blocks.
pub(crate) fn save(store: &Store, meta: &SnapshotMeta, state: &State) -> io::Result<Snapshot> {
    Ok(store.save_snapshot(meta, |out| state.encode(out))?)
}

/// Blocks.
pub(crate) fn load(snapshot: &Snapshot) -> io::Result<State> {
    State::decode(snapshot.state())
}
