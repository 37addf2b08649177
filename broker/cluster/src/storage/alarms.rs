//! Watches the disk and the memory, and raises alarms while there is still room to consume and to free space.

use std::sync::Arc;

use tokio::time::sleep;
use warren_state::{Alarms, State};

use super::repair;
use crate::life::Ending;
use crate::replica::Replica;
use crate::{Capacity, Limits, MemoryLimit, Resources};

const DISK_FREE_LIMIT_BYTES: u64 = 256 << 20;
pub(super) const MEGABYTE: u64 = 1_000_000;

impl Limits {
    /// Freeing space takes a snapshot, so there has to be room for one.
    fn resolve(self, capacity: Capacity, snapshot_bytes: u64) -> Resources {
        let disk_limit = self.disk_free_bytes.unwrap_or(DISK_FREE_LIMIT_BYTES.min(capacity.disk_bytes / 4));
        Resources {
            memory_bytes: capacity.resident_bytes,
            memory_limit_bytes: match self.memory {
                MemoryLimit::Bytes(bytes) => bytes,
                MemoryLimit::Percent(percent) => capacity.memory_bytes / 100 * u64::from(percent),
            },
            disk_free_bytes: capacity.disk_free_bytes,
            disk_free_limit_bytes: if disk_limit == 0 { 0 } else { disk_limit + snapshot_bytes },
        }
    }
}

#[derive(Default)]
struct Judge {
    alarms: Alarms,
    /// How many messages there were when the memory ran out. The allocator may keep what consumed ones have freed,
    /// so from then on their number tells more than the size of the process does.
    messages_that_fit: Option<u64>,
}

impl Judge {
    fn judge(&mut self, resources: Resources, count_messages: impl FnOnce() -> u64) -> Alarms {
        let Resources { memory_bytes, memory_limit_bytes, disk_free_bytes, disk_free_limit_bytes } = resources;
        let margin = if self.alarms.disk { disk_free_limit_bytes / 8 } else { 0 };
        self.alarms.disk = disk_free_bytes < disk_free_limit_bytes + margin;
        if memory_limit_bytes == 0 || memory_bytes <= memory_limit_bytes {
            (self.alarms.memory, self.messages_that_fit) = (false, None);
            return self.alarms;
        }
        let messages = count_messages();
        self.messages_that_fit = self.messages_that_fit.or((messages > 0).then_some(messages));
        let is_too_many = |fit| if self.alarms.memory { messages > fit / 2 } else { messages >= fit };
        self.alarms.memory = self.messages_that_fit.is_some_and(is_too_many);
        self.alarms
    }
}

pub(crate) async fn run(replica: Arc<Replica>) -> Ending {
    let (shared, config) = (&replica.shared, &replica.shared.config);
    let mut judge = Judge::default();
    loop {
        let (usage, capacity) = (replica.store.usage(), config.host.capacity(&config.data_dir));
        let resources = config.limits.resolve(capacity, usage.snapshot_bytes);
        *shared.resources.lock() = resources;
        // The node's alarms outlast a repair, and the judge does not.
        let was_short = judge.alarms.disk;
        let alarms = judge.judge(resources, || {
            let state = State::clone(&shared.state.lock());
            state.message_count()
        });
        let before = *shared.own_alarms.borrow();
        if alarms != before {
            shared.own_alarms.send_replace(alarms);
            announce(before, alarms, resources);
        }
        if alarms.disk && !was_short {
            repair::try_to_discard_damaged(config).await;
        }
        let reserve = resources.disk_free_limit_bytes / 4;
        if !alarms.disk && usage.reserve_bytes < reserve * 3 / 4 && resources.disk_free_bytes > 6 * reserve {
            // Not every file system can set space aside.
            replica.on_store(move |store| store.reserve(reserve)).await.ok();
        }
        sleep(replica.timing.heartbeat() / 2).await;
    }
}

fn announce(before: Alarms, now: Alarms, resources: Resources) {
    let (free, needed) = (resources.disk_free_bytes / MEGABYTE, resources.disk_free_limit_bytes / MEGABYTE);
    let (used, allowed) = (resources.memory_bytes / MEGABYTE, resources.memory_limit_bytes / MEGABYTE);
    match (before.disk, now.disk) {
        (false, true) => tracing::warn!("disk alarm: {free} MB are free, under {needed} MB; publishers are blocked"),
        (true, false) => tracing::info!("the disk alarm has cleared"),
        _ => {}
    }
    match (before.memory, now.memory) {
        (false, true) => tracing::warn!("memory alarm: {used} MB are used, over {allowed} MB; publishers are blocked"),
        (true, false) => tracing::info!("the memory alarm has cleared"),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_alarm_follows_the_messages_while_the_allocator_keeps_their_memory() {
        let mut judge = Judge::default();
        let full = Resources { memory_bytes: 101, memory_limit_bytes: 100, ..Resources::default() };
        let raised = [0, 1000, 501, 500, 999, 1000, 0].map(|messages| judge.judge(full, || messages).memory);
        assert_eq!(raised, [false, true, true, false, false, true, false]);
    }

    #[test]
    fn the_disk_alarm_clears_a_little_above_where_it_is_raised() {
        let mut judge = Judge::default();
        let free = |disk_free_bytes| Resources { disk_free_bytes, disk_free_limit_bytes: 800, ..Resources::default() };
        let raised = [800, 799, 899, 900].map(|bytes| judge.judge(free(bytes), || 0).disk);
        assert_eq!(raised, [false, true, true, false]);
    }
}
