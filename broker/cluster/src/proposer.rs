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

const DOUBLINGS_MAX: u32 = 8;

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
    let mut stalls = Stalls::default();
    loop {
        if let Some(leader) = replica.leader() {
            let began = Instant::now();
            let error = tokio::select! {
                biased;
                error = send(replica, &leader, batches(tenure.clone(), leader.peer.id == replica.id)) => error,
                () = stalls.next(replica.timing, tenure) => PeerError::Unreachable("nothing was applied".into()),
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
#[derive(Default)]
struct Stalls {
    batch: Option<u64>,
    count: u32,
}

impl Stalls {
    /// Each try of a batch gets twice the time of the last, so that a large one gets through a slow link in the end.
    async fn next(&mut self, timing: Timing, tenure: &Tenure) {
        loop {
            let oldest = tenure.oldest_in_flight();
            if oldest != self.batch {
                (self.batch, self.count) = (oldest, 0);
            }
            sleep(timing.silence() * 2u32.pow(self.count.min(DOUBLINGS_MAX))).await;
            if oldest.is_some() && oldest == tenure.oldest_in_flight() {
                self.count += 1;
                return;
            }
        }
    }
}

struct EndsStream<'a>(&'a Tenure);

impl Drop for EndsStream<'_> {
    fn drop(&mut self) {
        self.0.restart_stream(false);
    }
}

#[cfg(test)]
mod tests {
    use warren_state::LeaseId;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_batch_that_takes_long_gets_ever_more_time() {
        let (tenure, timing, mut stalls) = (Arc::new(Tenure::new(LeaseId(1), 0)), Timing::default(), Stalls::default());
        tenure.submit("large".into());
        for times in [1, 2, 4] {
            batches(tenure.clone(), false).next().await.unwrap();
            let began = Instant::now();
            stalls.next(timing, &tenure).await;
            assert_eq!(began.elapsed(), timing.silence() * times);
        }
    }
}
