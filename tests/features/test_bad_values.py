"""A bad value for one of Warren's own arguments gets 406 with the argument's name, and creates nothing."""

from decimal import Decimal

import pytest
from pika.spec import Basic, Exchange, Queue

from support import channel_error, consumers, exists, retrying

RETRY = {"x-delayed-retry-type": ("S", b"all"), "x-delayed-retry-min": ("I", 1000)}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x-delivery-limit", [("S", b"3"), ("d", 1.5), ("t", True)]),
        ("x-delayed-retry-type", [("S", b"sometimes"), ("S", b"ALL"), ("t", True)]),
        ("x-delayed-retry-min", [("I", -1), ("S", b"1s"), ("V", None)]),
        ("x-delayed-retry-max", [("I", -1), ("I", 999), ("S", b"1m")]),
        ("x-delayed-retry-multiplier", [("I", 0), ("d", 0.5), ("d", float("nan")), ("f", float("inf")), ("S", b"2")]),
        ("x-delayed-retry-jitter", [("d", -0.1), ("I", 2), ("d", float("nan")), ("t", True)]),
        ("x-deduplication-window", [("I", 0), ("l", -1), ("S", b"60000")]),
        ("x-consumer-timeout", [("I", 0), ("b", -1), ("S", b"30m")]),
    ],
    ids=lambda parameter: parameter if isinstance(parameter, str) else "",
)
def test_bad_queue_argument(make, dial, name, values):
    queue = make.queue_name()
    for value in values:
        wire = dial().open()
        wire.send(Queue.Declare(queue=queue, durable=True), arguments=RETRY | {name: value})
        wire.channel_error(406, Queue.Declare, f"'{name}'", queue)
    assert not exists(make.near, queue)


def test_negative_decimal_is_not_taken_for_a_large_one(make, publisher):
    with channel_error(406, Queue.Declare, "'x-delayed-retry-multiplier'", "-1.0001"):
        publisher.queue_declare(make.queue_name(), arguments=retrying(min=1, multiplier=Decimal("-1.0001")))


def test_retry_needs_a_wait(make, publisher):
    with channel_error(406, Queue.Declare, "'x-delayed-retry-min'"):
        publisher.queue_declare(make.queue_name(), durable=True, arguments=retrying())


@pytest.mark.parametrize("name", ["x-delayed-retry-min", "x-deduplication-window", "x-consumer-timeout"])
def test_redeclaring_with_another_value(make, publisher, name):
    arguments = retrying(min=1000) | {name: 1000}
    with channel_error(406, Queue.Declare, f"inequivalent arg '{name}'"):
        publisher.queue_declare(make.queue(arguments), durable=True, arguments=arguments | {name: 2000})


@pytest.mark.parametrize("kind", ["no-such-type", 1])
def test_bad_underlying_type_of_a_delayed_exchange(make, publisher, kind):
    exchange = make.exchange_name()
    with channel_error(406, Exchange.Declare, "'x-delayed-type'"):
        publisher.exchange_declare(exchange, "x-delayed-message", arguments={"x-delayed-type": kind})
    assert not exists(make.near, exchange=exchange)


def test_bad_timeout_of_a_consumer(queue, wire, consumer):
    wire.send(Basic.Consume(queue=queue), arguments={"x-consumer-timeout": ("I", -1)})
    wire.channel_error(406, Basic.Consume, "'x-consumer-timeout'")
    assert consumers(consumer, queue) == 0
