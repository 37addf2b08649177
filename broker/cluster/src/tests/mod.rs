//! Stories of whole nodes that need a hand on their disks or their state. Those that do not use real processes.

mod fixture;
mod held_disk;

use std::time::Duration;

use tokio::time::{sleep, timeout};
use warren_state::{Change, Commands, Effects, LeaseId, MACHINE_VERSION, Request, System};

use self::fixture::{Client, eventually, three_nodes};
use crate::{Config, Node, Unavailable};

/// A hundred times what a confirm takes.
const QUIET: Duration = Duration::from_millis(250);

#[tokio::test]
async fn a_confirm_waits_until_a_majority_has_synced() {
    let nodes = three_nodes().await;
    for (through, slow, slower) in [(0, 1, 2), (0, 0, 1), (0, 1, 0), (2, 0, 1), (1, 2, 1)] {
        let mut client = Client::connect(&nodes[through].node).await;
        nodes[slow].disk.hold_syncs(true);
        nodes[slower].disk.hold_syncs(true);
        client.publish("precious");
        let early = timeout(QUIET, client.next()).await;
        assert!(early.is_err(), "{early:?} came while nodes {slow} and {slower} had not synced");

        nodes[slow].disk.hold_syncs(false);
        client.confirms(1).await;
        nodes[slower].disk.hold_syncs(false);
    }
}

#[tokio::test]
async fn a_follower_with_a_hung_disk_does_not_fill_the_leaders_and_catches_up_later() {
    let [leader, _near, hung] = three_nodes().await;
    let mut client = Client::connect(&leader.node).await;
    hung.disk.hold_syncs(true);
    let body = "x".repeat(1 << 20);
    for _ in 0..48 {
        client.publish(&body);
        client.confirms(1).await;
        client.ask(Request::PurgeQueue("work".into())).await;
    }
    let store = leader.node.replica().unwrap().store.clone();
    eventually("the leader to free its log", || (store.usage().stored_bytes < 16 << 20).then_some(())).await;

    hung.disk.hold_syncs(false);
    client.publish("last");
    client.confirms(1).await;
    let index = leader.node.state().index();
    eventually("the follower to catch up", || {
        hung.node.readiness().ok().filter(|()| hung.node.state().index() >= index)
    })
    .await;
    assert_eq!(Client::connect(&hung.node).await.get().await.as_deref(), Some("last"));
}

#[tokio::test]
async fn what_is_in_flight_when_the_leader_dies_is_applied_once_and_in_order() {
    let [mut leader, near, far] = three_nodes().await;
    let (mut publisher, mut consumer) = (Client::connect(&near.node).await, Client::connect(&far.node).await);
    for number in 0..60 {
        publisher.publish(&number.to_string());
        tokio::task::yield_now().await;
        if number == 30 {
            leader.tasks.abort_all();
        }
    }
    publisher.confirms(60).await;
    for number in 0..60 {
        assert_eq!(consumer.get().await, Some(number.to_string()));
    }
    assert_eq!(consumer.get().await, None);
}

#[tokio::test]
async fn a_read_barrier_shows_what_another_node_committed_and_an_idle_cluster_writes_nothing() {
    let [_leader, near, far] = three_nodes().await;
    for round in 0..20 {
        let name = format!("round {round}");
        near.node.administer(&Change::ClusterName(name.as_str().into()).into()).await.unwrap().unwrap();
        far.node.read_barrier().await.unwrap();
        assert_eq!(far.node.state().cluster_name(), name);
    }
    let index = far.node.state().index();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(far.node.state().index(), index);
}

#[tokio::test]
async fn a_leader_whose_state_has_drifted_stops_serving_and_the_others_go_on() {
    let [leader, near, far] = three_nodes().await;
    let mut client = Client::connect(&near.node).await;
    let lease = near.node.read(|state| state.leases().find(|(_, lease)| lease.seat == near.node.seat()).unwrap().0);
    let mut forged = Commands::new();
    forged.system(&System::EndLease(lease));
    {
        let mut state = leader.node.shared.state.lock();
        let (index, time, commands) = (state.index(), state.time(), forged.as_bytes());
        let entry = warren_state::Entry { index, lease: LeaseId::NONE, sequence: 0, time, commands };
        state.apply(entry, &mut Effects::default());
    }
    client.publish("seen by two");
    client.confirms(1).await;

    eventually("the drift to be found", || (leader.node.readiness() == Err(Unavailable::Drifted)).then_some(())).await;
    eventually("another leader", || far.node.status().leader.filter(|&seat| seat != leader.node.seat())).await;
    assert_eq!((near.node.readiness(), far.node.readiness()), (Ok(()), Ok(())));
    assert_eq!(client.get().await.as_deref(), Some("seen by two"));
}

#[tokio::test]
async fn a_node_that_does_not_know_the_clusters_rules_stops_and_says_so() {
    let data = tempfile::tempdir().unwrap();
    let node = Node::new(Config::single(data.path()));
    let running = tokio::spawn(node.clone().run());
    node.ready().await;
    let mut commands = Commands::new();
    commands.system(&System::RaiseMachineVersion(MACHINE_VERSION + 1));
    node.session().unwrap().submit(&mut commands);

    let again = async { Node::new(Config::single(data.path())).run().await };
    for error in [running.await.unwrap().unwrap_err(), again.await.unwrap_err()] {
        assert!(format!("{error:#}").contains("upgrade it"), "{error:#}");
    }
}
