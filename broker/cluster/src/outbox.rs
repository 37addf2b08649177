//! The proposer's rules: how the commands of many connections become numbered batches, and when those are sent.
//!
//! A batch is kept, unchanged, until it has been seen applied. After any doubt all such batches are sent again, and
//! the state machine skips repeats and whatever follows a gap. So each is applied once, in order, whatever fails.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

/// How many batches may usually be under way. Whatever arrives meanwhile shares the next one, so batches grow with the load
/// and no timer is needed.
const BATCHES: usize = 2;
/// A batch ends before it would exceed this, unless it is a single buffer. Acks wait behind the batches under way, so
/// larger ones would let a flood of publishes slow its own consumers.
const BATCH_BYTES: usize = 256 << 10;
/// Where even the quickest commit takes many times this, batches may be as many times larger, to keep the throughput.
const QUICK_COMMIT: Duration = Duration::from_millis(1);
const BATCH_SCALE_MAX: usize = 16;
/// For how many of its own batches a node remembers that the consumers of another node were behind.
const YIELDING_BATCHES: u64 = 8;
/// A lone buffer of this size becomes a batch without a copy. A smaller one may pin far more memory than it uses.
const UNCOPIED_BYTES_MIN: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Batch {
    pub sequence: u64,
    pub commands: Bytes,
    pub sealed_at: Instant,
    pub is_first_try: bool,
}

/// A place in the queue: how many bytes had been submitted up to the end of a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(pub u64);

#[derive(Default)]
pub(crate) struct Outbox {
    queued: VecDeque<Bytes>,
    queued_bytes: usize,
    sealed_bytes: u64,
    in_flight: VecDeque<Batch>,
    in_flight_bytes: usize,
    /// How many of the batches in flight have gone out since the last [`Self::rewind`].
    sent: usize,
    is_unfinished: bool,
    next_sequence: u64,
    quickest_commit: Option<Duration>,
    leads: bool,
    /// The sequence number up to which another node's consumers count as behind.
    yields_until: u64,
}

impl Outbox {
    pub fn new(first_sequence: u64) -> Self {
        Self { next_sequence: first_sequence, ..Self::default() }
    }

    pub fn submit(&mut self, commands: Bytes) -> Ticket {
        self.queued_bytes += commands.len();
        self.queued.push_back(commands);
        self.last_ticket()
    }

    fn batch_bytes_max(&self) -> usize {
        let scale = self.quickest_commit.map_or(1, |took| took.div_duration_f64(QUICK_COMMIT) as usize);
        BATCH_BYTES * scale.clamp(1, BATCH_SCALE_MAX)
    }

    /// Whether a connection whose last buffer got `ticket` may submit another. Once a whole batch is waiting, each may
    /// have only one buffer there, and so they take turns.
    pub fn has_room(&self, ticket: Ticket) -> bool {
        self.queued_bytes < self.batch_bytes_max() || ticket.0 <= self.sealed_bytes
    }

    pub fn has_next(&self) -> bool {
        if self.is_unfinished {
            return self.sent == 0;
        }
        self.sent < self.in_flight.len() || (!self.queued.is_empty() && self.in_flight.len() < self.batches_max())
    }

    /// A follower's full batches spend time on the way to the leader, so it takes one more to keep that busy. While
    /// consumers on other nodes are behind there is one fewer, or the publishers would outrun their acks and pile up a
    /// backlog, which makes all of them slower.
    fn batches_max(&self) -> usize {
        if self.queued_bytes < self.batch_bytes_max() {
            return BATCHES;
        }
        BATCHES + usize::from(!self.leads) - usize::from(self.next_sequence < self.yields_until)
    }

    pub fn yield_to_other_consumers(&mut self) {
        self.yields_until = self.next_sequence + YIELDING_BATCHES;
    }

    /// The batch to send now, if any.
    pub fn next(&mut self, now: Instant) -> Option<&Batch> {
        if !self.has_next() {
            return None;
        }
        if self.sent == self.in_flight.len() {
            self.seal(now);
        }
        self.sent += 1;
        self.in_flight.get(self.sent - 1)
    }

    fn seal(&mut self, now: Instant) {
        let (mut count, mut bytes, bytes_max) = (1, self.queued[0].len(), self.batch_bytes_max());
        while let Some(buffer) = self.queued.get(count).filter(|buffer| bytes + buffer.len() <= bytes_max) {
            (count, bytes) = (count + 1, bytes + buffer.len());
        }
        let mut buffers = self.queued.drain(..count);
        let commands = if count == 1 && bytes >= UNCOPIED_BYTES_MIN {
            buffers.next().expect("one buffer was drained")
        } else {
            let mut joined = Vec::with_capacity(bytes);
            buffers.for_each(|buffer| joined.extend_from_slice(&buffer));
            joined.into()
        };
        self.queued_bytes -= bytes;
        self.sealed_bytes += bytes as u64;
        self.in_flight_bytes += bytes;
        self.in_flight.push_back(Batch { sequence: self.next_sequence, commands, sealed_at: now, is_first_try: true });
        self.next_sequence += 1;
    }

    /// The oldest batch was too much work for one entry. It goes again, and alone, since the next would be skipped.
    pub fn resend_unfinished(&mut self) {
        self.is_unfinished = true;
        self.rewind(self.leads);
    }

    /// Starts over with the oldest batch that has not been seen applied.
    pub fn rewind(&mut self, leads: bool) {
        (self.sent, self.leads) = (0, leads);
        self.in_flight.iter_mut().for_each(|batch| batch.is_first_try = false);
    }

    /// Lets go of the oldest batch, if the state machine, which expects `expected` next, has applied it.
    pub fn pop_applied(&mut self, expected: u64, now: Instant) -> Option<Batch> {
        let batch = self.in_flight.pop_front_if(|batch| batch.sequence < expected)?;
        self.quickest_commit = self.quickest_commit.into_iter().chain([now - batch.sealed_at]).min();
        self.in_flight_bytes -= batch.commands.len();
        (self.sent, self.is_unfinished) = (self.sent.saturating_sub(1), false);
        Some(batch)
    }

    pub fn commands_of(&self, sequence: u64) -> Option<Bytes> {
        self.in_flight.iter().find(|batch| batch.sequence == sequence).map(|batch| batch.commands.clone())
    }

    pub fn oldest_in_flight(&self) -> Option<u64> {
        self.in_flight.front().map(|batch| batch.sequence)
    }

    pub fn last_ticket(&self) -> Ticket {
        Ticket(self.sealed_bytes + self.queued_bytes as u64)
    }

    pub fn has_applied(&self, ticket: Ticket) -> bool {
        ticket.0 <= self.sealed_bytes - self.in_flight_bytes as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(outbox: &mut Outbox) -> Vec<(u64, Bytes)> {
        std::iter::from_fn(|| outbox.next(Instant::now()).map(|batch| (batch.sequence, batch.commands.clone())))
            .collect()
    }

    fn send(outbox: &mut Outbox, commands: &'static str) -> Vec<(u64, Bytes)> {
        outbox.submit(commands.into());
        sent(outbox)
    }

    #[test]
    fn what_arrives_while_the_pipeline_is_full_shares_the_next_batch() {
        let mut outbox = Outbox::new(0);
        assert_eq!(send(&mut outbox, "a"), [(0, "a".into())]);
        assert_eq!(send(&mut outbox, "b"), [(1, "b".into())]);
        assert_eq!(send(&mut outbox, "c"), []);
        assert_eq!(send(&mut outbox, "d"), []);
        outbox.pop_applied(1, Instant::now()).unwrap();
        assert_eq!(sent(&mut outbox), [(2, "cd".into())]);
    }

    #[test]
    fn what_was_not_seen_applied_is_sent_again_unchanged() {
        let mut outbox = Outbox::new(0);
        send(&mut outbox, "a");
        send(&mut outbox, "b");
        send(&mut outbox, "c");
        outbox.rewind(false);
        outbox.pop_applied(1, Instant::now()).unwrap();
        assert_eq!(outbox.pop_applied(1, Instant::now()), None);
        assert_eq!(sent(&mut outbox), [(1, "b".into()), (2, "c".into())]);
    }

    #[test]
    fn an_unfinished_batch_is_sent_again_alone() {
        let mut outbox = Outbox::new(0);
        send(&mut outbox, "a");
        send(&mut outbox, "b");
        outbox.resend_unfinished();
        assert_eq!(send(&mut outbox, "c"), [(0, "a".into())]);
        outbox.pop_applied(1, Instant::now()).unwrap();
        assert_eq!(sent(&mut outbox), [(1, "b".into()), (2, "c".into())]);
    }

    #[test]
    fn a_flooding_connection_waits_while_a_quiet_one_still_gets_its_turn() {
        for (leads, under_way) in [(true, BATCHES), (false, BATCHES + 1)] {
            let mut outbox = Outbox::new(0);
            outbox.rewind(leads);
            let quiet = outbox.submit("hello".into());
            let mut flooding = Ticket::default();
            while outbox.has_room(flooding) {
                flooding = outbox.submit(vec![0; 100_000].into());
                sent(&mut outbox);
            }
            assert!(flooding.0 < ((under_way + 1) * BATCH_BYTES + 100_000) as u64);
            assert!(outbox.has_room(quiet));
        }
    }

    #[test]
    fn a_flood_gets_one_batch_more_on_a_follower_and_one_fewer_while_consumers_elsewhere_are_behind() {
        for (leads, are_behind, batches) in [(true, true, 1), (true, false, 2), (false, true, 2), (false, false, 3)] {
            let mut outbox = Outbox::new(0);
            outbox.rewind(leads);
            if are_behind {
                outbox.yield_to_other_consumers();
            }
            for _ in 0..5 {
                outbox.submit(vec![0; BATCH_BYTES].into());
            }
            assert_eq!(sent(&mut outbox).len(), batches);
        }
    }

    #[test]
    fn batches_are_larger_where_commits_are_slow() {
        let mut outbox = Outbox::new(0);
        outbox.submit("first".into());
        let sealed_at = outbox.next(Instant::now()).unwrap().sealed_at;
        outbox.pop_applied(1, sealed_at + 3 * QUICK_COMMIT).unwrap();
        for _ in 0..5 {
            outbox.submit(vec![0; BATCH_BYTES].into());
        }
        assert_eq!(sent(&mut outbox)[0].1.len(), 3 * BATCH_BYTES);
    }

    #[test]
    fn a_buffer_larger_than_every_limit_travels_alone() {
        let mut outbox = Outbox::new(0);
        outbox.submit("before".into());
        outbox.submit(vec![0; 16 << 20].into());
        outbox.submit("after".into());
        let sizes: Vec<_> = sent(&mut outbox).iter().map(|(_, commands)| commands.len()).collect();
        assert_eq!(sizes, [6, 16 << 20]);
    }
}
