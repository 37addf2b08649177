//! What a node does about a store that it cannot use: it sets it aside and starts empty, if the others can spare it.

use std::collections::BTreeSet;
use std::io::{self, IoSlice};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use raft_store::{Damage, STORE_DIR};
use tokio::time::sleep;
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

#[derive(Debug, thiserror::Error)]
pub(crate) enum Trouble {
    #[error(transparent)]
    Damage(Damage),
    #[error("the disk has no room for the leader's snapshot beside this node's outdated data")]
    Crowded,
}

/// Returns the addresses to join, once the store is out of the way.
pub(crate) async fn repair(config: &Arc<Config>, trouble: Trouble) -> anyhow::Result<BTreeSet<String>> {
    let owned = config.clone();
    let peers = config.blocking(move || Peers::read(&owned)).await;
    let peers = peers.unwrap_or_else(|| Peers { cluster: 0, addresses: config.seeds().cloned().collect() });
    ensure!(
        peers.addresses.len() >= 2,
        "{trouble}. No majority of other nodes exists to repair it from, and nothing was deleted; `warren salvage \
         --data-dir {} --to NEW_DIR` copies what is intact",
        config.data_dir.display()
    );
    tracing::error!("{trouble}; this node will be repaired as soon as the others have a majority without it");
    let asking = || join_all(peers.addresses.iter().map(|address| ask(config, peers.cluster, address)));
    while !asking().await.iter().any(Result::is_ok) {
        sleep(config.timing.report()).await;
    }
    let owned = config.clone();
    let aside = config.blocking(move || discard_damaged(&owned).and_then(|()| set_aside(&owned, DAMAGED))).await?;
    if let Trouble::Damage(_) = trouble {
        tracing::warn!("refilling from the other nodes; the damaged data in {} can be deleted", aside.display());
    } else {
        let owned = config.clone();
        config.blocking(move || discard_damaged(&owned)).await?;
        tracing::warn!("refilling from the other nodes; the outdated data has been deleted");
    }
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

/// Blocks.
pub(crate) fn discard_damaged(config: &Config) -> anyhow::Result<()> {
    let disk = &config.store.disk;
    for name in disk.list(&config.data_dir)?.iter().filter(|name| name.starts_with(&format!("{DAMAGED}-"))) {
        let path = config.data_dir.join(name);
        disk.remove_tree(&path).with_context(|| format!("cannot delete {}", path.display()))?;
    }
    Ok(())
}
