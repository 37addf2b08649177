//! Every method of AMQP 0-9-1 and of RabbitMQ's extensions to it.
//!
//! A method borrows from the frame it was read from. Names are bytes, as on the wire; tables are checked to every depth.

mod argument;
mod declare;

use bytes::BufMut;

pub use self::argument::LongString;
use self::argument::{Argument, Flags};
use crate::{FrameError, Malformed, MethodId, Reader, TableRef};

/// What [`put_method`](crate::PutFrames::put_method) takes.
pub trait Encode {
    /// Appends the method's id and arguments.
    fn encode(&self, out: &mut (impl BufMut + AsMut<[u8]>));
}

declare::methods! {
    10 10 "connection.start" ConnectionStart<'a> {
        version_major: u8, version_minor: u8, server_properties: TableRef<'a>, mechanisms: LongString<'a>,
        locales: LongString<'a>
    };
    10 11 "connection.start-ok" ConnectionStartOk<'a> {
        client_properties: TableRef<'a>, mechanism: &'a [u8], response: LongString<'a>, locale: &'a [u8]
    };
    10 20 "connection.secure" ConnectionSecure<'a> { challenge: LongString<'a> };
    10 21 "connection.secure-ok" ConnectionSecureOk<'a> { response: LongString<'a> };
    10 30 "connection.tune" ConnectionTune { channel_max: u16, frame_max: u32, heartbeat: u16 };
    10 31 "connection.tune-ok" ConnectionTuneOk { channel_max: u16, frame_max: u32, heartbeat: u16 };
    10 40 "connection.open" ConnectionOpen<'a> { virtual_host: &'a [u8] } skip(&[u8], bool);
    10 41 "connection.open-ok" ConnectionOpenOk skip(&[u8]) {};
    10 50 "connection.close" ConnectionClose<'a> { reply_code: u16, reply_text: &'a [u8], class_id: u16, method_id: u16 };
    10 51 "connection.close-ok" ConnectionCloseOk {};
    10 60 "connection.blocked" ConnectionBlocked<'a> { reason: &'a [u8] };
    10 61 "connection.unblocked" ConnectionUnblocked {};
    10 70 "connection.update-secret" ConnectionUpdateSecret<'a> { new_secret: LongString<'a>, reason: &'a [u8] };
    10 71 "connection.update-secret-ok" ConnectionUpdateSecretOk {};

    20 10 "channel.open" ChannelOpen skip(&[u8]) {};
    20 11 "channel.open-ok" ChannelOpenOk skip(LongString) {};
    20 20 "channel.flow" ChannelFlow { active: bool };
    20 21 "channel.flow-ok" ChannelFlowOk { active: bool };
    20 40 "channel.close" ChannelClose<'a> { reply_code: u16, reply_text: &'a [u8], class_id: u16, method_id: u16 };
    20 41 "channel.close-ok" ChannelCloseOk {};

    // Left over from AMQP 0-8. RabbitMQ still answers it, because some clients still ask.
    30 10 "access.request" AccessRequest<'a> {
        realm: &'a [u8], exclusive: bool, passive: bool, active: bool, write: bool, read: bool
    };
    30 11 "access.request-ok" AccessRequestOk { ticket: u16 };

    40 10 "exchange.declare" ExchangeDeclare<'a> skip(u16) {
        exchange: &'a [u8], kind: &'a [u8], passive: bool, durable: bool, auto_delete: bool, internal: bool,
        nowait: bool, arguments: TableRef<'a>
    };
    40 11 "exchange.declare-ok" ExchangeDeclareOk {};
    40 20 "exchange.delete" ExchangeDelete<'a> skip(u16) { exchange: &'a [u8], if_unused: bool, nowait: bool };
    40 21 "exchange.delete-ok" ExchangeDeleteOk {};
    40 30 "exchange.bind" ExchangeBind<'a> skip(u16) {
        destination: &'a [u8], source: &'a [u8], routing_key: &'a [u8], nowait: bool, arguments: TableRef<'a>
    };
    40 31 "exchange.bind-ok" ExchangeBindOk {};
    40 40 "exchange.unbind" ExchangeUnbind<'a> skip(u16) {
        destination: &'a [u8], source: &'a [u8], routing_key: &'a [u8], nowait: bool, arguments: TableRef<'a>
    };
    40 51 "exchange.unbind-ok" ExchangeUnbindOk {};

    50 10 "queue.declare" QueueDeclare<'a> skip(u16) {
        queue: &'a [u8], passive: bool, durable: bool, exclusive: bool, auto_delete: bool, nowait: bool,
        arguments: TableRef<'a>
    };
    50 11 "queue.declare-ok" QueueDeclareOk<'a> { queue: &'a [u8], message_count: u32, consumer_count: u32 };
    50 20 "queue.bind" QueueBind<'a> skip(u16) {
        queue: &'a [u8], exchange: &'a [u8], routing_key: &'a [u8], nowait: bool, arguments: TableRef<'a>
    };
    50 21 "queue.bind-ok" QueueBindOk {};
    50 30 "queue.purge" QueuePurge<'a> skip(u16) { queue: &'a [u8], nowait: bool };
    50 31 "queue.purge-ok" QueuePurgeOk { message_count: u32 };
    50 40 "queue.delete" QueueDelete<'a> skip(u16) { queue: &'a [u8], if_unused: bool, if_empty: bool, nowait: bool };
    50 41 "queue.delete-ok" QueueDeleteOk { message_count: u32 };
    50 50 "queue.unbind" QueueUnbind<'a> skip(u16) {
        queue: &'a [u8], exchange: &'a [u8], routing_key: &'a [u8], arguments: TableRef<'a>
    };
    50 51 "queue.unbind-ok" QueueUnbindOk {};

    60 10 "basic.qos" BasicQos { prefetch_size: u32, prefetch_count: u16, global: bool };
    60 11 "basic.qos-ok" BasicQosOk {};
    60 20 "basic.consume" BasicConsume<'a> skip(u16) {
        queue: &'a [u8], consumer_tag: &'a [u8], no_local: bool, no_ack: bool, exclusive: bool, nowait: bool,
        arguments: TableRef<'a>
    };
    60 21 "basic.consume-ok" BasicConsumeOk<'a> { consumer_tag: &'a [u8] };
    60 30 "basic.cancel" BasicCancel<'a> { consumer_tag: &'a [u8], nowait: bool };
    60 31 "basic.cancel-ok" BasicCancelOk<'a> { consumer_tag: &'a [u8] };
    60 40 "basic.publish" BasicPublish<'a> skip(u16) {
        exchange: &'a [u8], routing_key: &'a [u8], mandatory: bool, immediate: bool
    };
    60 50 "basic.return" BasicReturn<'a> {
        reply_code: u16, reply_text: &'a [u8], exchange: &'a [u8], routing_key: &'a [u8]
    };
    60 60 "basic.deliver" BasicDeliver<'a> {
        consumer_tag: &'a [u8], delivery_tag: u64, redelivered: bool, exchange: &'a [u8], routing_key: &'a [u8]
    };
    60 70 "basic.get" BasicGet<'a> skip(u16) { queue: &'a [u8], no_ack: bool };
    60 71 "basic.get-ok" BasicGetOk<'a> {
        delivery_tag: u64, redelivered: bool, exchange: &'a [u8], routing_key: &'a [u8], message_count: u32
    };
    60 72 "basic.get-empty" BasicGetEmpty skip(&[u8]) {};
    60 80 "basic.ack" BasicAck { delivery_tag: u64, multiple: bool };
    60 90 "basic.reject" BasicReject { delivery_tag: u64, requeue: bool };
    60 100 "basic.recover-async" BasicRecoverAsync { requeue: bool };
    60 110 "basic.recover" BasicRecover { requeue: bool };
    60 111 "basic.recover-ok" BasicRecoverOk {};
    60 120 "basic.nack" BasicNack { delivery_tag: u64, multiple: bool, requeue: bool };

    85 10 "confirm.select" ConfirmSelect { nowait: bool };
    85 11 "confirm.select-ok" ConfirmSelectOk {};

    90 10 "tx.select" TxSelect {};
    90 11 "tx.select-ok" TxSelectOk {};
    90 20 "tx.commit" TxCommit {};
    90 21 "tx.commit-ok" TxCommitOk {};
    90 30 "tx.rollback" TxRollback {};
    90 31 "tx.rollback-ok" TxRollbackOk {};
}

impl Method<'_> {
    /// Whether a content header and a body follow.
    #[inline]
    pub fn has_content(&self) -> bool {
        matches!(self, Self::BasicPublish(_) | Self::BasicReturn(_) | Self::BasicDeliver(_) | Self::BasicGetOk(_))
    }
}
