//! Takes a lease whenever the node may serve clients, and gives it up when it may not or is told to stop.

use std::sync::Arc;

use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use warren_state::{Alarms, MACHINE_VERSION, System};

use crate::life::Ending;
use crate::replica::{Replica, encode};
use crate::tenure::Tenure;
use crate::{Unavailable, proposer};

pub(crate) async fn run(replica: Arc<Replica>) -> Ending {
    let shared = &replica.shared;
    loop {
        let Some(tenure) = shared.stopping.run_until_cancelled(await_tenure(&replica)).await else { break };
        let _proposer = AbortOnDropHandle::new(tokio::spawn(proposer::run(replica.clone(), tenure.clone())));
        let _ = shared.set_readiness(Ok(()));
        tracing::info!("node {} is ready", shared.config.seat);
        let reason = tokio::select! {
            biased;
            () = shared.stopping.cancelled() => {
                step_aside(&replica).await;
                wind_down(&replica, &tenure).await;
                break;
            }
            reason = tenure.closed() => reason,
            reason = loses_standing(&replica) => reason,
            never = report_alarms(&replica, &tenure) => match never {},
        };
        set_unready(&replica, reason);
        replica.mirror.end_tenure(reason);
    }
    step_aside(&replica).await;
    Ending::Stopped
}

fn set_unready(replica: &Replica, reason: Unavailable) {
    let before = replica.shared.set_readiness(Err(reason));
    if before.is_ok() || (before != Err(reason) && reason == Unavailable::Removed) {
        tracing::warn!("not serving clients: {reason}");
    }
}

async fn loses_standing(replica: &Replica) -> Unavailable {
    let mut standing = replica.standing.subscribe();
    standing.wait_for(Result::is_err).await.ok().and_then(|standing| standing.err()).expect("the sender is alive")
}

async fn await_tenure(replica: &Replica) -> Arc<Tenure> {
    let mut standings = replica.standing.subscribe();
    loop {
        let standing = *standings.borrow_and_update();
        match standing {
            Err(reason) => {
                set_unready(replica, reason);
                standings.changed().await.expect("the replica keeps the sender");
            }
            Ok(()) => tokio::select! {
                biased;
                tenure = register(replica) => if let Some(tenure) = tenure {
                    return tenure;
                },
                _ = standings.changed() => {}
            },
        }
    }
}

/// Starts a lease, which ends this seat's earlier one. The first node of a new cluster also gives it its first user.
async fn register(replica: &Replica) -> Option<Arc<Tenure>> {
    let (shared, config) = (&replica.shared, &replica.shared.config);
    let (seat, nonce) = (config.seat, config.host.random());
    let mut commands = vec![System::RegisterLease { seat, nonce, machine_version: MACHINE_VERSION }];
    if !shared.state.lock().is_bootstrapped() {
        commands.push(System::Bootstrap(config.bootstrap.clone()));
    }
    replica.propose(&commands).await;
    let state = shared.state.lock();
    let (id, lease) = state.leases().find(|(_, lease)| (lease.seat, lease.nonce) == (seat, nonce))?;
    let tenure = Arc::new(Tenure::new(id, lease.next_sequence));
    replica.mirror.begin_tenure(tenure.clone());
    Some(tenure)
}

async fn report_alarms(replica: &Replica, tenure: &Tenure) -> std::convert::Infallible {
    let (mut own, mut reported) = (replica.shared.own_alarms.subscribe(), Alarms::default());
    loop {
        reported = *own.wait_for(|alarms| *alarms != reported).await.expect("the node keeps the sender");
        tenure.submit(encode(&[System::SetAlarms { lease: tenure.lease, alarms: reported }]));
    }
}

async fn step_aside(replica: &Replica) {
    replica.raft.runtime_config().elect(false);
    replica.hand_over().await;
}

/// Each step has a bounded time, since the rest of the cluster may be stopping too.
async fn wind_down(replica: &Replica, tenure: &Tenure) {
    let limit = replica.timing.election;
    tenure.pause();
    // A connection that was in the middle of a read still submits it.
    sleep(replica.timing.turn()).await;
    let is_committing = timeout(limit, settle(replica, tenure)).await.is_ok();
    tenure.close(Unavailable::Stopping);
    timeout(limit, tenure.deserted()).await.ok();
    if is_committing {
        let end_lease = async {
            settle(replica, tenure).await;
            replica.propose(&[System::EndLease(tenure.lease)]).await;
        };
        timeout(limit, end_lease).await.ok();
    }
}

/// Waits until all that has been submitted so far is applied.
async fn settle(replica: &Replica, tenure: &Tenure) {
    let last = tenure.last_ticket();
    while !tenure.has_applied(last) {
        sleep(replica.timing.turn() / 4).await;
    }
}
