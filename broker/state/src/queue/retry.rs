//! How long a message that came back waits before it is delivered again.

use serde::{Deserialize, Serialize};

use crate::Queued;

/// Why a delivered message came back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comeback {
    /// The client had no part in it, as when its node died.
    Blameless,
    /// By `basic.nack` or `basic.recover`.
    Returned,
    /// By `basic.reject`, or with a client that was lost or timed out.
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retry {
    pub returned: bool,
    pub failed: bool,
    pub min_ms: u64,
    pub max_ms: u64,
    /// Without one, waits grow by `min_ms` each time.
    pub multiplier: Option<f64>,
    /// A wait is lengthened by up to this fraction of itself.
    pub jitter: f64,
}

impl Retry {
    pub fn wait_ms(&self, queued: &Queued, comeback: Comeback) -> Option<u64> {
        let applies = match comeback {
            Comeback::Blameless => false,
            Comeback::Returned => self.returned,
            Comeback::Failed => self.failed,
        };
        let factor = self.multiplier.map_or(queued.returns.into(), |base| power(base, queued.returns.max(1) - 1));
        let wait = (self.min_ms as f64 * factor).min(self.max_ms as f64);
        (applies && self.min_ms > 0).then(|| (wait * (1.0 + self.jitter * chance(queued))).ceil() as u64)
    }
}

/// `f64::powi` may round differently from one platform to the next, and replicas must agree.
fn power(base: f64, exponent: u32) -> f64 {
    let bits = (0..u32::BITS).rev().map(|bit| exponent >> bit & 1 == 1);
    bits.fold(1.0, |result, set| if set { result * result * base } else { result * result })
}

/// From 0 to 1, evenly spread, and the same on every replica.
fn chance(queued: &Queued) -> f64 {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(mix(queued.message.fingerprint()) ^ u64::from(queued.returns))) >> 32) as f64 / f64::from(u32::MAX)
}
