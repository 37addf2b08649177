use super::*;
use crate::protocol::limits::HELD_BYTES_MAX;

const ACK: BasicAck = BasicAck { delivery_tag: 1, multiple: false };

/// Channel 1 holds one message, and an alarm is raised.
fn alarmed() -> Rig {
    let mut rig = Rig::new();
    rig.publish(1, b"m");
    rig.send(1, BasicGet { queue: QUEUE, no_ack: false });
    rig.connection.set_alarm(Some("low on disk"));
    assert_eq!(rig.settle(), ["basic.get-ok"]);
    rig
}

#[test]
fn acks_and_other_channels_pass_a_held_publish() {
    let mut rig = alarmed();
    rig.publish(1, b"held");
    rig.send(1, ACK);
    rig.send(1, BasicQos::default());
    rig.send(2, ChannelOpen {});
    rig.send(0, ConnectionClose::default());
    assert_eq!(rig.settle(), ["connection.blocked", "channel.open-ok"]);
    // Nobody needs this ack's credit, so it waits for the driver's timer.
    rig.commit(true);
    assert_eq!(rig.counts(), (0, 0));
    rig.connection.set_alarm(None);
    assert_eq!(rig.settle(), ["connection.unblocked", "basic.qos-ok", "connection.close-ok"]);
    assert_eq!(rig.counts(), (1, 0));
}

#[test]
fn an_ack_stays_in_the_transaction_that_it_was_sent_in() {
    let mut rig = alarmed();
    rig.send(1, TxSelect {});
    rig.publish(1, b"withdrawn");
    rig.send(1, TxRollback {});
    rig.send(1, ACK);
    rig.send(1, TxCommit {});
    rig.run();
    assert_eq!(rig.counts(), (0, 1));
    rig.connection.set_alarm(None);
    rig.run();
    assert_eq!(rig.counts(), (0, 0));
}

#[test]
fn reading_ahead_is_bounded() {
    let mut rig = alarmed();
    let count = 2 * HELD_BYTES_MAX / 10_000;
    (0..count).for_each(|_| rig.publish(1, &[0; 10_000]));
    assert!(!rig.connection.wants_input() && rig.input.len() > HELD_BYTES_MAX / 2);
    rig.connection.set_alarm(None);
    rig.run();
    assert_eq!(rig.counts(), (count as u64, 1));
}

#[test]
fn a_publish_that_an_ack_has_passed_is_not_lost_with_the_client() {
    let mut rig = alarmed();
    rig.publish(1, b"the result");
    rig.send(1, ACK);
    assert!(rig.connection.end_input());
    rig.run();
    assert_eq!(rig.counts(), (1, 0));
}

#[test]
fn hanging_up_does_not_get_a_mere_publisher_past_the_alarm() {
    let mut rig = Rig::new();
    rig.connection.set_alarm(Some("low on disk"));
    rig.publish(1, b"m");
    assert!(!rig.connection.end_input());
    rig.run();
    assert_eq!(rig.counts(), (0, 0));
    rig.connection.set_alarm(None);
    assert!(rig.connection.end_input());
    rig.run();
    assert_eq!(rig.counts(), (1, 0));
}
