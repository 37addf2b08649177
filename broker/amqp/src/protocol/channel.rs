//! A channel's life, and the frames that a client sends on it. See also `methods` and `events`.

use std::collections::{BTreeMap, VecDeque};

use warren_state::{ChannelId, ConsumerId, Name, Outcome, PublishOptions, Request, Tags, Transaction};
use warren_wire::method::*;
use warren_wire::{AmqpError, Frame, FrameKind, ReplyCode};

use super::content::{Assembly, Expecting};
use super::credit::Credit;
use super::limits::TRANSACTION_BYTES_MAX;
use super::link::Link;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Open,
    /// An error found here is going through the log, so that the client hears of it after all that came before.
    Failing,
    /// The client has sent `channel.close`, and waits for the answer.
    Closing,
    /// The client has been sent `channel.close`, and owes the answer.
    Failed,
    /// The number is free again.
    Over,
}

/// What to do with the reply to a request.
pub enum Answer {
    Nothing,
    Plain(Method<'static>),
    DeclareOk,
    PurgeOk,
    DeleteOk,
    Get,
    Consume { tag: Name, nowait: bool },
    Cancel { tag: Name, nowait: bool },
    CloseOk,
}

pub enum Mode {
    Plain,
    Confirming,
    Transactional(Box<Uncommitted>),
}

#[derive(Default)]
pub struct Uncommitted {
    pub publishes: Transaction,
    /// The exchange and routing key that the log was last asked to check.
    last_checked: Option<(Vec<u8>, Vec<u8>)>,
}

pub struct ReplyConsumer {
    pub tag: Name,
    pub address: Name,
}

pub struct Channel {
    pub id: ChannelId,
    pub life: Life,
    pub mode: Mode,
    pub answers: VecDeque<Answer>,
    /// Commands that get no reply have been sent since the last one that does.
    pub has_unanswered: bool,
    pub has_taken_messages: bool,
    pub last_published: u64,
    pub last_confirmed: u64,
    pub last_delivered: u64,
    pub credit: Credit,
    pub tags: BTreeMap<ConsumerId, Name>,
    pub consumers: BTreeMap<Name, ConsumerId>,
    pub reply_consumer: Option<ReplyConsumer>,
    /// What the empty queue name stands for.
    pub last_declared: Option<Name>,
    assembly: Assembly,
}

impl Channel {
    pub fn open(link: &mut Link, number: u16) -> Self {
        let id = link.id.channel(number);
        link.commands.request(id, &Request::Open);
        link.output.method(number, ChannelOpenOk {});
        Self {
            id,
            life: Life::Open,
            mode: Mode::Plain,
            answers: VecDeque::new(),
            has_unanswered: false,
            has_taken_messages: false,
            last_published: 0,
            last_confirmed: 0,
            last_delivered: 0,
            credit: Credit::default(),
            tags: BTreeMap::new(),
            consumers: BTreeMap::new(),
            reply_consumer: None,
            last_declared: None,
            assembly: Assembly::default(),
        }
    }

    /// An error that is returned closes the connection.
    #[inline]
    pub fn receive(&mut self, link: &mut Link, frame: Frame) -> Result<(), AmqpError> {
        if self.life != Life::Open {
            return self.receive_while_closing(link, frame);
        }
        match self.receive_while_open(link, frame) {
            Err(error) if !error.code.closes_connection() => {
                link.commands.request(self.id, &Request::Fail(error));
                link.is_urgent = true;
                self.wind_down(Life::Failing);
                Ok(())
            }
            result => result,
        }
    }

    #[inline]
    fn receive_while_open(&mut self, link: &mut Link, frame: Frame) -> Result<(), AmqpError> {
        let published = match (self.assembly.expecting, frame.kind) {
            (Expecting::Method, FrameKind::Method) => return self.receive_method(link, Method::parse(frame.payload)?),
            (Expecting::Header, FrameKind::Header) => {
                let address = self.reply_consumer.as_ref().map(|consumer| &*consumer.address);
                let added = self.assembly.add_header(frame.payload, &link.profile, address);
                added.and_then(|is_whole| if is_whole { self.publish(link, &[]) } else { Ok(()) })
            }
            (Expecting::Body, FrameKind::Body) => {
                let added = self.assembly.add_body(frame.payload);
                added.and_then(|is_whole| if is_whole { self.publish(link, frame.payload) } else { Ok(()) })
            }
            (expecting, _) => return Err(expecting.in_vain()),
        };
        published.map_err(|error| error.blaming(BasicPublish::ID))
    }

    #[inline]
    fn receive_method(&mut self, link: &mut Link, method: Method) -> Result<(), AmqpError> {
        match method {
            Method::BasicPublish(publish @ BasicPublish { immediate: false, .. }) => {
                self.assembly.begin(publish);
                Ok(())
            }
            Method::BasicAck(ack) => self.settle(link, ack.delivery_tag, ack.multiple, Outcome::Ack),
            Method::BasicNack(BasicNack { delivery_tag, multiple, requeue }) => {
                self.settle(link, delivery_tag, multiple, Outcome::Nack { requeue })
            }
            Method::BasicReject(BasicReject { delivery_tag, requeue }) => {
                self.settle(link, delivery_tag, false, Outcome::Reject { requeue })
            }
            _ => self.request(link, method),
        }
    }

    #[inline]
    fn publish(&mut self, link: &mut Link, last_payload: &[u8]) -> Result<(), AmqpError> {
        let (message, mandatory) = (self.assembly.message(last_payload), self.assembly.mandatory);
        let confirm = matches!(self.mode, Mode::Confirming);
        if let Mode::Transactional(uncommitted) = &mut self.mode {
            let (exchange, key) = (message.exchange, message.routing_key);
            if uncommitted.last_checked.as_ref().is_none_or(|last| last.0 != exchange || last.1 != key) {
                let name = String::from_utf8_lossy(exchange).into();
                link.commands.request(self.id, &Request::CheckPublish { exchange: name, routing_key: key.to_vec() });
                uncommitted.last_checked = Some((exchange.to_vec(), key.to_vec()));
            }
            if uncommitted.publishes.size_bytes() + message.body.len() > TRANSACTION_BYTES_MAX {
                let reason = format!("transaction is larger than the max size {TRANSACTION_BYTES_MAX}");
                return Err(ReplyCode::PreconditionFailed.because(reason));
            }
            uncommitted.publishes.publish(mandatory, &message);
        } else {
            link.commands.publish(self.id, PublishOptions { mandatory, confirm }, &message);
            link.is_urgent = true;
        }
        self.last_published += u64::from(confirm);
        self.has_unanswered |= !confirm;
        self.assembly.clear();
        Ok(())
    }

    #[inline]
    fn settle(&mut self, link: &mut Link, tag: u64, multiple: bool, outcome: Outcome) -> Result<(), AmqpError> {
        // The log may have handed out this tag already, but the client cannot have seen its message.
        if tag > self.last_delivered {
            let error = ReplyCode::PreconditionFailed.because(format!("unknown delivery tag {tag}"));
            return Err(error.blaming(outcome.method()));
        }
        let tags = match (multiple, tag) {
            (false, _) => Tags::Each { first: tag, last: tag },
            (true, 0) => Tags::All { last_sent: self.last_delivered },
            (true, _) => Tags::UpTo(tag),
        };
        link.commands.settle(self.id, tags, outcome);
        if !self.is_transactional() {
            self.credit.ack(if multiple && tag == 0 { self.last_delivered } else { tag }, multiple);
            link.is_urgent |= outcome != Outcome::Ack || self.credit.runs_low(self.last_delivered);
            link.has_acks = true;
        }
        self.has_unanswered = true;
        Ok(())
    }

    /// Everything but the close handshake is ignored, except an open, for whose answer the client would wait for ever.
    fn receive_while_closing(&mut self, link: &mut Link, frame: Frame) -> Result<(), AmqpError> {
        if frame.kind != FrameKind::Method {
            return Ok(());
        }
        match (self.life, Method::parse(frame.payload)?) {
            (Life::Failing, Method::ChannelClose(_)) => self.life = Life::Closing,
            (Life::Failed, Method::ChannelClose(_)) => link.output.method(self.id.number, ChannelCloseOk {}),
            (Life::Failed, Method::ChannelCloseOk(_)) => self.life = Life::Over,
            (_, Method::ChannelOpen(_)) => return Err(opened_twice()),
            _ => {}
        }
        Ok(())
    }

    pub fn close(&mut self, link: &mut Link) {
        link.forget_unwritten(self.id.number);
        if self.is_settled() && !self.has_taken_messages {
            link.forestall(self.id, &Request::Close);
            link.output.method(self.id.number, ChannelCloseOk {});
            self.wind_down(Life::Over);
        } else {
            self.ask(link, &Request::Close, Answer::CloseOk);
            self.wind_down(Life::Closing);
        }
    }

    /// Leaves [`Life::Open`], and drops what can no longer be published.
    pub fn wind_down(&mut self, life: Life) {
        self.life = life;
        self.assembly.clear();
        self.mode = Mode::Plain;
    }

    pub fn ask(&mut self, link: &mut Link, request: &Request, answer: Answer) {
        link.commands.request(self.id, request);
        self.await_reply(link, answer);
    }

    pub fn await_reply(&mut self, link: &mut Link, answer: Answer) {
        self.answers.push_back(answer);
        self.has_unanswered = false;
        link.awaited_replies += 1;
        link.is_urgent = true;
    }

    /// All that the client has sent is known to have been applied. A request that cannot fail may then be answered
    /// at once, since waiting for its commit would tell the client nothing.
    pub fn is_settled(&self) -> bool {
        self.life == Life::Open
            && self.answers.is_empty()
            && !self.has_unanswered
            && self.last_confirmed == self.last_published
    }

    #[inline]
    pub fn is_transactional(&self) -> bool {
        matches!(self.mode, Mode::Transactional(_))
    }

    #[inline]
    pub fn unfinished_bytes(&self) -> usize {
        let uncommitted = if let Mode::Transactional(open) = &self.mode { open.publishes.size_bytes() } else { 0 };
        self.assembly.size_bytes() + uncommitted
    }
}

pub fn opened_twice() -> AmqpError {
    ReplyCode::ChannelError.because("second 'channel.open' seen").blaming(ChannelOpen::ID)
}
