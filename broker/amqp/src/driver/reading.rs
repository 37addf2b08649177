//! Finds the messages to deliver: in the cache of the log's tail, or else by reading ahead from disk.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use warren_cluster::{Bodies, BodyError};
use warren_state::MessageRef;

use crate::protocol::{Found, Shelf};

/// A small message counts with its [`MessageRef::window_bytes`], which bounds their number. One larger message is
/// read alone.
const READ_AHEAD_BYTES_MAX: u64 = 1 << 20;

/// A message, or `None` if it is gone.
type Fetched = (MessageRef, Option<Bytes>);

pub struct Reading {
    bodies: Bodies,
    /// The cached entry that the last message lay in, as the next mostly does.
    entry: Option<(u64, Bytes)>,
    /// The next messages to deliver, in their order.
    ahead: VecDeque<Fetched>,
    last_found: Option<Bytes>,
    under_way: Option<BoxFuture<'static, Result<VecDeque<Fetched>, BodyError>>>,
}

impl Reading {
    pub fn new(bodies: Bodies) -> Self {
        Self { bodies, entry: None, ahead: VecDeque::new(), last_found: None, under_way: None }
    }

    pub fn start(&mut self, upcoming: impl Iterator<Item = MessageRef>) {
        let mut bytes = 0;
        let messages: Vec<_> = upcoming
            .take_while(|message| {
                let is_first = bytes == 0;
                bytes += message.window_bytes().max(message.stored_bytes().into());
                is_first || bytes <= READ_AHEAD_BYTES_MAX
            })
            .collect();
        let bodies = self.bodies.clone();
        self.under_way = Some(Box::pin(async move {
            let found = bodies.read(messages.clone()).await;
            let fetched = messages.into_iter().zip(found).map(|(message, found)| match found {
                Ok(stored) => Ok((message, Some(stored))),
                Err(BodyError::Gone) => Ok((message, None)),
                Err(damage) => Err(damage),
            });
            fetched.collect()
        }));
    }

    /// Ready while no read is under way.
    pub fn poll_idle(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BodyError>> {
        if let Some(read) = &mut self.under_way {
            let fetched = ready!(read.poll_unpin(context));
            self.under_way = None;
            self.ahead = fetched?;
        }
        Poll::Ready(Ok(()))
    }

    /// Lets go of what has been delivered.
    pub fn pause(&mut self) {
        (self.entry, self.last_found) = (None, None);
    }

    /// For when nothing is left to deliver.
    pub fn clear(&mut self) {
        (self.ahead, self.under_way) = (VecDeque::new(), None);
    }
}

impl Shelf for Reading {
    #[inline]
    fn find(&mut self, message: MessageRef) -> Found<'_> {
        // Those passed over were for a channel that has closed since.
        while let Some((next, stored)) = self.ahead.pop_front() {
            if next == message {
                self.last_found = stored;
                return self.last_found.as_ref().map_or(Found::Gone, |holder| Found::Here { stored: holder, holder });
            }
        }
        if self.entry.as_ref().is_none_or(|(index, _)| *index != message.index()) {
            self.entry = self.bodies.entry(message.index()).map(|entry| (message.index(), entry));
        }
        let Some((_, holder)) = &self.entry else { return Found::OnDisk };
        Found::Here { stored: &holder[message.offset() as usize..][..message.stored_bytes() as usize], holder }
    }
}
