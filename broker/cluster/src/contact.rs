//! The rule by which a node decides, from the leader's answers to its reports, whether it may serve clients.

use std::collections::VecDeque;

use tokio::time::Instant;

use crate::Unavailable;
use crate::timing::Timing;

pub(crate) struct Contact {
    timing: Timing,
    /// Commit indexes that the leader has named and this node has yet to apply, with when it asked.
    unreached: VecDeque<(u64, Instant)>,
    /// When it asked for the newest commit index that it has applied.
    reached_at: Option<Instant>,
    answered_at: Option<Instant>,
    standing: Result<(), Unavailable>,
}

impl Contact {
    pub fn new(timing: Timing) -> Self {
        Self {
            timing,
            unreached: VecDeque::new(),
            reached_at: None,
            answered_at: None,
            standing: Err(Unavailable::Starting),
        }
    }

    pub fn standing(&self) -> Result<(), Unavailable> {
        self.standing
    }

    pub fn answered(&mut self, asked_at: Instant, committed: u64, applied: u64) {
        self.answered_at = Some(asked_at);
        self.unreached.push_back((committed, asked_at));
        while let Some((_, at)) = self.unreached.pop_front_if(|(index, _)| *index <= applied) {
            self.reached_at = Some(at);
        }
        // Lag is counted in answers rather than by the clock, so that a pause of the whole process is not lag.
        let is_far_behind = self.unreached.len() as u32 * self.timing.report() > self.timing.patience();
        if is_far_behind {
            self.unreached.pop_front();
        }
        if self.reached_at.is_some_and(|at| asked_at - at < self.timing.election) {
            self.standing = Ok(());
        } else if is_far_behind || self.standing.is_err() {
            self.standing = Err(Unavailable::Behind);
        }
    }

    /// When a node that serves must stop waiting for the answer to a report, to close its clients within its lease.
    pub fn deadline(&self) -> Option<Instant> {
        self.answered_at.filter(|_| self.standing.is_ok()).map(|at| at + self.timing.patience())
    }

    pub fn unanswered(&mut self, now: Instant) {
        if self.answered_at.is_some_and(|at| now - at >= self.timing.patience()) {
            self.standing = Err(Unavailable::NoMajority);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn serving() -> (Contact, impl Fn(u64) -> Instant) {
        let (mut contact, start) = (Contact::new(Timing::default()), Instant::now());
        contact.answered(start, 10, 10);
        assert_eq!(contact.standing(), Ok(()));
        (contact, move |ms| start + Duration::from_millis(ms))
    }

    #[test]
    fn a_node_keeps_its_clients_through_an_election_but_not_without_a_majority() {
        let (mut contact, at) = serving();
        contact.unanswered(at(2000));
        assert_eq!(contact.standing(), Ok(()));
        contact.unanswered(at(4001));
        assert_eq!(contact.standing(), Err(Unavailable::NoMajority));
        contact.answered(at(9000), 50, 10);
        assert_eq!(contact.standing(), Err(Unavailable::Behind));
        contact.answered(at(9200), 60, 55);
        assert_eq!(contact.standing(), Ok(()));
    }

    #[test]
    fn a_node_that_hears_the_leader_but_applies_nothing_gives_up_its_clients() {
        let (mut contact, at) = serving();
        (1..=20).for_each(|round| contact.answered(at(round * 200), 10 + round, 10));
        assert_eq!(contact.standing(), Ok(()));
        contact.answered(at(4200), 31, 10);
        assert_eq!(contact.standing(), Err(Unavailable::Behind));
    }

    #[test]
    fn a_report_that_is_lost_does_not_keep_the_clients_past_the_lease() {
        let (mut contact, at) = serving();
        assert_eq!(contact.deadline(), Some(at(4000)));
        contact.unanswered(at(4000));
        assert_eq!((contact.standing(), contact.deadline()), (Err(Unavailable::NoMajority), None));
    }

    #[test]
    fn a_pause_of_the_process_is_not_lag() {
        let (mut contact, at) = serving();
        contact.answered(at(60_000), 12, 11);
        assert_eq!(contact.standing(), Ok(()));
    }
}
