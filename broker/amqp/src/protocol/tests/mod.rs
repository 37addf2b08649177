//! A connection against the real state machine, with the test deciding when the log and the socket move.

mod alarms;
mod arbitrary;
mod channels;
mod handshake;
mod reading;

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use warren_state::{
    Admin, Client, Commands, ConnectionId, Effects, Entry, LeaseId, Login, MACHINE_VERSION, MessageRef, Password,
    State, System, Time, Verdict,
};
use warren_wire::method::*;
use warren_wire::{Frame, FrameKind, PutFrames, Table};

use super::limits::{CHANNEL_MAX, FRAME_MAX};
use super::{Connection, Found, Shelf};

const QUEUE: &[u8] = b"q";
const NO_PROPERTIES: &[u8] = &[0, 0];
const LEASE: LeaseId = LeaseId(1);

#[derive(Default)]
struct Log {
    entries: BTreeMap<u64, Bytes>,
    is_on_disk: bool,
}

impl Shelf for Log {
    fn find(&mut self, message: MessageRef) -> Found<'_> {
        let holder = &self.entries[&message.index()];
        let stored = &holder[message.offset() as usize..][..message.stored_bytes() as usize];
        if self.is_on_disk { Found::OnDisk } else { Found::Here { stored, holder } }
    }
}

struct Rig {
    connection: Connection,
    state: State,
    log: Log,
    input: Vec<u8>,
    /// Entries that the connection has caused.
    commits: u64,
}

impl Rig {
    /// A connection whose `connection.open` is not committed yet.
    fn opening() -> Self {
        let mut commands = Commands::new();
        commands.system(&System::RegisterLease { seat: 1, nonce: 1, machine_version: MACHINE_VERSION });
        commands.system(&System::Bootstrap(Admin::first_user("ann", Password::new(b"secret", [1; 4]))));
        let entry = Entry { index: 1, lease: LeaseId::NONE, sequence: 0, time: Time(1), commands: commands.as_bytes() };
        let mut state = State::default();
        state.apply(entry, &mut Effects::default());

        let capabilities = Table::new().with("connection.blocked", true);
        let properties = Table::new().with("capabilities", &capabilities);
        let client = Client { frame_max: FRAME_MAX, channel_max: CHANNEL_MAX, properties, ..Client::default() };
        let user_revision = state.user("ann").unwrap().revision;
        let login = Login { vhost: "/".into(), user: "ann".into(), user_revision, client: Some(client) };
        let connection = Connection::open(ConnectionId { lease: LEASE, serial: 1 }, Box::new(login), 16 << 20);
        Self { connection, state, log: Log::default(), input: Vec::new(), commits: 0 }
    }

    /// With channel 1 open and [`QUEUE`] declared.
    fn new() -> Self {
        let mut rig = Self::opening();
        rig.send(1, ChannelOpen {});
        rig.send(1, QueueDeclare { queue: QUEUE, ..Default::default() });
        assert_eq!(rig.settle(), ["connection.open-ok", "channel.open-ok", "queue.declare-ok"]);
        rig
    }

    fn feed(&mut self) {
        let taken = self.connection.receive(&self.input);
        self.input.drain(..taken);
    }

    fn send(&mut self, channel: u16, method: impl Encode) {
        self.input.put_method(channel, method);
        self.feed();
    }

    fn publish(&mut self, channel: u16, body: &[u8]) {
        self.publish_with(channel, BasicPublish { routing_key: QUEUE, ..Default::default() }, body);
    }

    fn publish_with(&mut self, channel: u16, publish: BasicPublish, body: &[u8]) {
        self.input.put_method(channel, publish);
        self.input.put_content(channel, FRAME_MAX, NO_PROPERTIES, body);
        self.feed();
    }

    fn consume(&mut self, channel: u16, no_ack: bool) {
        self.send(channel, BasicConsume { queue: QUEUE, no_ack, ..Default::default() });
    }

    /// Applies the commands that are due, and returns whether there were any.
    fn commit(&mut self, even_unhurried: bool) -> bool {
        let Some(commands) = self.connection.due_commands(even_unhurried).map(Commands::take) else { return false };
        self.apply(commands).list.into_iter().for_each(|(_, effect)| self.connection.accept(effect));
        true
    }

    fn apply(&mut self, commands: Bytes) -> Effects {
        let (index, mut effects) = (self.state.index() + 1, Effects::new(LEASE));
        let entry = Entry { index, lease: LEASE, sequence: self.commits, time: Time(index), commands: &commands };
        assert_eq!(self.state.apply(entry, &mut effects), Verdict::Applied);
        self.log.entries.insert(index, commands);
        self.commits += 1;
        effects
    }

    /// The socket takes up to so many bytes.
    fn write(&mut self, limit: usize) -> Bytes {
        self.connection.render(&mut self.log);
        let output = self.connection.output();
        let written = output.copy_to_bytes(limit.min(output.remaining()));
        self.connection.report_written();
        written
    }

    /// Runs until nothing more happens, and returns all that was written.
    fn run(&mut self) -> Vec<u8> {
        let mut all = Vec::new();
        loop {
            let unread = self.input.len();
            self.feed();
            let (has_committed, written) = (self.commit(false), self.write(usize::MAX));
            if !has_committed && written.is_empty() && self.input.len() == unread {
                return all;
            }
            all.extend(written);
        }
    }

    fn settle(&mut self) -> Vec<String> {
        story(&self.run())
    }

    /// What the client is sent while the log stands still.
    fn without_commit(&mut self) -> Vec<String> {
        story(&self.write(usize::MAX))
    }

    /// The queue's ready and unacked messages.
    fn counts(&self) -> (u64, u64) {
        let queue = self.state.vhost("/").unwrap().queue("q").unwrap();
        (queue.ready_count(), queue.unacked)
    }
}

fn frames(mut bytes: &[u8]) -> Vec<Frame<'_>> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let frame = Frame::parse(bytes, FRAME_MAX).unwrap().expect("only whole frames are written");
        bytes = &bytes[frame.wire_bytes()..];
        frames.push(frame);
    }
    frames
}

/// The methods among the frames, with what tests care about in each.
fn story(bytes: &[u8]) -> Vec<String> {
    let methods = frames(bytes).into_iter().filter(|frame| frame.kind == FrameKind::Method);
    let tell = |method: Method| match method {
        Method::BasicAck(BasicAck { delivery_tag, multiple: true }) => format!("basic.ack ..={delivery_tag}"),
        Method::BasicAck(BasicAck { delivery_tag, .. }) | Method::BasicDeliver(BasicDeliver { delivery_tag, .. }) => {
            format!("{} {delivery_tag}", method.name())
        }
        Method::ChannelClose(ChannelClose { reply_code, .. })
        | Method::ConnectionClose(ConnectionClose { reply_code, .. }) => format!("{} {reply_code}", method.name()),
        _ => method.name().into(),
    };
    methods.map(|frame| tell(Method::parse(frame.payload).unwrap())).collect()
}
