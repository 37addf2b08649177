//! Expiry, delays, back-off and time-outs, to the millisecond.

use warren_state::*;
use warren_wire::{Properties, Table, Value};

use crate::rig::*;

#[test]
fn a_message_expires_at_its_deadline_wherever_it_stands() {
    let mut rig = Rig::new();
    rig.declare("dead", Table::new());
    rig.declare("q", dying_into("dead"));
    rig.publish("q", "lasting");
    rig.publish_to("", "q", "brief", Properties { expiration: Some(b"500"), ..Properties::default() });
    rig.wait(500);
    assert_eq!(rig.ready("q"), ["lasting", "brief"]);
    rig.wait(1);
    assert_eq!([rig.ready("q"), rig.ready("dead")], [["lasting"], ["brief"]]);
    assert_eq!(rig.state.next_deadline(), None);
}

#[test]
fn one_entry_expires_only_so_many_and_later_ones_finish_the_job() {
    let mut rig = Rig::new();
    rig.declare("q", table([("x-message-ttl", 10.into())]));
    assert!((0..10_000).all(|_| rig.publish("q", "")));
    rig.now += 11;
    rig.system(&System::Tick);
    assert!((1..10_000).contains(&rig.queue("q").ready_count()));
    rig.wait(0);
    assert_eq!(rig.queue("q").counters.dropped.get(Reason::Expired), 10_000);
}

#[test]
fn a_queue_expires_once_it_has_been_unused_that_long() {
    let mut rig = Rig::new();
    rig.declare("q", table([("x-expires", (1 << 40).into())]));
    rig.wait(1 << 40);
    rig.ask(Request::InspectQueue("q".into()));
    rig.wait(1 << 40);
    assert!(rig.vhost().queue("q").is_some());
    rig.wait(1);
    assert!(rig.vhost().queue("q").is_none());
}

#[test]
fn a_delayed_message_is_routed_when_it_falls_due_by_the_bindings_of_then() {
    let mut rig = Rig::new();
    let (name, kind, arguments) =
        ("later".into(), "x-delayed-message".into(), table([("x-delayed-type", "direct".into())]));
    rig.ask(Request::Topology(Topology::DeclareExchange(DeclareExchange {
        name,
        kind,
        arguments,
        ..Default::default()
    })));
    assert!(rig.publish_to("later", "key", "m", with_headers(&table([("x-delay", (1 << 33).into())]))));
    rig.declare("q", Table::new());
    let binding =
        NamedBinding { source: "later".into(), destination: "q".into(), key: "key".into(), ..NamedBinding::default() };
    rig.ask(Request::Topology(Topology::Bind(binding)));
    rig.wait(1 << 33);
    assert_eq!(rig.ready("q"), [""; 0]);
    rig.wait(1);
    assert_eq!(rig.ready("q"), ["m"]);
}

/// How long the message waits after each of its first four rejections.
fn waits(settings: Table, outcome: Outcome) -> [u64; 4] {
    let mut rig = Rig::new();
    rig.declare("q", settings.with("x-delayed-retry-min", 100));
    rig.publish("q", "m");
    [(); 4].map(|()| {
        rig.get_and("q", outcome);
        let wait = rig.state.next_deadline().map_or(0, |due| due.0 - rig.now - 1);
        rig.wait(wait + 1);
        wait
    })
}

#[test]
fn back_off_is_linear_or_multiplied_and_capped_and_applies_to_the_chosen_comebacks() {
    let retrying = |kind: &str| table([("x-delayed-retry-type", kind.into()), ("x-delayed-retry-max", 350.into())]);
    let (nack, reject) = (Outcome::Nack { requeue: true }, Outcome::Reject { requeue: true });
    assert_eq!(waits(retrying("all"), nack), [100, 200, 300, 350]);
    assert_eq!(waits(retrying("failed").with("x-delayed-retry-multiplier", 2), reject), [100, 200, 350, 350]);
    assert_eq!(waits(retrying("failed"), nack), [0; 4]);
    assert_eq!(waits(retrying("returned"), reject), [0; 4]);
    let jittered = waits(retrying("all").with("x-delayed-retry-jitter", Value::F64(0.1)), nack);
    assert!((100..=110).contains(&jittered[0]) && (200..=220).contains(&jittered[1]) && jittered[..2] != [100, 200]);
}

#[test]
fn a_consumer_that_holds_a_message_too_long_loses_it() {
    let mut rig = Rig::new();
    rig.declare("q", table([("x-consumer-timeout", 1000.into())]));
    rig.publish("q", "m");
    rig.ask(Request::Consume(Consume { queue: "q".into(), tag: "slow".into(), ..Consume::default() }));
    rig.wait(1000);
    assert_eq!(rig.queue("q").unacked, 1);
    rig.wait(1);
    assert_eq!((rig.ready("q"), rig.queue("q").consumer_count()), (vec!["m"], 0));
}

#[test]
fn a_new_policy_limits_the_length_at_once_and_times_only_later_messages() {
    let mut rig = Rig::new();
    rig.declare("q", Table::new());
    assert!(["a", "b", "c"].into_iter().all(|body| rig.publish("q", body)));
    let definition = table([("max-length", 2.into()), ("message-ttl", 100.into())]);
    let policy = Some(Policy { pattern: Pattern::everything(), apply_to: ApplyTo::All, priority: 0, definition });
    rig.administer(Change::Policy { vhost: "/".into(), kind: PolicyKind::User, name: "p".into(), policy });
    assert_eq!(rig.ready("q"), ["b", "c"]);
    rig.publish("q", "d");
    rig.wait(101);
    assert_eq!(rig.ready("q"), ["c"]);
}
