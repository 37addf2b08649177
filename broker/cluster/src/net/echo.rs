//! A follower's own batches come back to it without their commands, since its outbox still has them. That saves a third
//! of what a message published on a follower costs the network, and half of what it costs the leader's uplink.
//!
//! Each batch is left out once at most. A follower that lacks one ends the stream, and the next stream has it in full.

use std::collections::VecDeque;

use bytes::Bytes;
use parking_lot::Mutex;
use warren_proto::entry::Payload;
use warren_proto::{Append, Batch};

/// Well above what all nodes together have under way. One that is forgotten is merely sent in full.
const EXPECTED_MAX: usize = 64;

/// The batches that have been forwarded to this leader and not yet sent back: sender, lease and sequence.
#[derive(Default)]
pub(crate) struct Echoes(Mutex<VecDeque<[u64; 3]>>);

impl Echoes {
    /// A batch that is sent again may be in the log already, and its sender then lets go of it before this copy.
    pub fn expect(&self, sender: u64, batch: &Batch) {
        let mut expected = self.0.lock();
        expected.extend(batch.is_first_try.then_some([sender, batch.lease, batch.sequence]));
        if expected.len() > EXPECTED_MAX {
            expected.pop_front();
        }
    }

    pub fn omit(&self, receiver: u64, append: &mut Append) {
        let mut expected = self.0.lock();
        for entry in &mut append.entries {
            if let Some(Payload::Batch(batch)) = &entry.payload
                && let Some(place) = expected.iter().position(|it| *it == [receiver, batch.lease, batch.sequence])
            {
                expected.remove(place);
                entry.payload = Some(Payload::Echo(Batch { commands: Bytes::new(), ..*batch }));
            }
        }
    }
}

/// Puts back the commands that `own` finds by lease and sequence. An echo that remains is no valid entry.
pub(super) fn restore(append: &mut Append, own: impl Fn(u64, u64) -> Option<Bytes>) {
    for entry in &mut append.entries {
        if let Some(Payload::Echo(batch)) = &entry.payload
            && let Some(commands) = own(batch.lease, batch.sequence)
        {
            entry.payload = Some(Payload::Batch(Batch { commands, ..*batch }));
        }
    }
}

#[cfg(test)]
mod tests {
    use warren_proto::{Entry, LogId, Vote};

    use super::*;
    use crate::net::convert::append_from_wire;

    const SENDER: u64 = 7;

    fn forwarded(is_first_try: bool) -> (Echoes, Append) {
        let batch = Batch { lease: 3, sequence: 5, time_ms: 9, commands: "publish".into(), is_first_try };
        let echoes = Echoes::default();
        echoes.expect(SENDER, &batch);
        let entry = Entry { log_id: Some(LogId::default()), payload: Some(Payload::Batch(batch)) };
        (echoes, Append { vote: Some(Vote::default()), entries: vec![entry], ..Append::default() })
    }

    fn sent(echoes: &Echoes, receiver: u64, append: &Append) -> Append {
        let mut append = append.clone();
        echoes.omit(receiver, &mut append);
        append
    }

    #[test]
    fn only_its_sender_gets_a_batch_without_commands_and_makes_the_same_entry_of_it() {
        let (echoes, whole) = forwarded(true);
        assert_eq!(sent(&echoes, SENDER + 1, &whole), whole);
        let mut echo = sent(&echoes, SENDER, &whole);
        assert!(matches!(&echo.entries[0].payload, Some(Payload::Echo(batch)) if batch.commands.is_empty()));
        restore(&mut echo, |lease, sequence| ((lease, sequence) == (3, 5)).then(|| "publish".into()));
        assert_eq!(echo, whole);
    }

    #[test]
    fn a_sender_that_has_lost_its_batch_refuses_the_echo_and_then_gets_it_whole() {
        let (echoes, whole) = forwarded(true);
        let mut echo = sent(&echoes, SENDER, &whole);
        restore(&mut echo, |_, _| None);
        assert!(append_from_wire(echo).is_none());
        assert!(append_from_wire(sent(&echoes, SENDER, &whole)).is_some());
    }

    #[test]
    fn a_batch_that_was_sent_again_comes_back_whole() {
        let (echoes, whole) = forwarded(false);
        assert_eq!(sent(&echoes, SENDER, &whole), whole);
    }
}
