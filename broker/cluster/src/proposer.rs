//! Carries this node's batches to whoever leads, and starts over on any doubt. The rules are in [`crate::outbox`].

use std::future::ready;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep};
use warren_proto as wire;
use warren_proto::Request;
use warren_proto::request::Kind;

use crate::net::{Lane, PeerError};
use crate::replica::{Leader, Replica};
use crate::tenure::Tenure;
use crate::timing::Timing;

/// Runs for as long as it is polled.
pub(crate) async fn run(replica: Arc<Replica>, tenure: Arc<Tenure>) {
    let _last_stream = EndsStream(&tenure);
    loop {
        tokio::select! {
            biased;
            () = replica.vote_changes_from(replica.vote()) => {}
            () = send_during_term(&replica, &tenure) => {}
        }
    }
}

async fn send_during_term(replica: &Replica, tenure: &Arc<Tenure>) {
    let mut backoff = Timing::backoff(replica.timing.heartbeat() / 4);
    loop {
        if let Some(leader) = replica.leader() {
            let began = Instant::now();
            let error = tokio::select! {
                biased;
                error = send(replica, &leader, batches(tenure.clone(), leader.peer.id == replica.id)) => error,
                () = stall(replica.timing, tenure) => PeerError::Unreachable("nothing was applied".into()),
            };
            if began.elapsed() > replica.timing.heartbeat() {
                backoff.reset();
            }
            tracing::debug!(%error, "sending unapplied batches again");
            replica.suspect(&leader, &error);
        }
        sleep(backoff.pause()).await;
    }
}

async fn send(
    replica: &Replica,
    leader: &Leader,
    batches: impl Stream<Item = wire::Batch> + Send + 'static,
) -> PeerError {
    if leader.peer.id == replica.id {
        return replica.append_batches(batches).await;
    }
    // The stream stays open while idle, so that its end is the first sign of the leader's death.
    let kinds = stream::once(ready(Kind::Forward(replica.id))).chain(batches.map(Kind::Batch));
    match leader.peer.converse(Lane::Log, kinds.map(Request::from)).await {
        Ok(mut replies) => replies.next().await.and_then(Result::err).unwrap_or(PeerError::NotLeader),
        Err(error) => error,
    }
}

/// The transport polls this itself, so a batch is sealed at the moment it can be sent, with no task in between.
fn batches(tenure: Arc<Tenure>, leads: bool) -> impl Stream<Item = wire::Batch> + use<> {
    let (stream, lease) = (tenure.restart_stream(leads), tenure.lease.0);
    stream::poll_fn(move |context| tenure.poll_batch(stream, context)).map(move |batch| wire::Batch {
        lease,
        sequence: batch.sequence,
        time_ms: 0,
        commands: batch.commands,
        is_first_try: batch.is_first_try,
    })
}

/// The leader reports what it refuses, so this only catches losses that nothing else explains.
async fn stall(timing: Timing, tenure: &Tenure) {
    loop {
        let oldest = tenure.oldest_in_flight();
        sleep(timing.silence()).await;
        if oldest.is_some() && oldest == tenure.oldest_in_flight() {
            return;
        }
    }
}

struct EndsStream<'a>(&'a Tenure);

impl Drop for EndsStream<'_> {
    fn drop(&mut self) {
        self.0.restart_stream(false);
    }
}
