"""Length limits together with consumers, requeues and dead-lettering."""

import pytest
from pika.exceptions import NackError
from pika.spec import Confirm

from support import Inbox, dead_letter_to, deaths, drain, eventually, get, publish, ready, texts

REJECT = {"x-overflow": "reject-publish"}


@pytest.mark.parametrize("limit", [{"x-max-length": 1}, {"x-max-length-bytes": 1}], ids=str)
def test_unacknowledged_messages_do_not_count(make, publisher, consumer, limit):
    queue = make.queue(limit | REJECT)
    inbox = Inbox(consumer, queue, prefetch=2)
    publish(publisher, queue, *"abc")
    with pytest.raises(NackError):
        publish(publisher, queue, "d")
    assert (texts(inbox.take(2)), drain(publisher, queue)) == (["a", "b"], ["c"])


def test_queue_of_length_zero_delivers_only_to_a_waiting_consumer(make, publisher, consumer):
    queue = make.queue({"x-max-length": 0})
    publish(publisher, queue, "missed")
    inbox = Inbox(consumer, queue)
    publish(publisher, queue, "caught")
    assert inbox.one().text == "caught"


def test_burst_larger_than_the_limit_is_not_dropped_while_a_consumer_has_room(make, wire, consumer):
    queue = make.queue({"x-max-length": 1})
    inbox = Inbox(consumer, queue)
    for n in range(20):
        wire.publish(queue, b"%d" % n)
    assert texts(inbox.take(20)) == [str(n) for n in range(20)]


def test_requeue_into_a_full_queue_drops_the_requeued_message(make, publisher, consumer):
    dead = make.queue()
    queue = make.queue({"x-max-length": 1, **dead_letter_to(dead)})
    publish(publisher, queue, "a")
    held = get(consumer, queue)
    publish(publisher, queue, "b")
    consumer.basic_reject(held.tag)
    dropped = get(consumer, dead)
    assert (dropped.text, deaths(dropped), drain(consumer, queue)) == ("a", [(queue, "maxlen", 1)], ["b"])


def test_requeue_may_overfill_a_queue_that_rejects_publishes(make, publisher, consumer):
    queue = make.queue({"x-max-length": 1, **REJECT})
    publish(publisher, queue, "a")
    held = get(consumer, queue)
    publish(publisher, queue, "b")
    consumer.basic_reject(held.tag)
    eventually(lambda: ready(consumer, queue), 2)


def test_message_larger_than_the_byte_limit_pushes_out_everything_and_itself(make, publisher, consumer):
    dead = make.queue()
    queue = make.queue({"x-max-length-bytes": 3, **dead_letter_to(dead)})
    publish(publisher, queue, "a", "b", "large")
    assert (drain(consumer, dead, at_least=3), drain(consumer, queue)) == (["a", "b", "large"], [])


def test_refused_message_is_neither_returned_nor_dead_lettered(make, publisher, wire):
    dead = make.queue()
    queue = make.queue({"x-max-length": 0, **REJECT, **dead_letter_to(dead)})
    with pytest.raises(NackError) as refusal:
        publish(publisher, queue, "m", mandatory=True)
    wire.publish(queue, mandatory=True)
    wire.round_trip()
    assert (refusal.value.messages, ready(publisher, dead)) == ([], 0)


def test_acks_and_nacks_in_one_burst_each_go_to_the_right_publish(make, queue, wire):
    full = make.queue({"x-max-length": 0, **REJECT})
    wire.call(Confirm.Select())
    for n in range(1, 61):
        wire.publish(queue if n % 3 else full)
    assert wire.confirms(60) == {n: n % 3 != 0 for n in range(1, 61)}
