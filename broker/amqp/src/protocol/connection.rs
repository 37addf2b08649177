//! A connection from `connection.open` to its end.

use std::collections::BTreeMap;

use bytes::Buf;
use warren_state::{Commands, ConnectionId, ConnectionRequest, Effect, Event, Login, Message, MessageRef, Reply, User};
use warren_wire::method::*;
use warren_wire::{AmqpError, Frame, FrameKind, ReplyCode};

use super::backlog::{Backlog, Found, Shelf, delivery_in};
use super::channel::{Channel, Life};
use super::hold::Hold;
use super::limits::*;
use super::link::{Link, Profile};
use super::output::Output;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// The log has yet to admit the connection.
    Opening,
    Open,
    /// The close is going through the log. The client's last word follows all that it was owed before.
    Closing,
    /// The last word has been sent. It is for the client to answer it or to hang up.
    Parting,
    Over,
}

/// Call [`Self::receive`] with bytes and [`Self::accept`] with effects, in any order. Then [`Self::render`], write
/// [`Self::output`] and submit [`Self::due_commands`].
pub struct Connection {
    link: Link,
    phase: Phase,
    channels: BTreeMap<u16, Box<Channel>>,
    unfinished_bytes: usize,
    backlog: Backlog,
    alarm: Option<&'static str>,
    hold: Hold,
    /// Why the broker closes the connection, if it does.
    error: Option<AmqpError>,
    /// The client has its `open-ok`, and the log's own answer is yet to come.
    is_admitted_ahead: bool,
    owes_close_ok: bool,
    /// No more frames will come: the input has ended, or nobody can tell where the next frame starts.
    is_deaf: bool,
    is_client_gone: bool,
}

impl Connection {
    pub fn open(id: ConnectionId, login: Box<Login>, message_bytes_max: u64) -> Self {
        let client = login.client.as_ref().expect("the handshake describes the client");
        let mut link = Link::new(id, Profile::new(login.user.clone(), client, message_bytes_max));
        link.commands.connection(id, &ConnectionRequest::Open(login));
        link.is_urgent = true;
        Self {
            link,
            phase: Phase::Opening,
            channels: BTreeMap::new(),
            unfinished_bytes: 0,
            backlog: Backlog::default(),
            alarm: None,
            hold: Hold::default(),
            error: None,
            is_admitted_ahead: false,
            owes_close_ok: false,
            is_deaf: false,
            is_client_gone: false,
        }
    }

    /// The user's tags say whether it may publish under another's `user-id`.
    pub fn set_user(&mut self, user: User) {
        self.link.profile.user = user;
    }

    /// Opens without waiting for the log, which then learns of the connection along with its first command.
    pub fn admit(&mut self, user: User) {
        self.set_user(user);
        (self.phase, self.is_admitted_ahead, self.link.is_urgent) = (Phase::Open, true, false);
        self.link.output.method(0, ConnectionOpenOk {});
    }

    /// Whether [`Self::receive`] would take a frame now. It turns true again without more input.
    #[inline]
    pub fn wants_input(&self) -> bool {
        self.phase != Phase::Opening
            && self.link.commands.len() < COMMAND_BYTES_MAX
            && self.hold.size_bytes() < HELD_BYTES_MAX
            && self.backlog.asked_bytes() + self.link.output.copied_bytes() < UNREAD_BYTES_MAX
            && self.link.awaited_replies < AWAITED_REPLIES_MAX
    }

    /// Takes whole frames from the front of `input`, and returns how many bytes they were.
    pub fn receive(&mut self, input: &[u8]) -> usize {
        // Publishes are smaller in the log than on the wire, so the buffer will not have to grow.
        self.link.commands.reserve(input.len());
        self.receive_while(input, Self::wants_input)
    }

    #[inline]
    fn receive_while(&mut self, input: &[u8], may_go_on: impl Fn(&Self) -> bool) -> usize {
        let mut rest = input;
        while !self.is_deaf && may_go_on(self) {
            match Frame::parse(rest, self.link.profile.frame_max) {
                Ok(Some(frame)) => {
                    let encoded;
                    (encoded, rest) = rest.split_at(frame.wire_bytes());
                    if let Err(error) = self.receive_frame(frame, encoded) {
                        self.close(Some(error));
                    }
                }
                Ok(None) => break,
                Err(error) => {
                    self.is_deaf = true;
                    self.close(Some(error.into()));
                }
            }
        }
        if self.is_deaf { input.len() } else { input.len() - rest.len() }
    }

    #[inline]
    fn receive_frame(&mut self, frame: Frame, encoded: &[u8]) -> Result<(), AmqpError> {
        if self.phase != Phase::Open {
            self.receive_while_closing(frame);
            return Ok(());
        }
        if self.alarm.is_some() && self.hold_back(frame, encoded) {
            return Ok(());
        }
        match (frame.kind, frame.channel) {
            (FrameKind::Heartbeat, 0) => Ok(()),
            (FrameKind::Method, 0) => self.receive_method(Method::parse(frame.payload)?),
            (FrameKind::Heartbeat, _) | (_, 0) => Err(unexpected_frame(frame)),
            (_, number) => {
                let received = self.with_channel(number, |channel, link| channel.receive(link, frame));
                received.unwrap_or_else(|| self.open_channel(frame))?;
                if self.unfinished_bytes > UNFINISHED_BYTES_MAX {
                    let reason = format!("unfinished messages and transactions exceed {UNFINISHED_BYTES_MAX} bytes");
                    return Err(ReplyCode::ResourceError.because(reason).blaming(BasicPublish::ID));
                }
                Ok(())
            }
        }
    }

    /// The one way to change a channel, other than by a delivery.
    #[inline]
    fn with_channel<R>(&mut self, number: u16, change: impl FnOnce(&mut Channel, &mut Link) -> R) -> Option<R> {
        let channel = self.channels.get_mut(&number)?;
        self.unfinished_bytes -= channel.unfinished_bytes();
        let result = change(channel, &mut self.link);
        self.unfinished_bytes += channel.unfinished_bytes();
        if channel.life == Life::Over {
            self.channels.remove(&number);
        }
        Some(result)
    }

    fn open_channel(&mut self, frame: Frame) -> Result<(), AmqpError> {
        if frame.kind != FrameKind::Method {
            return Err(super::content::Expecting::Method.in_vain());
        }
        let method = Method::parse(frame.payload)?;
        if method.id() != ChannelOpen::ID {
            return Err(ReplyCode::ChannelError.because("expected 'channel.open'").blaming(method.id()));
        }
        let (count, limit) = (self.channels.len(), self.link.profile.channel_max);
        if count >= limit.into() {
            let reason =
                format!("number of channels opened ({count}) has reached the negotiated channel_max ({limit})");
            return Err(ReplyCode::NotAllowed.because(reason));
        }
        self.channels.insert(frame.channel, Box::new(Channel::open(&mut self.link, frame.channel)));
        Ok(())
    }

    fn receive_method(&mut self, method: Method) -> Result<(), AmqpError> {
        match method {
            Method::ConnectionClose(_) => {
                self.owes_close_ok = true;
                self.close(None);
                let holds_nothing = !self.link.has_taken_messages && !self.link.has_exclusive_queue;
                if holds_nothing && self.channels.values().all(|channel| channel.is_settled()) {
                    self.say_last_word();
                }
            }
            // A password is checked once, at the login. Only tokens need renewing.
            Method::ConnectionUpdateSecret(_) => self.link.output.method(0, ConnectionUpdateSecretOk {}),
            _ => return Err(unexpected_method("running").blaming(method.id())),
        }
        Ok(())
    }

    fn receive_while_closing(&mut self, frame: Frame) {
        if (frame.kind, frame.channel) != (FrameKind::Method, 0) {
            return;
        }
        match (self.phase, Method::parse(frame.payload)) {
            (Phase::Closing, Ok(Method::ConnectionClose(_))) => self.owes_close_ok = true,
            (Phase::Parting, Ok(Method::ConnectionClose(_))) => self.link.output.method(0, ConnectionCloseOk {}),
            (Phase::Parting, Ok(Method::ConnectionCloseOk(_))) => self.phase = Phase::Over,
            _ => {}
        }
    }

    fn hold_back(&mut self, frame: Frame, encoded: &[u8]) -> bool {
        let was_empty = self.hold.is_empty();
        let is_held = self.hold.take(frame, encoded, self.channels.get(&frame.channel).map(|channel| &**channel));
        if is_held && was_empty && self.link.profile.hears_of_blocks {
            self.link.output.method(0, ConnectionBlocked { reason: self.alarm.unwrap_or_default().as_bytes() });
        }
        is_held
    }

    /// While an alarm is raised, publishes are held back.
    pub fn set_alarm(&mut self, reason: Option<&'static str>) {
        // A client that is gone cannot give back its messages, so its close must not wait behind its publishes.
        self.alarm = reason.filter(|_| !(self.is_client_gone && self.link.has_taken_messages));
        if self.alarm.is_none() && !self.hold.is_empty() {
            if self.link.profile.hears_of_blocks {
                self.link.output.method(0, ConnectionUnblocked {});
            }
            let frames = self.hold.release();
            self.receive_while(&frames, |_| true);
        }
    }

    /// Nothing more can be written. What the client sent before it went still counts.
    pub fn lose_client(&mut self) {
        self.is_client_gone = true;
        self.set_alarm(self.alarm);
    }

    /// The client will send nothing more. Returns false while an alarm holds back what it sent: try again later.
    pub fn end_input(&mut self) -> bool {
        self.lose_client();
        if !self.hold.is_empty() {
            return false;
        }
        self.is_deaf = true;
        self.close(None);
        true
    }

    /// Closes the connection after all that the client has sent so far.
    pub fn close(&mut self, error: Option<AmqpError>) {
        self.ask_to_close(false);
        if self.phase == Phase::Closing && self.error.is_none() {
            self.error = error;
        }
    }

    /// Closes the connection because the node can no longer serve it. No effect will follow.
    pub fn abandon(&mut self, error: AmqpError) {
        self.ask_to_close(true);
        self.backlog.push(Effect { channel: 0, event: Event::Closed(Box::new(error)) });
    }

    fn ask_to_close(&mut self, blameless: bool) {
        if let Phase::Opening | Phase::Open = self.phase {
            self.link.commands.connection(self.link.id, &ConnectionRequest::Close { blameless });
            self.link.is_urgent = true;
            self.link.forget_all_unwritten();
            self.hold = Hold::default();
            self.phase = Phase::Closing;
        }
    }

    fn say_last_word(&mut self) {
        if let Some(error) = &self.error {
            self.link.output.method(0, close_method(error, &error.reply_text()));
        }
        if self.owes_close_ok {
            self.link.output.method(0, ConnectionCloseOk {});
        }
        self.phase = Phase::Parting;
        (self.channels, self.backlog, self.link.awaited_replies) = Default::default();
    }

    #[inline]
    pub fn accept(&mut self, mut effect: Effect) {
        if effect.channel == 0 {
            if std::mem::take(&mut self.is_admitted_ahead) {
                // A refusal now means that an operator has changed something since, which is no fault of the client's.
                let Event::Closed(error) = &mut effect.event else { return };
                **error = ReplyCode::ConnectionForced.because(&*error.reason);
            }
            // These two must not wait for a client that has stopped reading.
            match (self.phase, &effect.event) {
                (Phase::Opening, Event::Reply(_)) => {
                    self.phase = Phase::Open;
                    return self.link.output.method(0, ConnectionOpenOk {});
                }
                (Phase::Opening | Phase::Open, Event::Closed(_)) => self.ask_to_close(true),
                _ => {}
            }
        }
        self.backlog.push(effect);
    }

    /// Turns effects into frames until the output is full. Returns whether it stopped at a message on disk.
    pub fn render(&mut self, shelf: &mut impl Shelf) -> bool {
        while self.link.output.held_bytes() < OUTPUT_BYTES_WANTED
            && let Some(effect) = self.backlog.peek()
        {
            if self.phase == Phase::Open
                && let Some(delivery) = delivery_in(&effect.event)
                && let Some(channel) = self.channels.get_mut(&effect.channel)
                && channel.wants_deliveries()
            {
                let content = match shelf.find(delivery.message) {
                    Found::Here { stored, holder } => {
                        Some((Message::parse(stored).expect("the state machine has read it"), holder))
                    }
                    Found::Gone => None,
                    Found::OnDisk => return true,
                };
                match effect.event {
                    Event::Deliver(consumer, _) => channel.deliver(&mut self.link, consumer, delivery, content),
                    Event::Reply(Reply::Got { remaining, .. }) => {
                        channel.answer_get(&mut self.link, delivery, remaining, content);
                    }
                    _ => {}
                }
                self.backlog.pop();
            } else if let Some(effect) = self.backlog.pop() {
                self.tell(effect);
            }
        }
        false
    }

    fn tell(&mut self, Effect { channel, event }: Effect) {
        match (channel, event) {
            (0, _) if self.phase != Phase::Closing => {}
            (0, event) => {
                if let Event::Closed(error) = event {
                    // The client's own close may not have been applied, if it sent one, so it has to hear of that.
                    self.error.get_or_insert(*error);
                }
                self.say_last_word();
            }
            (_, Event::Reply(_)) if self.link.take_forestalled(channel) => {}
            (_, event) => {
                if let Some(Err(error)) = self.with_channel(channel, |channel, link| channel.tell(link, event)) {
                    self.close(Some(error));
                }
            }
        }
    }

    /// The messages that [`Self::render`] will ask for, in order. It may skip some.
    pub fn messages_to_deliver(&self) -> impl Iterator<Item = MessageRef> {
        self.backlog.messages()
    }

    pub fn output(&mut self) -> &mut Output {
        &mut self.link.output
    }

    /// All that was taken from the output is on the socket.
    pub fn report_written(&mut self) {
        self.link.report_written();
    }

    pub fn discard_output(&mut self) {
        self.link.forget_all_unwritten();
        self.link.output.advance(self.link.output.remaining());
    }

    pub fn send_heartbeat(&mut self) {
        if self.phase == Phase::Open && !self.link.output.has_remaining() {
            self.link.output.heartbeat();
        }
    }

    /// Commands that somebody waits for, or with `even_unhurried` any. The caller empties the buffer.
    pub fn due_commands(&mut self, even_unhurried: bool) -> Option<&mut Commands> {
        self.link.due_commands(even_unhurried)
    }

    pub fn is_opening(&self) -> bool {
        self.phase == Phase::Opening
    }

    pub fn is_closing(&self) -> bool {
        !matches!(self.phase, Phase::Opening | Phase::Open)
    }

    /// Nothing is left to do but to write the output.
    pub fn is_over(&self) -> bool {
        self.phase == Phase::Over || (self.phase == Phase::Parting && self.is_deaf)
    }

    pub fn has_said_last_word(&self) -> bool {
        matches!(self.phase, Phase::Parting | Phase::Over)
    }

    pub fn user(&self) -> &str {
        &self.link.profile.user.name
    }

    pub fn error(&self) -> Option<&AmqpError> {
        self.error.as_ref()
    }

    #[cfg(test)]
    pub(super) fn life_of(&self, channel: u16) -> Option<Life> {
        self.channels.get(&channel).map(|channel| channel.life)
    }

    pub fn release_memory(&mut self) {
        self.link.release_memory();
        self.backlog.release_memory();
    }
}

pub fn close_method<'a>(error: &AmqpError, text: &'a str) -> ConnectionClose<'a> {
    let (class_id, method_id) = (error.blames.class, error.blames.method);
    ConnectionClose { reply_code: error.code.number(), reply_text: text.as_bytes(), class_id, method_id }
}

pub fn unexpected_frame(frame: Frame) -> AmqpError {
    ReplyCode::UnexpectedFrame.because(format!("type {} on channel {}", frame.kind as u8, frame.channel))
}

pub fn unexpected_method(state: &str) -> AmqpError {
    ReplyCode::ChannelError.because(format!("unexpected method in connection state {state}"))
}
