//! The cluster's time, which the leader stamps on every entry.
//!
//! It runs on the monotonic clock and leans toward the wall clock only slowly, so that a wall clock that is wrong, or
//! jumps, expires nothing early. Followers keep a copy running, and a new leader carries on with its own.
//!
//! Only when all nodes were down do their wall clocks count. Each remembers how far its own was from the cluster's time,
//! and so tells how much time has passed. Going by the wall clocks as they are would make up a lag in one jump.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// At most one part in this many goes toward the wall clock: 43 seconds a day.
const CORRECTION_RATIO: u32 = 2000;

/// A wall clock that gains this much on the cluster's time could make something early, were it not remembered.
const GAIN_MS_MAX: i64 = 4;
/// One that loses only makes things late.
const LOSS_MS_MAX: i64 = 500;

/// What a node believes the time to be. Any running clock is trusted over any wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reading {
    Running(u64),
    Wall(u64),
}

impl Reading {
    pub fn ms(self) -> u64 {
        let (Self::Running(ms) | Self::Wall(ms)) = self;
        ms
    }
}

#[derive(Default)]
pub(crate) struct Clock {
    /// The time since the Unix epoch, as of an instant. None until this node has led or heard from a leader.
    running: Option<(Duration, Instant)>,
    /// How far this node's wall clock is ahead of the cluster's time, as last saved.
    pub skew_ms: i64,
    /// What the nodes that voted for this one read, and when.
    voters: BTreeMap<u64, (Reading, Instant)>,
}

impl Clock {
    pub fn reading(&self, now: Instant, wall_ms: u64) -> Reading {
        let stopped = Reading::Wall(wall_ms.saturating_sub_signed(self.skew_ms));
        self.running.map_or(stopped, |(time, at)| Reading::Running(millis(time + (now - at))))
    }

    /// The skew, if it has moved so far that it has to be saved.
    pub fn unsaved_skew_ms(&self, now: Instant, wall_ms: u64) -> Option<i64> {
        let skew_ms = wall_ms.wrapping_sub(self.reading(now, wall_ms).ms()).cast_signed();
        (!(-LOSS_MS_MAX..=GAIN_MS_MAX).contains(&skew_ms.saturating_sub(self.skew_ms))).then_some(skew_ms)
    }

    /// The leader read its clock somewhere within the round trip, so each answer can only narrow down the time.
    pub fn follow(&mut self, leader_ms: u64, round_trip: Duration, now: Instant, wall_ms: u64) {
        let own =
            self.running.map_or(Duration::from_millis(self.reading(now, wall_ms).ms()), |(time, at)| time + (now - at));
        let earliest = Duration::from_millis(leader_ms);
        self.running = Some((own.clamp(earliest, earliest + round_trip + Duration::from_millis(1)), now));
    }

    pub fn note_voter(&mut self, voter: u64, reading: Reading, now: Instant) {
        self.voters.insert(voter, (reading, now));
    }

    /// The time for the leader's next entry, which is never before the last entry's.
    pub fn stamp(&mut self, now: Instant, wall_ms: u64, last_entry_ms: u64) -> u64 {
        let (time, at) = self.running.unwrap_or_else(|| (self.start(now, wall_ms), now));
        let elapsed = now - at;
        let (time, correction) = (time + elapsed, elapsed / CORRECTION_RATIO);
        let corrected = Duration::from_millis(wall_ms).clamp(time.saturating_sub(correction), time + correction);
        let time = corrected.max(Duration::from_millis(last_entry_ms));
        self.running = Some((time, now));
        millis(time)
    }

    /// The time that the whole cluster was down counts, by the earliest clock of the majority that elected this node.
    fn start(&self, now: Instant, wall_ms: u64) -> Duration {
        let voters = self.voters.values().map(|&(reading, at)| match reading {
            Reading::Running(ms) => Reading::Running(ms + millis(now - at)),
            Reading::Wall(ms) => Reading::Wall(ms + millis(now - at)),
        });
        Duration::from_millis(voters.fold(self.reading(now, wall_ms), Reading::min).ms())
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: u64 = 1_800_000_000_000;
    const DAY: u64 = 86_400_000;

    #[test]
    fn a_wall_clock_that_jumps_barely_moves_the_time() {
        let (mut clock, start) = (Clock::default(), Instant::now());
        assert_eq!(clock.stamp(start, NOON, 0), NOON);
        assert_eq!(clock.stamp(start + Duration::from_secs(10), NOON + DAY, 0), NOON + 10_005);
        assert_eq!(clock.stamp(start + Duration::from_secs(20), NOON - DAY, 0), NOON + 20_000);
    }

    #[test]
    fn downtime_counts_by_the_earliest_clock_of_the_majority() {
        let (mut clock, now) = (Clock::default(), Instant::now());
        clock.note_voter(2, Reading::Wall(NOON + 60_000), now);
        assert_eq!(clock.stamp(now, NOON + DAY, NOON), NOON + 60_000);
    }

    #[test]
    fn a_lag_that_one_restart_caused_is_not_made_up_by_the_next() {
        let (mut first, now) = (Clock::default(), Instant::now());
        first.note_voter(2, Reading::Wall(NOON - DAY), now);
        assert_eq!(first.stamp(now, NOON + 60_000, NOON), NOON);
        let mut second = Clock { skew_ms: first.unsaved_skew_ms(now, NOON + 60_000).unwrap(), ..Clock::default() };
        assert_eq!(second.stamp(now, NOON + 61_000, NOON), NOON + 1000);
        assert_eq!(second.unsaved_skew_ms(now, NOON + 61_000), None);
    }

    #[test]
    fn a_restarted_leader_takes_over_a_voters_running_clock() {
        let (mut clock, now) = (Clock::default(), Instant::now());
        clock.note_voter(2, Reading::Running(NOON), now);
        assert_eq!(clock.stamp(now + Duration::from_secs(1), NOON - DAY, 0), NOON + 1000);
    }

    #[test]
    fn a_slow_answer_does_not_set_a_followers_clock_back() {
        let (mut clock, now) = (Clock::default(), Instant::now());
        clock.follow(NOON, Duration::ZERO, now, NOON - DAY);
        let later = now + Duration::from_secs(1);
        clock.follow(NOON + 600, Duration::from_millis(500), later, NOON - DAY);
        assert_eq!(clock.reading(later, 0), Reading::Running(NOON + 1000));
    }

    #[test]
    fn a_new_leader_carries_on_from_the_old_one_and_never_goes_back() {
        let (mut clock, now) = (Clock::default(), Instant::now());
        clock.follow(NOON, Duration::ZERO, now, NOON - DAY);
        assert_eq!(clock.stamp(now, NOON + DAY, 0), NOON);
        assert_eq!(clock.stamp(now, NOON - DAY, NOON + 7), NOON + 7);
    }
}
