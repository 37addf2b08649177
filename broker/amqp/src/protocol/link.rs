//! What a connection's channels share: what is known of the client, the way into the log and the way to the socket.

use std::collections::{BTreeMap, VecDeque};

use warren_state::{ChannelId, Client, Commands, ConnectionId, Delivery, Name, Request, User};
use warren_wire::Value;

use super::output::Output;

/// Commands that nobody waits for are sent anyway once there are this many bytes of them, or once this much of a
/// window waits to be given back.
const UNHURRIED_BYTES_MAX: usize = 64 << 10;
const UNHURRIED_WINDOW_BYTES_MAX: u64 = warren_state::CHANNEL_WINDOW_BYTES / 8;

pub struct Profile {
    pub user: User,
    pub frame_max: u32,
    pub channel_max: u16,
    pub message_bytes_max: u64,
    pub hears_of_cancels: bool,
    pub hears_of_blocks: bool,
    /// To any server not called RabbitMQ, py-amqp sends `global=false` and means what the specification does.
    pub qos_is_channel_wide: bool,
}

impl Profile {
    pub fn new(user: Name, client: &Client, message_bytes_max: u64) -> Self {
        Self {
            user: User { name: user, ..User::default() },
            frame_max: client.frame_max,
            channel_max: client.channel_max,
            message_bytes_max,
            hears_of_cancels: client.can("consumer_cancel_notify"),
            hears_of_blocks: client.can("connection.blocked"),
            qos_is_channel_wide: client.properties.get("product") == Some(Value::from("py-amqp")),
        }
    }
}

/// A delivery whose frames have not all reached the socket.
struct Unwritten {
    /// Where its frames end, by [`Output::end`].
    end: u64,
    tag: u64,
    window_bytes: u64,
    channel: u16,
    is_urgent: bool,
}

pub struct Link {
    pub id: ConnectionId,
    pub profile: Profile,
    pub commands: Commands,
    /// Somebody waits for one of the commands. Otherwise they can share a commit with whatever comes next.
    pub is_urgent: bool,
    /// Acks are among the commands, which become urgent once a consumer needs their credit.
    pub has_acks: bool,
    pub output: Output,
    pub awaited_replies: usize,
    /// The connection has asked for messages, so it may hold some that others wait for.
    pub has_taken_messages: bool,
    pub has_exclusive_queue: bool,
    /// By channel, how many replies are yet to come for requests that the client already has its answer to.
    forestalled: BTreeMap<u16, u32>,
    unwritten: VecDeque<Unwritten>,
    unhurried_window_bytes: u64,
}

impl Link {
    pub fn new(id: ConnectionId, profile: Profile) -> Self {
        Self {
            id,
            profile,
            commands: Commands::new(),
            is_urgent: false,
            has_acks: false,
            output: Output::default(),
            awaited_replies: 0,
            has_taken_messages: false,
            has_exclusive_queue: false,
            forestalled: BTreeMap::new(),
            unwritten: VecDeque::new(),
            unhurried_window_bytes: 0,
        }
    }

    /// The commands, if they are due or `even_unhurried`. The caller empties the buffer.
    pub fn due_commands(&mut self, even_unhurried: bool) -> Option<&mut Commands> {
        let is_due = self.is_urgent || even_unhurried || self.commands.len() >= UNHURRIED_BYTES_MAX;
        (is_due && !self.commands.is_empty()).then(|| {
            (self.is_urgent, self.has_acks, self.unhurried_window_bytes) = (false, false, 0);
            &mut self.commands
        })
    }

    /// Sends a request that cannot fail, and whose reply the client need not wait for.
    pub fn forestall(&mut self, channel: ChannelId, request: &Request) {
        self.commands.request(channel, request);
        *self.forestalled.entry(channel.number).or_default() += 1;
    }

    /// Whether the reply that has just come for `channel` is one that was forestalled.
    pub fn take_forestalled(&mut self, channel: u16) -> bool {
        match self.forestalled.remove(&channel) {
            None => return false,
            Some(1) => {}
            Some(count) => drop(self.forestalled.insert(channel, count - 1)),
        }
        true
    }

    pub fn expect_no_replies(&mut self, channel: u16) {
        self.forestalled.remove(&channel);
    }

    /// Call it after the delivery's last frame.
    #[inline]
    pub fn await_write(&mut self, channel: u16, delivery: &Delivery) {
        let (tag, window_bytes, is_urgent) =
            (delivery.tag, delivery.message.window_bytes(), delivery.needs_prompt_report);
        self.unwritten.push_back(Unwritten { end: self.output.end(), tag, window_bytes, channel, is_urgent });
    }

    /// Keeps a closed channel's deliveries from being reported to the next channel of its number.
    pub fn forget_unwritten(&mut self, channel: u16) {
        self.unwritten.retain(|delivery| delivery.channel != channel);
    }

    pub fn forget_all_unwritten(&mut self) {
        self.unwritten.clear();
    }

    /// Tells the log of the deliveries that have been taken from the output.
    pub fn report_written(&mut self) {
        let taken = self.output.taken();
        let mut window_bytes = 0;
        while let Some(delivery) = self.unwritten.pop_front_if(|delivery| delivery.end <= taken) {
            window_bytes += delivery.window_bytes;
            self.is_urgent |= delivery.is_urgent;
            if self.unwritten.front().is_none_or(|next| next.channel != delivery.channel || next.end > taken) {
                let report = Request::Written { tag: delivery.tag, window_bytes };
                self.commands.request(self.id.channel(delivery.channel), &report);
                self.unhurried_window_bytes += std::mem::take(&mut window_bytes);
            }
        }
        self.is_urgent |= self.unhurried_window_bytes >= UNHURRIED_WINDOW_BYTES_MAX;
    }

    pub fn release_memory(&mut self) {
        self.output.release_memory();
        self.unwritten.shrink_to_fit();
        if self.commands.is_empty() {
            self.commands = Commands::new();
        }
    }
}
