//! How commands lie in a log entry: records of a kind (1 byte), a length (4) and that many bytes.
//!
//! Publishes and settlements are laid out by hand, since there are millions of them. The rest is postcard.

use bytes::{BufMut, Bytes};
use serde::Serialize;
use warren_wire::{PutAmqp, Reader};

use crate::message::{Message, MessageRef};
use crate::{
    Admin, ChannelId, ConnectionId, ConnectionRequest, Outcome, PublishOptions, Request, System, Tags, Ticket, Topology,
};

/// Names the connection and channel that the next records are from.
const FROM: u8 = 0;
const PUBLISH: u8 = 1;
const SETTLE: u8 = 2;
const REQUEST: u8 = 3;
const COMMIT: u8 = 4;
const CONNECTION: u8 = 5;
const ADMIN: u8 = 6;
const SYSTEM: u8 = 7;
const ROUTE: u8 = 8;
/// Stands in for a record that a salvage leaves out.
const VOID: u8 = u8::MAX;

const OUTCOMES: [Outcome; 5] = [
    Outcome::Ack,
    Outcome::Nack { requeue: false },
    Outcome::Nack { requeue: true },
    Outcome::Reject { requeue: false },
    Outcome::Reject { requeue: true },
];

#[inline]
fn put_record(out: &mut Vec<u8>, kind: u8, fill: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[kind, 0, 0, 0, 0]);
    let start = out.len();
    fill(out);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_be_bytes());
}

fn put_value(out: &mut Vec<u8>, kind: u8, value: &impl Serialize) {
    put_record(out, kind, |out| {
        postcard::to_io(value, out).expect("commands can be encoded, and a vector takes any write");
    });
}

#[inline]
fn put_publish(out: &mut Vec<u8>, options: PublishOptions, message: &Message) {
    put_record(out, PUBLISH, |out| {
        out.put_u8(u8::from(options.mandatory) | u8::from(options.confirm) << 1);
        message.write(out);
    });
}

/// Encoded commands. One buffer's bytes mean the same wherever they stand in an entry of their connection's lease.
#[derive(Clone, Debug, Default)]
pub struct Commands {
    bytes: Vec<u8>,
    from: Option<ChannelId>,
    /// The last record, if it settles consecutive tags: where it ends, its outcome and its last tag.
    run: Option<(usize, Outcome, u64)>,
}

impl Commands {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Leaves the buffer empty, and without its memory.
    pub fn take(&mut self) -> Bytes {
        std::mem::take(self).bytes.into()
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    /// Empties the buffer and keeps its memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        (self.from, self.run) = (None, None);
    }

    /// Moves the other buffer's commands to the end of this one.
    pub fn append(&mut self, other: &mut Self) {
        self.bytes.extend_from_slice(&other.bytes);
        (self.from, self.run) = (None, None);
        other.clear();
    }

    #[inline]
    fn speak_for(&mut self, channel: ChannelId) {
        if self.from != Some(channel) {
            self.from = Some(channel);
            put_record(&mut self.bytes, FROM, |out| {
                out.put_u64(channel.connection.serial);
                out.put_u16(channel.number);
            });
        }
    }

    /// The message's marks come from [`crate::Marks::check`].
    #[inline]
    pub fn publish(&mut self, channel: ChannelId, options: PublishOptions, message: &Message) {
        self.speak_for(channel);
        put_publish(&mut self.bytes, options, message);
    }

    /// Settlements of consecutive tags become one record.
    #[inline]
    pub fn settle(&mut self, channel: ChannelId, tags: Tags, outcome: Outcome) {
        self.speak_for(channel);
        let (form, first, last) = match tags {
            Tags::Each { first, last } => (0, first, last),
            Tags::UpTo(last) => (1, 0, last),
            Tags::All { last_sent } => (2, 0, last_sent),
        };
        let end = self.bytes.len();
        if form == 0 && first > 0 && first <= last && self.run == Some((end, outcome, first - 1)) {
            self.bytes[end - 8..].copy_from_slice(&last.to_be_bytes());
        } else {
            put_record(&mut self.bytes, SETTLE, |out| {
                out.put_u8(OUTCOMES.iter().position(|known| *known == outcome).expect("all are listed") as u8);
                out.put_u8(form);
                out.put_u64(first);
                out.put_u64(last);
            });
        }
        self.run = (form == 0 && first <= last).then_some((self.bytes.len(), outcome, last));
    }

    pub fn request(&mut self, channel: ChannelId, request: &Request) {
        self.speak_for(channel);
        put_value(&mut self.bytes, REQUEST, request);
    }

    /// Gets one reply, like a [`Request`].
    pub fn commit(&mut self, channel: ChannelId, transaction: Transaction) {
        self.speak_for(channel);
        put_record(&mut self.bytes, COMMIT, |out| out.extend_from_slice(&transaction.0));
    }

    pub fn connection(&mut self, connection: ConnectionId, request: &ConnectionRequest) {
        self.speak_for(connection.channel(0));
        put_value(&mut self.bytes, CONNECTION, request);
    }

    /// Gets one [`crate::Event::Answer`]. `asker` need not be an open connection.
    pub fn admin(&mut self, asker: ConnectionId, change: &Admin) {
        self.speak_for(asker.channel(0));
        put_value(&mut self.bytes, ADMIN, change);
    }

    pub fn system(&mut self, command: &System) {
        put_value(&mut self.bytes, SYSTEM, command);
    }

    pub(crate) fn put_route(&mut self, vhost: &str, ticket: Ticket, message: &Message) {
        put_record(&mut self.bytes, ROUTE, |out| {
            out.put_short_string(vhost.as_bytes());
            out.put_u64(ticket.0);
            message.write(out);
        });
    }
}

/// The publishes of a transaction that is not committed yet.
#[derive(Clone, Debug, Default)]
pub struct Transaction(Vec<u8>);

impl Transaction {
    pub fn publish(&mut self, mandatory: bool, message: &Message) {
        put_publish(&mut self.0, PublishOptions { mandatory, confirm: false }, message);
    }

    pub fn size_bytes(&self) -> usize {
        self.0.len()
    }
}

/// A message within the entry being applied.
#[derive(Clone, Copy)]
pub(crate) struct Carried<'a> {
    pub offset: usize,
    pub stored: &'a [u8],
    pub message: Message<'a>,
}

impl Carried<'_> {
    #[inline]
    pub fn reference(&self, index: u64) -> MessageRef {
        MessageRef::new(index, self.offset, self.stored.len(), self.message.body.len())
    }
}

pub(crate) enum Record<'a> {
    From { serial: u64, channel: u16 },
    OnChannel(ChannelRecord<'a>),
    Connection(ConnectionRequest),
    Admin(Box<Admin>),
    System(Box<System>),
    Route { vhost: &'a str, ticket: Ticket, carried: Carried<'a> },
}

pub(crate) enum ChannelRecord<'a> {
    Publish(PublishOptions, Carried<'a>),
    Settle(Tags, Outcome),
    Request(Box<Request>),
    Commit(Records<'a>),
}

impl ChannelRecord<'_> {
    /// Whether it can take no message away. Of an entry that is not intact, only a message's checksum is trusted.
    pub fn only_adds(&self, is_intact: bool) -> bool {
        match self {
            Self::Publish(_, carried) => Message::is_intact(carried.stored),
            Self::Settle(..) => false,
            Self::Commit(_) => is_intact,
            Self::Request(request) => match &**request {
                Request::Topology(Topology::DeleteQueue { .. } | Topology::DeleteExchange { .. }) => false,
                Request::Topology(_) | Request::Open | Request::Close | Request::TxSelect => is_intact,
                _ => false,
            },
        }
    }
}

/// A copy in which the unwanted records are void, so that the others keep their offsets.
pub(crate) fn retain(commands: &[u8], is_wanted: impl Fn(&Record) -> bool) -> Vec<u8> {
    let (mut copy, mut records, mut start) = (commands.to_vec(), Records::new(commands), 0);
    while let Some(record) = records.read() {
        if !record.is_some_and(|record| is_wanted(&record)) {
            copy[start] = VOID;
        }
        start = records.offset();
    }
    copy
}

pub(crate) fn intact_publishes(commands: &[u8]) -> Vec<Carried<'_>> {
    let (mut found, mut pending) = (Vec::new(), vec![Records::new(commands)]);
    while let Some(records) = pending.pop() {
        for record in records {
            match record {
                Record::OnChannel(ChannelRecord::Publish(_, it)) if Message::is_intact(it.stored) => found.push(it),
                Record::OnChannel(ChannelRecord::Commit(publishes)) => pending.push(publishes),
                _ => {}
            }
        }
    }
    found
}

/// Reads records. It skips one that it cannot read, as every replica will.
#[derive(Clone)]
pub(crate) struct Records<'a> {
    reader: Reader<'a>,
    /// The offset in the entry at which `reader` ends.
    end: usize,
}

impl<'a> Records<'a> {
    pub fn new(commands: &'a [u8]) -> Self {
        Self { reader: Reader::new(commands), end: commands.len() }
    }

    /// The offset in the entry of the next record.
    #[inline]
    pub fn offset(&self) -> usize {
        self.end - self.reader.rest().len()
    }

    /// The next record, if it continues the same channel's run.
    #[inline]
    pub fn next_on_channel(&mut self) -> Option<ChannelRecord<'a>> {
        while matches!(self.reader.rest().first()?, PUBLISH..=COMMIT) {
            if let Some(Record::OnChannel(record)) = self.read()? {
                return Some(record);
            }
        }
        None
    }

    /// `None` at the end, and `Some(None)` for a record that cannot be read.
    #[inline]
    fn read(&mut self) -> Option<Option<Record<'a>>> {
        let (Ok(kind), Ok(bytes)) = (self.reader.u8(), self.reader.long_string()) else {
            self.reader = Reader::new(&[]);
            return None;
        };
        Some(Self::parse(kind, bytes, self.offset()))
    }

    #[inline]
    fn parse(kind: u8, bytes: &'a [u8], end: usize) -> Option<Record<'a>> {
        let mut reader = Reader::new(bytes);
        let carried = |stored: &'a [u8]| {
            Some(Carried { offset: end - stored.len(), stored, message: Message::parse(stored).ok()? })
        };
        Some(match kind {
            FROM => Record::From { serial: reader.u64().ok()?, channel: reader.u16().ok()? },
            PUBLISH => {
                let bits = reader.u8().ok()?;
                let options = PublishOptions { mandatory: bits & 1 != 0, confirm: bits & 2 != 0 };
                Record::OnChannel(ChannelRecord::Publish(options, carried(reader.rest())?))
            }
            SETTLE => {
                let outcome = *OUTCOMES.get(usize::from(reader.u8().ok()?))?;
                let tags = match (reader.u8().ok()?, reader.u64().ok()?, reader.u64().ok()?) {
                    (0, first, last) => Tags::Each { first, last },
                    (1, _, last) => Tags::UpTo(last),
                    (_, _, last_sent) => Tags::All { last_sent },
                };
                Record::OnChannel(ChannelRecord::Settle(tags, outcome))
            }
            REQUEST => Record::OnChannel(ChannelRecord::Request(postcard::from_bytes(bytes).ok()?)),
            COMMIT => Record::OnChannel(ChannelRecord::Commit(Self { reader, end })),
            CONNECTION => Record::Connection(postcard::from_bytes(bytes).ok()?),
            ADMIN => Record::Admin(postcard::from_bytes(bytes).ok()?),
            SYSTEM => Record::System(postcard::from_bytes(bytes).ok()?),
            ROUTE => Record::Route {
                vhost: str::from_utf8(reader.short_string().ok()?).ok()?,
                ticket: Ticket(reader.u64().ok()?),
                carried: carried(reader.rest())?,
            },
            _ => return None,
        })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        loop {
            if let Some(record) = self.read()? {
                return Some(record);
            }
        }
    }
}
