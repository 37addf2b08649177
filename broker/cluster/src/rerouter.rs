//! Sends parked messages on their way: dead letters, and those whose delay has ended.
//!
//! Routing them takes their headers, which applying cannot read. So the leader reads each and proposes it again under
//! its ticket. A ticket counts once, so each round simply starts with what is still parked: after a change of leader,
//! and after an entry that was too much work to finish.

use std::sync::Arc;

use tokio::time::sleep;
use warren_state::{Commands, Name, Parked};

use crate::replica::Replica;

const ROUND_MESSAGES_MAX: usize = 1024;
/// A round ends with the message that takes it past this.
const ROUND_BYTES: u64 = 256 << 10;

pub(crate) async fn run(replica: Arc<Replica>) {
    loop {
        let round = next_round(&replica);
        if round.is_empty() {
            replica.mirror.parked.notified().await;
        } else if !reroute(&replica, &round).await {
            sleep(replica.timing.turn()).await;
        }
    }
}

fn next_round(replica: &Replica) -> Vec<(Name, Parked)> {
    let parked = replica.shared.state.lock().first_parked(ROUND_MESSAGES_MAX);
    let mut bytes = 0;
    let has_room = |(_, parked): &(Name, Parked)| {
        let before = bytes;
        bytes += u64::from(parked.queued.message.stored_bytes());
        before < ROUND_BYTES
    };
    parked.into_iter().take_while(has_room).collect()
}

/// A body that cannot be read is either no longer parked, or damaged, which ends this node's life.
async fn reroute(replica: &Replica, round: &[(Name, Parked)]) -> bool {
    let bodies = replica.bodies.read(round.iter().map(|(_, parked)| parked.queued.message).collect()).await;
    let (mut commands, now) = (Commands::new(), replica.now());
    for ((vhost, parked), stored) in round.iter().zip(bodies) {
        let Ok(stored) = stored else { return false };
        commands.route(vhost, parked, &stored, now);
    }
    replica.commit(commands.take()).await.is_ok()
}
