//! Bytes read from the broker, and the events in them.

use warren_wire::{ContentHeader, Frame, FrameKind, Method};

use crate::{CONTROL_CHANNEL, Error, FRAME_MAX};

/// The most that RabbitMQ can be set to accept. It bounds the buffer, which holds a whole message.
const BODY_BYTES_MAX: u64 = 512 << 20;
/// Reads start small, since most connections in a test of many are idle, and grow while they come back full.
const READ_BYTES_MIN: usize = 4 << 10;
const READ_BYTES_MAX: usize = 256 << 10;

/// A method, with its encoded properties and its body if it has content.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub method: Method<'a>,
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

#[derive(Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    consumed: usize,
    /// A body that came in several frames.
    joined: Vec<u8>,
    blocked_by: Option<String>,
}

impl Inbox {
    /// The next event that has arrived whole. The broker's closing anything is an error.
    #[inline]
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>, Error> {
        let mut frames = Frames { rest: &self.buffer[self.consumed..], blocked_by: &mut self.blocked_by };
        let Some(frame) = frames.next(FrameKind::Method)? else {
            self.consumed = self.buffer.len() - frames.rest.len();
            return Ok(None);
        };
        let mut event = Event { method: Method::parse(frame)?, properties: &[], body: &[] };
        if event.method.has_content() {
            let Some(header) = frames.next(FrameKind::Header)? else { return Ok(None) };
            let header = ContentHeader::parse(header)?;
            let Some(body) = frames.body(header.body_bytes, &mut self.joined)? else { return Ok(None) };
            (event.properties, event.body) = (header.properties, body);
        }
        self.consumed = self.buffer.len() - frames.rest.len();
        match event.method {
            Method::ChannelClose(close) => {
                Err(Error::ChannelClosed { code: close.reply_code, text: text(close.reply_text) })
            }
            Method::BasicCancel(_) => Err(Error::ConsumerCancelled),
            _ => Ok(Some(event)),
        }
    }

    /// Why the broker has stopped taking publishes, while it has.
    pub fn blocked_by(&self) -> Option<&str> {
        self.blocked_by.as_deref()
    }

    /// Whether [`Self::next_event`] has an event. It stays in the inbox.
    pub(crate) fn has_event(&mut self) -> Result<bool, Error> {
        let before = self.consumed;
        let found = self.next_event()?.is_some();
        if found {
            self.consumed = before;
        }
        Ok(found)
    }

    /// The buffer to append the next read to.
    pub(crate) fn make_room(&mut self) -> &mut Vec<u8> {
        let was_full = self.buffer.len() == self.buffer.capacity();
        let read_bytes = if was_full { self.buffer.capacity() * 2 } else { 0 };
        self.buffer.drain(..self.consumed);
        self.consumed = 0;
        self.buffer.reserve(read_bytes.clamp(READ_BYTES_MIN, READ_BYTES_MAX));
        &mut self.buffer
    }
}

struct Frames<'a, 'b> {
    rest: &'a [u8],
    blocked_by: &'b mut Option<String>,
}

impl<'a> Frames<'a, '_> {
    /// The next payload, past what the connection may slip in anywhere, even in the middle of a message.
    #[inline]
    fn next(&mut self, expected: FrameKind) -> Result<Option<&'a [u8]>, Error> {
        while let Some(frame) = Frame::parse(self.rest, FRAME_MAX)? {
            self.rest = &self.rest[frame.wire_bytes()..];
            if frame.channel == CONTROL_CHANNEL && self.absorb(frame)? {
                continue;
            }
            return if frame.kind == expected { Ok(Some(frame.payload)) } else { Err(Error::Unexpected("a frame")) };
        }
        Ok(None)
    }

    #[cold]
    fn absorb(&mut self, frame: Frame<'_>) -> Result<bool, Error> {
        if frame.kind == FrameKind::Heartbeat {
            return Ok(true);
        }
        *self.blocked_by = match Method::parse(frame.payload)? {
            Method::ConnectionBlocked(blocked) => Some(text(blocked.reason)),
            Method::ConnectionUnblocked(_) => None,
            Method::ConnectionClose(close) => {
                return Err(Error::ConnectionClosed { code: close.reply_code, text: text(close.reply_text) });
            }
            _ => return Ok(false),
        };
        Ok(true)
    }

    #[inline]
    fn body(&mut self, body_bytes: u64, joined: &'a mut Vec<u8>) -> Result<Option<&'a [u8]>, Error> {
        if body_bytes > BODY_BYTES_MAX {
            return Err(Error::MessageTooLarge(body_bytes));
        }
        let body_bytes = body_bytes as usize;
        // This runs again after every read, so copy nothing before the body can be all there.
        if self.rest.len() < body_bytes {
            return Ok(None);
        }
        joined.clear();
        while joined.len() < body_bytes {
            let Some(part) = self.next(FrameKind::Body)? else { return Ok(None) };
            if joined.len() + part.len() > body_bytes {
                return Err(Error::Unexpected("more of a body than it announced"));
            }
            if part.len() == body_bytes {
                return Ok(Some(part));
            }
            joined.extend_from_slice(part);
        }
        Ok(Some(joined))
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use warren_wire::PutFrames;
    use warren_wire::method::{BasicDeliver, ChannelClose, ConnectionBlocked};

    use super::*;

    #[test]
    fn messages_arrive_whole_however_the_bytes_are_cut_and_whatever_is_slipped_in() {
        let large = vec![7; 9000];
        let mut bytes = Vec::new();
        for body in [&b""[..], b"small", &large] {
            bytes.put_method(1, BasicDeliver::default());
            bytes.put_heartbeat();
            bytes.put_content_header(1, ContentHeader { body_bytes: body.len() as u64, properties: &[0, 0] });
            bytes.put_method(0, ConnectionBlocked { reason: b"low on disk" });
            bytes.put_body(1, 4096, body);
        }

        for read_bytes in [1, 7, 4000, bytes.len()] {
            let (mut inbox, mut bodies) = (Inbox::default(), Vec::new());
            for read in bytes.chunks(read_bytes) {
                inbox.make_room().extend_from_slice(read);
                while let Some(event) = inbox.next_event().unwrap() {
                    bodies.push(event.body.to_vec());
                }
            }
            assert_eq!(bodies, [&b""[..], b"small", &large]);
            assert_eq!(inbox.blocked_by(), Some("low on disk"));
        }
    }

    #[test]
    fn a_closed_channel_is_an_error_with_the_brokers_words() {
        let mut inbox = Inbox::default();
        inbox
            .make_room()
            .put_method(1, ChannelClose { reply_code: 404, reply_text: b"no queue", ..Default::default() });
        assert_eq!(inbox.next_event().unwrap_err().to_string(), "the broker closed the channel: 404 no queue");
    }
}
