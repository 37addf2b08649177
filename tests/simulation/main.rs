//! Runs three real nodes and their clients under faults, on one thread and in simulated time, and prints a history
//! for `tests/chaos/checker.py`. The seed decides everything, so a run can be replayed.
//!
//!     warren-simulation SEED [no-fsync | early-confirm]

mod clients;
mod faults;
mod history;
mod machine;
mod network;
mod random;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use warren_state::{State, Vhost};

use self::history::record;
use self::machine::Machine;
use self::network::Network;

const TROUBLE_TIME: Duration = Duration::from_secs(30);
const RECOVERY_TIME: Duration = Duration::from_secs(90);

/// A fault put into the broker on purpose, which the checker has to find.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sabotage {
    NoFsync,
    EarlyConfirm,
}

struct World {
    machines: [Machine; 3],
    network: Network,
    sabotage: Option<Sabotage>,
    is_publishing: AtomicBool,
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    random::seed(arguments.first().and_then(|seed| seed.parse().ok()).expect("the first argument is the seed"));
    let sabotage = arguments.get(1).map(|name| match name.as_str() {
        "no-fsync" => Sabotage::NoFsync,
        "early-confirm" => Sabotage::EarlyConfirm,
        other => panic!("there is no sabotage {other:?}"),
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O starts").block_on(async {
        history::begin();
        simulate(sabotage).await;
        std::process::exit(0);
    });
}

async fn simulate(sabotage: Option<Sabotage>) {
    let (machines, is_publishing) = ([1, 2, 3].map(Machine::new), AtomicBool::new(true));
    let world = Arc::new(World { machines, network: Network::default(), sabotage, is_publishing });
    let (mut nodes, mut clients) = (JoinSet::new(), JoinSet::new());
    for place in 0..world.machines.len() {
        nodes.spawn(machine::run(world.clone(), place));
        clients.spawn(clients::publish(world.clone(), place));
        clients.spawn(clients::transact(world.clone(), place));
        clients.spawn(clients::consume(world.clone(), place));
    }
    nodes.spawn(compare_replicas(world.clone()));
    if timeout(RECOVERY_TIME, world.until(World::is_whole)).await.is_ok() {
        faults::inject(&world, TROUBLE_TIME).await;
    }
    world.is_publishing.store(false, Ordering::Relaxed);
    let is_drained = |world: &World| world.is_whole() && world.states().all(|state| state.message_count() == 0);
    if timeout(RECOVERY_TIME, world.until(is_drained)).await.is_err() {
        record(json!({"event": "failure", "what": "the cluster did not recover and drain"}));
    }
    sleep(Duration::from_secs(1)).await;
    for state in world.states() {
        for queue in state.vhosts().flat_map(Vhost::queues) {
            record(
                json!({"event": "leftover", "queue": queue.name, "ready": queue.stored_count(), "unacked": queue.unacked}),
            );
        }
    }
}

impl World {
    fn states(&self) -> impl Iterator<Item = State> {
        self.machines.iter().filter_map(|machine| Some(machine.node()?.state()))
    }

    /// Whether each node serves, and sees three voters that have caught up.
    fn is_whole(&self) -> bool {
        self.machines.iter().map(|machine| machine.node().map(|node| node.status())).all(|status| {
            status.is_some_and(|status| {
                let is_well = |member: &warren_cluster::MemberStatus| {
                    member.is_caught_up && member.role != warren_cluster::Role::Learner
                };
                status.readiness.is_ok() && status.members.len() == 3 && status.members.iter().all(is_well)
            })
        })
    }

    async fn until(&self, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            sleep(Duration::from_millis(100)).await;
        }
    }
}

/// The whole state is compared, not only its digest, and so a snapshot that loses anything is found too.
async fn compare_replicas(world: Arc<World>) {
    loop {
        sleep(Duration::from_millis(250)).await;
        for state in world.states().filter(|state| state.index() > 0) {
            let mut encoded = Vec::new();
            state.encode(&mut encoded).expect("a vector takes any write");
            record(json!({"event": "replica", "at": state.index(), "state": crc32fast::hash(&encoded)}));
        }
    }
}
