"""x-deduplication-window."""

import pytest
from pika.exceptions import NackError

from support import HOUR_MS, Stopwatch, dead_letter_to, drain, eventually, get, publish, ready

WINDOW = {"x-deduplication-window": HOUR_MS}


def test_repeat_is_confirmed_and_not_stored_even_after_the_first_was_consumed(make, publisher, consumer):
    queue = make.queue(WINDOW)
    consumer.confirm_delivery()
    publish(publisher, queue, "first", "repeat", message_id="17", mandatory=True)
    publish(consumer, queue, "other", message_id="18")
    assert drain(consumer, queue) == ["first", "other"]
    publish(consumer, queue, "through another node", message_id="17")
    assert drain(consumer, queue) == []


def test_header_wins_over_the_message_id(make, publisher, consumer):
    queue = make.queue(WINDOW)
    for body, header, message_id in [("a", "x", "1"), ("b", "x", "2"), ("c", "y", "1"), ("d", 7, "1"), ("e", 7, "3")]:
        publish(publisher, queue, body, headers={"x-deduplication-header": header}, message_id=message_id)
    assert drain(consumer, queue) == ["a", "c", "d"]


def test_message_without_an_id_is_always_stored(make, publisher, consumer):
    queue = make.queue(WINDOW)
    publish(publisher, queue, "m", "m")
    publish(publisher, queue, "m", "m", message_id="")
    assert ready(consumer, queue) == 4


def test_id_is_forgotten_when_the_window_ends_however_often_it_was_repeated(make, publisher, consumer):
    queue, clock = make.queue({"x-deduplication-window": 400}), Stopwatch()

    def stored_after_another_try():
        publish(publisher, queue, "m", message_id="17")
        return ready(consumer, queue)

    eventually(stored_after_another_try, 2)
    assert clock.has_reached(400)


def test_each_queue_decides_for_itself(make, publisher, consumer):
    exchange = make.exchange("fanout")
    seen, fresh = (make.bound_queue(exchange, arguments=WINDOW) for _ in range(2))
    plain = make.bound_queue(exchange)
    publish(publisher, seen, "a", message_id="17")
    publish(publisher, "", "b", "c", exchange=exchange, message_id="17")
    assert [drain(consumer, queue) for queue in (seen, fresh, plain)] == [["a"], ["b"], ["b", "c"]]


def test_nacked_publish_is_not_remembered_and_a_repeat_is_confirmed_by_a_full_queue(make, publisher, consumer):
    queue = make.queue(WINDOW | {"x-max-length": 1, "x-overflow": "reject-publish"})
    publish(publisher, queue, "first", "repeat", message_id="1")
    with pytest.raises(NackError):
        publish(publisher, queue, "refused", message_id="2")
    assert drain(consumer, queue) == ["first"]
    publish(publisher, queue, "retried", message_id="2")
    assert drain(consumer, queue) == ["retried"]


def test_dead_letter_is_never_taken_for_a_repeat(make, publisher, consumer):
    work = make.queue_name()
    make.queue(WINDOW | dead_letter_to(make.queue({"x-message-ttl": 0} | dead_letter_to(work))), name=work)
    publish(publisher, work, "m", message_id="17")
    consumer.basic_reject(get(consumer, work).tag, requeue=False)
    assert get(consumer, work).text == "m"


def test_delayed_publish_is_checked_when_it_reaches_the_queue(make, publisher, consumer):
    exchange = make.delayed_exchange("fanout")
    queue = make.bound_queue(exchange, arguments=WINDOW)
    for body, message_id in [("first", "1"), ("repeat", "1"), ("last", "2")]:
        publish(publisher, "", body, exchange=exchange, headers={"x-delay": 50}, message_id=message_id)
    assert drain(consumer, queue, at_least=2) == ["first", "last"]


def test_only_a_committed_transaction_is_remembered(make, consumer):
    queue = make.queue(WINDOW)
    consumer.tx_select()
    publish(consumer, queue, "rolled back", message_id="17")
    consumer.tx_rollback()
    publish(consumer, queue, "committed", "repeat", message_id="17")
    consumer.tx_commit()
    assert drain(consumer, queue) == ["committed"]
