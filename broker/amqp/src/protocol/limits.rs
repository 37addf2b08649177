//! What one connection may ask for, and what it may make the node hold. `docs/limits.md` lists them for users.

pub const FRAME_MAX: u32 = 128 << 10;
/// Until `frame_max` is agreed on, which is after the login.
pub const HANDSHAKE_FRAME_MAX: u32 = 8 << 10;
pub const CHANNEL_MAX: u16 = 2047;

/// The highest limit on a message's body that can be set.
pub const MESSAGE_BYTES_CEILING: u64 = 128 << 20;
/// The publishes of one transaction. The largest message fits, with its properties.
pub const TRANSACTION_BYTES_MAX: usize = 129 << 20;
/// Open transactions and messages that have partly arrived, over all channels.
pub const UNFINISHED_BYTES_MAX: usize = 192 << 20;

// At each of the following the connection stops reading until it has caught up.

/// Commands that the log has not been handed yet.
pub const COMMAND_BYTES_MAX: usize = 512 << 10;
/// Requests whose replies have not been sent.
pub const AWAITED_REPLIES_MAX: usize = 4096;
/// Replies, confirms and returns that the client has not read.
pub const UNREAD_BYTES_MAX: usize = 4 << 20;
/// How far the connection reads past a publish that an alarm holds back.
pub const HELD_BYTES_MAX: usize = 1 << 20;

/// Effects are turned into frames only while less than this waits for the socket.
pub const OUTPUT_BYTES_WANTED: usize = 256 << 10;

// What is unfinished may all finish at once, and has to fit in one entry.
const _: () = assert!(UNFINISHED_BYTES_MAX + (32 << 20) < warren_state::ENTRY_BYTES_MAX);
