//! Work that far outgrows its commands is spread over entries, so that none takes long.

use warren_state::*;
use warren_wire::Table;

use crate::rig::*;

const QUEUES: usize = 500;
const MESSAGES: usize = 300;

fn wide() -> Rig {
    let mut rig = Rig::new();
    for name in (0..QUEUES).map(|number| number.to_string()) {
        rig.declare(&name, Table::new());
        let binding = NamedBinding { source: "amq.fanout".into(), destination: name.into(), ..Default::default() };
        rig.ask(Request::Topology(Topology::Bind(binding)));
    }
    rig
}

fn bodies() -> Vec<String> {
    (0..MESSAGES).map(|number| number.to_string()).collect()
}

fn to_all(body: &str) -> Message<'_> {
    Message { exchange: b"amq.fanout", properties: &[0, 0], body: body.as_bytes(), ..Message::default() }
}

/// With the lease and the sequence number that it goes under.
fn flood(rig: &Rig) -> (LeaseId, u64, Commands) {
    let (mut commands, lease) = (Commands::new(), rig.channel.connection.lease);
    for body in bodies() {
        commands.publish(rig.channel, PublishOptions { mandatory: false, confirm: true }, &to_all(&body));
    }
    (lease, rig.state.lease(lease).unwrap().next_sequence, commands)
}

#[test]
fn a_batch_goes_on_where_it_stopped_even_after_a_snapshot() {
    let mut rig = wide();
    let (lease, sequence, commands) = flood(&rig);
    assert_eq!(rig.apply(lease, sequence, commands.as_bytes()), Verdict::Unfinished);
    assert_eq!(rig.ready("0").len(), 132);

    let mut snapshot = Vec::new();
    rig.state.encode(&mut snapshot).unwrap();
    rig.state = State::decode(&snapshot[..]).unwrap();
    let verdicts = [1, 0, 0, 0].map(|ahead| rig.apply(lease, sequence + ahead, commands.as_bytes()));
    assert_eq!(verdicts, [Verdict::Gap, Verdict::Unfinished, Verdict::Applied, Verdict::Repeat]);
    assert_eq!([rig.ready("0"), rig.ready("499")], [bodies(), bodies()]);
    let confirmed = rig.events.drain(..).map(|event| match event {
        Event::Confirm { count, accepted: true } => count as usize,
        other => panic!("{other:?}"),
    });
    assert_eq!(confirmed.sum::<usize>(), MESSAGES);
    assert!(rig.publish("0", "the next batch starts at its beginning"));
}

#[test]
fn dead_letters_that_do_not_fit_into_an_entry_stay_parked() {
    let mut rig = wide();
    rig.declare("q", table([("x-dead-letter-exchange", "amq.fanout".into()), ("x-message-ttl", 0.into())]));
    bodies().iter().for_each(|body| assert!(rig.publish("q", body)));
    rig.apply(LeaseId::NONE, 0, &rig.routes());
    assert_eq!(rig.ready("0").len(), 132);
    rig.wait(0);
    assert_eq!(rig.ready("0"), bodies());
}

#[test]
fn a_salvage_skips_nothing_for_the_sake_of_an_unfinished_batch_that_is_lost() {
    let mut rig = wide();
    let (lease, sequence, commands) = flood(&rig);
    rig.apply(lease, sequence, commands.as_bytes());
    let (index, time) = (rig.state.index() + 5, rig.state.time());
    let mut salvage = Salvage::new(rig.state);
    salvage.note_loss();
    salvage.apply(Entry { index, lease, sequence: sequence + 1, time, commands: commands.as_bytes() }, true);
    let (state, sheltered) = salvage.finish(Admin(Vec::new()));
    assert_eq!((state.message_count(), sheltered), (((132 + MESSAGES) * QUEUES) as u64, 0));
}

#[test]
fn a_transaction_with_millions_of_copies_is_refused_whole() {
    let (mut rig, mut transaction) = (wide(), Transaction::default());
    (0..4100).for_each(|_| transaction.publish(false, &to_all("m")));
    rig.ask(Request::TxSelect);
    rig.submit(|commands, channel| commands.commit(channel, transaction));
    assert!(matches!(&rig.events[..], [Event::Closed(error)] if error.reply_text().contains("more than 2000000")));
    assert_eq!(rig.state.message_count(), 0);
}

/// More than two entries may deliver or requeue.
const BACKLOG: usize = 140_000;

fn with_backlog() -> Rig {
    let mut rig = Rig::new();
    rig.declare("q", Table::new());
    let message = Message { routing_key: b"q", properties: &[0, 0], ..Message::default() };
    let options = PublishOptions { mandatory: false, confirm: false };
    rig.submit(|commands, channel| (0..BACKLOG).for_each(|_| commands.publish(channel, options, &message)));
    rig
}

/// Consumers without a prefetch, each on a channel of its own, until all of the backlog is unacked.
fn take_backlog(rig: &mut Rig) -> Vec<Verdict> {
    let (mut commands, connection) = (Commands::new(), rig.channel.connection);
    for channel in (2..10).map(|number| connection.channel(number)) {
        commands.request(channel, &Request::Open);
        commands.request(channel, &Request::Consume(Consume { queue: "q".into(), ..Consume::default() }));
    }
    let (sequence, mut verdicts) = (rig.state.lease(connection.lease).unwrap().next_sequence, Vec::new());
    while verdicts.last() != Some(&Verdict::Applied) {
        verdicts.push(rig.apply(connection.lease, sequence, commands.as_bytes()));
    }
    assert_eq!(rig.queue("q").ready_count(), 0);
    verdicts
}

#[test]
fn a_crowd_of_consumers_is_handed_a_backlog_in_several_entries() {
    assert_eq!(take_backlog(&mut with_backlog())[0], Verdict::Unfinished);
}

#[test]
fn what_a_dead_node_held_returns_over_several_entries_and_is_kept_meanwhile() {
    let mut rig = with_backlog();
    let before: Vec<_> = rig.state.live_messages().collect();
    take_backlog(&mut rig);
    rig.system(&System::EndLease(rig.channel.connection.lease));
    assert!(rig.queue("q").unacked > 0);
    assert_eq!((rig.state.live_messages().count(), rig.state.message_count()), (BACKLOG, BACKLOG as u64));

    let mut restored = rig.state.clone();
    restored.end_all_leases();
    rig.wait(0);
    for state in [&rig.state, &restored] {
        let queue = state.vhost("/").unwrap().queue("q").unwrap();
        assert!(queue.ready_after(None).map(|queued| queued.message).eq(before.iter().copied()));
        assert!(queue.unacked == 0 && queue.ready_after(None).all(|queued| queued.redelivered));
    }
}

#[test]
fn no_newer_message_overtakes_those_that_are_still_returning() {
    let mut rig = with_backlog();
    let oldest = rig.state.live_messages().next();
    take_backlog(&mut rig);
    let (lease, mut commands) = (rig.channel.connection.lease, Commands::new());
    rig.channel = ConnectionId { lease, serial: 2 }.channel(1);
    commands.connection(rig.channel.connection, &ConnectionRequest::Open(login().into()));
    commands.request(rig.channel, &Request::Open);
    commands.request(rig.channel, &Request::Consume(Consume { queue: "q".into(), ..Consume::default() }));
    commands.connection(ConnectionId { lease, serial: 1 }, &ConnectionRequest::Close { blameless: true });
    rig.events.clear();
    rig.submit(|all, _| all.append(&mut commands));
    rig.publish("q", "newer");
    rig.wait(0);
    let delivered = rig.events.iter().filter_map(|event| match event {
        Event::Deliver(_, delivery) => Some(delivery.message),
        _ => None,
    });
    let delivered: Vec<_> = delivered.collect();
    assert!(delivered.first().copied() == oldest && delivered.is_sorted());
}
