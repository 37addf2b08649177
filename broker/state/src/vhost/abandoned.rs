//! Returning what a closed channel held. With no prefetch that can be millions of messages, which take many entries.

use serde::{Deserialize, Serialize};

use super::Vhost;
use super::channel::Held;
use crate::queue::Comeback;
use crate::sorted::Sorted;
use crate::step::{Step, WORK_PER_ENTRY};
use crate::{MessageRef, QueueId};

/// Their queues still count these as unacked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Abandoned {
    held: Sorted<Held>,
    /// The last tag that counts as a failed delivery.
    blamed_up_to: u64,
    /// Those of the channel's consumers. They deliver nothing meanwhile, so that no newer message overtakes these.
    paused: Vec<QueueId>,
}

impl Abandoned {
    pub fn live_messages(&self) -> impl Iterator<Item = MessageRef> {
        self.held.iter().filter(|held| held.queue != Held::LAPSED).map(|held| held.queued.message)
    }
}

impl Vhost {
    pub(super) fn abandon(&mut self, step: &mut Step, held: Sorted<Held>, blamed_up_to: u64, sources: &[QueueId]) {
        if held.is_empty() {
            return;
        }
        for &id in sources {
            self.queues.get_mut(id).into_iter().for_each(|queue| queue.pauses += 1);
        }
        self.abandoned.push(Abandoned { held, blamed_up_to, paused: sources.to_vec() });
        self.return_abandoned(step);
    }

    /// The newest first, so that an ordinary close does not wait behind a huge one.
    pub(crate) fn return_abandoned(&mut self, step: &mut Step) {
        while step.work_left > 0
            && let Some(mut abandoned) = self.abandoned.pop()
        {
            let some: Vec<_> = std::iter::from_fn(|| abandoned.held.pop_first()).take(WORK_PER_ENTRY).collect();
            let (seen, unseen) = some.split_at(some.partition_point(|held| held.tag <= abandoned.blamed_up_to));
            self.give_back(step, seen, Comeback::Failed);
            self.give_back(step, unseen, Comeback::Blameless);
            step.spend(some.len());
            if !abandoned.held.is_empty() {
                self.abandoned.push(abandoned);
                continue;
            }
            for id in abandoned.paused {
                let Some(queue) = self.queues.get_mut(id) else { continue };
                queue.pauses -= 1;
                queue.stir(step);
            }
        }
    }
}
