//! The state, to and from a snapshot of the store.

use std::io::{self, BufWriter, Write};

use raft_store::{BlobRef, Live, Snapshot, SnapshotMeta, Store};
use warren_state::State;

use crate::bodies::blob_of;

/// Blocks.
pub(crate) fn save(store: &Store, meta: &SnapshotMeta, state: &State) -> io::Result<Snapshot> {
    Ok(store.save_snapshot(meta, |out| write(state, out))?)
}

pub(crate) fn write(state: &State, out: &mut dyn Write) -> io::Result<()> {
    // The state comes a few bytes at a time, and a buffer of a known type spares each of them a dynamic call.
    let mut out = BufWriter::with_capacity(64 << 10, out);
    state.encode(&mut out).and_then(|()| out.flush())
}

/// Blocks.
pub(crate) fn load(snapshot: &Snapshot) -> io::Result<State> {
    State::decode(io::BufReader::with_capacity(64 << 10, snapshot.state()))
}

/// The bodies that a state refers to.
pub(crate) struct BodiesOf(pub State);

impl BodiesOf {
    /// Blocks.
    pub fn load(snapshot: &Snapshot) -> io::Result<Self> {
        load(snapshot).map(Self)
    }
}

impl Live for BodiesOf {
    fn for_each(&self, visit: impl FnMut(BlobRef)) {
        self.0.live_messages().map(blob_of).for_each(visit);
    }
}
