//! Makes a data directory for a new cluster of one around a state that came from elsewhere.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use futures_util::FutureExt;
use openraft::impls::leader_id_adv::LeaderId;
use openraft::storage::RaftLogStorage;
use raft_store::{LogId, Member, Membership, Options, STORE_DIR, SnapshotMeta, Store, StoredMembership, Vote};

use crate::Config;
use crate::identity::Identity;

const WORK_DIR: &str = "unfinished";

/// The metadata of the new cluster's first snapshot.
pub(super) struct Founder {
    id: u64,
    seat: u64,
}

impl Founder {
    pub fn meta(&self, term: u64, index: u64) -> SnapshotMeta {
        let log_id = Some(LogId::new(LeaderId { term, node_id: self.id }, index));
        let nodes = BTreeMap::from([(self.id, Member { seat: self.seat, address: String::new() })]);
        let membership = Membership::new(vec![[self.id].into()], nodes).expect("the voter is among the nodes");
        SnapshotMeta { last_log_id: log_id, last_membership: StoredMembership::new(log_id, membership) }
    }
}

/// `fill` leaves the store with a snapshot under [`Founder::meta`]. The directory gets it whole or not at all. Blocks.
pub(super) fn refound<R>(
    config: &Config,
    fill: impl FnOnce(&Store, &Founder) -> anyhow::Result<R>,
) -> anyhow::Result<R> {
    let (disk, data_dir) = (&config.store.disk, &config.data_dir);
    let _lock = raft_store::lock(&**disk, data_dir)?;
    let names = disk.list(data_dir)?;
    ensure!(
        !names.iter().any(|name| name == STORE_DIR),
        "{} already holds a node's data; name an empty directory",
        data_dir.display()
    );
    let work_dir = data_dir.join(WORK_DIR);
    if names.iter().any(|name| name == WORK_DIR) {
        disk.remove_tree(&work_dir)?;
    }
    let build = || {
        let mut store = Store::open(&work_dir, Options { stepped: true, ..config.store.clone() })?;
        let founder = Founder { id: config.fresh_id(), seat: config.seat };
        let result = fill(&store, &founder)?;
        let last = store.snapshot().and_then(|snapshot| snapshot.meta().last_log_id).context("there is no snapshot")?;
        let vote = Vote { leader_id: last.leader_id, committed: false };
        let finish = async {
            store.purge(last).await?;
            store.save_vote(&vote).await
        };
        finish.now_or_never().expect("a stepped store never waits")?;
        Identity { seat: config.seat, id: founder.id, cluster: config.fresh_id(), ..Identity::default() }
            .save(&store)?;
        store.close();
        disk.rename(&work_dir.join(STORE_DIR), &data_dir.join(STORE_DIR))?;
        disk.sync_dir(data_dir)?;
        anyhow::Ok(result)
    };
    let result = build();
    disk.remove_tree(&work_dir).ok();
    result
}
