use std::io;
use std::path::PathBuf;

use warren_wire::FrameError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: Box<Error> },
    #[error("cannot use the certificates in {}: {cause}", path.display())]
    Certificates { path: PathBuf, cause: String },
    #[error("the broker closed the connection: {code} {text}")]
    ConnectionClosed { code: u16, text: String },
    #[error("the broker closed the channel: {code} {text}")]
    ChannelClosed { code: u16, text: String },
    #[error("the broker cancelled a consumer, as it does when the queue is deleted")]
    ConsumerCancelled,
    #[error("the broker hung up")]
    HungUp,
    #[error("the broker did not answer in time")]
    TimedOut,
    #[error("the broker sent {0} out of turn")]
    Unexpected(&'static str),
    #[error("the broker sent a message of {0} bytes, which is more than any broker allows")]
    MessageTooLarge(u64),
    #[error("the broker's answer is not AMQP 0-9-1: {0}")]
    Frame(#[from] FrameError),
    #[error(transparent)]
    Io(#[from] io::Error),
}
