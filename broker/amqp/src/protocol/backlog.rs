//! Effects that wait for the socket or the disk. A delivery waits as a reference, without its message.

use std::collections::VecDeque;

use bytes::Bytes;
use warren_state::{Delivery, Effect, Event, MessageRef, Reply};

pub enum Found<'a> {
    /// The stored form of the message, which lies within `holder`.
    Here { stored: &'a [u8], holder: &'a Bytes },
    /// It was requeued in the meantime, and has been consumed or dropped.
    Gone,
    /// It has to be read first.
    OnDisk,
}

/// Where the messages to deliver come from. They are asked for in the order of [`Backlog::messages`].
pub trait Shelf {
    fn find(&mut self, message: MessageRef) -> Found<'_>;
}

#[derive(Default)]
pub struct Backlog {
    effects: VecDeque<Effect>,
    /// The memory of what the client has brought about by asking. Deliveries are bounded by their channels' windows.
    asked_bytes: usize,
}

impl Backlog {
    #[inline]
    pub fn push(&mut self, effect: Effect) {
        if let Event::Confirm { count, accepted } = effect.event
            && let Some(Effect { channel, event: Event::Confirm { count: run, accepted: same } }) =
                self.effects.back_mut()
            && (*channel, *same) == (effect.channel, accepted)
            && let Some(sum) = run.checked_add(count)
        {
            *run = sum;
        } else {
            self.asked_bytes += asked_bytes(&effect);
            self.effects.push_back(effect);
        }
    }

    #[inline]
    pub fn peek(&self) -> Option<&Effect> {
        self.effects.front()
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Effect> {
        self.effects.pop_front().inspect(|effect| self.asked_bytes -= asked_bytes(effect))
    }

    #[inline]
    pub fn asked_bytes(&self) -> usize {
        self.asked_bytes
    }

    pub fn messages(&self) -> impl Iterator<Item = MessageRef> {
        self.effects.iter().filter_map(|effect| Some(delivery_in(&effect.event)?.message))
    }

    pub fn release_memory(&mut self) {
        self.effects.shrink_to_fit();
    }
}

#[inline]
pub fn delivery_in(event: &Event) -> Option<&Delivery> {
    match event {
        Event::Deliver(_, delivery) | Event::Reply(Reply::Got { delivery, .. }) => Some(delivery),
        _ => None,
    }
}

#[inline]
fn asked_bytes(effect: &Effect) -> usize {
    match &effect.event {
        Event::Deliver(..) => 0,
        Event::Return(stored) => size_of::<Effect>() + stored.len(),
        _ => size_of::<Effect>(),
    }
}
