//! AMQP 0-9-1 frames, methods and field tables, with no I/O.
//!
//! Decoding borrows from its input and never allocates what a length field claims.

pub mod error;
pub mod frame;
pub mod method;
pub mod properties;
pub mod read;
pub mod table;
pub mod write;

pub use error::{AmqpError, MethodId, ReplyCode};
pub use frame::{ContentHeader, Frame, FrameError, FrameKind, PutFrames};
pub use method::Method;
pub use properties::Properties;
pub use read::{Malformed, Reader};
pub use table::{Array, ArrayRef, Table, TableRef, Value};
pub use write::PutAmqp;
