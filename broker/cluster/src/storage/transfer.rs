//! Sending a snapshot and its bodies to a member that needs what the log no longer has, and receiving one.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use raft_store::{Import, Pinned, Store};
use tokio::time::Instant;
use warren_proto::request::Kind;
use warren_proto::{Request, SnapshotStart, reply};

use super::snapshots::{self, BodiesOf};
use crate::net::peer::Peer;
use crate::net::{vote_from_wire, vote_to_wire};
use crate::replica::Replica;
use crate::types::{Snapshot, Vote};
use crate::{Config, Lane, PeerError, Requests};

/// How long both ends keep what they need to resume a transfer that broke off.
const RESUME_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Transfers {
    last_sent: Mutex<Option<Instant>>,
    incoming: tokio::sync::Mutex<Option<Incoming>>,
}

struct Incoming {
    fingerprint: u64,
    import: Import,
    last_chunk: Instant,
}

impl Transfers {
    pub fn is_sending(&self) -> bool {
        self.last_sent.lock().is_some_and(|at| at.elapsed() < RESUME_TIME)
    }

    pub fn drop_abandoned(&self) {
        if let Ok(mut incoming) = self.incoming.try_lock() {
            incoming.take_if(|incoming| incoming.last_chunk.elapsed() > RESUME_TIME);
        }
    }

    /// How many chunks of that snapshot are here.
    pub async fn progress(&self, fingerprint: u64) -> u64 {
        let incoming = self.incoming.lock().await;
        incoming.as_ref().filter(|it| it.fingerprint == fingerprint).map_or(0, |it| it.import.chunks())
    }
}

/// Each chunk but the first `skip`, read as it is asked for.
pub(crate) async fn export(
    config: Arc<Config>,
    pinned: Pinned,
    skip: u64,
) -> std::io::Result<BoxStream<'static, raft_store::Result<Bytes>>> {
    let start = move || snapshots::load(pinned.snapshot()).map(|state| pinned.export(BodiesOf(state), skip));
    let chunks = config.blocking(start).await?;
    let next = move |mut chunks| {
        let config = config.clone();
        async move { config.blocking(move || Some((Iterator::next(&mut chunks)?, chunks))).await }
    };
    Ok(stream::unfold(chunks, next).boxed())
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
    let chunks = export(config, pinned, skip).await.map_err(|error| PeerError::Unreachable(error.to_string()))?;
    let sending = transfers.clone();
    let chunks = chunks.scan((), move |(), chunk| {
        *sending.last_sent.lock() = Some(Instant::now());
        ready(chunk.ok().map(Kind::Chunk))
    });
    let start = Kind::SnapshotStart(SnapshotStart { vote: Some(vote_to_wire(&vote)), fingerprint, skip });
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
    let SnapshotStart { vote: Some(vote), fingerprint, skip } = start else { return Err(PeerError::malformed()) };
    let failed = |error: raft_store::Error| PeerError::Unreachable(error.to_string());
    let mut slot = replica.transfers.incoming.lock().await;
    let resumed = slot.take().filter(|it| (it.fingerprint, it.import.chunks()) == (fingerprint, skip));
    let mut import = resumed.map_or_else(|| replica.store.import(), |incoming| incoming.import);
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
