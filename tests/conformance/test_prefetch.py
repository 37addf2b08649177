"""basic.qos: who a limit applies to, and what counts towards it."""

import pytest

from support import Inbox, eventually, get, publish, ready, texts


@pytest.fixture
def backlog(queue, publisher):
    publish(publisher, queue, *"abcdefgh")
    return queue


def test_later_limit_leaves_live_consumers_alone(backlog, consumer):
    first = Inbox(consumer, backlog, prefetch=1)
    second = Inbox(consumer, backlog, prefetch=3)
    assert (texts(first.exactly(1)), texts(second.exactly(3))) == (["a"], list("bcd"))


def test_global_limit_reaches_live_consumers_and_zero_lifts_it(backlog, consumer):
    consumer.basic_qos(prefetch_count=1, global_qos=True)
    inbox = Inbox(consumer, backlog)
    inbox.exactly(1)
    consumer.basic_qos(prefetch_count=3, global_qos=True)
    inbox.exactly(2)
    consumer.basic_qos(prefetch_count=0, global_qos=True)
    assert texts(inbox.take(5)) == list("defgh")


def test_lowered_global_limit_holds_deliveries_until_enough_are_acknowledged(backlog, consumer):
    consumer.basic_qos(prefetch_count=3, global_qos=True)
    inbox = Inbox(consumer, backlog)
    inbox.take(3)
    consumer.basic_qos(prefetch_count=1, global_qos=True)
    consumer.basic_ack(2, multiple=True)
    inbox.exactly(0)
    consumer.basic_ack(3)
    assert texts(inbox.exactly(1)) == ["d"]


def test_both_limits_hold_together(backlog, consumer):
    consumer.basic_qos(prefetch_count=2)
    consumer.basic_qos(prefetch_count=3, global_qos=True)
    assert [len(Inbox(consumer, backlog).exactly(count)) for count in (2, 1)] == [2, 1]


def test_per_consumer_limit_lifts_an_earlier_global_one(backlog, consumer):
    consumer.basic_qos(prefetch_count=1, global_qos=True)
    assert texts(Inbox(consumer, backlog, prefetch=3).exactly(3)) == list("abc")


def test_get_passes_a_full_global_limit(backlog, consumer):
    consumer.basic_qos(prefetch_count=1, global_qos=True)
    Inbox(consumer, backlog).one()
    assert get(consumer, backlog).text == "b"


def test_acknowledging_a_get_gives_a_consumer_no_credit(backlog, consumer):
    got = get(consumer, backlog)
    inbox = Inbox(consumer, backlog, prefetch=1)
    inbox.one()
    consumer.basic_ack(got.tag)
    inbox.exactly(0)


def test_cancelled_consumers_messages_count_towards_the_global_limit(backlog, consumer):
    consumer.basic_qos(prefetch_count=2, global_qos=True)
    first = Inbox(consumer, backlog)
    first.take(2)
    consumer.basic_cancel(first.tag)
    second = Inbox(consumer, backlog)
    second.exactly(0)
    consumer.basic_ack(1)
    assert texts(second.exactly(1)) == ["c"]


def test_messages_of_a_deleted_queue_return_global_credit_when_acknowledged(make, backlog, publisher, consumer):
    doomed = make.queue()
    publish(publisher, doomed, "orphan")
    consumer.basic_qos(prefetch_count=1, global_qos=True)
    orphan = Inbox(consumer, doomed).one()
    inbox = Inbox(consumer, backlog)
    publisher.queue_delete(doomed)
    consumer.basic_ack(orphan.tag)
    assert texts(inbox.exactly(1)) == ["a"]


@pytest.mark.parametrize(("requeue", "following"), [(True, "a"), (False, "b")])
def test_rejection_returns_credit(backlog, consumer, requeue, following):
    inbox = Inbox(consumer, backlog, prefetch=1)
    consumer.basic_reject(inbox.one().tag, requeue)
    assert texts(inbox.exactly(1)) == [following]


def test_no_limit_means_no_limit(queue, wire, consumer):
    for _ in range(3000):
        wire.publish(queue, properties=b"\x00\x00")
    assert Inbox(consumer, queue, prefetch=0).take(3000)[-1].tag == 3000
    eventually(lambda: ready(consumer, queue), 0)
