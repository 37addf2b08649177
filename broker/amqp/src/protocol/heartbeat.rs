//! When to send a heartbeat, and when to give up on a silent client.

use std::time::Duration;

const TICKS_PER_INTERVAL: u32 = 2;
/// The protocol allows two missed heartbeats.
const SILENT_TICKS_MAX: u32 = 2 * TICKS_PER_INTERVAL;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Beat {
    Skip,
    Send,
    ClientIsSilent,
}

#[derive(Default)]
pub struct Heartbeat {
    has_written: bool,
    silent_ticks: u32,
}

impl Heartbeat {
    /// How often to call [`Self::tick`], if at all.
    pub fn period(interval_seconds: u16) -> Option<Duration> {
        (interval_seconds > 0).then(|| Duration::from_secs(interval_seconds.into()) / TICKS_PER_INTERVAL)
    }

    pub fn heard(&mut self) {
        self.silent_ticks = 0;
    }

    pub fn wrote(&mut self) {
        self.has_written = true;
    }

    /// While the node is not listening, only a client that takes nothing of what waits for it counts as silent.
    pub fn tick(&mut self, is_listening: bool, is_writing: bool) -> Beat {
        let is_excused = !is_listening && (self.has_written || !is_writing);
        self.silent_ticks = if is_excused { 0 } else { self.silent_ticks.saturating_add(1) };
        match std::mem::take(&mut self.has_written) {
            _ if self.silent_ticks > SILENT_TICKS_MAX => Beat::ClientIsSilent,
            true => Beat::Skip,
            false => Beat::Send,
        }
    }
}
