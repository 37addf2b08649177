//! Changes to a virtual host that only a salvage makes.

use std::collections::BTreeSet;

use super::Vhost;
use crate::{MessageRef, Queued};

impl Vhost {
    pub(crate) fn shelter(&mut self, name: &str, messages: &BTreeSet<MessageRef>) {
        let Some(queue) = self.queues.id_of(name).and_then(|id| self.queues.get_mut(id)) else { return };
        messages.iter().for_each(|message| queue.ready.insert(Queued::fresh(*message, 0)));
    }

    pub(crate) fn forget_messages(&mut self, is_lost: &impl Fn(MessageRef) -> bool) {
        for id in self.queues.iter().map(|queue| queue.id).collect::<Vec<_>>() {
            let Some(queue) = self.queues.get_mut(id) else { continue };
            for message in queue.stored_messages().filter(|message| is_lost(*message)).collect::<Vec<_>>() {
                queue.ready.remove(message);
            }
            queue.retrying.retain(|(_, queued)| !is_lost(queued.message));
            queue.waiting.retain(|queued| !is_lost(queued.message));
        }
        for id in self.exchanges.iter().map(|exchange| exchange.id).collect::<Vec<_>>() {
            let delayed = self.exchanges.get_mut(id).and_then(|exchange| exchange.delayed.as_mut());
            delayed.into_iter().for_each(|delayed| delayed.retain(|held| !is_lost(held.message)));
        }
        self.parked.retain(|parked| !is_lost(parked.queued.message));
    }
}
