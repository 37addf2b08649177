//! Moves bytes, commands and effects for one open connection.
//!
//! It is polled by hand, since reading has to go on while a write is stuck, and each of them while the disk is read.

use std::future::poll_fn;
use std::io;
use std::os::fd::RawFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Buf;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::AsyncWrite;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{Instant, Sleep, sleep};
use warren_cluster::{Node, Session};
use warren_state::{Alarms, Effect};
use warren_wire::{AmqpError, ReplyCode};

use super::greeting::{Greeted, forced};
use super::input::Input;
use super::reading::Reading;
use super::{Server, Socket, tcp};
use crate::protocol::{Beat, Connection, Heartbeat};

/// Commands that nobody waits for are submitted after this time at the latest. A connection that has been idle for as
/// long gives back its buffers.
const REST_TIME: Duration = Duration::from_millis(10);
/// How long a closing connection waits for its client to read what it is owed.
const CLOSING_TIME: Duration = Duration::from_secs(30);
/// After so many bytes the task lets others run, among them those that commit what it has submitted.
const TURN_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Inflow {
    Open,
    /// An alarm may still hold back part of what came before the end.
    Ended,
    Done,
}

pub struct Pump<'a> {
    socket: &'a mut Box<dyn Socket>,
    descriptor: RawFd,
    input: &'a mut Input,
    inflow: Inflow,
    can_write: bool,
    /// TLS has taken bytes that it may not have written yet.
    is_flushing: bool,
    connection: Box<Connection>,
    node: &'a Node,
    session: Session,
    is_abandoned: bool,
    effects: Vec<Effect>,
    reading: Reading,
    alarms: watch::Receiver<Alarms>,
    all_clear: Option<BoxFuture<'static, ()>>,
    /// `None` if the client wants none.
    heartbeat: Option<Heartbeat>,
    tick_period: Duration,
    tick: Pin<Box<Sleep>>,
    rest: Option<Pin<Box<Sleep>>>,
    was_busy: bool,
    closing_limit: Option<Pin<Box<Sleep>>>,
    _permit: OwnedSemaphorePermit,
}

impl<'a> Pump<'a> {
    pub fn new(
        socket: &'a mut Box<dyn Socket>,
        input: &'a mut Input,
        descriptor: RawFd,
        Greeted { login, admitted, session, permit }: Greeted,
        server: &'a Server,
    ) -> Self {
        let period = login.client.as_ref().and_then(|client| Heartbeat::period(client.heartbeat_seconds));
        let tick_period = period.unwrap_or(tcp::CHECK_PERIOD);
        let mut alarms = server.node.alarms();
        alarms.mark_changed();
        let mut connection = Box::new(Connection::open(session.id(), login, server.options.message_bytes_max));
        if let Some(user) = admitted {
            connection.admit(user);
        }
        Self {
            socket,
            descriptor,
            input,
            inflow: Inflow::Open,
            can_write: true,
            is_flushing: false,
            connection,
            node: &server.node,
            reading: Reading::new(session.bodies().clone()),
            session,
            is_abandoned: false,
            effects: Vec::new(),
            alarms,
            all_clear: None,
            heartbeat: period.map(|_| Heartbeat::default()),
            tick_period,
            tick: Box::pin(sleep(tick_period)),
            rest: None,
            was_busy: false,
            closing_limit: None,
            _permit: permit,
        }
    }

    /// Runs until the broker's last word is written. Returns the connection if the client may still answer that.
    pub async fn run(mut self: Box<Self>) -> Option<Box<Connection>> {
        let has_parted = poll_fn(|context| self.poll(context)).await;
        match self.connection.error() {
            Some(error) if error.code != ReplyCode::ConnectionForced => {
                tracing::warn!(user = ?self.connection.user(), reason = ?error.to_string(), "closed a connection");
            }
            reason => tracing::debug!(user = ?self.connection.user(), ?reason, "a connection closed"),
        }
        (has_parted && self.can_write).then_some(self.connection)
    }

    /// Ends only once the close has been submitted.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<bool> {
        let mut moved_bytes = 0;
        loop {
            self.take_effects(context);
            self.watch_alarms(context);
            let moved = self.write(context) + self.read(context);
            self.was_busy |= moved > 0;
            let has_more = self.submit(false) | self.keep_time(context) | (moved > 0);
            if self.connection.has_said_last_word() && !self.is_writing() {
                return Poll::Ready(true);
            }
            if self.connection.is_closing() {
                let limit = self.closing_limit.get_or_insert_with(|| Box::pin(sleep(CLOSING_TIME)));
                if limit.poll_unpin(context).is_ready() {
                    return Poll::Ready(false);
                }
            }
            moved_bytes += moved;
            if !has_more {
                if !self.was_busy && self.rest.is_none() {
                    self.release_memory();
                }
                return Poll::Pending;
            }
            if moved_bytes >= TURN_BYTES {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
    }

    fn take_effects(&mut self, context: &Context<'_>) {
        let was_opening = self.connection.is_opening();
        while !self.is_abandoned
            && let Poll::Ready(taken) = self.session.poll_effects(&mut self.effects, context)
        {
            self.was_busy = true;
            self.effects.drain(..).for_each(|effect| self.connection.accept(effect));
            if let Err(reason) = taken {
                self.abandon(forced(reason));
            }
        }
        // Only now is this node's copy of the user known to be as new as the connection.
        if was_opening
            && !self.connection.is_opening()
            && let Some(user) = self.node.read(|state| state.user(self.connection.user()).cloned())
        {
            self.connection.set_user(user);
        }
    }

    fn abandon(&mut self, error: AmqpError) {
        self.is_abandoned = true;
        self.connection.abandon(error);
    }

    /// A raised alarm matters only once the client sends something, so only its end wakes the task.
    fn watch_alarms(&mut self, context: &mut Context<'_>) {
        let has_cleared = self.all_clear.as_mut().is_some_and(|all_clear| all_clear.poll_unpin(context).is_ready());
        if !has_cleared && !self.alarms.has_changed().unwrap_or(false) {
            return;
        }
        let reason = match *self.alarms.borrow_and_update() {
            Alarms { disk: true, memory: true } => Some("low on disk & memory"),
            Alarms { disk: true, .. } => Some("low on disk"),
            Alarms { memory: true, .. } => Some("low on memory"),
            _ => None,
        };
        self.connection.set_alarm(reason);
        self.all_clear = reason.map(|_| {
            let mut alarms = self.alarms.clone();
            context.waker().wake_by_ref();
            Box::pin(async move {
                if alarms.wait_for(|alarms| !alarms.any()).await.is_err() {
                    std::future::pending().await
                }
            }) as BoxFuture<()>
        });
    }

    /// Returns how many bytes left the output.
    fn write(&mut self, context: &mut Context<'_>) -> usize {
        self.render(context);
        let before = self.connection.output().taken();
        if self.can_write
            && let Poll::Ready(Err(error)) = self.poll_write(context)
        {
            tracing::debug!(%error, "cannot write to the client");
            self.can_write = false;
            self.connection.lose_client();
        }
        if !self.can_write {
            self.connection.discard_output();
        }
        let written = (self.connection.output().taken() - before) as usize;
        if let Some(heartbeat) = self.heartbeat.as_mut().filter(|_| written > 0) {
            heartbeat.wrote();
        }
        written
    }

    fn render(&mut self, context: &mut Context<'_>) {
        if self.connection.is_closing() {
            self.reading.clear();
        }
        while let Poll::Ready(read) = self.reading.poll_idle(context) {
            if let Err(error) = read {
                self.abandon(ReplyCode::ConnectionForced.because(format!("cannot read a message: {error}")));
            }
            if !self.connection.render(&mut self.reading) {
                break;
            }
            self.reading.start(self.connection.messages_to_deliver());
        }
        self.reading.pause();
    }

    fn poll_write(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            if self.is_flushing {
                ready!(Pin::new(&mut self.socket).poll_flush(context))?;
                self.is_flushing = false;
                self.connection.report_written();
            }
            let output = self.connection.output();
            if !output.has_remaining() {
                return Poll::Ready(Ok(()));
            }
            if ready!(tokio_util::io::poll_write_buf(Pin::new(&mut self.socket), context, output))? == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.is_flushing = true;
        }
    }

    fn is_writing(&mut self) -> bool {
        self.can_write && (self.is_flushing || self.connection.output().has_remaining())
    }

    /// Returns how many bytes were read or handled, or 1 for the end of the input.
    fn read(&mut self, context: &mut Context<'_>) -> usize {
        if self.inflow == Inflow::Ended && self.connection.end_input() {
            self.inflow = Inflow::Done;
            return 1;
        }
        // A closing connection submits nothing more, and a stopping node has no room.
        if self.inflow != Inflow::Open
            || !self.connection.wants_input()
            || (!self.connection.is_closing() && self.session.poll_room(context).is_pending())
        {
            return 0;
        }
        let handled = self.input.feed(&mut self.connection);
        if handled > 0 {
            return handled;
        }
        match self.input.poll_read(self.socket, context) {
            Poll::Pending => 0,
            Poll::Ready(Ok(count)) => {
                self.heartbeat.iter_mut().for_each(Heartbeat::heard);
                self.input.feed(&mut self.connection);
                count
            }
            Poll::Ready(Err(_)) => {
                self.inflow = Inflow::Ended;
                1
            }
        }
    }

    /// Returns whether there was anything to submit.
    fn submit(&mut self, even_unhurried: bool) -> bool {
        self.connection.due_commands(even_unhurried).map(|commands| self.session.submit(commands)).is_some()
    }

    /// Returns whether a timer went off.
    fn keep_time(&mut self, context: &mut Context<'_>) -> bool {
        if self.rest.is_none() && self.was_busy {
            (self.rest, self.was_busy) = (Some(Box::pin(sleep(REST_TIME))), false);
        }
        let has_rested = self.rest.take_if(|rest| rest.poll_unpin(context).is_ready()).is_some();
        if has_rested {
            self.submit(true);
        }
        let has_ticked = self.tick.poll_unpin(context).is_ready();
        if has_ticked {
            self.tick.as_mut().reset(Instant::now() + self.tick_period);
            self.check_pulse();
        }
        has_rested || has_ticked
    }

    fn check_pulse(&mut self) {
        let is_listening = self.connection.wants_input() && self.session.has_room();
        let is_writing = self.is_writing();
        let beat = match &mut self.heartbeat {
            Some(heartbeat) => heartbeat.tick(is_listening, is_writing),
            None if tcp::has_vanished(self.descriptor) => Beat::ClientIsSilent,
            None => Beat::Skip,
        };
        match beat {
            Beat::Send => self.connection.send_heartbeat(),
            Beat::ClientIsSilent if self.inflow == Inflow::Open => {
                tracing::warn!(user = ?self.connection.user(), "dropped a client that has gone silent");
                (self.inflow, self.can_write) = (Inflow::Ended, false);
            }
            Beat::ClientIsSilent | Beat::Skip => {}
        }
    }

    fn release_memory(&mut self) {
        self.effects = Vec::new();
        self.input.release_memory();
        self.connection.release_memory();
        self.session.release_memory();
        if self.connection.messages_to_deliver().next().is_none() {
            self.reading.clear();
        }
    }
}
