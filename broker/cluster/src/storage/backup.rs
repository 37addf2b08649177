//! A backup is a snapshot with its bodies, as it would be sent to a peer.

use std::io::{self, Read};

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use warren_state::State;

use super::refound::refound;
use super::snapshots::{self, BodiesOf};
use super::transfer;
use crate::{Config, Node, Unavailable};

const FIRST_LINE: &[u8] = b"warren backup\n";

impl Node {
    /// All that was confirmed before the call, as of one log index.
    pub async fn backup(&self) -> Result<BoxStream<'static, io::Result<Bytes>>, Unavailable> {
        self.read_barrier().await?;
        let replica = self.replica()?;
        replica.ended.run_until_cancelled(replica.take_snapshot()).await.ok_or(Unavailable::Stopping)?;
        let pinned = replica.store.pin().ok_or(Unavailable::Stopping)?;
        let config = self.shared.config.clone();
        let export = move || BodiesOf::load(pinned.snapshot()).map(|bodies| pinned.export(bodies, 0));
        let chunks = config.blocking(export).await.map_err(|_| Unavailable::Stopping)?;
        let chunks = transfer::read_ahead(config, chunks);
        Ok(stream::iter([Ok(Bytes::from_static(FIRST_LINE))]).chain(chunks).boxed())
    }
}

/// Fills an empty data directory for a new cluster of one, and returns what that holds. Blocks.
pub fn restore(config: &Config, mut backup: impl Read) -> anyhow::Result<State> {
    let mut first_line = Vec::new();
    backup.by_ref().take(FIRST_LINE.len() as u64).read_to_end(&mut first_line)?;
    ensure!(first_line == FIRST_LINE, "this is not a file that `warren backup` wrote");
    refound(config, |store, founder| {
        let mut import = store.import();
        import.read_from(backup)?;
        let snapshot = import.finish()?;
        let mut state = snapshots::load(&snapshot)?;
        store.install(&snapshot)?;
        state.end_all_leases();
        let last = snapshot.meta().last_log_id.context("the backup is empty")?;
        snapshots::save(store, &founder.meta(last.leader_id.term + 1, last.index + 1), &state)?;
        Ok(state)
    })
}
