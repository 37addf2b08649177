//! All that lives and dies with one of this node's leases: the commands on their way into the log, and the mailboxes
//! of the connections that sent them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use warren_state::{ConnectionId, Effect, LeaseId};

use crate::Unavailable;
use crate::metrics::Metrics;
use crate::outbox::{Batch, Outbox, Ticket};
use crate::session::Mailbox;

pub(crate) struct Tenure {
    pub lease: LeaseId,
    sending: Mutex<Sending>,
    connections: Mutex<Connections>,
    closed: watch::Sender<Option<Unavailable>>,
    detached: Notify,
}

struct Sending {
    outbox: Outbox,
    /// Counts the streams to a leader. Only the newest may take batches; an older one may linger in the transport.
    stream: u64,
    stream_waker: Option<Waker>,
    waiting_for_room: BTreeMap<Ticket, Waker>,
    /// The node is stopping, and lets what is in flight settle.
    is_paused: bool,
}

#[derive(Default)]
struct Connections {
    last_serial: u64,
    mailboxes: BTreeMap<u64, Arc<Mailbox>>,
}

impl Tenure {
    pub fn new(lease: LeaseId, first_sequence: u64) -> Self {
        let sending = Sending {
            outbox: Outbox::new(first_sequence),
            stream: 0,
            stream_waker: None,
            waiting_for_room: BTreeMap::new(),
            is_paused: false,
        };
        Self {
            lease,
            sending: Mutex::new(sending),
            connections: Mutex::default(),
            closed: watch::Sender::new(None),
            detached: Notify::new(),
        }
    }

    pub fn attach(&self) -> Result<(ConnectionId, Arc<Mailbox>), Unavailable> {
        let mut connections = self.connections.lock();
        if let Some(reason) = *self.closed.borrow() {
            return Err(reason);
        }
        connections.last_serial += 1;
        let (serial, mailbox) = (connections.last_serial, Arc::new(Mailbox::default()));
        connections.mailboxes.insert(serial, mailbox.clone());
        Ok((ConnectionId { lease: self.lease, serial }, mailbox))
    }

    pub fn detach(&self, connection: ConnectionId) {
        self.connections.lock().mailboxes.remove(&connection.serial);
        self.detached.notify_one();
    }

    pub fn submit(&self, commands: Bytes) -> Ticket {
        let mut sending = self.sending.lock();
        let ticket = sending.outbox.submit(commands);
        wake_stream(sending);
        ticket
    }

    pub fn has_room(&self, ticket: Ticket) -> bool {
        let sending = self.sending.lock();
        !sending.is_paused && sending.outbox.has_room(ticket)
    }

    pub fn poll_room(&self, ticket: Ticket, context: &Context<'_>) -> Poll<()> {
        let mut sending = self.sending.lock();
        if sending.is_paused {
            return Poll::Pending;
        }
        if sending.outbox.has_room(ticket) {
            return Poll::Ready(());
        }
        sending.waiting_for_room.insert(ticket, context.waker().clone());
        Poll::Pending
    }

    /// Ends the current stream of batches, and names a new one that starts with the oldest batch not yet applied.
    pub fn restart_stream(&self, leads: bool) -> u64 {
        let mut sending = self.sending.lock();
        sending.outbox.rewind(leads);
        sending.stream += 1;
        sending.stream_waker.take().into_iter().for_each(Waker::wake);
        sending.stream
    }

    pub fn poll_batch(&self, stream: u64, context: &Context<'_>) -> Poll<Option<Batch>> {
        let sending = &mut *self.sending.lock();
        if sending.stream != stream {
            return Poll::Ready(None);
        }
        let Some(batch) = sending.outbox.next(Instant::now()).cloned() else {
            sending.stream_waker = Some(context.waker().clone());
            return Poll::Pending;
        };
        while let Some(waiter) = sending.waiting_for_room.first_entry().filter(|w| sending.outbox.has_room(*w.key())) {
            waiter.remove().wake();
        }
        Poll::Ready(Some(batch))
    }

    /// Lets go of the batches before `expected`, the sequence number that the state machine waits for.
    pub fn applied(&self, expected: u64, metrics: &Metrics) {
        let mut sending = self.sending.lock();
        while let Some(batch) = sending.outbox.pop_applied(expected, Instant::now()) {
            metrics.batch_applied(batch.commands.len(), batch.sealed_at.elapsed());
        }
        wake_stream(sending);
    }

    /// Takes effect with the next [`Self::applied`].
    pub fn resend_unfinished(&self) {
        self.sending.lock().outbox.resend_unfinished();
    }

    pub fn yield_to_other_consumers(&self) {
        self.sending.lock().outbox.yield_to_other_consumers();
    }

    /// Hands effects to their connections, and wakes each of them once, after it has all of its own.
    pub fn deliver(&self, effects: impl Iterator<Item = (ConnectionId, Effect)>) {
        let mut effects = effects.peekable();
        let mut wakers = Vec::new();
        let connections = self.connections.lock();
        while let Some(&(connection, _)) = effects.peek() {
            let run = std::iter::from_fn(|| effects.next_if(|(to, _)| *to == connection).map(|(_, effect)| effect));
            match connections.mailboxes.get(&connection.serial) {
                Some(mailbox) => wakers.extend(mailbox.put(run)),
                None => run.for_each(drop),
            }
        }
        drop(connections);
        wakers.into_iter().for_each(Waker::wake);
    }

    pub fn commands_of(&self, lease: u64, sequence: u64) -> Option<Bytes> {
        self.sending.lock().outbox.commands_of(sequence).filter(|_| lease == self.lease.0)
    }

    pub fn oldest_in_flight(&self) -> Option<u64> {
        self.sending.lock().outbox.oldest_in_flight()
    }

    pub fn pause(&self) {
        self.sending.lock().is_paused = true;
    }

    pub fn last_ticket(&self) -> Ticket {
        self.sending.lock().outbox.last_ticket()
    }

    pub fn has_applied(&self, ticket: Ticket) -> bool {
        self.sending.lock().outbox.has_applied(ticket)
    }

    /// Waits until every session has been dropped.
    pub async fn deserted(&self) {
        while !self.connections.lock().mailboxes.is_empty() {
            self.detached.notified().await;
        }
    }

    /// Tells every connection to close, once it has taken the effects that it already has. The first reason stands.
    pub fn close(&self, reason: Unavailable) {
        let connections = self.connections.lock();
        if self.closed.borrow().is_none() {
            self.closed.send_replace(Some(reason));
            connections.mailboxes.values().for_each(|mailbox| mailbox.close(reason));
        }
    }

    pub async fn closed(&self) -> Unavailable {
        let mut closed = self.closed.subscribe();
        closed.wait_for(Option::is_some).await.ok().and_then(|reason| *reason).expect("the sender is alive")
    }
}

fn wake_stream(mut sending: parking_lot::MutexGuard<'_, Sending>) {
    let waker = if sending.outbox.has_next() { sending.stream_waker.take() } else { None };
    drop(sending);
    waker.into_iter().for_each(Waker::wake);
}
