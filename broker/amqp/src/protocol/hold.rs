//! Holds publishes back while an alarm is raised.
//!
//! Only consumers can clear an alarm, so channels that do not publish go on, and settlements pass held publishes.

use std::collections::BTreeMap;

use warren_wire::method::{BasicAck, BasicNack, BasicPublish, BasicReject};
use warren_wire::{Frame, FrameKind, MethodId};

use super::channel::{Channel, Life};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Held {
    Publishes,
    /// Something that a settlement must not pass, such as a commit or a close.
    Everything,
}

#[derive(Default)]
pub struct Hold {
    frames: Vec<u8>,
    channels: BTreeMap<u16, Held>,
}

impl Hold {
    /// Keeps the frame if it has to wait. `encoded` is the frame as it arrived.
    pub fn take(&mut self, frame: Frame, encoded: &[u8], channel: Option<&Channel>) -> bool {
        let method = match (frame.kind, frame.payload) {
            (FrameKind::Heartbeat, _) => return false,
            (FrameKind::Method, &[c0, c1, m0, m1, ..]) => {
                Some(MethodId::new(u16::from_be_bytes([c0, c1]), u16::from_be_bytes([m0, m1])))
            }
            _ => None,
        };
        let is_open = channel.is_some_and(|channel| channel.life == Life::Open);
        let held = match (self.channels.get(&frame.channel), method) {
            _ if self.channels.contains_key(&0) || (frame.channel == 0 && !self.is_empty()) => Held::Everything,
            (None, Some(BasicPublish::ID)) if channel.is_some_and(Channel::is_transactional) => Held::Everything,
            (None, Some(BasicPublish::ID)) if is_open => Held::Publishes,
            (None, _) | (Some(Held::Publishes), Some(BasicAck::ID | BasicNack::ID | BasicReject::ID)) => return false,
            (Some(Held::Publishes), None | Some(BasicPublish::ID)) => Held::Publishes,
            (Some(_), _) => Held::Everything,
        };
        self.channels.insert(frame.channel, held);
        self.frames.extend_from_slice(encoded);
        true
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.frames.len()
    }

    pub fn release(&mut self) -> Vec<u8> {
        std::mem::take(self).frames
    }
}
