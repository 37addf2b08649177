//! Frames: sliced out of a read buffer without copying, and appended to a write buffer.

use bytes::BufMut;

use crate::method::{self, Encode};
use crate::{AmqpError, Malformed, MethodId, Reader, ReplyCode};

/// What a client sends before its first frame.
pub const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\x00\x00\x09\x01";
/// The smallest `frame_max` that peers may agree on.
pub const FRAME_MAX_MIN: u32 = 4096;
/// The kind, the channel and the payload's length.
pub const FRAME_HEAD_BYTES: usize = 7;
/// The head and the end marker.
pub const FRAME_OVERHEAD_BYTES: usize = FRAME_HEAD_BYTES + 1;

const FRAME_END: u8 = 0xCE;
/// The only class whose methods carry content.
const CONTENT_CLASS: u16 = method::BasicPublish::ID.class;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("unknown_frame: type {0}")]
    UnknownKind(u8),
    #[error("frame_too_large: {payload_bytes} bytes where frame_max is {frame_max}")]
    TooLarge { payload_bytes: u32, frame_max: u32 },
    #[error("invalid_frame_end_marker: {0:#04x}")]
    BadEnd(u8),
    #[error("unknown_method_id: class {}, method {}", .0.class, .0.method)]
    UnknownMethod(MethodId),
    #[error("cannot decode {}: {cause}", method.name().unwrap_or("a method"))]
    BadMethod { method: MethodId, cause: Malformed },
    #[error("cannot decode a content header: {0}")]
    BadContentHeader(Malformed),
    #[error("expected content header for class {CONTENT_CLASS}, got one for class {0} instead")]
    WrongContentClass(u16),
}

impl From<FrameError> for AmqpError {
    fn from(error: FrameError) -> Self {
        let reason = error.to_string();
        match error {
            FrameError::BadMethod { method, .. } => ReplyCode::FrameError.because(reason).blaming(method),
            FrameError::WrongContentClass(_) => {
                ReplyCode::UnexpectedFrame.because(reason).blaming(method::BasicPublish::ID)
            }
            _ => ReplyCode::FrameError.because(reason),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Method = 1,
    Header = 2,
    Body = 3,
    Heartbeat = 8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: FrameKind,
    pub channel: u16,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The frame at the start of `input`, or `None` until all of it has arrived. A bad kind or length is refused as
    /// soon as the head is there.
    ///
    /// Like RabbitMQ, this admits a payload of `frame_max` bytes, since some clients forget to count the overhead.
    #[inline]
    pub fn parse(input: &'a [u8], frame_max: u32) -> Result<Option<Self>, FrameError> {
        let Some((&[kind, c0, c1, l0, l1, l2, l3], rest)) = input.split_first_chunk() else { return Ok(None) };
        let kind = match kind {
            1 => FrameKind::Method,
            2 => FrameKind::Header,
            3 => FrameKind::Body,
            8 => FrameKind::Heartbeat,
            other => return Err(FrameError::UnknownKind(other)),
        };
        let payload_bytes = u32::from_be_bytes([l0, l1, l2, l3]);
        if payload_bytes > frame_max {
            return Err(FrameError::TooLarge { payload_bytes, frame_max });
        }
        match rest.split_at_checked(payload_bytes as usize) {
            Some((payload, [FRAME_END, ..])) => Ok(Some(Self { kind, channel: u16::from_be_bytes([c0, c1]), payload })),
            Some((_, &[end, ..])) => Err(FrameError::BadEnd(end)),
            _ => Ok(None),
        }
    }

    /// How much of the input the frame took.
    #[inline]
    pub fn wire_bytes(&self) -> usize {
        self.payload.len() + FRAME_OVERHEAD_BYTES
    }
}

/// The payload of a header frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentHeader<'a> {
    /// What the peer claims: check it against a limit before making room for it.
    pub body_bytes: u64,
    /// Still encoded and unchecked, for [`Properties::parse`](crate::Properties::parse).
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    #[inline]
    pub fn parse(payload: &'a [u8]) -> Result<Self, FrameError> {
        let mut reader = Reader::new(payload);
        let [c0, c1, _, _, size @ ..] = reader.array::<12>().map_err(FrameError::BadContentHeader)?;
        match u16::from_be_bytes([c0, c1]) {
            CONTENT_CLASS => Ok(Self { body_bytes: u64::from_be_bytes(size), properties: reader.rest() }),
            other => Err(FrameError::WrongContentClass(other)),
        }
    }
}

/// Appends whole frames to a `Vec<u8>` or a `BytesMut`.
pub trait PutFrames: BufMut + AsMut<[u8]> + Sized {
    /// Takes a [`Method`](crate::Method), or one of the structs in [`method`].
    ///
    /// # Panics
    /// If a short string in it is longer than 255 bytes.
    #[inline]
    fn put_method(&mut self, channel: u16, method: impl Encode) {
        self.put_slice(&head(FrameKind::Method, channel, 0));
        let start = self.as_mut().len();
        method.encode(self);
        let written = self.as_mut();
        let payload_bytes = written.len() - start;
        written[start - FRAME_HEAD_BYTES..start].copy_from_slice(&head(FrameKind::Method, channel, payload_bytes));
        self.put_u8(FRAME_END);
    }

    /// A content header with encoded `properties`, then `body` in frames of at most `frame_max` bytes.
    #[inline]
    fn put_content(&mut self, channel: u16, frame_max: u32, properties: &[u8], body: &[u8]) {
        self.put_content_header(channel, ContentHeader { body_bytes: body.len() as u64, properties });
        self.put_body(channel, frame_max, body);
    }

    /// The protocol cannot split a header, so it is one frame whatever its size.
    #[inline]
    fn put_content_header(&mut self, channel: u16, header: ContentHeader<'_>) {
        let mut fixed = [0; 12];
        fixed[..2].copy_from_slice(&CONTENT_CLASS.to_be_bytes());
        fixed[4..].copy_from_slice(&header.body_bytes.to_be_bytes());
        self.put_slice(&head(FrameKind::Header, channel, fixed.len() + header.properties.len()));
        self.put_slice(&fixed);
        self.put_slice(header.properties);
        self.put_u8(FRAME_END);
    }

    /// A body, or the next part of one. `frame_max` is the agreed one, so never 0.
    #[inline]
    fn put_body(&mut self, channel: u16, frame_max: u32, body: &[u8]) {
        for part in body.chunks(frame_max as usize - FRAME_OVERHEAD_BYTES) {
            self.put_body_head(channel, part.len());
            self.put_slice(part);
            self.put_frame_end();
        }
    }

    /// With [`Self::put_frame_end`], frames part of a body that is sent from elsewhere.
    #[inline]
    fn put_body_head(&mut self, channel: u16, payload_bytes: usize) {
        self.put_slice(&head(FrameKind::Body, channel, payload_bytes));
    }

    #[inline]
    fn put_frame_end(&mut self) {
        self.put_u8(FRAME_END);
    }

    fn put_heartbeat(&mut self) {
        self.put_slice(&head(FrameKind::Heartbeat, 0, 0));
        self.put_u8(FRAME_END);
    }
}

impl<B: BufMut + AsMut<[u8]>> PutFrames for B {}

#[inline]
fn head(kind: FrameKind, channel: u16, payload_bytes: usize) -> [u8; FRAME_HEAD_BYTES] {
    let [c0, c1] = channel.to_be_bytes();
    let [l0, l1, l2, l3] = u32::try_from(payload_bytes).expect("frames are far smaller than 4 GiB").to_be_bytes();
    [kind as u8, c0, c1, l0, l1, l2, l3]
}
