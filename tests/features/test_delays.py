"""Delayed exchanges, beyond what the conformance cases pin."""

from decimal import Decimal

import pytest
from pika.exceptions import UnroutableError
from pika.spec import Basic, Queue

from support import HOUR_MS, Inbox, Stopwatch, deaths, eventually, get, publish, ready, stays, texts
from wire import header_frame, method_frame, with_headers


@pytest.mark.parametrize(
    ("kind", "key", "binding"),
    [
        ("direct", "a.b", None),
        ("fanout", "", None),
        ("topic", "#.b", None),
        ("headers", "", {"x-match": "all", "colour": "red"}),
        ("x-consistent-hash", "1", None),
    ],
)
def test_any_type_of_exchange_can_delay(make, publisher, consumer, kind, key, binding):
    exchange = make.delayed_exchange(kind)
    queue, clock = make.bound_queue(exchange, key, binding=binding), Stopwatch()
    publish(publisher, "a.b", "m", exchange=exchange, headers={"x-delay": 200, "colour": "red"})
    message = get(consumer, queue)
    assert clock.has_reached(200)
    assert message.headers == {"colour": "red", "x-delay": -200}


def test_delay_applies_only_to_the_branch_that_passes_through_the_delayed_exchange(make, publisher, consumer):
    entrance, delayed = make.exchange("fanout"), make.delayed_exchange("fanout")
    make.channel.exchange_bind(delayed, entrance)
    at_once, later, clock = make.bound_queue(entrance), make.bound_queue(delayed), Stopwatch()
    publish(publisher, "", "in an hour", exchange=entrance, headers={"x-delay": HOUR_MS})
    publish(publisher, "", "soon", exchange=entrance, headers={"x-delay": 200})
    assert get(consumer, later).text == "soon"
    assert clock.has_reached(200)
    assert texts(Inbox(consumer, at_once).exactly(2)) == ["in an hour", "soon"]
    assert ready(consumer, later) == 0


def test_equal_delays_keep_the_order_of_publishing(make, wire, consumer):
    exchange, bodies = make.delayed_exchange("fanout"), [str(n) for n in range(200)]
    inbox = Inbox(consumer, make.bound_queue(exchange))
    for body in bodies:
        wire.publish("", body.encode(), with_headers({"x-delay": ("I", 100)}), exchange=exchange)
    assert texts(inbox.exactly(len(bodies))) == bodies


def test_delay_beyond_32_bits_does_not_wrap_around(make, publisher, consumer):
    exchange = make.delayed_exchange("fanout")
    queue = make.bound_queue(exchange)
    for delay in (2**32 + 1, 2**63 - 1):
        publish(publisher, "", "m", exchange=exchange, headers={"x-delay": delay})
    stays(lambda: ready(consumer, queue), 0)


@pytest.mark.parametrize("delay", [0, -HOUR_MS])
def test_delay_that_is_not_positive_is_none(make, publisher, consumer, delay):
    exchange = make.delayed_exchange("fanout")
    queue = make.bound_queue(exchange)
    publish(publisher, "", "m", exchange=exchange, headers={"x-delay": delay})
    assert ready(consumer, queue) == 1


@pytest.mark.parametrize("delay", [("s", 200), ("u", 200), ("i", 200), ("d", 200.0), ("S", b"200")], ids=str)
def test_delay_may_be_any_kind_of_number_or_its_digits(make, wire, delay):
    exchange = make.delayed_exchange("fanout")
    wire.call(Basic.Consume(queue=make.bound_queue(exchange)))
    clock = Stopwatch()
    wire.publish("", b"m", with_headers({"x-delay": delay}), exchange=exchange)
    wire.delivery()
    assert clock.has_reached(200)


def test_mandatory_message_is_returned_only_if_it_is_not_delayed(make, publisher):
    exchange = make.delayed_exchange("direct")
    publish(publisher, "unbound", "m", exchange=exchange, mandatory=True, headers={"x-delay": HOUR_MS})
    with pytest.raises(UnroutableError):
        publish(publisher, "unbound", "m", exchange=exchange, mandatory=True)


def test_bindings_are_read_when_the_delay_ends(make, queue, wire, consumer):
    exchange = make.delayed_exchange("fanout")
    wire.write(
        method_frame(Basic.Publish(exchange=exchange)),
        header_frame(0, properties=with_headers({"x-delay": ("I", 1500)})),
        method_frame(Queue.Bind(queue=queue, exchange=exchange)),
    )
    eventually(lambda: ready(consumer, queue), 1)


def test_expiration_starts_when_the_delay_ends(make, publisher, consumer):
    exchange, dlx = make.delayed_exchange("fanout"), make.exchange("fanout")
    queue, dead = make.bound_queue(exchange, arguments={"x-dead-letter-exchange": dlx}), make.bound_queue(dlx)
    clock = Stopwatch()
    publish(publisher, "", "m", exchange=exchange, headers={"x-delay": 300}, expiration="200")
    assert deaths(get(consumer, dead)) == [(queue, "expired", 1)]
    assert clock.has_reached(500)


def test_delay_may_be_a_decimal_and_keeps_its_sign(make, publisher, consumer):
    exchange = make.delayed_exchange("fanout")
    queue, clock = make.bound_queue(exchange), Stopwatch()
    publish(publisher, "", "negative", exchange=exchange, headers={"x-delay": Decimal("-0.5")})
    publish(publisher, "", "positive", exchange=exchange, headers={"x-delay": Decimal("199.5")})
    at_once, later = Inbox(consumer, queue).take(2)
    assert clock.has_reached(200)
    assert (at_once.text, later.text, later.headers["x-delay"]) == ("negative", "positive", -200)
