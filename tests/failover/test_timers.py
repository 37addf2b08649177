"""Expiry, dead letters, delays, retries and deduplication while nodes die."""

import time
from collections import Counter

import pytest

from harness import Node
from support import (
    HOUR_MS,
    Inbox,
    Stopwatch,
    dead_letter_to,
    deaths,
    drain,
    get,
    publish,
    ready,
    retrying,
    round_trip,
    texts,
)
from traffic import Roamer, deliveries, kill_leaders

WAIT_MS = 300
LAPS = 2


class Source(Roamer):
    """Publishes 0, 1, 2... once each. `done` lists the confirmed ones; `waits` runs from each one's publish."""

    def __init__(self, nodes, key, **options):
        super().__init__(nodes)
        self.key, self.options, self.waits = key, options, {}

    def work(self, channel):
        channel.confirm_delivery()
        while not self.stopping:
            body = str(len(self.waits))
            self.waits[body] = Stopwatch()
            publish(channel, self.key, body, **self.options)
            self.done.append(body)
            time.sleep(0.02)


class Worker(Roamer):
    """Moves each message to `finished` once `is_finished` says so, and otherwise rejects it.

    Transactions keep the death of its own node from making duplicates, so any that appear are the broker's.
    """

    def __init__(self, nodes, queue, finished, is_finished):
        super().__init__(nodes)
        self.queue, self.finished, self.is_finished = queue, finished, is_finished

    def work(self, channel):
        channel.tx_select()
        for message in deliveries(channel, self.queue, lambda: self.stopping):
            if self.is_finished(message):
                channel.basic_ack(message.tag)
                publish(channel, self.finished, message.text)
                self.done.append(message.text)
            else:
                channel.basic_reject(message.tag, requeue=False)
            channel.tx_commit()


def check_each_arrives_once(cluster, channel_on, source, worker):
    arrived = Counter()
    with worker:
        with source:
            kill_leaders(cluster, [source, worker])
        channel = channel_on(cluster[0])

        def all_arrived():
            arrived.update(drain(channel, worker.finished))
            return arrived.keys() >= set(source.done)

        worker.wait_for(all_arrived, "every confirmed message")
        time.sleep((LAPS + 1) * WAIT_MS / 1000)  # For a duplicate to finish its way.
    assert worker.failure is None and all_arrived()
    assert [body for body, count in arrived.items() if count > 1] == []


def test_messages_go_round_a_ttl_queue_once_each_and_never_early_while_leaders_are_killed(cluster, make, channel_on):
    dlx, finished, nodes = make.exchange("fanout"), make.queue(), cluster.roles()
    work = make.queue({"x-dead-letter-exchange": dlx})
    pause = make.bound_queue(dlx, arguments={"x-message-ttl": WAIT_MS} | dead_letter_to(work))
    rejections = {}

    def is_finished(message):
        laps = deaths(message)[0][2] if message.headers else 0
        if laps:
            assert deaths(message) == [(pause, "expired", laps), (work, "rejected", laps)]
            assert rejections[message.text, laps - 1].has_reached(WAIT_MS)
        rejections.setdefault((message.text, laps), Stopwatch())
        return laps == LAPS

    check_each_arrives_once(cluster, channel_on, Source(nodes, work), Worker(nodes[::-1], work, finished, is_finished))


def test_delayed_messages_arrive_once_each_and_never_early_while_leaders_are_killed(cluster, make, channel_on):
    exchange, finished, nodes = make.delayed_exchange("fanout"), make.queue(), cluster.roles()
    source = Source(nodes, "", exchange=exchange, headers={"x-delay": WAIT_MS})

    def is_finished(message):
        assert source.waits[message.text].has_reached(WAIT_MS)
        return True

    worker = Worker(nodes[::-1], make.bound_queue(exchange), finished, is_finished)
    check_each_arrives_once(cluster, channel_on, source, worker)


def test_deadlines_run_on_while_all_nodes_are_down(cluster, make, channel_on):
    soon_ms, exchange = 4000, make.delayed_exchange("fanout")
    arrivals = make.bound_queue(exchange)
    expiring = make.queue(dead_letter_to(arrivals))
    retried = {ms: make.queue(retrying(min=ms)) for ms in (soon_ms, HOUR_MS)}
    channel = channel_on(cluster[0])
    for ms in (HOUR_MS, soon_ms):
        publish(channel, "", f"delayed {ms}", exchange=exchange, headers={"x-delay": ms})
        publish(channel, expiring, f"expired {ms}", expiration=str(ms))
        publish(channel, retried[ms], f"retried {ms}")
        channel.basic_reject(get(channel, retried[ms]).tag)
    assert ready(channel, arrivals) == 0
    cluster.kill()
    time.sleep(soon_ms / 1000)
    cluster.start()

    channel = channel_on(cluster[1])
    # Had the time down not counted, these would arrive after a wait that starts only now and is half as long.
    publish(channel, "", "marker", exchange=exchange, headers={"x-delay": soon_ms // 2})
    *overdue, last = drain(channel, arrivals, at_least=3)
    assert (sorted(overdue), last) == ([f"delayed {soon_ms}", f"expired {soon_ms}"], "marker")
    assert [drain(channel, queue) for queue in retried.values()] == [[f"retried {soon_ms}"], []]
    assert drain(channel, expiring) == [f"expired {HOUR_MS}"]


@pytest.mark.parametrize("fault", [Node.kill, Node.stop], ids=lambda fault: fault.__name__)
def test_loss_of_a_node_counts_toward_neither_the_delivery_limit_nor_the_back_off(cluster, make, channel_on, fault):
    queue = make.queue({"x-delivery-limit": 0} | retrying(min=HOUR_MS))
    doomed = channel_on(cluster[0])
    publish(doomed, queue, "innocent")
    Inbox(doomed, queue).one()
    fault(cluster[0])
    message = Inbox(channel_on(cluster[1]), queue).one()
    assert (message.text, message.method.redelivered) == ("innocent", True)
    assert message.headers.get("x-delivery-count", 0) == 0


def test_delivery_counts_and_seen_ids_survive_the_death_of_all_nodes(cluster, make, channel_on):
    dead = make.queue()
    queue = make.queue({"x-delivery-limit": 2, "x-deduplication-window": HOUR_MS} | dead_letter_to(dead))
    channel = channel_on(cluster[0])
    publish(channel, queue, "first", message_id="order-17")
    for _ in range(2):
        channel.basic_reject(get(channel, queue).tag)
    round_trip(channel)
    cluster.kill()
    cluster.start()

    channel = channel_on(cluster[1])
    publish(channel, queue, "resent", message_id="order-17")
    [message] = Inbox(channel, queue).exactly(1)
    assert (message.text, message.headers["x-delivery-count"]) == ("first", 2)
    channel.basic_reject(message.tag)
    assert deaths(get(channel, dead)) == [(queue, "delivery_limit", 1)]


class Resender(Roamer):
    """Publishes 0, 1, 2... and after losing its node starts again a few before the last confirm."""

    def __init__(self, nodes, queue):
        super().__init__(nodes)
        self.queue = queue

    def work(self, channel):
        channel.confirm_delivery()
        del self.done[-5:]
        while not self.stopping:
            body = str(len(self.done))
            publish(channel, self.queue, body, message_id=body)
            self.done.append(body)
            time.sleep(0.01)


def test_publisher_that_resends_after_its_node_dies_makes_no_duplicates(cluster, make, channel_on):
    queue = make.queue({"x-deduplication-window": HOUR_MS})
    with Resender(cluster.roles(), queue) as resender:
        kill_leaders(cluster, [resender], times=2)
    assert texts(Inbox(channel_on(cluster[0]), queue).exactly(len(resender.done))) == resender.done
