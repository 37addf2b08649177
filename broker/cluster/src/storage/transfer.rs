//! Sending a snapshot and its bodies to a member that needs what the log no longer has, and receiving one.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use raft_store::{Import, Live, Store};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use warren_proto::request::Kind;
use warren_proto::{Request, SnapshotStart, reply};

use super::room;
use super::snapshots::BodiesOf;
use crate::net::peer::Peer;
use crate::net::{vote_from_wire, vote_to_wire};
use crate::replica::Replica;
use crate::types::{Snapshot, Vote};
use crate::{Config, Lane, PeerError, Requests};

/// How long both ends keep what they need to resume a transfer that broke off.
const RESUME_TIME: Duration = Duration::from_secs(30);
const UNREAD_TIME_MAX: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct Transfers {
    last_sent: Mutex<Option<Instant>>,
    incoming: tokio::sync::Mutex<Option<Incoming>>,
    /// The index below which the log should have been purged and has not, or zero.
    pub overdue_purge: watch::Sender<u64>,
    /// Is cancelled when a snapshot would fit on this node's disk only in place of the data that is there.
    pub crowded: CancellationToken,
}

struct Incoming {
    fingerprint: u64,
    import: Import,
    last_chunk: Instant,
}

impl Incoming {
    /// Removing its files can take seconds.
    async fn discard(self, config: &Config) {
        config.blocking(move || drop(self)).await;
    }
}

impl Transfers {
    pub fn is_sending(&self) -> bool {
        self.last_sent.lock().is_some_and(|at| at.elapsed() < RESUME_TIME)
    }

    pub async fn drop_abandoned(&self, config: &Config) {
        let Ok(mut slot) = self.incoming.try_lock() else { return };
        if let Some(abandoned) = slot.take_if(|incoming| incoming.last_chunk.elapsed() > RESUME_TIME) {
            abandoned.discard(config).await;
        }
    }

    /// How many chunks of that snapshot are here.
    pub async fn progress(&self, fingerprint: u64) -> u64 {
        let incoming = self.incoming.lock().await;
        incoming.as_ref().filter(|it| it.fingerprint == fingerprint).map_or(0, |it| it.import.chunks())
    }
}

/// Reads an export just ahead of the caller. One that stops taking the chunks loses the rest, since the files would
/// keep their space for as long as it waits.
pub(super) fn read_ahead(
    config: Arc<Config>,
    mut chunks: impl Iterator<Item = raft_store::Result<Bytes>> + Send + 'static,
) -> BoxStream<'static, io::Result<Bytes>> {
    let (sender, mut receiver) = mpsc::channel(1);
    let reader = tokio::spawn(async move {
        while let Some((chunk, rest)) = config.blocking(move || Some((chunks.next()?, chunks))).await {
            if sender.send_timeout(chunk.map_err(io::Error::from), UNREAD_TIME_MAX).await.is_err() {
                // Closing files that have been unlinked frees their space, which can take seconds.
                config.blocking(move || drop(rest)).await;
                return None;
            }
            chunks = rest;
        }
        Some(())
    });
    let cut_short = stream::once(reader).filter_map(|outcome| {
        ready(outcome.ok().flatten().is_none().then(|| Err(io::Error::other("the receiver stopped reading"))))
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).chain(cut_short).boxed()
}

/// Returns the peer's vote once it has installed the snapshot.
pub(crate) async fn send(
    config: Arc<Config>,
    store: &Store,
    transfers: Arc<Transfers>,
    peer: &Peer,
    vote: Vote,
    fingerprint: u64,
) -> Result<Vote, PeerError> {
    let pinned = store.pin().filter(|pinned| pinned.snapshot().fingerprint() == fingerprint);
    let pinned = pinned.ok_or_else(|| PeerError::Unreachable("there is a newer snapshot".into()))?;
    let reply::Kind::Index(skip) = peer.call(Kind::SnapshotProgress(fingerprint)).await? else {
        return Err(PeerError::malformed());
    };
    let export = move || BodiesOf::load(pinned.snapshot()).map(|bodies| (bodies.bytes(), pinned.export(bodies, skip)));
    let (bodies_bytes, chunks) =
        config.blocking(export).await.map_err(|error| PeerError::Unreachable(error.to_string()))?;
    let (bytes, sending) = (bodies_bytes + store.usage().snapshot_bytes, transfers.clone());
    let chunks = read_ahead(config, chunks).scan((), move |(), chunk| {
        *sending.last_sent.lock() = Some(Instant::now());
        ready(chunk.ok().map(Kind::Chunk))
    });
    let start = Kind::SnapshotStart(SnapshotStart { vote: Some(vote_to_wire(&vote)), fingerprint, skip, bytes });
    let mut replies = peer.converse(Lane::Snapshot, stream::iter([start]).chain(chunks).map(Request::from)).await?;
    match replies.next().await.ok_or_else(PeerError::stopped)??.kind {
        Some(reply::Kind::Installed(vote)) => {
            *transfers.last_sent.lock() = None;
            Ok(vote_from_wire(vote))
        }
        _ => Err(PeerError::malformed()),
    }
}

pub(crate) async fn receive(
    replica: &Replica,
    start: SnapshotStart,
    mut chunks: Requests,
) -> Result<reply::Kind, PeerError> {
    let SnapshotStart { vote: Some(vote), fingerprint, skip, bytes } = start else {
        return Err(PeerError::malformed());
    };
    let failed = |error: raft_store::Error| PeerError::Unreachable(error.to_string());
    let mut slot = replica.transfers.incoming.lock().await;
    if let Some(other) = slot.take_if(|it| (it.fingerprint, it.import.chunks()) != (fingerprint, skip)) {
        other.discard(&replica.shared.config).await;
    }
    if slot.is_none() {
        room::ensure(replica, bytes).await?;
    }
    let mut import = slot.take().map_or_else(|| replica.store.import(), |incoming| incoming.import);
    while !import.is_complete() {
        *slot = Some(Incoming { fingerprint, import, last_chunk: Instant::now() });
        let Some(Kind::Chunk(chunk)) = chunks.next().await.and_then(|request| request.kind) else {
            return Err(PeerError::stopped());
        };
        let mut taken = slot.take().expect("the lock is held").import;
        import = replica.on_store(move |_| taken.push(&chunk).map(|()| taken)).await.map_err(failed)?;
    }
    let snapshot = replica.on_store(|_| import.finish()).await.map_err(failed)?;
    let snapshot = Snapshot { meta: snapshot.meta().clone(), snapshot };
    let response = replica.raft.install_full_snapshot(vote_from_wire(vote), snapshot).await;
    let vote = response.map_err(|_| PeerError::stopped())?.vote;
    tracing::info!("received a snapshot from the leader");
    Ok(reply::Kind::Installed(vote_to_wire(&vote)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_reader_that_stalls_pins_nothing_and_is_told_that_the_rest_is_missing() {
        for (pause, outcomes) in [(UNREAD_TIME_MAX / 2, &[true; 3][..]), (UNREAD_TIME_MAX * 2, &[true, false])] {
            let files = Arc::new(());
            let pins = [(); 3].map(|()| files.clone());
            let chunks = read_ahead(Config::single("unused").into(), pins.into_iter().map(|_| Ok(Bytes::new())));
            tokio::time::sleep(pause).await;
            assert_eq!(Arc::strong_count(&files) > 1, pause < UNREAD_TIME_MAX);
            assert_eq!(chunks.map(|chunk| chunk.is_ok()).collect::<Vec<_>>().await, outcomes);
        }
    }
}
