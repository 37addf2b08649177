//! The cluster's time, which the leader stamps on every entry.
//!
//! It runs on the monotonic clock and leans toward the wall clock only slowly, so that a wall clock that is wrong, or
//! jumps, expires nothing early. Followers keep a copy running, and a new leader carries on with its own.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// At most one part in this many goes toward the wall clock: 43 seconds a day.
const CORRECTION_RATIO: u32 = 2000;

/// What a node believes the time to be. Any running clock is trusted over any wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reading {
    Running(u64),
    Wall(u64),
}

#[derive(Default)]
pub(crate) struct Clock {
    /// The time since the Unix epoch, as of an instant. None until this node has led or heard from a leader.
    running: Option<(Duration, Instant)>,
    /// What the nodes that voted for this one read, and when.
    voters: BTreeMap<u64, (Reading, Instant)>,
}

impl Clock {
    pub fn reading(&self, now: Instant, wall_ms: u64) -> Reading {
        self.running.map_or(Reading::Wall(wall_ms), |(time, at)| Reading::Running(millis(time + (now - at))))
    }

    /// The leader read its clock somewhere within the round trip, so each answer can only narrow down the time.
    pub fn follow(&mut self, leader_ms: u64, round_trip: Duration, now: Instant, wall_ms: u64) {
        let own = self.running.map_or(Duration::from_millis(wall_ms), |(time, at)| time + (now - at));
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
        let (Reading::Running(ms) | Reading::Wall(ms)) = voters.fold(Reading::Wall(wall_ms), Reading::min);
        Duration::from_millis(ms)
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
