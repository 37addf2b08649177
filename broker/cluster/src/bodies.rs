//! Reads messages from this node's own copy of the log.

use std::sync::Arc;

use bytes::Bytes;
pub use raft_store::BlobError as BodyError;
use raft_store::{BlobReader, BlobRef, Store};
use warren_state::MessageRef;

use crate::Config;

/// Gives messages in their stored form, which [`warren_state::Message::parse`] reads.
#[derive(Clone)]
pub struct Bodies {
    blobs: BlobReader,
    config: Arc<Config>,
}

impl Bodies {
    pub(crate) fn new(store: &Store, config: Arc<Config>) -> Self {
        Self { blobs: store.blobs(), config }
    }

    /// A whole entry, if it is in memory. One look-up then serves all the messages in it.
    pub fn entry(&self, index: u64) -> Option<Bytes> {
        self.blobs.cached(index)
    }

    pub fn cached(&self, message: MessageRef) -> Option<Bytes> {
        let start = message.offset() as usize;
        self.entry(message.index()).map(|entry| entry.slice(start..start + message.stored_bytes() as usize))
    }

    /// From memory or disk, in the order asked. What comes from disk has been checked against its checksum.
    pub fn read(&self, messages: Vec<MessageRef>) -> impl Future<Output = Vec<Result<Bytes, BodyError>>> + use<> {
        let bodies = self.clone();
        async move {
            if let Some(all) = messages.iter().map(|&message| bodies.cached(message).map(Ok)).collect() {
                return all;
            }
            let (reader, blobs) = (bodies.blobs, messages.into_iter().map(blob_of).collect::<Vec<_>>());
            bodies.config.blocking(move || reader.read(&blobs)).await
        }
    }
}

pub(crate) fn blob_of(message: MessageRef) -> BlobRef {
    BlobRef { index: message.index(), offset: message.offset(), len: message.stored_bytes() }
}
