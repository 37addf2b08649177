//! Any commands, in any order: nothing panics, the counts add up, and a replica that starts from a snapshot agrees.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use warren_state::*;
use warren_wire::{Properties, Table, Value};

use crate::rig::Rig;

#[derive(Clone, Debug)]
enum Act {
    Ask(u16, Request),
    Publish(u16, Name, Name, Vec<u8>),
    Commit(u16, Vec<Name>),
    Settle(u16, Tags, Outcome),
    Take(Name, Fate),
    Policy(Option<Table>),
    Wait(u64),
    Reroute,
    Restart,
    Garbage(Vec<u8>),
}

fn name(names: &'static [&'static str]) -> impl Strategy<Value = Name> + Clone {
    select(names).prop_map(Name::from)
}

fn queue() -> impl Strategy<Value = Name> + Clone {
    name(&["a", "b", "c"])
}

fn exchange() -> impl Strategy<Value = Name> + Clone {
    name(&["", "", "x", "y"])
}

fn settings(prefix: &'static str) -> impl Strategy<Value = Table> {
    let (number, text) = (Value::I64, |text: &'static str| Value::from(text));
    let all = vec![
        vec![("message-ttl", number(0))],
        vec![("message-ttl", number(30))],
        vec![("expires", number(400))],
        vec![("max-length", number(2))],
        vec![("max-length-bytes", number(1))],
        vec![("overflow", text("reject-publish"))],
        vec![("overflow", text("reject-publish-dlx"))],
        vec![("dead-letter-exchange", text("x"))],
        vec![("dead-letter-exchange", text("")), ("dead-letter-routing-key", text("b"))],
        vec![("delivery-limit", number(1))],
        vec![("delayed-retry-type", text("all")), ("delayed-retry-min", number(20))],
        vec![("deduplication-window", number(50))],
        vec![("consumer-timeout", number(40))],
        vec![("max-priority", number(3))],
        vec![("single-active-consumer", true.into())],
        vec![("queue-type", text("quorum"))],
    ];
    let named = move |(key, value)| (format!("{prefix}{key}"), value);
    prop::sample::subsequence(all, 0..5).prop_map(move |chosen| chosen.into_iter().flatten().map(named).collect())
}

fn topology() -> impl Strategy<Value = Topology> {
    let declare_queue = (queue(), settings("x-"), prop::bool::weighted(0.1), prop::bool::weighted(0.1));
    let declare_exchange =
        (name(&["x", "y"]), name(&["fanout", "topic", "x-delayed-message"]), prop::bool::weighted(0.2));
    let binding = (name(&["x", "y"]), name(&["a", "b", "c", "x", "y"]), name(&["#", "a"])).prop_map(
        |(source, destination, key)| NamedBinding {
            source,
            to_exchange: &*destination >= "x",
            destination,
            key,
            arguments: Table::new(),
        },
    );
    prop_oneof![
        4 => declare_queue.prop_map(|(name, arguments, exclusive, auto_delete)| {
            Topology::DeclareQueue(DeclareQueue { name, arguments, exclusive, auto_delete, durable: true, server_named: false })
        }),
        2 => declare_exchange.prop_map(|(name, kind, auto_delete)| {
            let arguments = Table::new().with("x-delayed-type", "fanout").with("alternate-exchange", "y");
            Topology::DeclareExchange(DeclareExchange { name, kind, auto_delete, arguments, ..Default::default() })
        }),
        4 => binding.clone().prop_map(Topology::Bind),
        1 => binding.prop_map(Topology::Unbind),
        1 => queue().prop_map(|name| Topology::DeleteQueue { name, if_unused: false, if_empty: false }),
        1 => exchange().prop_map(|name| Topology::DeleteExchange { name, if_unused: false }),
    ]
}

fn request() -> impl Strategy<Value = Request> {
    let tag = name(&["t", "u", "v"]);
    prop_oneof![
        8 => topology().prop_map(Request::Topology),
        4 => (queue(), tag.clone(), any::<bool>()).prop_map(|(queue, tag, no_ack)| Request::Consume(Consume { queue, tag, no_ack, ..Default::default() })),
        3 => (queue(), any::<bool>()).prop_map(|(queue, no_ack)| Request::Get { queue, no_ack }),
        2 => (0..3u16, any::<bool>()).prop_map(|(prefetch, whole_channel)| Request::Qos { prefetch, whole_channel }),
        2 => (0..8u64, any::<u64>()).prop_map(|(tag, window_bytes)| Request::Written { tag, window_bytes }),
        1 => tag.prop_map(|tag| Request::Cancel { tag }),
        1 => queue().prop_map(Request::PurgeQueue),
        3 => select(vec![Request::Close, Request::Recover, Request::TxSelect, Request::TxRollback]),
    ]
}

fn properties() -> impl Strategy<Value = Vec<u8>> {
    let text = |texts: &'static [&'static [u8]]| prop::option::weighted(0.3, select(texts));
    (any::<Option<u8>>(), text(&[b"0", b"25"]), text(&[b"1", b"2"]), -1..60i64).prop_map(
        |(priority, expiration, message_id, delay)| {
            let headers = Table::new().with("x-delay", delay);
            Properties { priority, expiration, message_id, headers: Some(headers.view()), ..Default::default() }
                .to_vec()
        },
    )
}

fn act() -> impl Strategy<Value = Act> {
    let channel = || 1..3u16;
    let tags = prop_oneof![
        (1..5u64, select(vec![0, 1, u64::MAX - 5])).prop_map(|(first, more)| Tags::Each { first, last: first + more }),
        (0..5u64).prop_map(Tags::UpTo),
        Just(Tags::All { last_sent: u64::MAX }),
        Just(Tags::All { last_sent: u64::MAX }),
    ];
    let outcome = any::<bool>()
        .prop_flat_map(|requeue| select(vec![Outcome::Ack, Outcome::Nack { requeue }, Outcome::Reject { requeue }]));
    let fate = prop_oneof![Just(Fate::Delete), Just(Fate::Replay), queue().prop_map(Fate::MoveTo)];
    prop_oneof![
        24 => (channel(), request()).prop_map(|(channel, request)| Act::Ask(channel, request)),
        24 => (channel(), exchange(), queue(), properties()).prop_map(|(channel, exchange, key, it)| Act::Publish(channel, exchange, key, it)),
        3 => (channel(), prop::collection::vec(queue(), 0..4)).prop_map(|(channel, keys)| Act::Commit(channel, keys)),
        8 => (channel(), tags, outcome).prop_map(|(channel, tags, outcome)| Act::Settle(channel, tags, outcome)),
        2 => (queue(), fate).prop_map(|(queue, fate)| Act::Take(queue, fate)),
        2 => prop::option::of(settings("")).prop_map(Act::Policy),
        6 => (0..50u64).prop_map(Act::Wait),
        6 => Just(Act::Reroute),
        1 => Just(Act::Restart),
        1 => prop::collection::vec(select(vec![0, 0, 0, 1, 2, 3, 4, 8, 18, 255]), 0..60).prop_map(Act::Garbage),
    ]
}

fn perform(rig: &mut Rig, act: &Act) {
    let connection = rig.channel.connection;
    let (mut commands, mut unleased) = (Commands::new(), Vec::new());
    (1..3).for_each(|number| commands.request(connection.channel(number), &Request::Open));
    match act.clone() {
        Act::Ask(number, request) => commands.request(connection.channel(number), &request),
        Act::Publish(number, exchange, key, properties) => {
            let (exchange, routing_key) = (exchange.as_bytes(), key.as_bytes());
            let message = Message { exchange, routing_key, properties: &properties, body: b"m", ..Message::default() };
            commands.publish(connection.channel(number), PublishOptions { mandatory: true, confirm: true }, &message);
        }
        Act::Commit(number, keys) => {
            let mut transaction = Transaction::default();
            let message = Message { properties: &[0, 0], ..Message::default() };
            keys.iter().for_each(|key| transaction.publish(true, &Message { routing_key: key.as_bytes(), ..message }));
            commands.commit(connection.channel(number), transaction);
        }
        Act::Settle(number, tags, outcome) => commands.settle(connection.channel(number), tags, outcome),
        Act::Take(queue, fate) => {
            commands
                .request(rig.channel, &Request::Take { queue, messages: rig.state.live_messages().collect(), fate });
        }
        Act::Policy(definition) => {
            let policy = definition.map(|definition| Policy {
                pattern: Pattern::everything(),
                apply_to: ApplyTo::All,
                priority: 0,
                definition,
            });
            commands.admin(
                connection,
                &Change::Policy { vhost: "/".into(), kind: PolicyKind::User, name: "p".into(), policy }.into(),
            );
        }
        Act::Wait(ms) => rig.now += ms,
        Act::Reroute => unleased = rig.routes(),
        Act::Restart => return rig.restart_node(),
        Act::Garbage(bytes) => unleased = bytes,
    }
    rig.submit(|batch, _| batch.append(&mut commands));
    if !unleased.is_empty() {
        rig.apply(LeaseId::NONE, 0, &unleased);
    }
}

fn encoded(state: &State) -> Vec<u8> {
    let mut bytes = Vec::new();
    state.encode(&mut bytes).unwrap();
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn replicas_agree_and_every_message_is_in_one_place(acts in prop::collection::vec(act(), 0..250)) {
        let (mut original, mut restored) = (Rig::new(), Rig::new());
        for act in &acts {
            perform(&mut original, act);
            perform(&mut restored, act);
            restored.state = State::decode(&encoded(&restored.state)[..]).unwrap();
            prop_assert_eq!(std::mem::take(&mut original.events), std::mem::take(&mut restored.events));
            for queue in original.vhost().queues() {
                let ready: Vec<_> = queue.ready_after(None).map(|queued| queued.message.body_bytes()).collect();
                prop_assert_eq!((queue.ready_count(), queue.ready_body_bytes()), (ready.len() as u64, ready.iter().sum()));
            }
        }
        prop_assert!(encoded(&original.state) == encoded(&restored.state));

        original.restart_node();
        prop_assert!(original.vhost().queues().all(|queue| queue.unacked == 0 && queue.consumer_count() == 0));
        prop_assert_eq!(original.state.live_messages().count() as u64, original.state.message_count());
        prop_assert!(original.state.live_messages().all(|message| Message::parse(original.stored(message)).is_ok()));
    }
}
