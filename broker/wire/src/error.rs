//! The errors that close a channel or a connection.

use serde::{Deserialize, Serialize};

use crate::write::SHORT_STRING_BYTES_MAX;

macro_rules! reply_codes {
    ($($variant:ident = $number:literal $name:literal closes $scope:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum ReplyCode {
            $($variant,)*
        }

        impl ReplyCode {
            pub fn number(self) -> u16 {
                match self { $(Self::$variant => $number,)* }
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Whether this closes the whole connection even when one channel caused it.
            pub fn closes_connection(self) -> bool {
                match self { $(Self::$variant => $scope == "connection",)* }
            }
        }
    };
}

reply_codes! {
    NoRoute = 312 "NO_ROUTE" closes "channel",
    ConnectionForced = 320 "CONNECTION_FORCED" closes "connection",
    AccessRefused = 403 "ACCESS_REFUSED" closes "channel",
    NotFound = 404 "NOT_FOUND" closes "channel",
    ResourceLocked = 405 "RESOURCE_LOCKED" closes "channel",
    PreconditionFailed = 406 "PRECONDITION_FAILED" closes "channel",
    FrameError = 501 "FRAME_ERROR" closes "connection",
    SyntaxError = 502 "SYNTAX_ERROR" closes "connection",
    CommandInvalid = 503 "COMMAND_INVALID" closes "connection",
    ChannelError = 504 "CHANNEL_ERROR" closes "connection",
    UnexpectedFrame = 505 "UNEXPECTED_FRAME" closes "connection",
    ResourceError = 506 "RESOURCE_ERROR" closes "connection",
    NotAllowed = 530 "NOT_ALLOWED" closes "connection",
    NotImplemented = 540 "NOT_IMPLEMENTED" closes "connection",
}

impl ReplyCode {
    /// An error that blames no method yet.
    pub fn because(self, reason: impl Into<String>) -> AmqpError {
        AmqpError { code: self, reason: reason.into(), blames: MethodId::NONE }
    }
}

/// A method's class and its number within the class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MethodId {
    pub class: u16,
    pub method: u16,
}

impl MethodId {
    pub const NONE: Self = Self::new(0, 0);

    pub const fn new(class: u16, method: u16) -> Self {
        Self { class, method }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{} - {reason}", code.name())]
pub struct AmqpError {
    pub code: ReplyCode,
    pub reason: String,
    pub blames: MethodId,
}

impl AmqpError {
    /// Blames `method`, unless another is to blame already.
    #[must_use]
    pub fn blaming(mut self, method: MethodId) -> Self {
        if self.blames == MethodId::NONE {
            self.blames = method;
        }
        self
    }

    /// The text of the close method, cut to fit a short string.
    pub fn reply_text(&self) -> String {
        let mut text = self.to_string();
        if text.len() > SHORT_STRING_BYTES_MAX {
            text.truncate(text.floor_char_boundary(SHORT_STRING_BYTES_MAX - "...".len()));
            text.push_str("...");
        }
        text
    }
}
