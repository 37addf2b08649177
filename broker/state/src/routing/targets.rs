//! The destinations behind one key or pattern.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::Destination;

/// Up to here a change copies the whole list, and in return reading it allocates nothing.
const FEW_MAX: usize = 64;

/// Destinations, each with the number of bindings that lead to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Targets {
    Few(Arc<[(Destination, u32)]>),
    Many(OrdMap<Destination, u32>),
}

impl Default for Targets {
    fn default() -> Self {
        Self::Few(Arc::default())
    }
}

impl Targets {
    pub fn add(&mut self, destination: Destination) {
        self.recount(destination, |count| count + 1);
    }

    pub fn remove(&mut self, destination: Destination) {
        self.recount(destination, |count| count.saturating_sub(1));
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Few(few) => few.is_empty(),
            Self::Many(many) => many.is_empty(),
        }
    }

    pub fn append_to(&self, matches: &mut Vec<Destination>) {
        match self {
            Self::Few(few) => matches.extend(few.iter().map(|&(destination, _)| destination)),
            Self::Many(many) => matches.extend(many.keys()),
        }
    }

    fn recount(&mut self, destination: Destination, change: impl Fn(u32) -> u32) {
        match self {
            Self::Few(few) => {
                let (same, mut all): (Vec<_>, Vec<_>) = few.iter().partition(|(other, _)| *other == destination);
                let count = change(same.first().map_or(0, |&(_, count)| count));
                all.extend((count > 0).then_some((destination, count)));
                *self = if all.len() > FEW_MAX { Self::Many(all.into_iter().collect()) } else { Self::Few(all.into()) };
            }
            Self::Many(many) => {
                let count = change(many.remove(&destination).unwrap_or(0));
                many.extend((count > 0).then_some((destination, count)));
            }
        }
    }
}
