"""Stopping nodes, and starting them again."""

import pytest
from pika.exceptions import ConnectionClosedByBroker

from support import Inbox, consumers, eventually, publish, ready, stays, texts
from traffic import Publisher


def test_a_stopping_leader_hands_over_closes_its_clients_and_returns_what_they_held(new_cluster, channel_on):
    # So long that an ordinary election cannot pass for a hand-over.
    cluster = new_cluster(flags=["--election-timeout-ms", "3000"]).start()
    leader, near, _ = cluster.roles()
    channel = channel_on(near)
    channel.queue_declare("work", durable=True)
    publish(channel, "work", "a", "b")
    inbox = Inbox(channel_on(leader), "work")
    inbox.take(2)

    assert leader.stop() == 0

    assert ready(channel, "work") == 2
    with pytest.raises(ConnectionClosedByBroker, match=r"320.*shutting down"):
        inbox.one()
    assert any(f"node {node.id} leads" in leader.log().partition("stopping")[2] for node in cluster.live())


def test_a_rolling_restart_loses_nothing(cluster, channel_on, background):
    sent = {}
    for position, node in enumerate(cluster):
        other, queue = cluster[position - 1], f"during-{node.id}"
        channel_on(other).queue_declare(queue, durable=True)
        publisher = background(Publisher(other, queue, priority_of=lambda _: None))
        publisher.advance()
        assert node.stop() == 0
        publisher.advance()
        node.start()
        sent[queue] = publisher.finish()

    for queue, count in sent.items():
        assert texts(Inbox(channel_on(cluster[0]), queue).exactly(count)) == [str(number) for number in range(count)]


def test_a_node_stops_although_it_has_no_majority_or_no_cluster_yet(cluster, new_cluster):
    leader, near, far = cluster.roles()
    near.freeze()
    far.kill()
    assert leader.stop() == 0

    waiting = new_cluster()[0].start(wait=False)
    eventually(lambda: waiting.request("/healthz")[0], 200)
    assert waiting.stop() == 0


def restart_leader_first_with_timeouts_that_outlast_the_test(cluster):
    leader = cluster.leader()
    cluster.kill()
    for node in cluster:
        node.flags += ["--election-timeout-ms", "60000"]
    leader.start(wait=False)
    stays(leader.is_ready, False, seconds=1)
    for node in cluster:
        if node is not leader:
            node.start(wait=False)
    eventually(lambda: all(node.is_ready() for node in cluster))


def test_a_cluster_whose_leader_starts_first_waits_out_no_timeout(cluster):
    restart_leader_first_with_timeouts_that_outlast_the_test(cluster)
    assert cluster.leader().is_ready()


@pytest.mark.parametrize("role", [0, 1], ids=["leader", "follower"])
def test_a_killed_nodes_exclusive_consumer_is_released_without_a_timeout(cluster, channel_on, role):
    restart_leader_first_with_timeouts_that_outlast_the_test(cluster)
    nodes = cluster.roles()
    survivor = channel_on(nodes[2])
    survivor.queue_declare("work", durable=True)
    Inbox(channel_on(nodes[role]), "work", exclusive=True)
    nodes[role].kill()
    eventually(lambda: consumers(survivor, "work"), 0)
