//! Frames waiting to be written.

use warren_wire::PutFrames;
use warren_wire::frame::PROTOCOL_HEADER;
use warren_wire::method::{BasicAck, BasicPublish, Encode};

use crate::{CHANNEL, CONTROL_CHANNEL, FRAME_MAX};

/// Grows with what its owner appends, who bounds it by watching [`Self::unwritten`].
pub struct Outbox {
    buffer: Vec<u8>,
    written: usize,
    pub(crate) frame_max: u32,
}

impl Outbox {
    pub(crate) fn new() -> Self {
        Self { buffer: PROTOCOL_HEADER.to_vec(), written: 0, frame_max: FRAME_MAX }
    }

    #[inline]
    pub fn send(&mut self, method: impl Encode) {
        self.buffer.put_method(CHANNEL, method);
    }

    pub(crate) fn send_control(&mut self, method: impl Encode) {
        self.buffer.put_method(CONTROL_CHANNEL, method);
    }

    /// `properties` are encoded already, and go out untouched.
    #[inline]
    pub fn publish(&mut self, method: BasicPublish<'_>, properties: &[u8], body: &[u8]) {
        self.send(method);
        self.buffer.put_content(CHANNEL, self.frame_max, properties, body);
    }

    #[inline]
    pub fn ack(&mut self, delivery_tag: u64) {
        self.send(BasicAck { delivery_tag, multiple: false });
    }

    #[inline]
    pub fn unwritten(&self) -> &[u8] {
        &self.buffer[self.written..]
    }

    pub(crate) fn mark_written(&mut self, bytes: usize) {
        self.written += bytes;
        // Waiting until half is written keeps the bytes moved in proportion to the bytes sent.
        if self.written * 2 >= self.buffer.len() {
            self.buffer.drain(..self.written);
            self.written = 0;
        }
    }
}
