//! Clients that read slowly or not at all.

use super::*;
use crate::protocol::limits::{OUTPUT_BYTES_WANTED, UNREAD_BYTES_MAX};

#[test]
fn a_no_ack_message_is_settled_when_its_last_byte_is_written_and_no_sooner() {
    let mut rig = Rig::new();
    rig.consume(1, true);
    rig.run();
    (0..2).for_each(|_| rig.publish(1, b"m"));
    rig.commit(false);
    rig.write(0);
    let both = rig.connection.output().remaining();
    rig.write(both - 1);
    assert!(rig.connection.end_input());
    rig.run();
    assert_eq!(rig.counts(), (1, 0));
}

#[test]
fn deliveries_for_a_client_that_does_not_read_wait_without_their_bodies() {
    let mut rig = Rig::new();
    rig.consume(1, false);
    for _ in 0..2000 {
        rig.publish(1, &[0; 10_000]);
        rig.commit(false);
        rig.write(0);
    }
    assert!(rig.connection.output().held_bytes() < OUTPUT_BYTES_WANTED + 11_000);
    assert!(rig.counts().1 < 1000 && rig.connection.wants_input());
    assert_eq!(rig.settle().last().unwrap(), "basic.deliver 2000");
}

#[test]
fn a_client_that_asks_without_reading_the_answers_is_made_to_wait() {
    let unroutable =
        |rig: &mut Rig| rig.publish_with(1, BasicPublish { mandatory: true, ..Default::default() }, &[0; 999]);
    let request = |rig: &mut Rig| rig.send(1, BasicQos::default());
    let local = |rig: &mut Rig| rig.send(0, ConnectionUpdateSecret::default());
    for (ask, answer_bytes) in [(&unroutable as &dyn Fn(&mut Rig), 999), (&request, 100), (&local, 12)] {
        let (mut rig, mut asked) = (Rig::new(), 0);
        while rig.input.is_empty() {
            assert!(asked * answer_bytes < 2 * UNREAD_BYTES_MAX);
            ask(&mut rig);
            asked += 1;
            if asked % 100 == 0 {
                rig.commit(false);
                rig.write(0);
            }
        }
        assert_eq!(rig.settle().len(), asked);
    }
}

#[test]
fn a_large_body_arrives_intact_however_the_socket_takes_it() {
    let body: Vec<u8> = (0..300_000u32).map(|n| (n % 251) as u8).collect();
    let mut rig = Rig::new();
    rig.publish(1, &body);
    rig.run();
    rig.consume(1, false);
    rig.commit(false);
    let mut written = rig.write(50_001).to_vec();
    rig.send(2, ChannelOpen {});
    (0..10).for_each(|_| written.extend(rig.write(50_001)));
    assert_eq!(story(&written), ["basic.consume-ok", "basic.deliver 1", "channel.open-ok"]);
    let parts = frames(&written).into_iter().filter(|frame| frame.kind == FrameKind::Body).map(|frame| frame.payload);
    assert!(parts.collect::<Vec<_>>().concat() == body);
}

#[test]
fn what_follows_a_message_on_disk_waits_for_it() {
    let mut rig = Rig::new();
    rig.log.is_on_disk = true;
    rig.publish(1, b"m");
    rig.send(1, BasicGet { queue: QUEUE, no_ack: false });
    rig.send(1, BasicQos::default());
    assert!(rig.settle().is_empty());
    assert_eq!(rig.connection.messages_to_deliver().count(), 1);
    rig.log.is_on_disk = false;
    assert_eq!(rig.settle(), ["basic.get-ok", "basic.qos-ok"]);
}
