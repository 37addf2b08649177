//! Order, batches, leases, transactions and snapshots.

use warren_state::*;
use warren_wire::{Properties, ReplyCode, Table};

use crate::rig::*;

fn priority(priority: u8) -> Properties<'static> {
    Properties { priority: Some(priority), ..Properties::default() }
}

#[test]
fn a_dead_nodes_messages_return_to_their_places_flagged_and_blameless() {
    let mut rig = Rig::new();
    rig.declare("q", table([("x-max-priority", 9.into()), ("x-delivery-limit", 0.into())]));
    for (body, level) in [("low", 1), ("high", 200), ("also high", 9), ("middle", 5)] {
        rig.publish_to("", "q", body, priority(level));
    }
    rig.get("q");
    rig.restart_node();
    assert_eq!(rig.ready("q"), ["high", "also high", "middle", "low"]);
    assert_eq!([rig.get("q"), rig.get("q")].map(|it| (it.redelivered, it.delivery_count)), [(true, 0), (false, 0)]);
}

#[test]
fn a_batch_counts_once_and_only_in_its_turn() {
    let mut rig = Rig::new();
    rig.declare("q", Table::new());
    let (channel, lease) = (rig.channel, rig.channel.connection.lease);
    let next = rig.state.lease(lease).unwrap().next_sequence;
    let mut send = |sequence, body: &str| {
        let (mut commands, body) = (Commands::new(), body.as_bytes());
        commands.publish(
            channel,
            PublishOptions::default(),
            &Message { routing_key: b"q", properties: &[0, 0], body, ..Message::default() },
        );
        rig.apply(lease, next + sequence, commands.as_bytes())
    };
    let verdicts = [send(1, "b"), send(0, "a"), send(0, "a"), send(1, "b")];
    assert_eq!(verdicts, [Verdict::Gap, Verdict::Applied, Verdict::Repeat, Verdict::Applied]);
    assert_eq!(rig.ready("q"), ["a", "b"]);
}

#[test]
fn a_commit_that_a_full_queue_refuses_applies_nothing() {
    let mut rig = Rig::new();
    rig.declare("in", Table::new());
    rig.declare("out", Table::new());
    rig.declare("full", table([("x-max-length", 1.into()), ("x-overflow", "reject-publish".into())]));
    rig.publish("in", "job");
    rig.ask(Request::TxSelect);
    rig.get_and("in", Outcome::Ack);
    let mut transaction = Transaction::default();
    for routing_key in [&b"out"[..], b"full", b"full"] {
        transaction.publish(false, &Message { routing_key, properties: &[0, 0], ..Message::default() });
    }
    rig.submit(|commands, channel| commands.commit(channel, transaction));
    assert!(matches!(&rig.events[..], [Event::Closed(error)] if error.code == ReplyCode::PreconditionFailed));
    assert_eq!(["in", "out", "full"].map(|queue| rig.ready(queue).len()), [1, 0, 0]);
}

#[test]
fn a_snapshot_with_more_text_than_its_buffer_reads_back_the_same() {
    let mut rig = Rig::new();
    (0..5000).for_each(|number| rig.declare(&format!("{number:0>250}"), dying_into("dead")));
    let (mut first, mut second) = (Vec::new(), Vec::new());
    rig.state.encode(&mut first).unwrap();
    State::decode(&first[..]).unwrap().encode(&mut second).unwrap();
    assert!(first.len() > 2 << 20 && first == second);
}

#[test]
fn an_operators_change_is_applied_whole_or_not_at_all() {
    let mut rig = Rig::new();
    let vhost = Change::Vhost { name: "new".into(), info: Some(VhostInfo::default()) };
    rig.submit(|commands, channel| {
        commands.admin(channel.connection, &Admin(vec![vhost, Change::DeleteUser("nobody".into())]))
    });
    assert!(matches!(&rig.events[..], [Event::Answer(Err(_))]));
    assert!(rig.state.vhost("new").is_none());
}
