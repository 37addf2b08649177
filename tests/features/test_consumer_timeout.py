"""x-consumer-timeout."""

import pytest
from pika.spec import Basic, Channel

from support import Inbox, Stopwatch, consumers, eventually, get, publish, ready, stays, texts

TIMEOUT = {"x-consumer-timeout": 300}


@pytest.mark.parametrize(("of_queue", "of_consumer"), [(TIMEOUT, None), (None, TIMEOUT)], ids=["queue", "consumer"])
def test_stuck_consumer_is_cancelled_and_its_messages_go_to_another(make, publisher, consumer, of_queue, of_consumer):
    queue, cancels = make.queue(of_queue), []
    consumer.add_on_cancel_callback(lambda frame: cancels.append(frame.method.consumer_tag))
    publish(publisher, queue, "a", "b")
    clock, stuck = Stopwatch(), Inbox(consumer, queue, arguments=of_consumer)
    stuck.take(2)
    rescued = Inbox(publisher, queue, auto_ack=True).take(2)
    assert clock.has_reached(300)
    assert [(message.text, message.method.redelivered) for message in rescued] == [("a", True), ("b", True)]
    eventually(lambda: (stuck.size(), cancels), (0, [stuck.tag]))
    assert consumers(consumer, queue) == 1


def test_channel_and_its_other_consumers_carry_on_and_a_late_ack_is_harmless(make, queue, publisher, consumer):
    strict = make.queue(TIMEOUT)
    stuck, patient = Inbox(consumer, strict), Inbox(consumer, queue)
    publish(publisher, queue, "held")
    publish(publisher, strict, "late")
    late = stuck.one()
    eventually(lambda: ready(publisher, strict), 1)
    consumer.basic_ack(late.tag)
    publish(publisher, queue, "next")
    assert texts(patient.work(2)) == ["held", "next"]
    assert ready(consumer, strict) == 1


def test_consumer_that_holds_nothing_never_times_out(make, publisher, consumer):
    queue = make.queue({"x-consumer-timeout": 3000})
    publish(publisher, queue, "m")
    Inbox(consumer, queue).work(1)
    stays(lambda: consumers(consumer, queue), 1, seconds=3.3)


def test_client_that_does_not_understand_cancels_loses_the_channel(make, publisher, wire):
    queue = make.queue(TIMEOUT)
    publish(publisher, queue, "m")
    wire.call(Basic.Consume(queue=queue))
    wire.delivery()
    close = wire.expect(Channel.Close)
    assert (close.reply_code, "timed out" in close.reply_text) == (406, True)
    assert get(publisher, queue).method.redelivered
