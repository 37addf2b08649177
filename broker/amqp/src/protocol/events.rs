//! Turns what the state machine tells a channel into frames.

use bytes::Bytes;
use warren_state::{ConsumerId, Delivery, Event, Message, Reply};
use warren_wire::method::*;
use warren_wire::{AmqpError, ReplyCode};

use super::channel::{Answer, Channel, Life};
use super::link::Link;

/// A message that was found, and the memory it lies in.
pub type Content<'a> = (Message<'a>, &'a Bytes);

impl Channel {
    /// A client that has said goodbye would discard deliveries. Unreported, they return to their queues.
    #[inline]
    pub fn wants_deliveries(&self) -> bool {
        matches!(self.life, Life::Open | Life::Failing)
    }

    /// `content` is `None` if the message has been taken back from the channel since, and is gone.
    #[inline]
    pub fn deliver(&mut self, link: &mut Link, consumer: ConsumerId, delivery: &Delivery, content: Option<Content>) {
        if let (Some((message, _)), Some(tag)) = (content, self.tags.get(&consumer)) {
            let deliver = BasicDeliver {
                consumer_tag: tag.as_bytes(),
                delivery_tag: delivery.tag,
                redelivered: delivery.redelivered,
                exchange: message.exchange,
                routing_key: message.routing_key,
            };
            link.output.method(self.id.number, deliver);
            self.finish_delivery(link, delivery, content);
        } else {
            debug_assert!(content.is_none(), "deliveries follow their consumer's reply");
            self.finish_delivery(link, delivery, None);
        }
    }

    pub fn answer_get(&mut self, link: &mut Link, delivery: &Delivery, remaining: u32, content: Option<Content>) {
        self.next_answer(link);
        if let Some((Message { exchange, routing_key, .. }, _)) = content {
            let (delivery_tag, redelivered) = (delivery.tag, delivery.redelivered);
            let got = BasicGetOk { delivery_tag, redelivered, exchange, routing_key, message_count: remaining };
            link.output.method(self.id.number, got);
        } else {
            link.output.method(self.id.number, BasicGetEmpty {});
        }
        self.finish_delivery(link, delivery, content);
    }

    #[inline]
    fn finish_delivery(&mut self, link: &mut Link, delivery: &Delivery, content: Option<Content>) {
        if let Some((message, holder)) = content {
            let properties = message.delivered_properties(delivery.delivery_count);
            link.output.content(self.id.number, link.profile.frame_max, &properties, message.body, holder);
            self.last_delivered = delivery.tag;
            link.is_urgent |= link.has_acks && self.credit.runs_low(delivery.tag);
        }
        link.await_write(self.id.number, delivery);
    }

    /// Takes any event but a delivery that is wanted. An error that is returned closes the connection.
    pub fn tell(&mut self, link: &mut Link, event: Event) -> Result<(), AmqpError> {
        match event {
            Event::Confirm { count, accepted } => self.confirm(link, count, accepted),
            Event::Return(stored) => self.give_back(link, &stored),
            Event::Reply(reply) => self.reply(link, reply),
            Event::Cancelled(consumer) => self.cancelled(link, consumer),
            Event::Closed(error) => return self.closed(link, *error),
            Event::Deliver(..) | Event::Answer(_) => {}
        }
        Ok(())
    }

    fn confirm(&mut self, link: &mut Link, count: u32, accepted: bool) {
        self.last_confirmed += u64::from(count);
        let (delivery_tag, multiple) = (self.last_confirmed, count > 1);
        if accepted {
            link.output.method(self.id.number, BasicAck { delivery_tag, multiple });
        } else {
            link.output.method(self.id.number, BasicNack { delivery_tag, multiple, requeue: false });
        }
    }

    fn give_back(&self, link: &mut Link, stored: &Bytes) {
        let message = Message::parse(stored).expect("the state machine has read it");
        let (reply_code, reply_text) = (ReplyCode::NoRoute.number(), ReplyCode::NoRoute.name().as_bytes());
        let Message { exchange, routing_key, body, .. } = message;
        link.output.method(self.id.number, BasicReturn { reply_code, reply_text, exchange, routing_key });
        link.output.content(self.id.number, link.profile.frame_max, &message.delivered_properties(0), body, stored);
    }

    fn next_answer(&mut self, link: &mut Link) -> Answer {
        let answer = self.answers.pop_front();
        debug_assert!(answer.is_some(), "every reply was asked for");
        link.awaited_replies -= usize::from(answer.is_some());
        answer.unwrap_or(Answer::Nothing)
    }

    fn reply(&mut self, link: &mut Link, reply: Reply) {
        let (number, answer) = (self.id.number, self.next_answer(link));
        let output = &mut link.output;
        let message_count = if let Reply::Removed(count) = reply { count } else { 0 };
        match (answer, reply) {
            (Answer::Plain(ok), _) => output.method(number, ok),
            (Answer::DeclareOk, Reply::Queue { name, messages: message_count, consumers: consumer_count, .. }) => {
                output.method(number, QueueDeclareOk { queue: name.as_bytes(), message_count, consumer_count });
            }
            (Answer::PurgeOk, _) => output.method(number, QueuePurgeOk { message_count }),
            (Answer::DeleteOk, _) => output.method(number, QueueDeleteOk { message_count }),
            (Answer::Get, _) => output.method(number, BasicGetEmpty {}),
            (Answer::Consume { tag, nowait }, Reply::Consuming(consumer)) => {
                if !nowait {
                    output.method(number, BasicConsumeOk { consumer_tag: tag.as_bytes() });
                }
                self.tags.insert(consumer, tag.clone());
                self.consumers.insert(tag, consumer);
            }
            (Answer::Cancel { tag, nowait }, _) => {
                if !nowait {
                    output.method(number, BasicCancelOk { consumer_tag: tag.as_bytes() });
                }
                self.consumers.remove(&tag).and_then(|consumer| self.tags.remove(&consumer));
            }
            (Answer::CloseOk, _) => {
                output.method(number, ChannelCloseOk {});
                self.life = Life::Over;
            }
            (Answer::Nothing, _) => {}
            (Answer::DeclareOk | Answer::Consume { .. }, reply) => debug_assert!(false, "{reply:?} does not fit"),
        }
    }

    fn cancelled(&mut self, link: &mut Link, consumer: ConsumerId) {
        let Some(tag) = self.tags.remove(&consumer) else { return };
        self.consumers.remove(&tag);
        if link.profile.hears_of_cancels && self.wants_deliveries() {
            link.output.method(self.id.number, BasicCancel { consumer_tag: tag.as_bytes(), nowait: true });
        }
    }

    fn closed(&mut self, link: &mut Link, error: AmqpError) -> Result<(), AmqpError> {
        let (number, was_closing) = (self.id.number, self.life == Life::Closing);
        link.awaited_replies -= self.answers.drain(..).count();
        link.expect_no_replies(number);
        link.forget_unwritten(number);
        self.wind_down(Life::Failed);
        if error.code.closes_connection() {
            return Err(error);
        }
        let (reply_code, text) = (error.code.number(), error.reply_text());
        let (class_id, method_id) = (error.blames.class, error.blames.method);
        link.output.method(number, ChannelClose { reply_code, reply_text: text.as_bytes(), class_id, method_id });
        if was_closing {
            link.output.method(number, ChannelCloseOk {});
        }
        Ok(())
    }
}
