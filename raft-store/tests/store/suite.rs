//! openraft's own tests of a store, on the real file system.

use std::io;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::SnapshotOf;
use openraft::{EntryPayload, RaftSnapshotBuilder, StorageError};
use raft_store::{LogId, Options, SnapshotMeta, Store, StoredMembership, TypeConfig};
use tempfile::TempDir;

use crate::common::{export, install};

/// A snapshot travels as the store it is to be exported from.
type Snapshot = SnapshotOf<TypeConfig, Store>;

#[derive(Clone)]
struct Machine {
    store: Store,
    applied: SnapshotMeta,
}

impl RaftStateMachine<TypeConfig> for Machine {
    type SnapshotData = Store;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<TypeConfig>>> + Unpin + Send,
    {
        while let Some((entry, _)) = entries.try_next().await? {
            self.applied.last_log_id = Some(entry.log_id);
            if let EntryPayload::Membership(membership) = entry.payload {
                self.applied.last_membership = StoredMembership::new(Some(entry.log_id), membership);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, source: Store) -> io::Result<()> {
        self.applied = meta.clone();
        Ok(install(&self.store, &export(&source, 0))?)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.store.snapshot().map(|current| Snapshot { meta: current.meta().clone(), snapshot: self.store.clone() }))
    }
}

impl RaftSnapshotBuilder<TypeConfig> for Machine {
    type SnapshotData = Store;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let no_live_blobs = [0];
        self.store.save_snapshot(&self.applied, |out| out.write_all(&no_live_blobs))?;
        Ok(self.get_current_snapshot().await?.unwrap())
    }
}

impl StoreBuilder<TypeConfig, Store, Machine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, Store, Machine), StorageError<TypeConfig>> {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), self.0.clone()).unwrap();
        Ok((dir, store.clone(), Machine { store, applied: SnapshotMeta::default() }))
    }
}

struct Builder(Options);

#[tokio::test]
async fn passes_with_the_default_options() {
    Suite::test_all(Builder(Options::default())).await.unwrap();
}

#[tokio::test]
async fn passes_with_no_cache_and_tiny_segments() {
    Suite::test_all(Builder(Options { cache_bytes: 0, segment_bytes: 512, ..Options::default() })).await.unwrap();
}
