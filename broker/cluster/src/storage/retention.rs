//! The rules for when a snapshot is due, and for how much of the log is kept for members that lag.

use raft_store::Usage;

/// A start replays about this many segments at most, unless the snapshot is large.
const REPLAY_SEGMENTS_MAX: u64 = 4;
const REPLAY_ENTRIES_MAX: u64 = 100_000;
/// The log must have grown to this many times a snapshot's size, which bounds the share of writes that are snapshots.
const LOG_PER_SNAPSHOT: u64 = 4;
/// Replaying an entry costs about as much as loading this much of a snapshot.
const SNAPSHOT_BYTES_PER_ENTRY: u64 = 128;
const LAG_SEGMENTS: u64 = 8;

#[derive(Clone, Copy)]
pub(super) struct Space {
    pub usage: Usage,
    pub segment_bytes: u64,
    /// What is free beyond the disk alarm's limit.
    pub spare_bytes: u64,
    pub is_short: bool,
}

impl Space {
    pub fn is_replay_long(self) -> bool {
        let Usage { replay_bytes, replay_entries, snapshot_bytes, .. } = self.usage;
        replay_bytes > (REPLAY_SEGMENTS_MAX * self.segment_bytes).max(LOG_PER_SNAPSHOT * snapshot_bytes)
            || replay_entries > REPLAY_ENTRIES_MAX.max(snapshot_bytes / SNAPSHOT_BYTES_PER_ENTRY)
    }

    /// Whether so many bytes that have died since the last snapshot pay for another.
    pub fn is_worth_freeing(self, dead_bytes: u64) -> bool {
        dead_bytes > self.usage.snapshot_bytes.max(if self.is_short { 0 } else { self.segment_bytes })
    }

    /// How much log may be kept for the sake of a member. One that needs more is sent a snapshot.
    pub fn lag_budget(self, is_up: bool) -> u64 {
        let (usual, affordable) = (LAG_SEGMENTS * self.segment_bytes, self.spare_bytes / 2);
        if is_up { usual.max(affordable) } else { usual.min(affordable) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn space(replay_bytes: u64, snapshot_bytes: u64) -> Space {
        let usage = Usage { replay_bytes, snapshot_bytes, ..Usage::default() };
        Space { usage, segment_bytes: 100, spare_bytes: 10_000, is_short: false }
    }

    #[test]
    fn a_large_snapshot_is_taken_less_often() {
        assert!(!space(400, 10).is_replay_long());
        assert!(space(401, 10).is_replay_long());
        assert!(!space(3000, 1000).is_replay_long());
        assert!(space(4001, 1000).is_replay_long());
    }

    #[test]
    fn when_space_is_short_any_gain_pays_and_nothing_is_kept_for_the_absent() {
        let short = Space { is_short: true, spare_bytes: 0, ..space(0, 10) };
        assert!(short.is_worth_freeing(11) && !short.is_worth_freeing(10) && !space(0, 10).is_worth_freeing(11));
        assert_eq!([short.lag_budget(false), short.lag_budget(true)], [0, 800]);
        assert_eq!([space(0, 0).lag_budget(false), space(0, 0).lag_budget(true)], [800, 5000]);
    }
}
