//! A message as the log stores it, and the reference by which queues hold it.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use bytes::BufMut;
use serde::{Deserialize, Serialize};
use warren_wire::{AmqpError, Malformed, Properties, PutAmqp, Reader, ReplyCode, TableRef, Value};

/// An entry's commands must fit in this, so that a [`MessageRef`] can point anywhere in them.
pub const ENTRY_BYTES_MAX: usize = (1 << 28) - 1;

const CHECKSUM_BYTES: usize = 4;
const HEAD_BYTES_MAX: usize = (1 << 24) - 1;
/// What a delivery costs in a channel's window beyond its bytes, so that the window bounds the count too.
const DELIVERY_OVERHEAD_BYTES: u64 = 128;

/// Where a message lies in the log, in 16 bytes. References sort in the order of publication.
///
/// From the highest bit: entry index (48), offset in the entry (28), length (28), length of what precedes the body (24).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageRef(u64, u64);

impl MessageRef {
    pub(crate) fn new(index: u64, offset: usize, len: usize, body_bytes: usize) -> Self {
        let head = (len - body_bytes).min(HEAD_BYTES_MAX);
        Self::from_bits(u128::from(index) << 80 | (offset as u128) << 52 | (len as u128) << 24 | head as u128)
    }

    fn from_bits(bits: u128) -> Self {
        Self((bits >> 64) as u64, bits as u64)
    }

    pub fn index(self) -> u64 {
        self.0 >> 16
    }

    pub fn offset(self) -> u32 {
        ((self.0 & 0xffff) << 12 | self.1 >> 52) as u32
    }

    /// The length of the stored form, which [`Message::parse`] reads.
    pub fn stored_bytes(self) -> u32 {
        (self.1 >> 24) as u32 & ENTRY_BYTES_MAX as u32
    }

    pub fn body_bytes(self) -> u64 {
        u64::from(self.stored_bytes()).saturating_sub(self.1 & HEAD_BYTES_MAX as u64)
    }

    /// What delivering it takes from its channel's window until the socket write is reported. It is capped, since
    /// a window of two or three large messages would leave their consumer waiting for each report's commit.
    pub fn window_bytes(self) -> u64 {
        (u64::from(self.stored_bytes()) + DELIVERY_OVERHEAD_BYTES).min(crate::CHANNEL_WINDOW_BYTES / 8)
    }

    pub(crate) fn fingerprint(self) -> u64 {
        self.0.rotate_left(17) ^ self.1
    }
}

/// The id by which operators choose a message.
impl fmt::Display for MessageRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}{:016x}", self.0, self.1)
    }
}

impl FromStr for MessageRef {
    type Err = std::num::ParseIntError;

    fn from_str(id: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(id, 16).map(Self::from_bits)
    }
}

impl fmt::Debug for MessageRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "message {}+{}", self.index(), self.offset())
    }
}

/// What is known of a message's headers, so that most messages' headers are never read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// The `CC` header adds routing keys.
    pub(crate) cc: bool,
    /// The `BCC` header adds routing keys, and consumers must not see it.
    pub(crate) bcc: bool,
    /// The broker wrote the `x-death` header. One that a client wrote decides nothing.
    pub(crate) died: bool,
}

impl Marks {
    /// Checks what a client may get wrong in a message's properties.
    #[inline]
    pub fn check(properties: &Properties) -> Result<Self, AmqpError> {
        expiration_ms(properties)?;
        let mut marks = Self::default();
        for (name, value) in properties.headers.unwrap_or_default().iter() {
            let mark = match name {
                b"CC" => &mut marks.cc,
                b"BCC" => &mut marks.bcc,
                _ => continue,
            };
            if !matches!(value, Value::Array(_)) {
                let (name, kind) = (String::from_utf8_lossy(name), value.type_name());
                let reason = format!("invalid message: {{unacceptable_type_in_header,\"{name}\",{kind}}}");
                return Err(ReplyCode::PreconditionFailed.because(reason));
            }
            *mark = true;
        }
        Ok(marks)
    }
}

pub(crate) fn expiration_ms(properties: &Properties) -> Result<Option<u64>, AmqpError> {
    let Some(text) = properties.expiration else { return Ok(None) };
    let text = String::from_utf8_lossy(text);
    let why = match text.parse::<i128>() {
        Ok(ms) if ms < 0 => format!("{{value_negative,{ms}}}"),
        Ok(ms) => return Ok(Some(u64::try_from(ms).unwrap_or(u64::MAX))),
        Err(_) => "no_integer".into(),
    };
    Err(ReplyCode::PreconditionFailed.because(format!("invalid expiration '{text}': {why}")))
}

pub(crate) const DELAY: &[u8] = b"x-delay";

/// How long a delayed exchange holds the message, if at all. The header may be any number, or one as text.
pub(crate) fn delay_ms(properties: &Properties) -> Option<u64> {
    let value = properties.headers?.get(DELAY)?;
    let ms = value.integer().or_else(|| Some(value.number()?.ceil() as i64)).or_else(|| value.text()?.parse().ok())?;
    (ms > 0).then_some(ms.cast_unsigned())
}

/// The entries of `x-death`, the latest first.
pub(crate) fn deaths(headers: TableRef<'_>) -> impl Iterator<Item = TableRef<'_>> + Clone {
    let history = if let Some(Value::Array(history)) = headers.get("x-death") { history } else { Default::default() };
    history.iter().filter_map(|death| if let Value::Table(death) = death { Some(death) } else { None })
}

/// Stored as: CRC-32 of the rest (little-endian), marks, exchange and routing key as short strings, properties as a
/// long string, body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Message<'a> {
    pub marks: Marks,
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    /// As on the wire, from the flags on.
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Message<'a> {
    /// Reads the stored form. The store verifies the checksum when it reads from disk.
    #[inline]
    pub fn parse(stored: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(stored);
        let [_, _, _, _, marks] = reader.array()?;
        Ok(Self {
            marks: Marks { cc: marks & 1 != 0, bcc: marks & 2 != 0, died: marks & 4 != 0 },
            exchange: reader.short_string()?,
            routing_key: reader.short_string()?,
            properties: reader.long_string()?,
            body: reader.rest(),
        })
    }

    #[inline]
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let Marks { cc, bcc, died } = self.marks;
        out.put_u32(0);
        let start = out.len();
        out.put_u8(u8::from(cc) | u8::from(bcc) << 1 | u8::from(died) << 2);
        out.put_short_string(self.exchange);
        out.put_short_string(self.routing_key);
        out.put_long_string(self.properties);
        out.put_slice(self.body);
        let checksum = crc32fast::hash(&out[start..]);
        out[start - CHECKSUM_BYTES..start].copy_from_slice(&checksum.to_le_bytes());
    }

    pub(crate) fn is_intact(stored: &[u8]) -> bool {
        stored.split_first_chunk().is_some_and(|(sum, rest)| u32::from_le_bytes(*sum) == crc32fast::hash(rest))
    }

    /// The properties, which the publisher's connection has checked.
    #[inline]
    pub fn parsed_properties(&self) -> Properties<'a> {
        Properties::trusted(self.properties).unwrap_or_default()
    }

    /// The properties that a consumer sees: without `BCC`, and with `x-delivery-count` unless that is 0.
    #[inline]
    pub fn delivered_properties(&self, delivery_count: u32) -> Cow<'a, [u8]> {
        if !self.marks.bcc && delivery_count == 0 {
            return Cow::Borrowed(self.properties);
        }
        const COUNT: &[u8] = b"x-delivery-count";
        let properties = self.parsed_properties();
        let headers = properties.headers.unwrap_or_default();
        let mut headers = headers.filtered(|name| name != b"BCC" && (delivery_count == 0 || name != COUNT));
        if delivery_count > 0 {
            headers.push(COUNT, i64::from(delivery_count));
        }
        Cow::Owned(Properties { headers: Some(headers.view()), ..properties }.to_vec())
    }

    /// The routing key, then those in `CC` and, if asked, `BCC`.
    pub(crate) fn routing_keys(&self, headers: TableRef<'a>, with_blind: bool) -> Vec<&'a [u8]> {
        let mut keys = vec![self.routing_key];
        for (name, wanted) in [("CC", self.marks.cc), ("BCC", self.marks.bcc && with_blind)] {
            if wanted && let Some(Value::Array(copies)) = headers.get(name) {
                keys.extend(copies.iter().filter_map(Value::string));
            }
        }
        keys
    }
}
