//! The ids that a queue has stored within its deduplication window.

use imbl::OrdMap;
use ring::digest;
use serde::{Deserialize, Serialize};
use warren_wire::{Properties, Value};

use crate::Time;
use crate::sorted::Sorted;

/// Old ids are forgotten this much late and together, so that each does not need a log entry of its own.
const FORGET_LAG_MS: u64 = 1000;

/// Half of the id's SHA-256: a long id costs no more than a short one, and a collision is out of reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Identity([u8; 16]);

impl Identity {
    pub fn of(properties: &Properties) -> Option<Self> {
        let mut encoded = Vec::new();
        let id = match properties.headers.and_then(|headers| headers.get("x-deduplication-header")) {
            None | Some(Value::Void | Value::String(b"")) => properties.message_id.filter(|id| !id.is_empty())?,
            Some(Value::String(id) | Value::Bytes(id)) => id,
            Some(value) => {
                value.integer().map_or(value, Value::I64).write(&mut encoded);
                &encoded
            }
        };
        digest::digest(&digest::SHA256, id).as_ref().first_chunk().copied().map(Self)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Seen {
    when: OrdMap<Identity, Time>,
    by_age: Sorted<(Time, Identity)>,
}

impl Seen {
    pub fn contains(&self, id: Identity, window_ms: u64, now: Time) -> bool {
        self.when.get(&id).is_some_and(|seen| now < seen.after(window_ms))
    }

    pub fn remember(&mut self, id: Identity, now: Time) {
        if let Some(earlier) = self.when.insert(id, now) {
            self.by_age.remove(&(earlier, id));
        }
        self.by_age.insert((now, id));
    }

    /// Whether the oldest id was past the window.
    pub fn forget_one(&mut self, window_ms: u64, now: Time) -> bool {
        let oldest = self.by_age.pop_first_if(|(seen, _)| seen.after(window_ms) <= now);
        oldest.and_then(|(_, id)| self.when.remove(&id)).is_some()
    }

    pub fn next_deadline(&self, window_ms: u64) -> Time {
        self.by_age.first().map_or(Time::NEVER, |(seen, _)| seen.after(window_ms).after(FORGET_LAG_MS))
    }
}
