//! One connection's way into the log and back.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use warren_state::{Commands, ConnectionId, Effect};

use crate::outbox::Ticket;
use crate::tenure::Tenure;
use crate::{Bodies, Unavailable};

/// Commands go in, and are applied once each, in order, through any failover. Their effects come out.
///
/// The state machine knows nothing of a session being dropped: submit the command that closes the connection first.
pub struct Session {
    id: ConnectionId,
    tenure: Arc<Tenure>,
    mailbox: Arc<Mailbox>,
    last_ticket: AtomicU64,
    bodies: Bodies,
}

impl Session {
    pub(crate) fn attach(tenure: Arc<Tenure>, bodies: Bodies) -> Result<Self, Unavailable> {
        let (id, mailbox) = tenure.attach()?;
        Ok(Self { id, tenure, mailbox, last_ticket: AtomicU64::new(0), bodies })
    }

    pub fn id(&self) -> ConnectionId {
        self.id
    }

    /// Takes the commands, leaving the buffer empty. It never waits and never refuses, so that a close always gets
    /// through. The bound on memory is the caller's part: without [room](Self::has_room), stop reading the socket.
    pub fn submit(&self, commands: &mut Commands) {
        if !commands.is_empty() {
            self.last_ticket.store(self.tenure.submit(commands.take()).0, Ordering::Relaxed);
        }
    }

    /// There is room while the node's queue is short, and otherwise once this session's last buffer has left it. So
    /// connections take turns, and room returns without any consumer's help. A stopping node has none.
    pub fn has_room(&self) -> bool {
        self.tenure.has_room(self.ticket())
    }

    pub fn poll_room(&self, context: &Context<'_>) -> Poll<()> {
        self.tenure.poll_room(self.ticket(), context)
    }

    pub fn poll_effects(&self, into: &mut Vec<Effect>, context: &Context<'_>) -> Poll<Result<(), Unavailable>> {
        self.mailbox.poll_take(into, context)
    }

    /// Waits for effects and appends all that have arrived. An empty `into` is swapped in and reused.
    ///
    /// The error comes after the last effect: close the client with 320 and this text.
    pub async fn effects(&self, into: &mut Vec<Effect>) -> Result<(), Unavailable> {
        poll_fn(|context| self.poll_effects(into, context)).await
    }

    /// Gives back what a burst of effects has left allocated. For a connection that has gone idle.
    pub fn release_memory(&self) {
        self.mailbox.0.lock().effects.shrink_to_fit();
    }

    pub fn bodies(&self) -> &Bodies {
        &self.bodies
    }

    fn ticket(&self) -> Ticket {
        Ticket(self.last_ticket.load(Ordering::Relaxed))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.tenure.detach(self.id);
    }
}

/// Effects that a connection has yet to take. Its consumers' credit and its own commands bound them.
#[derive(Default)]
pub(crate) struct Mailbox(Mutex<Mail>);

#[derive(Default)]
struct Mail {
    effects: Vec<Effect>,
    waker: Option<Waker>,
    closed: Option<Unavailable>,
}

impl Mailbox {
    pub fn put(&self, effects: impl Iterator<Item = Effect>) -> Option<Waker> {
        let mut mail = self.0.lock();
        mail.effects.extend(effects);
        mail.waker.take()
    }

    pub fn close(&self, reason: Unavailable) {
        let mut mail = self.0.lock();
        mail.closed = Some(reason);
        mail.waker.take().into_iter().for_each(Waker::wake);
    }

    fn poll_take(&self, into: &mut Vec<Effect>, context: &Context<'_>) -> Poll<Result<(), Unavailable>> {
        let mut mail = self.0.lock();
        if mail.effects.is_empty() {
            mail.waker = Some(context.waker().clone());
            return mail.closed.map_or(Poll::Pending, |reason| Poll::Ready(Err(reason)));
        }
        if into.is_empty() {
            std::mem::swap(into, &mut mail.effects);
        } else {
            into.append(&mut mail.effects);
        }
        Poll::Ready(Ok(()))
    }
}
