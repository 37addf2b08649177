//! Seeded property tests: what is written reads back the same, and no bytes cause a panic.

mod checks;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};
use warren_wire::frame::FRAME_MAX_MIN;
use warren_wire::method::{BasicPublish, QueueDeclare};
use warren_wire::{ContentHeader, Frame, FrameKind, Method, MethodId, Properties, PutAmqp, PutFrames, TableRef};

static METHOD_IDS: LazyLock<Vec<MethodId>> = LazyLock::new(|| {
    let ids = (0..100).flat_map(|class| (0..130).map(move |method| MethodId::new(class, method)));
    ids.filter(|id| id.name().is_some()).collect()
});

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn short_string() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![8 => vec(any::<u8>(), 0..8), 1 => vec(any::<u8>(), 255)]
}

fn tagged(tag: u8, contents: &[u8]) -> Vec<u8> {
    let mut encoded = vec![tag];
    encoded.put_long_string(contents);
    encoded
}

/// An encoded value, built from the grammar and not by the code under test.
fn value() -> impl Strategy<Value = Vec<u8>> {
    let fixed = [("V", 0), ("bB", 1), ("su", 2), ("Iif", 4), ("D", 5), ("ldT", 8)];
    let fixed: Vec<_> = fixed.iter().flat_map(|&(tags, bytes)| tags.bytes().map(move |tag| (tag, bytes))).collect();
    let plain = prop_oneof![
        (select(fixed), any::<[u8; 8]>()).prop_map(|((tag, bytes), noise)| [&[tag], &noise[..bytes]].concat()),
        any::<bool>().prop_map(|value| vec![b't', value.into()]),
        (select(&b"Sx"[..]), short_string()).prop_map(|(tag, bytes)| tagged(tag, &bytes)),
    ];
    plain.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(|values| tagged(b'A', &values.concat())),
            fields(inner).prop_map(|fields| tagged(b'F', &fields)),
        ]
    })
}

fn fields(value: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let field = (short_string(), value).prop_map(|(name, value)| [vec![name.len() as u8], name, value].concat());
    vec(field, 0..5).prop_map(|fields| fields.concat())
}

/// Mostly zeros and small numbers, so that lengths often fit and every method is sometimes well formed.
fn plausible_arguments() -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![12 => Just(0), 3 => 1..4_u8, 1 => any::<u8>()], 48)
}

fn method_payload(id: MethodId, arguments: &[u8]) -> Vec<u8> {
    [&id.class.to_be_bytes(), &id.method.to_be_bytes(), arguments].concat()
}

fn damaged(mut bytes: Vec<u8>, damage: Vec<(Index, u8)>) -> Vec<u8> {
    if !bytes.is_empty() {
        damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
    }
    bytes
}

fn all_frames(mut input: &[u8], frame_max: u32) -> Vec<Frame<'_>> {
    let mut frames = Vec::new();
    while !input.is_empty() {
        let frame = Frame::parse(input, frame_max).unwrap().unwrap();
        input = &input[frame.wire_bytes()..];
        frames.push(frame);
    }
    frames
}

#[test]
fn every_method_reads_back_as_it_was_written() {
    let mut runner = TestRunner::new(config());
    let mut well_formed = BTreeSet::new();
    for _ in 0..200 {
        let arguments = plausible_arguments().new_tree(&mut runner).unwrap().current();
        for &id in METHOD_IDS.iter() {
            let payload = method_payload(id, &arguments);
            for payload in (0..=payload.len()).map(|len| &payload[..len]) {
                checks::method(payload);
                well_formed.extend(Method::parse(payload).map(|method| method.name()));
            }
        }
    }
    assert_eq!(well_formed.len(), METHOD_IDS.len(), "only these were ever well formed: {well_formed:?}");
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_table_is_written_back_byte_for_byte(fields in fields(value())) {
        let copy: warren_wire::Table = TableRef::new(&fields).unwrap().iter().collect();
        prop_assert_eq!(copy.view().as_bytes(), &fields[..]);
        checks::table(&fields);
    }

    #[test]
    fn a_damaged_table_is_refused_or_read_whole(fields in fields(value()), damage in vec(any::<(Index, u8)>(), 1..4)) {
        checks::table(&damaged(fields, damage));
    }

    #[test]
    fn properties_read_back_as_they_were_written(
        strings in vec(option::of(short_string()), 10),
        headers in option::of(fields(value())),
        (delivery_mode, priority, timestamp) in any::<(Option<u8>, Option<u8>, Option<u64>)>(),
    ) {
        let string = |at: usize| strings[at].as_deref();
        let properties = Properties {
            content_type: string(0), content_encoding: string(1), correlation_id: string(2), reply_to: string(3),
            expiration: string(4), message_id: string(5), kind: string(6), user_id: string(7), app_id: string(8),
            cluster_id: string(9), headers: headers.as_deref().map(TableRef::trusted), delivery_mode, priority, timestamp,
        };
        let encoded = properties.to_vec();
        prop_assert_eq!(Properties::parse(&encoded), Ok(properties));
    }

    #[test]
    fn content_is_split_into_full_frames_that_join_again(
        channel: u16,
        frame_max in FRAME_MAX_MIN..FRAME_MAX_MIN + 3,
        (whole_frames, odd_bytes) in (0..3_usize, 0..24_usize),
    ) {
        let body: Vec<u8> = (0..whole_frames * 4080 + odd_bytes).map(|at| (at % 251) as u8).collect();
        let mut written = Vec::new();
        written.put_content(channel, frame_max, &[0, 0], &body);

        let frames = all_frames(&written, frame_max);
        let header = ContentHeader { body_bytes: body.len() as u64, properties: &[0, 0] };
        prop_assert_eq!((frames[0].kind, ContentHeader::parse(frames[0].payload)), (FrameKind::Header, Ok(header)));
        prop_assert!(frames.iter().all(|frame| frame.channel == channel && frame.wire_bytes() <= frame_max as usize));
        prop_assert_eq!(frames.len() - 1, body.len().div_ceil(frame_max as usize - 8));
        prop_assert_eq!(frames[1..].iter().flat_map(|frame| frame.payload).copied().collect::<Vec<_>>(), body);
    }

    #[test]
    fn damaged_frames_never_cause_a_panic(
        name in short_string(),
        fields in fields(value()),
        damage in vec(any::<(Index, u8)>(), 0..4),
    ) {
        let table = TableRef::trusted(&fields);
        let mut written = Vec::new();
        written.put_method(1, QueueDeclare { queue: &name, arguments: table, ..Default::default() });
        written.put_heartbeat();
        written.put_method(1, BasicPublish { routing_key: &name, ..Default::default() });
        written.put_content(1, FRAME_MAX_MIN, &Properties { headers: Some(table), ..Default::default() }.to_vec(), &name);
        checks::frames(&damaged(written, damage));
    }

    #[test]
    fn noise_never_causes_a_panic(id in select(&METHOD_IDS[..]), noise in vec(any::<u8>(), 0..64)) {
        checks::frames(&noise);
        checks::table(&noise);
        checks::method(&method_payload(id, &noise));
        checks::header(&[&[0, 60], &noise[..]].concat());
    }
}
