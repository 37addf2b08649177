"""Delivery limits, and retry with back-off."""

import re
from decimal import Decimal
from pathlib import Path

import pytest

from support import (
    HOUR_MS,
    QUORUM,
    Inbox,
    Stopwatch,
    dead_letter_to,
    deaths,
    drain,
    eventually,
    get,
    publish,
    ready,
    retrying,
    stays,
    texts,
)

RETRIES_PAGE = Path(__file__).parents[2] / "docs/retries.md"
GIVE_BACK = {
    "reject": lambda channel, message: channel.basic_reject(message.tag),
    "nack": lambda channel, message: channel.basic_nack(message.tag),
    "close": lambda channel, _: channel.close(),
}


def fail_repeatedly(inbox, waits_ms):
    """Rejects a message once for each wait, which it must then stay away for, and returns its last delivery."""
    message = inbox.one()
    for count, wait_ms in enumerate(waits_ms, 1):
        clock = Stopwatch()
        inbox.channel.basic_reject(message.tag)
        message = inbox.one()
        assert clock.has_reached(wait_ms)
        assert (message.method.redelivered, message.headers["x-delivery-count"]) == (True, count)
    return message


def test_the_manuals_declaration_retries_three_times_with_growing_pauses_and_then_parks(connect, vhost):
    channel = connect(vhost=vhost).channel()
    exec(re.search(r"```python\n(.*?)```", RETRIES_PAGE.read_text(), re.DOTALL)[1], {"channel": channel})
    publish(channel, "orders", "order 17")
    inbox = Inbox(channel, "orders")
    channel.basic_reject(fail_repeatedly(inbox, [1000, 2000, 4000]).tag)
    parked = get(channel, "orders.parked")
    assert (parked.text, deaths(parked)) == ("order 17", [("orders", "delivery_limit", 1)])
    inbox.exactly(0)


@pytest.mark.parametrize(
    ("settings", "waits_ms"),
    [
        ({"min": 150, "max": HOUR_MS}, [150, 300, 450]),
        ({"min": 100, "multiplier": Decimal("2.5")}, [100, 250, 625]),
        ({"min": 100, "max": 300, "multiplier": 1000}, [100, 300, 300]),
        ({"min": 200, "jitter": Decimal("0.5")}, [200, 200]),
    ],
    ids=["linear", "exponential", "capped", "jittered"],
)
def test_waits_grow_as_declared(make, publisher, consumer, settings, waits_ms):
    queue = make.queue(retrying(**settings))
    publish(publisher, queue, "m")
    fail_repeatedly(Inbox(consumer, queue), waits_ms)


def test_jitter_spreads_messages_that_failed_together(make, publisher, consumer):
    queue, bodies = make.queue(retrying(min=600, jitter=1)), [f"{n:02}" for n in range(20)]
    publish(publisher, queue, *bodies)
    inbox = Inbox(consumer, queue)
    consumer.basic_nack(inbox.take(20)[-1].tag, multiple=True)
    again = texts(inbox.take(20))
    assert sorted(again) == bodies != again


@pytest.mark.parametrize(
    ("kind", "delayed"),
    [("disabled", []), ("all", ["reject", "nack", "close"]), ("failed", ["reject", "close"]), ("returned", ["nack"])],
)
def test_type_says_which_returns_wait(make, publisher, consumer, kind, delayed):
    for way, give_back in GIVE_BACK.items():
        queue, channel = make.queue(retrying(kind, min=HOUR_MS)), consumer.connection.channel()
        publish(publisher, queue, way)
        give_back(channel, get(channel, queue))
        assert drain(consumer, queue) == ([] if way in delayed else [way])


def test_waiting_message_blocks_nobody(make, publisher, consumer):
    queue = make.queue(retrying(min=HOUR_MS))
    publish(publisher, queue, "failing", "a", "b")
    inbox = Inbox(consumer, queue, prefetch=1)
    consumer.basic_reject(inbox.one().tag)
    assert texts(inbox.work(2)) == ["a", "b"]
    inbox.exactly(0)


def test_waiting_message_keeps_its_priority(make, publisher, consumer):
    queue = make.queue({"x-max-priority": 9} | retrying(min=100))
    publish(publisher, queue, "middling", priority=5)
    consumer.basic_reject(get(consumer, queue).tag)
    publish(publisher, queue, "low", priority=1)
    publish(publisher, queue, "high", priority=9)
    eventually(lambda: ready(consumer, queue), 3)
    assert drain(consumer, queue) == ["high", "middling", "low"]


def test_waiting_message_still_expires(make, publisher, consumer):
    dead = make.queue()
    queue = make.queue(retrying(min=HOUR_MS) | dead_letter_to(dead))
    inbox = Inbox(consumer, queue)
    publish(publisher, queue, "m", expiration="500")
    consumer.basic_reject(inbox.one().tag)
    assert deaths(get(consumer, dead)) == [(queue, "expired", 1)]


def test_rejection_without_requeue_is_dead_lettered_at_once(make, publisher, consumer):
    dead = make.queue()
    queue = make.queue(retrying(min=HOUR_MS) | dead_letter_to(dead))
    publish(publisher, queue, "m")
    consumer.basic_reject(get(consumer, queue).tag, requeue=False)
    assert deaths(get(consumer, dead)) == [(queue, "rejected", 1)]


def test_delivery_limit_works_on_any_queue_and_counts_every_way_of_giving_back(make, publisher, consumer):
    dead = make.queue()
    queue = make.queue({"x-max-priority": 3, "x-delivery-limit": 2} | dead_letter_to(dead))
    publish(publisher, queue, "poison")
    for count, give_back in enumerate(GIVE_BACK.values()):
        message = get(consumer, queue)
        assert message.headers.get("x-delivery-count", 0) == count
        give_back(consumer, message)
    assert (deaths(get(publisher, dead)), ready(publisher, queue)) == ([(queue, "delivery_limit", 1)], 0)


def test_declared_limit_drops_a_message_that_has_nowhere_to_go(make, publisher, consumer):
    queue = make.queue({"x-delivery-limit": 0})
    publish(publisher, queue, "poison")
    consumer.basic_reject(get(consumer, queue).tag)
    stays(lambda: ready(consumer, queue), 0)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"x-dead-letter-exchange": "missing"}, dead_letter_to("missing")],
    ids=["no exchange", "missing exchange", "no route"],
)
def test_default_limit_never_discards_a_message(make, publisher, consumer, arguments):
    queue = make.queue(QUORUM | arguments)
    publish(publisher, queue, "m")
    assert fail_repeatedly(Inbox(consumer, queue), [0] * 25).text == "m"
