//! What a data directory says of its node.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use raft_store::{Member, Store};
use serde::{Deserialize, Serialize};

use crate::Config;

/// Whose a data directory is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub seat: u64,
    /// The Raft id, which is drawn anew for each empty directory.
    pub id: u64,
    /// Zero until the node belongs to a cluster.
    pub cluster: u64,
    /// The first voters, on the node that founded the cluster, so that it can finish doing so after a crash.
    pub founders: BTreeMap<u64, Member>,
    /// Where the cluster was found, for a node that has yet to learn the membership.
    pub contacts: BTreeSet<String>,
    /// See [`crate::clock`].
    pub clock_skew_ms: i64,
}

impl Identity {
    pub fn load(store: &Store) -> anyhow::Result<Option<Self>> {
        store.identity().map(|bytes| postcard::from_bytes(&bytes).context("the identity cannot be read")).transpose()
    }

    /// Blocks.
    pub fn save(&self, store: &Store) -> anyhow::Result<()> {
        Ok(store.set_identity(&postcard::to_stdvec(self)?)?)
    }

    pub async fn saved(self, config: &Config, store: &Store) -> anyhow::Result<Self> {
        let store = store.clone();
        config.blocking(move || self.save(&store).map(|()| self)).await
    }
}
