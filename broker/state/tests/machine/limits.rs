//! Dead letters, delivery limits and deduplication.

use warren_state::*;
use warren_wire::{Properties, Table};

use crate::rig::*;

const REJECT: Outcome = Outcome::Reject { requeue: false };
const REQUEUE: Outcome = Outcome::Nack { requeue: true };

fn rejecting_past(length: i64) -> Table {
    table([("x-max-length", length.into()), ("x-overflow", "reject-publish".into())])
}

#[test]
fn a_dead_letter_that_two_leaders_both_propose_arrives_once() {
    let mut rig = Rig::new();
    rig.declare("dead", Table::new());
    rig.declare("q", dying_into("dead"));
    rig.publish("q", "m");
    rig.get_and("q", REJECT);
    let routes = rig.routes();
    for _ in 0..2 {
        assert_eq!(rig.state.live_messages().count(), 1);
        rig.apply(LeaseId::NONE, 0, &routes);
    }
    assert_eq!(rig.ready("dead"), ["m"]);
}

#[test]
fn a_dead_letter_waits_for_room_and_one_with_no_route_is_counted() {
    let mut rig = Rig::new();
    rig.declare("dead", rejecting_past(1));
    rig.declare("q", dying_into("dead"));
    rig.declare("lost", dying_into("nowhere"));
    for (queue, body) in [("q", "a"), ("q", "b"), ("lost", "c")] {
        rig.publish(queue, body);
        rig.get_and(queue, REJECT);
    }
    rig.wait(0);
    assert_eq!((rig.ready("dead"), rig.queue("dead").waiting_count()), (vec!["a"], 1));
    rig.get_and("dead", Outcome::Ack);
    assert_eq!(rig.ready("dead"), ["b"]);
    assert_eq!(rig.queue("lost").counters.dropped.get(Reason::Rejected), 1);
}

#[test]
fn the_default_delivery_limit_holds_only_where_the_message_has_somewhere_to_go() {
    let mut rig = Rig::new();
    rig.declare("dead", Table::new());
    for (queue, target) in [("routed", "dead"), ("stranded", "nowhere")] {
        rig.declare(queue, dying_into(target).with("x-queue-type", "quorum"));
        rig.publish(queue, queue);
        assert_eq!(
            Vec::from_iter((0..=20).map(|_| rig.get_and(queue, REQUEUE).delivery_count)),
            Vec::from_iter(0..=20)
        );
    }
    rig.wait(0);
    assert_eq!(
        ["dead", "routed", "stranded"].map(|queue| rig.ready(queue)),
        [vec!["routed"], vec![], vec!["stranded"]]
    );
}

#[test]
fn a_full_priority_queue_drops_its_least_urgent_message() {
    let mut rig = Rig::new();
    rig.declare("q", table([("x-max-priority", 9.into()), ("x-max-length", 2.into())]));
    for (body, priority) in [("urgent", 9), ("old", 1), ("new", 1)] {
        rig.publish_to("", "q", body, Properties { priority: Some(priority), ..Properties::default() });
    }
    assert_eq!(rig.ready("q"), ["urgent", "new"]);
    assert_eq!(rig.queue("q").counters.dropped.get(Reason::Maxlen), 1);
}

#[test]
fn an_id_is_remembered_for_the_window_unless_its_publish_was_nacked() {
    let mut rig = Rig::new();
    rig.declare("q", rejecting_past(1).with("x-deduplication-window", 1000));
    let publish = |rig: &mut Rig, id: &str| {
        rig.publish_to("", "q", id, Properties { message_id: Some(id.as_bytes()), ..Properties::default() })
    };
    assert_eq!(["a", "a", "b"].map(|id| publish(&mut rig, id)), [true, true, false]);
    rig.get_and("q", Outcome::Ack);
    rig.wait(999);
    assert_eq!(["a", "b"].map(|id| publish(&mut rig, id)), [true, true]);
    assert_eq!(rig.ready("q"), ["b"]);
    rig.get_and("q", Outcome::Ack);
    rig.wait(2);
    publish(&mut rig, "a");
    assert_eq!(rig.ready("q"), ["a"]);
    assert_eq!(rig.queue("q").counters.dropped.get(Reason::Duplicate), 2);
}
