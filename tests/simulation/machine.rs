//! A machine: a disk, a wall clock, and a node that is started again whenever it ends.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};

use parking_lot::Mutex;
use raft_store::sim::SimDisk;
use serde_json::json;
use tokio::sync::mpsc;
use warren_cluster::{Capacity, Config, Host, Node};

use crate::history::{now_ms, record};
use crate::network::Endpoint;
use crate::{Sabotage, World, random};

const NOON_MS: u64 = 1_800_000_000_000;
/// So small that snapshots, compaction and transfers are under way much of the time.
const SEGMENT_BYTES: u64 = 16 << 10;

/// How a node ends, and what happens to its disk before the next start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Stop,
    Kill,
    PowerCut,
    /// The power fails in the middle of whatever the store does next.
    PowerCutWhileWriting,
    FailedSync,
    Wipe,
    Damage,
}

pub struct Machine {
    pub seat: u64,
    /// Counts its starts and ends, so that nothing of an earlier run speaks for this one.
    pub boot: AtomicU64,
    /// Nothing answers at its address, not even with a refusal.
    pub is_off: AtomicBool,
    pub clock: Arc<Clock>,
    node: Mutex<Option<Node>>,
    ends: mpsc::UnboundedSender<End>,
    ends_due: Mutex<Option<mpsc::UnboundedReceiver<End>>>,
}

#[derive(Default)]
pub struct Clock {
    pub error_ms: AtomicI64,
}

impl Host for Clock {
    fn wall_ms(&self) -> u64 {
        (NOON_MS + now_ms()).strict_add_signed(self.error_ms.load(Ordering::Relaxed))
    }

    fn random(&self) -> u64 {
        random::next()
    }

    fn capacity(&self, _: &Path) -> Capacity {
        Capacity::default()
    }
}

impl Machine {
    pub fn new(seat: u64) -> Self {
        let (ends, due) = mpsc::unbounded_channel();
        let (boot, is_off, clock, node) = Default::default();
        Self { seat, boot, is_off, clock, node, ends, ends_due: Some(due).into() }
    }

    pub fn node(&self) -> Option<Node> {
        self.node.lock().clone()
    }

    /// Does nothing to one that is down.
    pub fn end(&self, end: End) {
        if self.node().is_some() {
            self.ends.send(end).ok();
        }
    }
}

pub async fn run(world: Arc<World>, place: usize) {
    let machine = &world.machines[place];
    let mut ends = machine.ends_due.lock().take().expect("a machine runs once");
    let mut disk = SimDisk::new(random::next());
    loop {
        if world.sabotage == Some(Sabotage::NoFsync) {
            disk.ignore_syncs();
        }
        let node = Node::new(config(&world, place, &disk));
        *machine.node.lock() = Some(node.clone());
        machine.is_off.store(false, Ordering::Relaxed);
        let end = live(&node, &disk, &mut ends).await;
        disk.die_after(0);
        machine.boot.fetch_add(1, Ordering::Relaxed);
        machine.is_off.store(matches!(end, End::PowerCut | End::PowerCutWhileWriting), Ordering::Relaxed);
        *machine.node.lock() = None;
        random::pause(50..3000).await;
        while ends.try_recv().is_ok() {}
        match end {
            End::Stop | End::Kill => disk.kill(),
            End::FailedSync if random::within(0..2) == 0 => disk.kill(),
            End::PowerCut | End::PowerCutWhileWriting | End::FailedSync => disk.cut_power(),
            End::Wipe => disk = SimDisk::new(random::next()),
            End::Damage => damage(&disk),
        }
    }
}

async fn live(node: &Node, disk: &SimDisk, ends: &mut mpsc::UnboundedReceiver<End>) -> End {
    let (mut running, mut under_way) = (std::pin::pin!(node.clone().run()), None);
    loop {
        tokio::select! {
            biased;
            outcome = &mut running => {
                if under_way.is_none() {
                    record(json!({"event": "failure", "what": format!("node {} ended: {outcome:?}", node.seat())}));
                }
                return under_way.unwrap_or(End::Kill);
            }
            Some(end) = ends.recv() => {
                match end {
                    End::Stop => node.stop(),
                    End::PowerCutWhileWriting => disk.die_after(random::within(0..40)),
                    End::FailedSync => disk.fail_syncs(),
                    End::Kill | End::PowerCut | End::Wipe | End::Damage => return end,
                }
                under_way = Some(end);
            }
            () = random::pause(1..12) => while node.step_store() && random::percent(80) {},
        }
    }
}

fn config(world: &Arc<World>, place: usize, disk: &SimDisk) -> Config {
    let machine = &world.machines[place];
    let disk = Arc::new(disk.clone());
    Config {
        seat: machine.seat,
        address: place.to_string(),
        peers: world.machines.iter().enumerate().map(|(place, it)| (it.seat, place.to_string())).collect(),
        store: raft_store::Options {
            disk,
            segment_bytes: SEGMENT_BYTES,
            cache_bytes: 4 << 10,
            stepped: true,
            ..Default::default()
        },
        host: machine.clock.clone(),
        transport: Arc::new(Endpoint { world: world.clone(), place, boot: machine.boot.load(Ordering::Relaxed) }),
        ..Config::single("/data")
    }
}

/// Flips a bit in a file, or cuts it short.
fn damage(disk: &SimDisk) {
    disk.kill();
    let files: Vec<_> = disk.files().into_iter().filter(|(_, size)| *size > 0).map(|(path, _)| path).collect();
    disk.corrupt(&files[random::place(files.len())], |bytes| {
        let at = random::place(bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0) + 1);
        if random::percent(50) { bytes[at] ^= 1 << random::within(0..8) } else { bytes.truncate(at) }
    });
}
