//! Seeded runs of arbitrary frames, in any order with commits, writes and alarms. A failure names its seed.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use warren_state::REPLY_TO;
use warren_wire::Properties;

use super::handshake::{peer, whole_handshake};
use super::*;
use crate::protocol::channel::Life;
use crate::protocol::{Handshake, Step};

const SEEDS: u64 = 400;

fn name(random: &mut StdRng) -> &'static [u8] {
    if random.random_bool(0.9) {
        return QUEUE;
    }
    [&b""[..], b"other", b"amq.fanout", REPLY_TO.as_bytes(), &[b'x'; 255]].choose(random).unwrap()
}

fn method(random: &mut StdRng) -> Method<'static> {
    let (queue, consumer_tag, delivery_tag) = (name(random), name(random), random.random_range(0..3));
    let [flag, nowait] = [random.random(), random.random_bool(0.3)];
    match random.random_range(0..24) {
        0 => ChannelClose::default().into(),
        1 => QueueDeclare { queue, passive: flag, nowait, ..Default::default() }.into(),
        2 => QueueBind { queue, exchange: b"amq.fanout", nowait, ..Default::default() }.into(),
        3 => QueuePurge { queue, nowait }.into(),
        4 => QueueDelete { queue, nowait, ..Default::default() }.into(),
        5 => BasicQos { prefetch_count: delivery_tag as u16, global: flag, ..Default::default() }.into(),
        6..=8 => BasicConsume { queue, no_ack: flag, nowait, ..Default::default() }.into(),
        9 => BasicConsume { queue, consumer_tag, no_ack: flag, nowait, ..Default::default() }.into(),
        10 => BasicCancel { consumer_tag, nowait }.into(),
        11..=13 => BasicGet { queue, no_ack: flag }.into(),
        14 => BasicAck { delivery_tag, multiple: flag }.into(),
        15 => BasicNack { delivery_tag: 0, multiple: true, requeue: flag }.into(),
        16 => BasicRecover { requeue: true }.into(),
        17 => ConfirmSelect { nowait }.into(),
        18 => TxSelect {}.into(),
        19 => TxCommit {}.into(),
        20 => TxRollback {}.into(),
        _ => QueueDeclare { queue: QUEUE, nowait, ..Default::default() }.into(),
    }
}

fn put_publish(input: &mut Vec<u8>, channel: u16, random: &mut StdRng) {
    let properties = Properties { reply_to: Some(name(random)), ..Properties::default() }.to_vec();
    input.put_method(channel, BasicPublish { routing_key: name(random), mandatory: true, ..Default::default() });
    input.put_content(channel, 4096, &properties, &vec![7; *[0, 1, 20, 5000, 40_000].choose(random).unwrap()]);
}

fn garble(bytes: &mut [u8], random: &mut StdRng) {
    if !bytes.is_empty() {
        bytes[random.random_range(0..bytes.len().min(100))] = random.random();
    }
}

/// Content follows its method at once and whole, and nothing follows the broker's last word but its answer to a close.
fn assert_well_formed(written: &[u8]) {
    let (mut frames, mut is_closed) = (frames(written).into_iter(), false);
    while let Some(frame) = frames.next() {
        assert_eq!(frame.kind, FrameKind::Method);
        let method = Method::parse(frame.payload).unwrap();
        assert!(!is_closed || method.id() == ConnectionCloseOk::ID, "{method:?} follows the close");
        is_closed |= matches!(method, Method::ConnectionClose(_) | Method::ConnectionCloseOk(_));
        if method.has_content() {
            let mut missing = warren_wire::ContentHeader::parse(frames.next().unwrap().payload).unwrap().body_bytes;
            while missing > 0 {
                let part = frames.next().unwrap();
                assert_eq!((part.kind, part.channel), (FrameKind::Body, frame.channel));
                missing -= part.payload.len() as u64;
            }
        }
    }
}

fn run(random: &mut StdRng, garbling: f64) {
    let (mut rig, mut written) = (Rig::new(), Vec::new());
    for _ in 0..200 {
        let (channel, start) = (random.random_range(1..4), rig.input.len());
        let is_quiet = rig.input.is_empty();
        match (random.random_range(0..10), rig.connection.life_of(channel)) {
            (0..=5, None) if is_quiet => rig.input.put_method(channel, ChannelOpen {}),
            (0..=5, Some(Life::Failed)) if is_quiet => rig.input.put_method(channel, ChannelCloseOk {}),
            (0..=2, Some(_)) => put_publish(&mut rig.input, channel, random),
            (3..=5, Some(_)) => rig.input.put_method(channel, method(random)),
            (6, _) => drop(rig.commit(random.random())),
            (7, _) => written.extend(rig.write(random.random_range(0..50_000))),
            (8, _) => rig.connection.set_alarm(random.random_bool(0.1).then_some("low on disk")),
            _ => rig.log.is_on_disk = random.random_bool(0.2),
        }
        if random.random_bool(garbling) {
            garble(&mut rig.input[start..], random);
        }
        let arrived = if random.random_bool(0.9) { rig.input.len() } else { random.random_range(0..=rig.input.len()) };
        let taken = rig.connection.receive(&rig.input[..arrived]);
        rig.input.drain(..taken);
    }
    rig.log.is_on_disk = false;
    rig.connection.set_alarm(None);
    written.extend(rig.run());
    assert!(rig.connection.end_input());
    written.extend(rig.run());

    assert_well_formed(&written);
    assert!(rig.connection.is_over());
    let vhost = rig.state.vhost("/").unwrap();
    assert_eq!((vhost.connections().count(), vhost.queue("q").map_or(0, |queue| queue.unacked)), (0, 0));
}

fn for_each_seed(test: impl Fn(&mut StdRng) + std::panic::RefUnwindSafe) {
    for seed in 0..SEEDS {
        assert!(std::panic::catch_unwind(|| test(&mut StdRng::seed_from_u64(seed))).is_ok(), "seed {seed}");
    }
}

#[test]
fn any_methods_in_any_order_get_well_formed_answers_and_leave_nothing_behind() {
    for_each_seed(|random| run(random, 0.0));
}

#[test]
fn so_do_garbled_frames() {
    for_each_seed(|random| run(random, 0.03));
}

#[test]
fn a_garbled_handshake_opens_only_for_a_client_that_was_admitted() {
    for_each_seed(|random| {
        let (mut handshake, mut input) = (Handshake::new(peer(None), "c".into(), 60), whole_handshake());
        garble(&mut input, random);
        let mut is_admitted = false;
        loop {
            match handshake.receive(&mut input) {
                Ok(Step::Authenticate(_)) => (is_admitted, _) = (true, handshake.admit(1)),
                Ok(Step::Open(_)) => return assert!(is_admitted),
                Ok(Step::Wait) | Err(_) => return,
            }
        }
    });
}
