"""A priority queue and its clients while nodes die."""

import pytest
from pika.spec import Basic, Confirm, Connection, Queue

from harness import Node, wait_until
from support import Inbox, channel_error, drain, eventually, exists, publish, round_trip, texts
from traffic import Consumer, Publisher

PRIORITIES = {"x-max-priority": 10}
JOBS = range(100)


def priority_of(job):
    return job * 7 % 11


def by_urgency(jobs):
    return [str(job) for job in sorted(jobs, key=priority_of, reverse=True)]


def submit(channel, queue, jobs):
    for job in jobs:
        publish(channel, queue, str(job), priority=priority_of(job))


def test_backlog_keeps_its_order_when_the_leader_that_took_it_is_killed(cluster, make, channel_on):
    queue = make.queue(PRIORITIES)
    leader, survivor, _ = cluster.roles()
    submit(channel_on(leader), queue, JOBS)
    leader.kill()
    worker = Inbox(channel_on(survivor), queue, prefetch=5)
    assert texts(worker.work(len(JOBS))) == by_urgency(JOBS)
    worker.exactly(0)


def test_killing_all_nodes_keeps_the_backlog_the_acks_and_the_redelivery_flags(cluster, make, channel_on):
    queue, expected = make.queue(PRIORITIES), by_urgency(JOBS)
    channel = channel_on(cluster[0])
    submit(channel, queue, JOBS)
    worker = Inbox(channel, queue, prefetch=5)
    worker.work(20)
    worker.take(5)
    round_trip(channel)
    cluster.kill()
    cluster.start()
    rest = Inbox(channel_on(cluster[1]), queue).exactly(80)
    assert texts(rest) == expected[20:]
    assert [message.method.redelivered for message in rest] == [True] * 5 + [False] * 75


def test_queue_declared_just_before_all_nodes_are_killed_is_there_with_its_priorities(cluster, channel_on):
    channel_on(cluster[0]).queue_declare("jobs", durable=True, arguments=PRIORITIES)
    cluster.kill()
    cluster.start()
    submit(channel_on(cluster[1]), "jobs", JOBS)
    channel = channel_on(cluster[2])
    assert drain(channel, "jobs") == by_urgency(JOBS)
    with channel_error(406, Queue.Declare, "inequivalent arg 'x-max-priority'"):
        channel.queue_declare("jobs", durable=True)


@pytest.mark.parametrize("fault", [Node.kill, Node.freeze, Node.stop], ids=lambda fault: fault.__name__)
def test_clients_of_the_other_nodes_do_not_notice_the_loss_of_the_leader(cluster, make, background, fault):
    queue = make.queue(PRIORITIES)
    leader, near, far = cluster.roles()
    consumer = background(Consumer(far, queue))
    publisher = background(Publisher(near, queue, priority_of))
    consumer.advance(100)
    fault(leader)
    publisher.advance(Publisher.UNCONFIRMED_MAX + 100)
    sent = publisher.finish()
    consumer.wait_for(lambda: len(consumer.done) >= sent, "the last delivery")

    assert publisher.done == list(range(sent))
    # The sort is stable, so this compares the order within each priority.
    assert by_urgency(int(message.text) for message in consumer.done) == by_urgency(range(sent))
    assert not any(message.method.redelivered for message in consumer.done)
    if leader.frozen:
        leader.kill()  # Or closing the connections to it would wait for a reply.


@pytest.mark.parametrize("role", [0, 1], ids=["leader", "follower"])
def test_what_a_dead_nodes_clients_held_is_released_and_nothing_else(cluster, make, channel_on, role):
    queue, expected = make.queue(PRIORITIES), by_urgency(range(10))
    nodes = cluster.roles()
    doomed, survivor = channel_on(nodes[role]), channel_on(nodes[2])
    private = doomed.queue_declare("", exclusive=True).method.queue
    submit(doomed, queue, range(10))
    assert texts(Inbox(doomed, queue, prefetch=4).take(4)) == expected[:4]
    inbox = Inbox(survivor, queue)
    assert texts(inbox.take(6)) == expected[4:]
    nodes[role].kill()
    assert [(m.text, m.method.redelivered) for m in inbox.exactly(4)] == [(job, True) for job in expected[:4]]
    eventually(lambda: exists(survivor.connection, private), False)


@pytest.mark.parametrize("role", [0, 1], ids=["leader", "follower"])
def test_node_without_a_majority_confirms_nothing_and_sends_its_clients_away(cluster, make, dial, channel_on, role):
    queue, others = make.queue(PRIORITIES), cluster.roles()
    alone = others.pop(role)
    wire = dial(on=alone).open()
    wire.call(Confirm.Select())
    wire.publish(queue, b"confirmed")
    wire.expect(Basic.Ack)
    for node in others:
        node.kill()
    wire.publish(queue, b"in doubt")
    assert wire.expect(Connection.Close, 0).reply_code == 320
    wait_until(lambda: alone.request("/readyz")[0] == 503, "readiness to fail")
    assert alone.request("/healthz")[0] == 200

    others[0].start()
    alone.wait_ready()
    assert drain(channel_on(alone), queue) in (["confirmed"], ["confirmed", "in doubt"])
