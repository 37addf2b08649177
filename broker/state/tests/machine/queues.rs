//! Order, batches, leases, transactions and snapshots.

use warren_state::*;
use warren_wire::{Properties, ReplyCode, Table};

use crate::bench::*;

fn priority(priority: u8) -> Properties<'static> {
    Properties { priority: Some(priority), ..Properties::default() }
}

#[test]
fn a_dead_nodes_messages_return_to_their_places_flagged_and_blameless() {
    let mut bench = Bench::new();
    bench.declare("q", table([("x-max-priority", 9.into()), ("x-delivery-limit", 0.into())]));
    for (body, level) in [("low", 1), ("high", 200), ("also high", 9), ("middle", 5)] {
        bench.publish_to("", "q", body, priority(level));
    }
    bench.get("q");
    bench.restart_node();
    assert_eq!(bench.ready("q"), ["high", "also high", "middle", "low"]);
    assert_eq!([bench.get("q"), bench.get("q")].map(|it| (it.redelivered, it.delivery_count)), [(true, 0), (false, 0)]);
}

#[test]
fn a_batch_counts_once_and_only_in_its_turn() {
    let mut bench = Bench::new();
    bench.declare("q", Table::new());
    let (channel, lease) = (bench.channel, bench.channel.connection.lease);
    let next = bench.state.lease(lease).unwrap().next_sequence;
    let mut send = |sequence, body: &str| {
        let (mut commands, body) = (Commands::new(), body.as_bytes());
        commands.publish(
            channel,
            PublishOptions::default(),
            &Message { routing_key: b"q", properties: &[0, 0], body, ..Message::default() },
        );
        bench.apply(lease, next + sequence, commands.as_bytes())
    };
    let verdicts = [send(1, "b"), send(0, "a"), send(0, "a"), send(1, "b")];
    assert_eq!(verdicts, [Verdict::Gap, Verdict::Applied, Verdict::Repeat, Verdict::Applied]);
    assert_eq!(bench.ready("q"), ["a", "b"]);
}

#[test]
fn a_commit_that_a_full_queue_refuses_applies_nothing() {
    let mut bench = Bench::new();
    bench.declare("in", Table::new());
    bench.declare("out", Table::new());
    bench.declare("full", table([("x-max-length", 1.into()), ("x-overflow", "reject-publish".into())]));
    bench.publish("in", "job");
    bench.ask(Request::TxSelect);
    bench.get_and("in", Outcome::Ack);
    let mut transaction = Transaction::default();
    for routing_key in [&b"out"[..], b"full", b"full"] {
        transaction.publish(false, &Message { routing_key, properties: &[0, 0], ..Message::default() });
    }
    bench.submit(|commands, channel| commands.commit(channel, transaction));
    assert!(matches!(&bench.events[..], [Event::Closed(error)] if error.code == ReplyCode::PreconditionFailed));
    assert_eq!(["in", "out", "full"].map(|queue| bench.ready(queue).len()), [1, 0, 0]);
}

#[test]
fn a_snapshot_with_more_text_than_its_buffer_reads_back_the_same() {
    let mut bench = Bench::new();
    (0..5000).for_each(|number| bench.declare(&format!("{number:0>250}"), dying_into("dead")));
    let (mut first, mut second) = (Vec::new(), Vec::new());
    bench.state.encode(&mut first).unwrap();
    State::decode(&first[..]).unwrap().encode(&mut second).unwrap();
    assert!(first.len() > 2 << 20 && first == second);
}

#[test]
fn an_operators_change_is_applied_whole_or_not_at_all() {
    let mut bench = Bench::new();
    let vhost = Change::Vhost { name: "new".into(), info: Some(VhostInfo::default()) };
    bench.submit(|commands, channel| {
        commands.admin(channel.connection, &Admin(vec![vhost, Change::DeleteUser("nobody".into())]))
    });
    assert!(matches!(&bench.events[..], [Event::Answer(Err(_))]));
    assert!(bench.state.vhost("new").is_none());
}
