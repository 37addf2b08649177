//! Frames against bytes written out from the specification.

use warren_wire::method::{BasicDeliver, BasicPublish, QueueDeclare};
use warren_wire::{AmqpError, ContentHeader, Frame, FrameError, Malformed, Method, MethodId, PutFrames, ReplyCode};

#[test]
fn a_publish_is_a_method_a_header_and_a_body() {
    let mut written = Vec::new();
    written.put_method(1, BasicPublish { exchange: b"x", routing_key: b"key", mandatory: true, immediate: false });
    written.put_content(1, 4096, &[0x10, 0, 2], b"hi");

    let expected: [&[u8]; 3] = [
        b"\x01\0\x01\0\0\0\x0d\0\x3c\0\x28\0\0\x01x\x03key\x01\xce",
        b"\x02\0\x01\0\0\0\x0f\0\x3c\0\0\0\0\0\0\0\0\0\x02\x10\0\x02\xce",
        b"\x03\0\x01\0\0\0\x02hi\xce",
    ];
    assert_eq!(written, expected.concat());
}

#[test]
fn neighbouring_flags_share_an_octet_lowest_bit_first() {
    let declare = QueueDeclare { queue: b"q", durable: true, nowait: true, ..Default::default() };
    assert_eq!(Method::parse(b"\0\x32\0\x0a\0\0\x01q\x12\0\0\0\0"), Ok(declare.into()));
}

#[test]
fn a_routing_key_may_hold_any_bytes() {
    let deliver = BasicDeliver {
        consumer_tag: b"c",
        delivery_tag: 258,
        redelivered: true,
        exchange: b"",
        routing_key: b"\xff\0",
    };
    assert_eq!(Method::parse(b"\0\x3c\0\x3c\x01c\0\0\0\0\0\0\x01\x02\x01\0\x02\xff\0"), Ok(deliver.into()));
}

#[test]
fn a_bad_head_is_refused_before_its_payload_arrives() {
    let too_large = FrameError::TooLarge { payload_bytes: 4097, frame_max: 4096 };
    assert_eq!(Frame::parse(b"\x03\0\x01\0\0\x10\x01", 4096), Err(too_large));
    assert_eq!(Frame::parse(b"\x09\0\x01\0\0\0\x10", 4096), Err(FrameError::UnknownKind(9)));
    assert_eq!(Frame::parse(b"\x03\0\x01\0\0\x10\0", 4096), Ok(None));
}

#[test]
fn a_frame_must_end_with_its_marker() {
    assert_eq!(Frame::parse(b"\x08\0\0\0\0\0\0\0", 4096), Err(FrameError::BadEnd(0)));
}

#[test]
fn a_malformed_method_is_named_and_blamed() {
    let error = AmqpError::from(Method::parse(b"\0\x32\0\x0a\0\0\x09q").unwrap_err());
    assert_eq!((error.code, error.blames), (ReplyCode::FrameError, QueueDeclare::ID));
    assert_eq!(error.reason, "cannot decode queue.declare: a field runs past the end of its frame");

    let trailing = FrameError::BadMethod { method: MethodId::new(90, 10), cause: Malformed::TrailingBytes };
    assert_eq!(Method::parse(b"\0\x5a\0\x0a\0"), Err(trailing));
    assert_eq!(Method::parse(b"\0\x5a\0\x63"), Err(FrameError::UnknownMethod(MethodId::new(90, 99))));
}

#[test]
fn only_the_basic_class_has_content() {
    assert_eq!(ContentHeader::parse(b"\0\x32\0\0\0\0\0\0\0\0\0\0\0\0"), Err(FrameError::WrongContentClass(50)));
}
