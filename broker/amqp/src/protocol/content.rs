//! Puts a message together from its method, header and body frames.

use warren_state::{Marks, Message, REPLY_TO};
use warren_wire::method::BasicPublish;
use warren_wire::{AmqpError, ContentHeader, FrameError, Properties, ReplyCode};

use super::link::Profile;

/// The buffer for names and properties is kept between messages, up to this size.
const KEPT_BYTES_MAX: usize = 8 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expecting {
    #[default]
    Method,
    Header,
    Body,
}

impl Expecting {
    /// The error for a frame of another kind.
    #[cold]
    pub fn in_vain(self) -> AmqpError {
        let unexpected = |reason| ReplyCode::UnexpectedFrame.because(reason);
        match self {
            Self::Method => return unexpected("expected method frame, got non method frame instead"),
            Self::Header => unexpected("expected content header for class 60, got non content header frame instead"),
            Self::Body => unexpected("expected content body, got non content body frame instead"),
        }
        .blaming(BasicPublish::ID)
    }
}

#[derive(Default)]
pub struct Assembly {
    pub expecting: Expecting,
    pub mandatory: bool,
    marks: Marks,
    /// The exchange, the routing key and the properties, one after another.
    head: Vec<u8>,
    exchange_end: usize,
    routing_key_end: usize,
    missing_bytes: usize,
    /// Only a body of several frames is gathered here.
    body: Vec<u8>,
}

impl Assembly {
    #[inline]
    pub fn begin(&mut self, publish: BasicPublish) {
        self.head.extend_from_slice(publish.exchange);
        self.exchange_end = self.head.len();
        self.head.extend_from_slice(publish.routing_key);
        self.routing_key_end = self.head.len();
        self.mandatory = publish.mandatory;
        self.expecting = Expecting::Header;
    }

    /// Returns whether the message is whole. `reply_address` is that of the channel's direct reply-to consumer.
    #[inline]
    pub fn add_header(
        &mut self,
        payload: &[u8],
        profile: &Profile,
        reply_address: Option<&str>,
    ) -> Result<bool, AmqpError> {
        let header = ContentHeader::parse(payload)?;
        let properties = Properties::parse(header.properties).map_err(FrameError::BadContentHeader)?;
        check_size(header.body_bytes, profile)?;
        profile.user.check_user_id(&properties)?;
        self.marks = Marks::check(&properties)?;
        if properties.reply_to == Some(REPLY_TO.as_bytes()) {
            let address = reply_address
                .ok_or_else(|| ReplyCode::PreconditionFailed.because("fast reply consumer does not exist"))?;
            Properties { reply_to: Some(address.as_bytes()), ..properties }.write(&mut self.head);
        } else {
            self.head.extend_from_slice(header.properties);
        }
        self.missing_bytes = header.body_bytes as usize;
        self.expecting = Expecting::Body;
        Ok(self.missing_bytes == 0)
    }

    /// Returns whether the message is whole.
    #[inline]
    pub fn add_body(&mut self, payload: &[u8]) -> Result<bool, AmqpError> {
        if payload.len() > self.missing_bytes {
            return Err(ReplyCode::FrameError.because("content body frame exceeds remaining content size"));
        }
        if !self.body.is_empty() || payload.len() < self.missing_bytes {
            if self.body.capacity() - self.body.len() < payload.len() {
                // In proportion to what has arrived, not to what the header claims.
                self.body.reserve_exact(self.missing_bytes.min(3 * (self.body.len() + payload.len())));
            }
            self.body.extend_from_slice(payload);
        }
        self.missing_bytes -= payload.len();
        Ok(self.missing_bytes == 0)
    }

    /// The whole message, given the last body frame that was added.
    #[inline]
    pub fn message<'a>(&'a self, last_payload: &'a [u8]) -> Message<'a> {
        Message {
            marks: self.marks,
            exchange: &self.head[..self.exchange_end],
            routing_key: &self.head[self.exchange_end..self.routing_key_end],
            properties: &self.head[self.routing_key_end..],
            body: if self.body.is_empty() { last_payload } else { &self.body },
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.expecting = Expecting::Method;
        self.head.clear();
        self.head.shrink_to(KEPT_BYTES_MAX);
        self.body = Vec::new();
    }

    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.head.len() + self.body.len()
    }
}

#[inline]
fn check_size(size: u64, profile: &Profile) -> Result<(), AmqpError> {
    let limit = profile.message_bytes_max;
    if size > limit {
        let reason = format!("message size {size} is larger than configured max size {limit}");
        return Err(ReplyCode::PreconditionFailed.because(reason));
    }
    Ok(())
}
