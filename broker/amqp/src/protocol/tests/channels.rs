use warren_wire::{ContentHeader, ReplyCode};

use super::*;
use crate::protocol::limits::{TRANSACTION_BYTES_MAX, UNFINISHED_BYTES_MAX};

fn confirming() -> Rig {
    let mut rig = Rig::new();
    rig.send(1, ConfirmSelect::default());
    assert_eq!(rig.without_commit(), ["confirm.select-ok"]);
    rig
}

#[test]
fn a_connection_that_publishes_once_waits_for_three_commits() {
    let mut rig = confirming();
    rig.publish(1, b"m");
    assert_eq!(rig.settle(), ["basic.ack 1"]);
    rig.send(1, ChannelClose::default());
    assert_eq!(rig.settle(), ["channel.close-ok"]);
    rig.send(0, ConnectionClose::default());
    assert_eq!((rig.without_commit(), rig.commits), (vec!["connection.close-ok".to_owned()], 3));
    rig.run();
    assert_eq!((rig.state.vhost("/").unwrap().connections().count(), rig.counts()), (0, (1, 0)));
}

#[test]
fn a_close_behind_an_unconfirmed_publish_is_answered_only_after_the_commit() {
    for (channel, close, ok) in [
        (1, Method::from(ChannelClose::default()), "channel.close-ok"),
        (0, ConnectionClose::default().into(), "connection.close-ok"),
    ] {
        let mut rig = Rig::new();
        rig.publish(1, b"m");
        rig.send(channel, close);
        assert!(rig.without_commit().is_empty());
        assert_eq!(rig.settle(), [ok]);
        assert_eq!(rig.counts(), (1, 0));
    }
}

#[test]
fn a_channel_that_is_reopened_at_once_does_not_get_the_old_ones_replies() {
    let mut rig = confirming();
    rig.send(1, ChannelClose::default());
    rig.send(1, ChannelOpen {});
    rig.send(1, QueuePurge { queue: b"missing", nowait: false });
    assert_eq!(rig.settle(), ["channel.close-ok", "channel.open-ok", "channel.close 404"]);
}

#[test]
fn a_failed_channel_that_is_reopened_without_a_close_ok_ends_the_connection() {
    let mut rig = Rig::new();
    rig.send(1, QueuePurge { queue: b"missing", nowait: false });
    assert_eq!(rig.settle(), ["channel.close 404"]);
    rig.send(1, ChannelOpen {});
    assert_eq!(rig.settle(), ["connection.close 504"]);
}

#[test]
fn confirms_that_wait_together_become_one() {
    let mut rig = confirming();
    for _ in 0..3 {
        rig.publish(1, b"m");
        rig.commit(false);
    }
    assert_eq!(rig.settle(), ["basic.ack ..=3"]);
}

#[test]
fn an_error_found_by_the_connection_follows_the_confirms_before_it() {
    let mut rig = confirming();
    rig.publish(1, b"m");
    rig.send(1, TxSelect {});
    rig.publish(1, b"ignored");
    rig.send(1, ChannelClose::default());
    assert_eq!(rig.settle(), ["basic.ack 1", "channel.close 406", "channel.close-ok"]);
    assert_eq!(rig.counts(), (1, 0));

    let mut rig = confirming();
    rig.publish(1, b"m");
    rig.input.extend(b"not a frame");
    assert_eq!(rig.settle(), ["basic.ack 1", "connection.close 501"]);
    assert!(rig.connection.is_over());
}

#[test]
fn a_message_that_was_never_sent_cannot_be_acknowledged() {
    let mut rig = Rig::new();
    rig.publish(1, b"m");
    rig.consume(1, false);
    rig.commit(false);
    assert_eq!(rig.counts(), (0, 1));
    rig.send(1, BasicAck { delivery_tag: 1, multiple: false });
    assert_eq!(rig.settle().last().unwrap(), "channel.close 406");
    assert_eq!(rig.counts(), (1, 0));
}

#[test]
fn a_close_that_the_node_could_not_commit_is_reported_as_forced() {
    let mut rig = confirming();
    rig.publish(1, b"committed");
    rig.commit(false);
    rig.publish(1, b"in doubt");
    rig.send(0, ConnectionClose::default());
    rig.connection.abandon(ReplyCode::ConnectionForced.because("no majority"));
    assert_eq!(rig.without_commit(), ["basic.ack 1", "connection.close 320", "connection.close-ok"]);
}

#[test]
fn a_body_that_is_too_large_is_refused_at_its_header() {
    let mut rig = Rig::new();
    rig.send(1, BasicPublish::default());
    rig.input.put_content_header(1, ContentHeader { body_bytes: u64::MAX, properties: NO_PROPERTIES });
    assert_eq!(rig.settle(), ["channel.close 406"]);
}

#[test]
fn transactions_are_limited_one_by_one_and_together() {
    let body = vec![0; 8 << 20];
    let fill = |rig: &mut Rig, channel, bytes: usize| {
        rig.send(channel, ChannelOpen {});
        rig.send(channel, TxSelect {});
        (0..bytes.div_ceil(body.len())).for_each(|_| rig.publish(channel, &body));
        rig.settle().pop().unwrap()
    };
    let mut rig = Rig::new();
    assert_eq!(fill(&mut rig, 2, TRANSACTION_BYTES_MAX), "channel.close 406");
    assert_eq!(fill(&mut rig, 3, UNFINISHED_BYTES_MAX / 2), "tx.select-ok");
    assert_eq!(fill(&mut rig, 4, UNFINISHED_BYTES_MAX / 2), "connection.close 506");
    assert_eq!(rig.counts(), (0, 0));
}
