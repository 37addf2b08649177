//! What a node does about a store that it cannot use: it sets it aside and starts empty, if the others can spare it.

use std::collections::BTreeSet;
use std::io::{self, IoSlice};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use raft_store::{Damage, STORE_DIR};
use tokio::time::{sleep, timeout};
use warren_proto::request::Kind;

use crate::life::Ending;
use crate::net::peer::Dialer;
use crate::replica::Replica;
use crate::{Config, PeerError};

const PEERS_FILE: &str = "peers";
const DAMAGED: &str = "damaged";

/// Kept outside the store, to be readable when that is not.
#[derive(Clone, Default, PartialEq, Eq)]
struct Peers {
    /// Zero if unknown.
    cluster: u64,
    addresses: BTreeSet<String>,
}

impl Peers {
    async fn recall(config: &Arc<Config>) -> Self {
        let owned = config.clone();
        let peers = config.blocking(move || Self::read(&owned)).await;
        peers.unwrap_or_else(|| Self { cluster: 0, addresses: config.seeds().cloned().collect() })
    }

    async fn until_they_can_spare(&self, config: &Arc<Config>) {
        let asking = || join_all(self.addresses.iter().map(|address| ask(config, self.cluster, address)));
        while !asking().await.iter().any(Result::is_ok) {
            sleep(config.timing.report()).await;
        }
    }

    fn read(config: &Config) -> Option<Self> {
        let file = config.store.disk.open(&config.data_dir.join(PEERS_FILE)).ok()?;
        let text = String::from_utf8(file.read_exact_at(file.size().ok()? as usize, 0).ok()?).ok()?;
        let (checksum, content) = text.split_once('\n')?;
        let mut lines = content.lines().filter(|_| checksum.parse() == Ok(crc32fast::hash(content.as_bytes())));
        Some(Self { cluster: lines.next()?.parse().ok()?, addresses: lines.map(String::from).collect() })
    }

    fn write(&self, config: &Config) -> io::Result<()> {
        let content = self.addresses.iter().fold(format!("{}\n", self.cluster), |text, line| text + line + "\n");
        let text = format!("{}\n{content}", crc32fast::hash(content.as_bytes()));
        let (disk, path) = (&config.store.disk, config.data_dir.join(PEERS_FILE));
        let file = disk.create(&path.with_extension("new"))?;
        file.write_all_at(&mut [IoSlice::new(text.as_bytes())], 0)?;
        file.sync()?;
        disk.rename(&path.with_extension("new"), &path)?;
        disk.sync_dir(&config.data_dir)
    }
}

pub(crate) async fn remember_peers(replica: Arc<Replica>) -> Ending {
    let (config, mut written) = (&replica.shared.config, Peers::default());
    loop {
        let peers = Peers { cluster: replica.dialer.cluster, addresses: replica.other_addresses() };
        if peers != written && replica.membership().log_id().is_some() {
            let owned = config.clone();
            written = config.blocking(move || peers.write(&owned).map(|()| peers)).await.unwrap_or_default();
        }
        sleep(replica.timing.report()).await;
    }
}

/// Returns the addresses to join, once the damaged store is out of the way.
pub(crate) async fn repair(config: &Arc<Config>, damage: Damage) -> anyhow::Result<BTreeSet<String>> {
    let peers = Peers::recall(config).await;
    ensure!(
        peers.addresses.len() >= 2,
        "{damage}. No majority of other nodes exists to repair it from, and nothing was deleted; `warren salvage \
         --data-dir {} --to NEW_DIR` copies what is intact",
        config.data_dir.display()
    );
    tracing::error!("{damage}; this node will be repaired as soon as the others have a majority without it");
    peers.until_they_can_spare(config).await;
    let owned = config.clone();
    let aside = config.blocking(move || discard_damaged(&owned).and_then(|()| set_aside(&owned, DAMAGED))).await?;
    tracing::warn!("refilling from the other nodes; the damaged data in {} can be deleted", aside.display());
    Ok(peers.addresses)
}

/// Deletes a store that is in the way of the leader's snapshot, and returns the addresses to join. If the others
/// need this node, the store stays, so that the next life can go on as soon as somebody frees space.
pub(crate) async fn make_room(config: &Arc<Config>) -> anyhow::Result<BTreeSet<String>> {
    let peers = Peers::recall(config).await;
    if timeout(config.timing.patience(), peers.until_they_can_spare(config)).await.is_err() {
        tracing::error!("this node cannot catch up: its disk has no room for the cluster's data beside its own");
        return Ok(BTreeSet::new());
    }
    let owned = config.clone();
    config.blocking(move || set_aside(&owned, DAMAGED).and_then(|_| discard_damaged(&owned))).await?;
    tracing::warn!("refilling from the other nodes; to make room, the outdated data has been deleted");
    Ok(peers.addresses)
}

async fn ask(config: &Arc<Config>, cluster: u64, address: &str) -> Result<(), PeerError> {
    let mut dialer = Dialer { config: config.clone(), cluster };
    if cluster == 0 {
        dialer.cluster = dialer.anyone_at(address).probe().await?.cluster;
    }
    dialer.anyone_at(address).call(Kind::CanSpare(config.seat)).await.map(drop)
}

/// Moves the closed store out of the way, so that the next life starts empty. Returns where it is now. Blocks.
pub(crate) fn set_aside(config: &Config, why: &str) -> anyhow::Result<PathBuf> {
    let (disk, from) = (&config.store.disk, config.data_dir.join(STORE_DIR));
    let to = config.data_dir.join(format!("{why}-{}", config.host.wall_ms()));
    let moved = disk.rename(&from, &to).and_then(|()| disk.sync_dir(&config.data_dir));
    moved.with_context(|| format!("cannot move {} to {}", from.display(), to.display()))?;
    Ok(to)
}

/// For a disk that is short of space. A failure only leaves it as short as it was.
pub(super) async fn try_to_discard_damaged(config: &Arc<Config>) {
    let owned = config.clone();
    config.blocking(move || discard_damaged(&owned)).await.ok();
}

/// Blocks.
fn discard_damaged(config: &Config) -> anyhow::Result<()> {
    let disk = &config.store.disk;
    for name in disk.list(&config.data_dir)?.iter().filter(|name| name.starts_with(&format!("{DAMAGED}-"))) {
        let path = config.data_dir.join(name);
        disk.remove_tree(&path).with_context(|| format!("cannot delete {}", path.display()))?;
    }
    Ok(())
}
